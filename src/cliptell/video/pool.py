"""Decoding in worker processes, ahead of the model. Only the workers import the decoder."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import TYPE_CHECKING, NoReturn

from cliptell.cpu import available_cores
from cliptell.errors import CliptellError
from cliptell.video.watching import Audience, Watched, Watchers
from cliptell.video.workers import Task, Worker

if TYPE_CHECKING:
    from cliptell.video.clip import Clip, Interval, Sampling
    from cliptell.video.shots import Shot

_FILES_AHEAD = 4
"""For each worker."""


@dataclass(frozen=True)
class Decoded:
    clip: Clip
    blank: str | None
    """The colour, or `NOISE`, of a picture that shows nothing: a model would invent a scene."""
    watched: Watched = field(default_factory=Watched)

    @classmethod
    def of(cls, clip: Clip, watched: Watched | None = None) -> Decoded:
        from cliptell.video.blank import blank_kind

        return cls(clip, blank_kind(clip), watched or Watched())


def decoding_task(
    path: str,
    sampling: Sampling | None,
    timeline: bool | None,
    span: Interval | None = None,
    watchers: Watchers | None = None,
) -> Task:
    """Yields one `Decoded`; or if the video `gets_timeline`, its shots and then a `Watched`.

    Without `sampling`, nothing is to be captioned, and it yields the `Watched` alone.
    """
    arguments, watchers = (sampling, False if span else timeline, span), dict(watchers or {})
    # A watcher that hangs or crashes takes the process with it, but must not cost the caption.
    unwatched = Task(_decode, path, (*arguments, dict.fromkeys(watchers, _given_up)))
    return Task(_decode, path, (*arguments, watchers), unwatched if sampling and watchers else None)


def _given_up() -> NoReturn:
    raise CliptellError("reading it timed out or crashed")


def gets_timeline(timeline: bool | None, duration: float) -> bool:
    """As the user said, or else if the video is longer than a minute."""
    from cliptell.video.clip import LONGEST_CLIP

    return duration > LONGEST_CLIP if timeline is None else timeline


def _decode(
    path: str,
    sampling: Sampling | None,
    timeline: bool | None,
    span: Interval | None,
    watchers: Watchers,
) -> Iterator[Decoded | Shot | Watched]:
    from cliptell.video.clip import Sampling
    from cliptell.video.reader import Video
    from cliptell.video.shots import find_shots

    with Video(path) as video:
        audience = Audience(watchers)
        if sampling and gets_timeline(timeline, video.duration):
            yield from find_shots(video, sampling, audience)
            yield audience.finish(video.duration)
        else:
            clip = video.clip(sampling or Sampling(frames=1), span, audience=audience)
            watched = audience.finish(clip.end)
            yield Decoded.of(clip, watched) if sampling else watched


class Decoders:
    """Workers that stay warm between calls. Any number of threads may share them."""

    def __init__(self, timeout: float | None = None, width: int | None = None) -> None:
        """`timeout` is each `Worker`'s; `width` is how many files `run` decodes at once."""
        self._timeout = timeout
        self._width = width or min(8, max(2, available_cores() // 4))
        self._idle: list[Worker] = []
        self._lock = threading.Lock()

    def anticipate(self, task: Task) -> None:
        """Begin a task now, while the model loads. If `run` asks for another, it is dropped."""
        worker = Worker(self._timeout)
        worker.submit(task)
        with self._lock:
            self._idle.append(worker)

    def run(self, tasks: Iterable[Task]) -> Generator[tuple[Task, Worker], None, None]:
        """Each task in order, with the worker to `collect` it from before taking the next."""
        with ExitStack() as stack:
            workers = [stack.enter_context(self._borrow()) for _ in range(self._width)]
            ahead: deque[tuple[Task, Worker]] = deque()
            turns = enumerate(zip(tasks, cycle(workers)))
            while True:
                for turn, (task, worker) in islice(turns, _FILES_AHEAD * self._width - len(ahead)):
                    if turn >= self._width or worker.tasks != [task]:
                        if turn < self._width and worker.tasks:
                            worker.close()  # It anticipated something else.
                        worker.submit(task)
                    ahead.append((task, worker))
                if not ahead:
                    return
                yield ahead.popleft()

    def close(self) -> None:
        """End the idle workers."""
        with self._lock:
            idle, self._idle = self._idle, []
        for worker in idle:
            worker.close()

    @contextmanager
    def _borrow(self) -> Iterator[Worker]:
        with self._lock:
            worker = self._idle.pop() if self._idle else Worker(self._timeout)
        try:
            yield worker
        finally:
            if worker.tasks:
                worker.close()
            with self._lock:
                self._idle.append(worker)
