"""A whole video as consecutive shots, found and sampled in one pass with flat memory.

Every frame leaves a thumbnail, and two frames a second are held in case the model should see
them. When enough have gathered, the shots that later frames cannot change are handed on.
"""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise

import numpy as np
from av.video.frame import VideoFrame

from cliptell.video.blank import blank_kind, is_blank, name_blank
from cliptell.video.changes import LATENCY, ChangeFinder
from cliptell.video.clip import THUMBNAIL, Clip, Pixels, Sampling
from cliptell.video.cuts import find_cuts
from cliptell.video.index import Seconds
from cliptell.video.motion import Motion
from cliptell.video.motion.measure import measure, view_rate
from cliptell.video.pictures import stack
from cliptell.video.reader import Source, Video, sample_times
from cliptell.video.thumbnails import Looks, same_picture
from cliptell.video.views import VIEW
from cliptell.video.watching import Audience, Frame

LONGEST_SHOT = 12.0
"""Seconds. A longer shot is split into equal parts."""

_FULL_SAMPLE = 6.0  # seconds from which a shot gets all its frames; shorter ones get their share
_UNSETTLED = LATENCY + 1  # seconds before the newest frame in which a cut may yet turn up
_STRIDE = 30.0  # seconds between searches for cuts
_FINEST_STEP = 1 / 65  # seconds; high-speed footage is looked at no more often than this
_CONTEXT = 2.0  # seconds on each side of a shot that show where its subject comes from and goes
_DRIFT = 0.35  # the layout distance at which a quiet scene is worth describing again


@dataclass(frozen=True, eq=False)
class Shot:
    clip: Clip
    blank: str | None = None
    """The name of its colour, or `NOISE`, if it shows nothing else."""
    continues: bool = False
    """Whether it is a further part of a long shot."""
    repeats: bool = False
    """Whether nothing has happened since the shot before, so that its caption still holds."""
    cut: bool = False
    """Whether it begins another scene. A new slide, or someone who enters, does not."""
    active: bool = False
    """Whether something is going on in it, besides what always moves in its scene."""


@dataclass(frozen=True, eq=False)
class _Seen:
    time: float
    thumbnail: Pixels
    blank: bool
    frame: VideoFrame | None


def read_shots(path: str | os.PathLike[str], sampling: Sampling) -> Iterator[Shot]:
    with Video(path) as video:
        yield from find_shots(video, sampling, Audience({}))


def find_shots(video: Video, sampling: Sampling, audience: Audience) -> Iterator[Shot]:
    """Shots that cover the picture without gap or overlap. Later ones may carry more warnings."""
    if video.frame_rate is None:
        clip = video.clip(sampling, any_bars=True, audience=audience)
        yield Shot(clip, blank_kind(clip))
        return
    shots = _ShotFinder(video.source, sampling, audience).shots()
    if not sampling.window:
        yield from shots
        return
    # Runs of consecutive frames are too many to hold on speculation, so they are read again.
    with Video(video.path) as again:
        for shot in shots:
            fewer = replace(sampling, frames=len(shot.clip.times), motion=False)
            clip = again.clip(fewer, (shot.clip.start, shot.clip.end), any_bars=True)
            yield replace(
                shot, clip=replace(clip, warnings=shot.clip.warnings, motion=shot.clip.motion)
            )


