"""How a track that needs frames, such as the text on screen, joins the one decoding pass."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from cliptell.errors import CliptellError
from cliptell.results import Span
from cliptell.video.workers import heartbeat

if TYPE_CHECKING:
    from av.video.frame import VideoFrame

    from cliptell.video.clip import Pixels
    from cliptell.video.pictures import FrameConverter


@dataclass(frozen=True, eq=False)
class Frame:
    """A decoded frame, which costs nothing until its pixels are asked for."""

    time: float
    _decoded: VideoFrame
    _converter: FrameConverter

    def pixels(self, side: int) -> Pixels:
        """Upright RGB, bars and all, with at most `side` pixels on the longer side."""
        return self._converter.fitted(self._decoded, side)


class Watcher(Protocol):
    """Makes one track of one video, in the decoding process."""

    @property
    def rate(self) -> float:
        """How many frames a second it wants. The first frame always comes."""

    def see(self, frame: Frame) -> None:
        """May be slow: the decoder's timeout starts again after each call."""

    def spans(self, end: float) -> Iterable[Span]:
        """Called once, with the time at which the last frame ends."""


Watchers = Mapping[str, Callable[[], Watcher]]
"""For each track's name, what makes its watcher. These are pickled."""


@dataclass(frozen=True)
class Watched:
    tracks: dict[str, tuple[Span, ...]] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    """Why each of the other tracks is missing."""


class Audience:
    """The watchers of one video. One that fails drops out, and costs only its own track."""

    def __init__(self, watchers: Watchers) -> None:
        self._watchers: dict[str, Watcher] = {}
        self._watched = Watched()
        for name, make in watchers.items():
            with self._guarded(name):
                self._watchers[name] = make()

    @property
    def rates(self) -> set[float]:
        return {watcher.rate for watcher in self._watchers.values()}

    def show(self, frame: Frame, rates: Container[float]) -> None:
        """To the watchers who want frames at one of these rates."""
        for name, watcher in list(self._watchers.items()):
            if watcher.rate in rates:
                with self._guarded(name):
                    watcher.see(frame)

    def finish(self, end: float) -> Watched:
        for name, watcher in list(self._watchers.items()):
            with self._guarded(name):
                self._watched.tracks[name] = tuple(watcher.spans(end))
        return self._watched

    @contextmanager
    def _guarded(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._watchers.pop(name, None)
            kind = "" if isinstance(error, CliptellError) else f"{type(error).__name__}: "
            self._watched.errors[name] = f"{kind}{error}"
        heartbeat()
