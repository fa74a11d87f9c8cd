"""Decoding in worker processes, ahead of the model. Only the workers import the decoder."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from typing import TYPE_CHECKING

from cliptell.cpu import available_cores
from cliptell.video.workers import Task, Worker

if TYPE_CHECKING:
    from cliptell.video.clip import Clip, Sampling, Span
    from cliptell.video.shots import Shot

_FILES_AHEAD = 4
"""For each worker."""


@dataclass(frozen=True)
class Decoded:
    clip: Clip
    blank: str | None
    """The colour, or `NOISE`, of a picture that shows nothing: a model would invent a scene."""

    @classmethod
    def of(cls, clip: Clip) -> Decoded:
        from cliptell.video.blank import blank_kind

        return cls(clip, blank_kind(clip))


def decoding_task(path: str, sampling: Sampling, timeline: bool, span: Span | None = None) -> Task:
    """Yields the video's shots for a timeline, and otherwise one `Decoded`."""
    return Task(_shots, path, (sampling,)) if timeline else Task(_clip, path, (sampling, span))


def _clip(path: str, sampling: Sampling, span: Span | None) -> Iterator[Decoded]:
    from cliptell.video.reader import read_clip

    yield Decoded.of(read_clip(path, sampling, span))


def _shots(path: str, sampling: Sampling) -> Iterator[Shot]:
    from cliptell.video.shots import read_shots

    return read_shots(path, sampling)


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