class _ShotFinder:
    def __init__(self, source: Source, sampling: Sampling, audience: Audience) -> None:
        self._source = source
        self._audience = audience
        self._sampling = sampling
        self._changes = ChangeFinder()
        self._seen: list[_Seen] = []
        self._views: dict[float, Pixels] = {}  # for measuring motion, by time
        self._continues = False  # whether `_seen` begins in the middle of a shot
        self._cut = True  # whether it begins another scene
        self._quiet: Pixels | None = None  # how the scene looked when it fell quiet

    def shots(self) -> Iterator[Shot]:
        due = float(self._source.times[0]) + _STRIDE + _UNSETTLED
        for seen in self._watch():
            if seen.time >= due:
                yield from self._settle(seen.time, until=seen.time - _UNSETTLED)
                due = seen.time + _STRIDE
            self._seen.append(seen)
        self._changes.finish()
        yield from self._settle(self._source.duration, until=math.inf)

    def _watch(self) -> Iterator[_Seen]:
        source, converter = self._source, self._source.converter
        # The frames on display at regular ticks are held, so that every shot has some.
        ticks = max(2.0, self._sampling.frames / _FULL_SAMPLE)
        views = view_rate(source.duration)
        rates = {ticks, views, *self._audience.rates}
        frames = ((float(source.times[number]), frame) for number, frame in source.all_frames())
        time = first = float(source.times[0])
        frame = next(frames)[1]  # stands in for any unreadable frames before it
        for end, following in chain(frames, [(source.duration, None)]):
            if following is not None and end - time < _FINEST_STEP:
                continue
            due = {rate for rate in rates if time == first or math.ceil(time * rate) < end * rate}
            held = converter.shrink(frame, self._sampling) if ticks in due else None
            if self._sampling.motion and views in due:
                self._views[time] = converter.resized(frame, VIEW)
            self._audience.show(Frame(time, frame, converter), due)
            thumbnail = converter.thumbnail(frame, THUMBNAIL)
            self._changes.add(time, end, partial(converter.thumbnail, frame, VIEW))
            yield _Seen(time, thumbnail, is_blank(thumbnail), held)
            if following is not None:
                time, frame = end, following

    def _settle(self, end: float, until: float) -> Iterator[Shot]:
        """Hand on, and forget, the shots that are over by `until`. The frames last until `end`."""
        times = np.array([*(seen.time for seen in self._seen), end])
        thumbnails = np.stack([seen.thumbnail for seen in self._seen])
        blank = np.array([seen.blank for seen in self._seen])
        self._changes.forget(before=times[0])
        self._views = {t: view for t, view in self._views.items() if t >= times[0] - _CONTEXT}
        found = find_cuts(times, thumbnails, blank, self._changes.changes)
        cuts = {cut.frame: cut.strength for cut in found}
        for start, following in pairwise([0, *cuts, len(thumbnails)]):
            for first, stop in _parts(times, start, following):
                if first:
                    self._continues, self._cut = first > start, cuts.get(first, 0) > 0
                if times[stop] > until:
                    del self._seen[:first]
                    return
                yield self._shot(self._seen[first:stop], float(times[stop]))

    def _shot(self, seen: list[_Seen], end: float) -> Shot:
        start = seen[0].time
        blank = 2 * sum(s.blank for s in seen) > len(seen)
        # The views at either end may belong to a neighbour's event.
        active = any(start + 0.3 < time < end - 0.3 for time in self._changes.active)
        repeats = self._repeats(seen, active)
        still = repeats or all(same_picture(seen[0].thumbnail, s.thumbnail) for s in seen[1:])
        share = math.ceil(self._sampling.frames * min(1.0, (end - start) / _FULL_SAMPLE))
        fewer = replace(self._sampling, frames=1 if still or blank else share)

        held = {s.time: s.frame for s in seen if s.frame is not None}
        blanks = {s.time for s in seen if s.blank} & held.keys() if blank else ()
        times = [
            min(sorted(blanks or held), key=lambda time: abs(time - moment))
            for moment in sample_times(fewer, (start, end))
        ]
        source, converter = self._source, self._source.converter
        pictures = {t: converter.picture(held[t], fewer, any_bars=True) for t in set(times)}
        width, height = converter.size
        clip = Clip(
            start=start,
            end=end,
            times=tuple(times),
            frames=stack([pictures[time] for time in times]),
            duration=source.duration,
            warnings=source.warnings,
            width=width,
            height=height,
            frame_rate=source.frame_rate,
            motion=self._motion(start, end) if self._sampling.motion and not blank else None,
        )
        kind = name_blank(clip.frames[0], clip) if blank else None
        return Shot(clip, kind, self._continues, repeats, self._cut, active)

    def _motion(self, start: float, end: float) -> Motion:
        width, height = self._source.converter.size
        views = {
            t: view for t, view in self._views.items() if start - _CONTEXT < t < end + _CONTEXT
        }
        return measure(views, (start, end), width / height, any_bars=True)

    def _repeats(self, seen: list[_Seen], active: bool) -> bool:
        before, self._quiet = self._quiet, None
        if active:
            return False
        self._quiet = seen[len(seen) // 2].thumbnail
        if before is None or not self._continues:
            return False
        looks = Looks.of(np.stack([before, self._quiet]))
        if looks.layout_distance(np.array([0]), np.array([1]))[0] > _DRIFT:
            return False
        self._quiet = before  # so that drift adds up
        return True


def _parts(times: Seconds, first: int, stop: int) -> Iterator[tuple[int, int]]:
    """Split a long shot evenly, at the starts of frames."""
    count = math.ceil((times[stop] - times[first]) / LONGEST_SHOT)
    edges = [first]
    for frame in np.searchsorted(times, np.linspace(times[first], times[stop], count + 1)[1:-1]):
        # A frame that is held for long can push an edge up against its neighbour.
        if min(times[frame] - times[edges[-1]], times[stop] - times[frame]) > LONGEST_SHOT / 4:
            edges.append(int(frame))
    return pairwise([*edges, stop])
