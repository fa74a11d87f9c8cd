"""From shots to the cues of a timeline: one for each thing that there is to say."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cliptell.describers.naming import Names
from cliptell.describers.protocols import Describer, Description
from cliptell.describers.wording import reword
from cliptell.errors import CliptellError
from cliptell.results import Segment, Span
from cliptell.tracks.camera import CameraTrack
from cliptell.tracks.events import EventTrack
from cliptell.video.clip import NOISE
from cliptell.video.shots import Shot

_BATCH = 4  # shots described at once; more would only delay the first cue
_MOST_FRAMES = 512  # whose times and embeddings a cue keeps, however long it grows
_FILLER = frozenset({"a", "an", "the", "some", "is", "are", "there"})


class DescriptionError(CliptellError):
    """The model failed on one shot, so the timeline would have a hole."""


class Timeline:
    """Captions the shots of one video, and gathers the tracks that follow from their motion."""

    def __init__(self, describer: Describer, *, explain: bool = False, candidates: int = 0) -> None:
        self._describe = partial(describer.describe, explain=explain, candidates=candidates)
        self._names, self._camera, self._events = Names(), CameraTrack(), EventTrack()

    def segments(self, shots: Iterable[Shot]) -> Iterator[Segment]:
        """Lazily, segments that cover the same time as `shots`.

        The model sees no blank shot and none that repeats a picture. Neighbours become one segment
        when they say the same thing and no cut lies between them.
        """
        cue: _Cue | None = None
        for shot, said in self._descriptions(shots):
            self._camera.add(shot.clip, cut=shot.cut)
            self._events.add(shot, said.text if said else "")
            said = said and reword(said, shot.clip.motion)
            if cue is not None and said is None:
                cue.hold(shot)
            elif cue is not None and said is not None and cue.agrees_with(shot, said):
                cue.add(shot, said)
            elif said is not None:
                if cue is not None:
                    yield cue.segment()
                cue = _Cue(shot, said)
        if cue is not None:
            yield cue.segment()

    def tracks(self) -> dict[str, list[Span]]:
        """Of the shots so far. There are none from a model that has no motion measured."""
        tracks = {"camera": self._camera.spans or None, "events": self._events.spans}
        return {name: spans for name, spans in tracks.items() if spans is not None}

    def _descriptions(self, shots: Iterable[Shot]) -> Iterator[tuple[Shot, Description | None]]:
        """Each shot with its description, or with None if the one before still holds."""
        for batch in _batches(shots):
            clips = [shot.clip for shot in batch if not (shot.blank or shot.repeats)]
            descriptions = iter(self._describe(clips) if clips else ())
            for shot in batch:
                if shot.blank:
                    yield shot, Description(blank_caption(shot.blank))
                elif shot.repeats:
                    yield shot, None
                elif (said := next(descriptions)).error:
                    raise DescriptionError(f"at {shot.clip.start:.1f} s: {said.error}")
                else:
                    yield shot, self._names.keep(said, shot)


def blank_caption(kind: str) -> str:
    """What is said of a picture that is all one colour, or all noise."""
    if kind == NOISE:
        return "Static noise, with no picture."
    return "A black screen." if kind == "black" else f"A blank {kind} screen."


def _batches(shots: Iterable[Shot]) -> Iterator[list[Shot]]:
    batch: list[Shot] = []
    for shot in shots:
        batch.append(shot)
        if len(batch) == _BATCH:
            yield batch
            batch = []
    if batch:
        yield batch


def _gist(text: str) -> list[str]:
    return [word for word in re.findall(r"\w+", text.casefold()) if word not in _FILLER]


class _Cue:
    """A segment that may still grow. Its words are those of its first shot."""

    def __init__(self, shot: Shot, said: Description) -> None:
        self._said = said
        self._blank = shot.blank
        self._start = self._end = shot.clip.start
        self._confidence = self._seconds = 0.0
        self._kept: list[tuple[tuple[float, ...], NDArray[np.float32] | None]] = []
        self._count = 0
        self._stride = 1
        self.add(shot, said)

    def agrees_with(self, shot: Shot, said: Description) -> bool:
        if self._blank or shot.blank:
            return self._blank == shot.blank
        return shot.continues and _gist(said.text) == _gist(self._said.text)

    def hold(self, shot: Shot) -> None:
        self._end = shot.clip.end

    def add(self, shot: Shot, said: Description) -> None:
        self.hold(shot)
        if said.confidence is not None:
            seconds = shot.clip.end - shot.clip.start
            self._confidence += said.confidence * seconds
            self._seconds += seconds
        if not shot.blank and self._count % self._stride == 0:
            self._kept.append((shot.clip.times, said.embeddings))
            if sum(len(times) for times, _ in self._kept) > _MOST_FRAMES:
                self._kept = self._kept[::2]
                self._stride *= 2
        self._count += 1

    def segment(self) -> Segment:
        times = tuple(time for part, _ in self._kept for time in part)
        rows = [embeddings for _, embeddings in self._kept if embeddings is not None]
        return Segment(
            start=self._start,
            end=self._end,
            text=self._said.text,
            confidence=self._confidence / self._seconds if self._seconds else None,
            frame_times=times,
            words=tuple(
                replace(word, frames=word.frames + (0.0,) * (len(times) - len(word.frames)))
                for word in self._said.words
            ),
            embeddings=np.concatenate(rows) if rows else None,
            candidates=self._said.candidates,
        )
