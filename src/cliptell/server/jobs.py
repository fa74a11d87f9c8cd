"""The bounded queue, and each video's way through it.

Threads do the work and note its progress. Only the event loop adds, ends and forgets jobs.
"""

import asyncio
import logging
import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from queue import SimpleQueue
from typing import TypeVar

from starlette.exceptions import HTTPException

from cliptell.archive.hits import Hit
from cliptell.captioner import Captioner
from cliptell.errors import CliptellError, InputError
from cliptell.results import Result, Segment
from cliptell.server import schemas
from cliptell.server.captioning import Cancelled, CueMaker, SharedModel
from cliptell.server.library import AlreadyThere
from cliptell.server.media import Media
from cliptell.server.monitoring import Metrics
from cliptell.server.settings import Settings
from cliptell.server.uploads import Upload
from cliptell.storage.writers import encodable
from cliptell.video.pool import Decoders

log = logging.getLogger(__name__)

_COLLECTION_SECONDS = 5
"""How long a stopping service waits for the owner of a finished job to fetch it."""

_Failure = tuple[int, str]
"""An HTTP status and a message."""


@dataclass(eq=False, kw_only=True)
class Work:
    """What a client starts, asks after by its id, and may cancel."""

    id: str = field(default_factory=lambda: secrets.token_hex(16))
    progress: float = 0.0
    ended_at: float = math.inf
    cancelled: bool = False
    size: int = 0
    """The bytes that it holds in memory."""

    @property
    def ended(self) -> bool:
        return self.ended_at < math.inf

    def advance(self, done: float, total: float) -> None:
        if self.cancelled:
            raise Cancelled
        self.progress = min(1.0, done / total) if total else 0.0


_Work = TypeVar("_Work", bound=Work)


class Kept(dict[str, _Work]):
    """Work by its id. What has ended is forgotten once it is too old, or there is too much."""

    def __init__(self, noun: str, most: int, settings: Settings) -> None:
        self._noun, self._most, self._settings = noun, most, settings

    def find(self, id: str) -> _Work:
        self.expire()
        if id not in self:
            cause = f"there is no such {self._noun}; it may have been deleted or expired"
            raise HTTPException(404, cause)
        return self[id]

    def drop(self, work: _Work) -> None:
        self.pop(work.id, None)

    def expire(self) -> None:
        limits, size = self._settings, 0
        oldest = time.monotonic() - limits.keep_seconds
        ended = sorted((work for work in self.values() if work.ended), key=lambda w: -w.ended_at)
        for rank, work in enumerate(ended):
            size += work.size
            if work.ended_at < oldest or rank >= self._most or (rank and size > limits.keep_bytes):
                self.drop(work)


