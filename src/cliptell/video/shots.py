"""A whole video as consecutive shots, found and sampled in one pass with flat memory.

Every frame leaves a thumbnail, and a few frames a second leave a picture for the model. When
enough of them have gathered, the shots that later frames cannot change are handed on.
"""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np

from cliptell.video.clip import Clip, Pixels, Sampling
from cliptell.video.cuts import STILL, Cut, find_cuts
from cliptell.video.footage import Footage
from cliptell.video.index import Seconds
from cliptell.video.reader import Video, sample_times
from cliptell.video.thumbnails import are_blank, colour_name, same_picture

LONGEST_SHOT = 12.0
"""Seconds. A longer shot is split into equal parts."""

_FULL_SAMPLE = 6.0  # seconds from which a shot gets all its frames; shorter ones get their share
_UNSETTLED = STILL + 2  # seconds before the newest frame in which a cut may yet turn up
_STRIDE = 30.0  # seconds between searches for cuts
_FINEST_STEP = 1 / 65  # seconds; high-speed footage is looked at no more often than this


@dataclass(frozen=True, eq=False)
class Shot:
    clip: Clip
    blank: str | None = None
    """The name of its colour, if it shows nothing else."""
    continues: bool = False
    """Whether it carries on the scene of the shot before, with no cut between."""
    repeats: bool = False
    """Whether it shows the same motionless picture as the shot before."""


@dataclass(frozen=True, eq=False)
class _Seen:
    time: float
    thumbnail: Pixels
    picture: Pixels | None


def read_shots(path: str | os.PathLike[str], sampling: Sampling) -> Iterator[Shot]:
    """Shots that cover the video without gap or overlap. Later ones may carry more warnings."""
    with ExitStack() as stack:
        video = stack.enter_context(Video(path))
        if not isinstance(video.source, Footage):
            clip = video.clip(sampling)
            yield Shot(clip, blank_colour(clip))
            return
        shots = _ShotFinder(video.source, sampling).shots()
        if not sampling.window:
            yield from shots
            return
        # Runs of consecutive frames are too many to hold on speculation, so they are read again.
        again = stack.enter_context(Video(path))
        for shot in shots:
            fewer = replace(sampling, frames=len(shot.clip.times))
            clip = again.clip(fewer, (shot.clip.start, shot.clip.end))
            yield replace(shot, clip=replace(clip, warnings=shot.clip.warnings))


def blank_colour(clip: Clip) -> str | None:
    """The name of the one plain colour that all of a clip's frames show, if there is one."""
    names = {colour_name(frame) for frame in clip.frames} if are_blank(clip.frames).all() else ()
    return next(iter(names)) if len(names) == 1 else None


class _ShotFinder:
    def __init__(self, footage: Footage, sampling: Sampling) -> None:
        self._footage = footage
        self._sampling = sampling
        self._seen: list[_Seen] = []
        self._continues = False  # whether `_seen` begins in the middle of a scene
        self._still: Pixels | None = None  # what the last shot showed, if it was motionless

    def shots(self) -> Iterator[Shot]:
        due = _STRIDE + _UNSETTLED
        for seen in self._watch():
            if seen.time >= due:
                yield from self._settle(seen.time, until=seen.time - _UNSETTLED)
                due = seen.time + _STRIDE
            self._seen.append(seen)
        yield from self._settle(self._footage.duration, until=math.inf)

    def _watch(self) -> Iterator[_Seen]:
        footage, developer = self._footage, self._footage.developer
        # Pictures are taken of the frames on display at regular ticks, so every shot has some.
        ticks = max(2.0, self._sampling.frames / _FULL_SAMPLE)
        frames = ((float(footage.times[number]), frame) for number, frame in footage.all_frames())
        time, frame = 0.0, next(frames)[1]  # stands in for any unreadable frames before it
        for end, following in chain(frames, [(footage.duration, None)]):
            if following is not None and end - time < _FINEST_STEP:
                continue
            on_tick = math.ceil(time * ticks) < end * ticks
            picture = developer.picture(frame, self._sampling) if on_tick else None
            yield _Seen(time, developer.thumbnail(frame), picture)
            if following is not None:
                time, frame = end, following

    def _settle(self, end: float, until: float) -> Iterator[Shot]:
        """Hand on, and forget, the shots that are over by `until`. The frames last until `end`."""
        times = np.array([*(seen.time for seen in self._seen), end])
        thumbnails = np.stack([seen.thumbnail for seen in self._seen])
        cuts = [Cut(0, 0, self._continues), *find_cuts(times, thumbnails), Cut(len(thumbnails), 0)]
        for cut, following in pairwise(cuts):
            still = _is_still(thumbnails[cut.frame : following.frame])
            for first, stop in _parts(times, cut.frame, following.frame, still):
                self._continues = cut.same_scene or first > cut.frame
                if times[stop] > until:
                    del self._seen[:first]
                    return
                yield self._shot(self._seen[first:stop], thumbnails[first:stop], float(times[stop]))

    def _shot(self, seen: list[_Seen], thumbnails: Pixels, end: float) -> Shot:
        start = seen[0].time
        blanks = thumbnails[are_blank(thumbnails)]
        blank = colour_name(blanks[len(blanks) // 2]) if 2 * len(blanks) > len(seen) else None
        still = _is_still(thumbnails)
        repeats = still and self._still is not None and same_picture(self._still, thumbnails[0])
        if not repeats:  # otherwise the first picture stays the yardstick, so drift adds up
            self._still = thumbnails[0].copy() if still else None

        share = math.ceil(self._sampling.frames * min(1.0, (end - start) / _FULL_SAMPLE))
        fewer = replace(self._sampling, frames=1 if still or blank else share)
        pictures = {s.time: s.picture for s in seen if s.picture is not None}
        times = [
            min(pictures, key=lambda time: abs(time - moment))
            for moment in sample_times(fewer, (start, end))
        ]
        frames = np.stack([pictures[time] for time in times])
        clip = Clip(
            start, end, tuple(times), frames, self._footage.duration, self._footage.warnings
        )
        return Shot(clip, blank, self._continues, repeats)


def _is_still(thumbnails: Pixels) -> bool:
    return all(same_picture(thumbnails[0], other) for other in thumbnails[1:])


def _parts(times: Seconds, first: int, stop: int, still: bool) -> Iterator[tuple[int, int]]:
    """Split a long shot evenly, at the starts of frames."""
    length = times[stop] - times[first]
    # What is left of a still stretch must stay long enough to be known as one the next time.
    count = max(1, int(length / (STILL + 1))) if still else math.ceil(length / LONGEST_SHOT)
    edges = [first]
    for frame in np.searchsorted(times, np.linspace(times[first], times[stop], count + 1)[1:-1]):
        # A frame that is held for long can push an edge up against its neighbour.
        if min(times[frame] - times[edges[-1]], times[stop] - times[frame]) > LONGEST_SHOT / 4:
            edges.append(int(frame))
    return pairwise([*edges, stop])
