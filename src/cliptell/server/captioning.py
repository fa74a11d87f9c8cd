"""One upload through the `Captioner`, with news of it on the way. This runs in a job's thread."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import Any

from cliptell.archive.hits import Hit
from cliptell.captioner import Captioner
from cliptell.describers.protocols import Describer, Description
from cliptell.errors import CliptellError
from cliptell.results import Result, Segment
from cliptell.server.media import Stills, data_url, jpeg
from cliptell.server.schemas import Cue, Frame, Word
from cliptell.server.turns import LazyModel, SharedModel
from cliptell.server.uploads import Upload
from cliptell.video.clip import Clip
from cliptell.video.pool import Decoders

_FRAME_SIDE = 192
_RECENT_CLIPS = 32
# Pictures are held in memory, so the cues of a very long video lose first one kind, then both.
_BYTES_WITH_FRAMES = 64_000_000
_BYTES_WITH_STILLS = 128_000_000


@dataclass(frozen=True)
class Order:
    upload: Upload
    timeline: bool | None
    explain: bool = False
    thumbnails: bool = False
    keep: Callable[[Result, tuple[str, str] | None], Hit] | None = None
    """Given the result and the space of its embeddings, stores the video."""
    cancelled: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class Progress:
    """In seconds of video. It moves on even while one long cue is growing."""

    position: float
    duration: float


News = Progress | Cue | Hit
"""A hit is of the video as the archive now has it."""


class Cancelled(Exception):
    """Unwinds the work on an order that nobody waits for any more."""


class NotKept(Exception):
    """The video was captioned, but the archive could not take it."""


class Pipeline:
    """What all orders share: the model, and decoding processes that stay warm."""

    def __init__(self, model: Describer | LazyModel, decode_timeout: float | None) -> None:
        self.model = SharedModel(model)
        self._timeout = decode_timeout
        self._decoders = Decoders(decode_timeout, width=1)

    def caption(self, order: Order, tell: Callable[[News], None]) -> Result:
        """The result, under the upload's own name. Raises `Cancelled` or a `CliptellError`."""
        path = str(order.upload.path)
        recorder = _Recorder(self.model, order.cancelled, tell)
        parts = Captioner(recorder, self._decoders).stream(
            path, timeline=order.timeline, explain=order.explain
        )
        with closing(parts), ExitStack() as stack:
            stills = None
            if order.thumbnails:
                stills = stack.enter_context(closing(Stills(path, self._timeout)))
            while isinstance(part := next(parts), Segment):
                tell(recorder.cue(part, stills))
        if order.keep:
            recorder.stop_if_cancelled()
            try:
                tell(order.keep(part, recorder.embedding_space))
            except CliptellError as error:
                raise NotKept(str(error)) from error
        # The row has no embeddings, which a kept job would otherwise hold for nothing.
        return replace(Result.from_row(part.to_row()), file=order.upload.name)

    def close(self) -> None:
        self._decoders.close()
        self.model.close()


class Turn:
    """One piece of work's `Describer`. It asks the shared model, and tells how far it has got."""

    def __init__(
        self, model: SharedModel, cancelled: threading.Event, tell: Callable[[Progress], None]
    ) -> None:
        self.name = model.name
        self._model = model
        self._cancelled = cancelled
        self._tell = tell

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model.describer, name)

    def describe(
        self, clips: Sequence[Clip], *, explain: bool = False, candidates: int = 0
    ) -> list[Description]:
        self.stop_if_cancelled()
        self._tell(Progress(clips[0].start, clips[0].duration))
        return self._model.describe(clips, explain)

    def stop_if_cancelled(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled


class _Recorder(Turn):
    """Also remembers what the model was shown, for the cues."""

    def __init__(
        self, model: SharedModel, cancelled: threading.Event, tell: Callable[[Progress], None]
    ) -> None:
        super().__init__(model, cancelled, tell)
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

    def cue(self, segment: Segment, stills: Stills | None) -> Cue:
        self.stop_if_cancelled()
        # A cue that merges several clips has the words, and so the frames, of its first.
        frames = dict(self._shown).get(segment.start)
        self._shown = [(start, kept) for start, kept in self._shown if start >= segment.end]
        blank, frames = frames is None, frames or []
        if self._picture_bytes >= _BYTES_WITH_FRAMES:
            frames = [Frame(time=frame.time, picture=None) for frame in frames]
        still = None
        if stills and self._picture_bytes < _BYTES_WITH_STILLS:
            still = stills.of(segment.start, segment.end)
        picture, aspect = still or (None, None)
        self._picture_bytes += len(picture or "") + sum(len(f.picture or "") for f in frames)
        return Cue(
            start=round(segment.start, 3),
            end=round(segment.end, 3),
            text=segment.text,
            confidence=None if segment.confidence is None else round(segment.confidence, 3),
            blank=blank,
            picture=picture,
            aspect=aspect,
            picture_start=stills.picture_start if stills else None,
            frames=frames,
            words=[
                Word(
                    text=word.text,
                    frames=[round(weight, 4) for weight in word.frames[: len(frames)]],
                    syntax=word.syntax,
                )
                for word in segment.words
            ],
        )


def _frames(clip: Clip) -> list[Frame]:
    return [
        Frame(time=round(time, 3), picture=data_url(jpeg(pixels, _FRAME_SIDE)))
        for time, pixels in zip(clip.times, clip.frames, strict=True)
    ]