@dataclass(eq=False)
class Job(Work):
    upload: Upload
    timeline: bool | None
    explain: bool = False
    thumbnails: bool = False
    store: Callable[[Result, tuple[str, str] | None], Hit] | None = None
    """Given the result and the space of its embeddings, adds the video to the archive."""
    started: bool = False
    duration: float | None = None
    cues: list[str] = field(default_factory=list)
    """Each as JSON."""
    result: Result | None = None
    failure: _Failure | None = None
    stored: Hit | None = None
    """Of the video in the archive, whether this job added it or found it there."""
    collected: bool = False
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    """Set, and replaced by a fresh one, at each change."""
    _loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)

    @property
    def state(self) -> schemas.State:
        if not self.ended:
            return "running" if self.started else "queued"
        return "done" if self.result else "failed" if self.failure else "cancelled"

    def advance(self, done: float, total: float) -> None:
        super().advance(max(done, self.progress * total), total)
        self.duration = total or None
        self.post(self.announce)

    def post(self, function: Callable[..., None], *arguments: object) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(function, *arguments)

    def announce(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    async def wait(self) -> None:
        while not self.ended:
            await self.changed.wait()

    def report(self) -> schemas.Job:
        return schemas.Job(
            id=self.id,
            file=self.upload.name,
            state=self.state,
            progress=round(self.progress, 3),
            duration=self.duration and round(self.duration, 3),
            result=schemas.Result(**self.result.to_row()) if self.result else None,
            error=self.failure[1] if self.failure else None,
            video=self.stored.video if self.stored else None,
            stored_as=encodable(self.stored.file) if self.stored else None,
        )


class Jobs(Kept[Job]):
    def __init__(self, model: SharedModel, settings: Settings, metrics: Metrics) -> None:
        super().__init__("job", settings.keep_jobs, settings)
        self.stopping = False
        self._model, self._metrics = model, metrics
        self._decoders = Decoders(settings.decode_timeout, width=1)
        self._uploading = 0
        self._unfinished: set[Job] = set()
        self._queue: SimpleQueue[Job | None] = SimpleQueue()
        self._typical_seconds = 1.0
        metrics.held.set_function(lambda: self.held)
        metrics.size.set(settings.queue_size)
        for _ in range(settings.concurrency):
            # Daemons, unlike an executor's threads, so that a stalled one cannot hold up an exit.
            threading.Thread(target=self._work, daemon=True).start()

    @property
    def held(self) -> int:
        """Places taken. A cancelled job gives its place up before its thread has noticed."""
        return self._uploading + len(self._unfinished)

    @property
    def idle(self) -> bool:
        """Whether stopping now would lose nobody's work."""
        recent = time.monotonic() - _COLLECTION_SECONDS
        return not self.held and all(j.collected or j.ended_at < recent for j in self.values())

    @contextmanager
    def place(self) -> Iterator[None]:
        """Hold a place while a video uploads, so that a full queue costs no disk."""
        if self.stopping:
            raise HTTPException(503, "the service is stopping", {"Retry-After": "5"})
        if self.held >= self._settings.queue_size:
            wait = min(60, math.ceil(self._typical_seconds / self._settings.concurrency))
            raise HTTPException(
                429, f"the queue is full; try again in {wait} s", {"Retry-After": str(wait)}
            )
        self._uploading += 1
        try:
            yield
        finally:
            self._uploading -= 1

    def submit(self, job: Job) -> None:
        self._unfinished.add(job)
        self._queue.put(job)

    def drop(self, work: Job) -> None:
        """Forget a job, and cancel it unless it has ended."""
        super().drop(work)
        if not work.ended:
            work.cancelled = True
            self._end(work, None)

    def drop_unfinished(self) -> None:
        for job in list(self._unfinished):
            self.drop(job)

    def close(self) -> None:
        for _ in range(self._settings.concurrency):
            self._queue.put(None)
        self._decoders.close()

    def _work(self) -> None:
        while job := self._queue.get():
            began = time.monotonic()
            if not job.cancelled:
                job.post(self._end, job, self._outcome(job))
                self._typical_seconds += (time.monotonic() - began - self._typical_seconds) / 8
            del job  # Its cues may be large, and the next may be long in coming.

    def _outcome(self, job: Job) -> Result | _Failure | None:
        job.started = True
        job.post(job.announce)
        try:
            return self._caption(job)
        except Exception as error:
            if isinstance(error, AlreadyThere):
                job.stored = error.hit
            return None if job.cancelled else _failure(job.upload, error)

    def _caption(self, job: Job) -> Result:
        # Its own decoder for the stills, since one may keep a file open after it is deleted.
        with closing(Media(self._settings.decode_timeout)) as media:
            path = job.upload.path
            maker = CueMaker(self._model, job.advance, path, media if job.thumbnails else None)
            stream = Captioner(maker, self._decoders).stream
            with closing(stream(str(path), timeline=job.timeline, explain=job.explain)) as parts:
                while isinstance(part := next(parts), Segment):
                    job.cues.append(maker.cue(part).model_dump_json())
                    job.size += len(job.cues[-1])
                    job.advance(part.end, job.duration or 0)
        job.advance(part.duration or 0, part.duration or 0)
        if job.store:
            job.stored = job.store(part, maker.embedding_space)
        # The row has no embeddings, which a kept job would otherwise hold for nothing.
        return replace(Result.from_row(part.to_row()), file=job.upload.name)

    def _end(self, job: Job, outcome: Result | _Failure | None) -> None:
        job.upload.remove()  # Again for a cancelled one: Windows refuses while a decoder reads it.
        if job.ended:
            return
        if isinstance(outcome, Result):
            job.result, job.progress = outcome, 1.0
            self._metrics.video_seconds.inc(outcome.duration or 0)
        else:
            job.failure = outcome
        job.ended_at = time.monotonic()
        job.announce()
        self._unfinished.remove(job)
        self._metrics.videos.labels(job.state).inc()
        self.expire()


def _failure(upload: Upload, error: Exception) -> _Failure:
    name = upload.name
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, InputError) and error.path == str(upload.path):
        return 422, f"{name}: {error.cause}"
    if isinstance(error, CliptellError):
        log.warning("%s: %s", name, error)
        return 502, f"{name}: the model failed: {error}"
    log.error("%s: captioning failed: %r", name, error, exc_info=error)
    return 500, f"{name}: captioning failed; the service's log has the cause"
