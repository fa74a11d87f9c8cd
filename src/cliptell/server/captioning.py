"""One model for many threads, and the cues that a job streams."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from cliptell.describers.protocols import Describer, Description
from cliptell.errors import CliptellError, InputError
from cliptell.results import Segment
from cliptell.server.media import Media, data_url, jpeg
from cliptell.server.schemas import Cue, Frame, Word
from cliptell.video.clip import Clip

_FRAME_SIDE, _STILL_SIDE = 192, 640
_RECENT_CLIPS = 32
# Pictures are held in memory, so the cues of a very long video lose first one kind, then both.
_BYTES_WITH_FRAMES = 64_000_000
_BYTES_WITH_STILLS = 128_000_000


class Cancelled(Exception):
    """Unwinds work that nobody waits for any more."""


@dataclass(frozen=True, eq=False)
class _Call:
    clips: Sequence[Clip]
    explain: bool
    answer: Future[list[Description]] = field(default_factory=Future)


class SharedModel:
    """Clips that wait for the model at the same time go in as one batch.

    Given its `name`, it is loaded only for the first video, so that browsing needs none.
    """

    def __init__(self, load: Callable[[], Describer], name: str | None = None) -> None:
        self._load, self._name = cache(load), name
        self._waiting: list[_Call] = []
        self._loading, self._lock = threading.Lock(), threading.Lock()
        self._thread = ThreadPoolExecutor(1, "cliptell-model")

    @property
    def name(self) -> str:
        return self._name or self.describer.name

    @property
    def describer(self) -> Describer:
        with self._loading:
            return self._load()

    def describe(self, clips: Sequence[Clip], explain: bool) -> list[Description]:
        """Wait for a turn at the model, and then for its answer."""
        call = _Call(clips, explain)
        with self._lock:
            self._waiting.append(call)
        self._thread.submit(self._answer_all)
        return call.answer.result()

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    def _answer_all(self) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, []
        for explain in (False, True):
            if calls := [call for call in waiting if call.explain == explain]:
                self._answer(calls)

    def _answer(self, calls: list[_Call]) -> None:
        clips = [clip for call in calls for clip in call.clips]
        try:
            descriptions = iter(self.describer.describe(clips, explain=calls[0].explain))
        except Exception as error:
            if len(calls) == 1:
                calls[0].answer.set_exception(error)
            else:  # One clip's trouble must not fail the others in its batch.
                for call in calls:
                    self._answer([call])
        else:
            for call in calls:
                call.answer.set_result(list(islice(descriptions, len(call.clips))))


class Turn:
    """One piece of work's `Describer`, which asks the shared model.

    `advance` is told the position and the length of the video in seconds, and may raise.
    """

    def __init__(self, model: SharedModel, advance: Callable[[float, float], None]) -> None:
        self.name, self._model, self._advance = model.name, model, advance

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model.describer, name)

    def describe(
        self, clips: Sequence[Clip], *, explain: bool = False, candidates: int = 0
    ) -> list[Description]:
        self._advance(clips[0].start, clips[0].duration)
        return self._model.describe(clips, explain)


class CueMaker(Turn):
    """Also remembers what the model was shown. With `media`, each cue gets a still of `path`."""

    def __init__(
        self,
        model: SharedModel,
        advance: Callable[[float, float], None],
        path: Path,
        media: Media | None,
    ) -> None:
        super().__init__(model, advance)
        self._path, self._media = path, media
        self._shown: list[tuple[float, list[Frame]]] = []
        """The start and frames of each clip that may yet begin a cue."""
        self._picture_bytes = 0

    def describe(
        self, clips: Sequence[Clip], *, explain: bool = False, candidates: int = 0
    ) -> list[Description]:
        descriptions = super().describe(clips, explain=explain)
        if errors := [said.error for said in descriptions if said.error]:
            raise CliptellError(errors[0])  # The captioner would blame the file.
        # All between the first and the latest clips have been merged into the first's cue.
        del self._shown[1:-_RECENT_CLIPS]
        self._shown += [(clip.start, _frames(clip) if explain else []) for clip in clips]
        return descriptions

    def cue(self, segment: Segment) -> Cue:
        # A cue that merges several clips has the words, and so the frames, of its first.
        frames = dict(self._shown).get(segment.start)
        self._shown = [(start, kept) for start, kept in self._shown if start >= segment.end]
        blank, frames = frames is None, frames or []
        if self._picture_bytes >= _BYTES_WITH_FRAMES:
            frames = [Frame(time=frame.time, picture=None) for frame in frames]
        words = [
            Word(
                text=w.text, frames=[round(x, 4) for x in w.frames[: len(frames)]], syntax=w.syntax
            )
            for w in segment.words
        ]
        cue = Cue(
            start=round(segment.start, 3),
            end=round(segment.end, 3),
            text=segment.text,
            confidence=None if segment.confidence is None else round(segment.confidence, 3),
            blank=blank,
            frames=frames,
            words=words,
            **self._still((segment.start + segment.end) / 2),
        )
        self._picture_bytes += len(cue.picture or "") + sum(len(f.picture or "") for f in frames)
        return cue

    def _still(self, time: float) -> dict[str, Any]:
        """A cue is worth having without one."""
        still: dict[str, Any] = {}
        try:
            if self._media:
                still["picture_start"] = self._media.probe(self._path).picture_start
            if self._media and self._picture_bytes < _BYTES_WITH_STILLS:
                picture, still["aspect"] = self._media.still(self._path, time, _STILL_SIDE)
                still["picture"] = data_url(picture)
        except InputError:
            self._media = None  # A stall would otherwise be waited out for every cue.
        return still


def _frames(clip: Clip) -> list[Frame]:
    return [
        Frame(time=round(time, 3), picture=data_url(jpeg(pixels, _FRAME_SIDE)))
        for time, pixels in zip(clip.times, clip.frames, strict=True)
    ]
