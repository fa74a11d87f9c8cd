"""A process that reads files for us, so that a stall or a native crash costs one file.

It is a plain child interpreter rather than `multiprocessing`, which would import the user's
script again and so needs a `__main__` guard. Only our own pickles cross its two pipes.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from importlib import import_module
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any

from cliptell.errors import CliptellError, InputError

_MESSAGES_AHEAD = 8
_TICK, _GLANCE = 0.25, 0.002
_SECONDS_TO_START = 120


@dataclass(frozen=True)
class Task:
    """A call of `function(path, *arguments)`, which yields results and must be importable."""

    function: Callable[..., Iterable[Any]]
    path: str
    arguments: tuple[object, ...] = ()
    fallback: "Task | None" = None
    """Takes over if this one stalls or keeps crashing. It yields as many results, with less."""


class _Signal(Enum):
    STARTED = auto()
    FINISHED = auto()
    CRASHED = auto()
    STALLED = auto()
    ALIVE = auto()


_replies: IO[bytes] | None = None  # in a worker, its pipe to the parent


def heartbeat() -> None:
    """Start the timeout again, from a task that is making progress but has no result yet."""
    _reply(_Signal.ALIVE)


def _reply(message: object) -> None:
    if _replies:
        pickle.dump(message, _replies, protocol=5)
        _replies.flush()


class Worker:
    """Runs tasks in order, a little ahead of the one thread that collects their results."""

    def __init__(self, timeout: float | None = None) -> None:
        """`timeout` is the seconds to wait for one result; by default it grows with the file."""
        self._timeout = timeout
        self._tasks: deque[tuple[Task, str]] = deque()
        self._process: _Process | None = None

    @property
    def tasks(self) -> list[Task]:
        """Submitted and not yet collected."""
        return [task for task, _ in self._tasks]

    def ready_within(self, seconds: float) -> bool:
        """Whether the oldest task has something to collect, waiting up to `seconds` for it."""
        return self._process is not None and self._process.speaks_within(seconds)

    def start(self) -> None:
        """Start the process, unless it runs, and hand it the tasks that are waiting."""
        if self._process is None:
            self._process = _Process()
            for request in self._tasks:
                self._process.send(request)

    def submit(self, task: Task) -> None:
        if not self._tasks and self._process and not self._process.alive:
            self._stop()
        self.start()
        assert self._process
        self._tasks.append((task, os.getcwd()))  # noqa: PTH109
        self._process.send(self._tasks[-1])

    def collect(self) -> Generator[Any, None, None]:
        """The oldest task's results. Closing the generator early cancels the task."""
        task, folder = self._tasks[0]
        patience = self._timeout or _default_timeout(task.path)
        seen = delivered = 0
        retried = settled = False
        try:
            while True:
                self.start()
                assert self._process
                message = self._process.receive(patience)
                if message is _Signal.FINISHED:
                    settled = True
                    return
                if isinstance(message, CliptellError):
                    settled = True
                    raise message
                if not isinstance(message, _Signal):
                    if (seen := seen + 1) > delivered:
                        delivered = seen
                        yield message
                    continue
                status, seen = self._stop(), 0
                if message is _Signal.CRASHED and not retried:
                    retried = True  # The file may be innocent: the system kills processes too.
                elif task.fallback:
                    task = task.fallback
                    self._tasks[0] = task, folder
                elif message is _Signal.STALLED:
                    raise InputError(task.path, f"the decoder timed out after {patience:g} s")
                else:
                    raise InputError(task.path, f"the decoder crashed ({_explain(status)})")
        finally:
            if self._tasks:
                self._tasks.popleft()
            if not settled:
                self._stop()

    def close(self) -> None:
        """Drop all tasks and end the process. The next task starts another."""
        self._tasks.clear()
        self._stop()

    def _stop(self) -> int | None:
        process, self._process = self._process, None
        return process.stop() if process else None


class _Process:
    def __init__(self) -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ
            | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
            process_group=0,  # Ctrl-C is for the parent, which decides what happens to us.
        )
        self.messages: SimpleQueue[object] = SimpleQueue()
        self._started = False
        self._room = threading.Semaphore(_MESSAGES_AHEAD)
        self._beaten = threading.Event()
        relay = (self._child.stdout, self.messages, self._room, self._beaten)
        threading.Thread(target=_relay, args=relay, daemon=True).start()
        self.stop = weakref.finalize(self, _kill, self._child, self._room, os.getpid())

    @property
    def alive(self) -> bool:
        # False in a fork too, which cannot wait for its parent's child, and so starts its own.
        return self._child.poll() is None

    def send(self, request: object) -> None:
        assert self._child.stdin
        with suppress(OSError):  # If it has died, `receive` will say so.
            self._child.stdin.write(pickle.dumps(request))
            self._child.stdin.flush()

    def speaks_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.messages.empty() and time.monotonic() < deadline:
            time.sleep(_GLANCE)  # A queue cannot be waited on without taking from it.
        return not self.messages.empty()

    def receive(self, patience: float) -> object:
        if not self._started:  # Importing, however slow, is not the file's fault.
            if (message := self._wait(_SECONDS_TO_START)) is not _Signal.STARTED:
                return message
            self._started = True
        return self._wait(patience)

    def _wait(self, patience: float) -> object:
        # Ticks are counted, not the clock, so that a suspended job or laptop is not a stall.
        ticks = 0
        while ticks < max(1, round(patience / _TICK)):
            with suppress(Empty):
                message = self.messages.get(timeout=_TICK)
                self._room.release()
                return message
            ticks = 0 if self._beaten.is_set() else ticks + 1
            self._beaten.clear()
        return _Signal.STALLED


def _relay(
    stream: IO[bytes],
    messages: SimpleQueue[object],
    room: threading.Semaphore,
    beaten: threading.Event,
) -> None:
    with stream, suppress(Exception):
        while room.acquire():
            while (message := pickle.load(stream)) is _Signal.ALIVE:
                beaten.set()
            messages.put(message)
    messages.put(_Signal.CRASHED)


def _kill(child: subprocess.Popen[bytes], room: threading.Semaphore, owner: int) -> int | None:
    if os.getpid() != owner:
        return None
    child.kill()
    room.release(1000)  # Lets the relay read to the end of the pipe.
    assert child.stdin
    with suppress(OSError):
        child.stdin.close()
    with suppress(subprocess.TimeoutExpired):  # A read from a dead mount cannot be killed.
        return child.wait(timeout=5)
    return None


def _default_timeout(path: str) -> float:
    """A minute, and the time that a slow disk needs to read the file."""
    try:
        return 60 + Path(path).stat().st_size // 2_000_000
    except (OSError, ValueError):
        return 60


def _explain(status: int | None) -> str:
    if status is not None and status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    return f"exit status {status}"


def _serve() -> None:
    """The child's whole life."""
    global _replies
    _replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the pipe.
    requests: SimpleQueue[tuple[Task, str]] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(1)  # The parent has gone, perhaps while a task is stuck.

    import_module("cliptell.video.shots")  # The decoder, which every task needs.
    _reply(_Signal.STARTED)
    threading.Thread(target=listen, daemon=True).start()
    while True:
        task, folder = requests.get()
        try:
            os.chdir(folder)
            for result in task.function(task.path, *task.arguments):
                _reply(result)
        except CliptellError as error:
            _reply(error)
        except Exception as error:
            _reply(InputError(task.path, f"cannot be decoded: {type(error).__name__}: {error}"))
        else:
            _reply(_Signal.FINISHED)
