"""The bounded queue, and each video's way through it.

All state here belongs to the event loop. Captioning runs in a thread for each running job,
which only posts its news back.
"""

import asyncio
import logging
import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from starlette.exceptions import HTTPException

from cliptell.archive.hits import Hit
from cliptell.errors import CliptellError, InputError
from cliptell.results import Result
from cliptell.server import schemas
from cliptell.server.captioning import Cancelled, News, NotKept, Order, Pipeline, Progress
from cliptell.server.library import AlreadyThere
from cliptell.server.monitoring import Metrics
from cliptell.server.settings import Settings
from cliptell.server.uploads import Upload
from cliptell.storage.writers import encodable

log = logging.getLogger(__name__)

_COLLECTION_SECONDS = 5
"""How long a stopping service waits for the owner of a finished job to fetch it."""


class Job:
    def __init__(self, order: Order) -> None:
        self.id = secrets.token_hex(16)
        self.order = order
        self.state: schemas.State = "queued"
        self.progress = 0.0
        self.duration: float | None = None
        self.cues: list[str] = []
        """Each as JSON."""
        self.cue_bytes = 0
        self.result: Result | None = None
        self.stored: Hit | None = None
        """Of the video in the archive, whether this job added it or found it there."""
        self.failure: tuple[int, str] | None = None
        """The HTTP status and message."""
        self.ended_at: float | None = None
        self.collected = False
        self.changed = asyncio.Event()
        """Set, and replaced by a fresh one, at each change."""

    @property
    def ended(self) -> bool:
        return self.ended_at is not None

    def announce(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    async def wait(self) -> None:
        while not self.ended:
            await self.changed.wait()

    def report(self) -> schemas.Job:
        return schemas.Job(
            id=self.id,
            file=self.order.upload.name,
            state=self.state,
            progress=round(self.progress, 3),
            duration=None if self.duration is None else round(self.duration, 3),
            result=schemas.Result(**self.result.to_row()) if self.result else None,
            error=self.failure[1] if self.failure else None,
            video=self.stored.video if self.stored else None,
            stored_as=encodable(self.stored.file) if self.stored else None,
        )


class Jobs:
    def __init__(self, pipeline: Pipeline, settings: Settings, metrics: Metrics) -> None:
        self.stopping = False
        self._pipeline = pipeline
        self._settings = settings
        self._metrics = metrics
        self._uploading = 0
        self._waiting: deque[Job] = deque()
        self._running: set[Job] = set()
        self._kept: dict[str, Job] = {}
        self._typical_seconds = 1.0
        metrics.held.set_function(lambda: self.held)
        metrics.size.set(settings.queue_size)

    @property
    def held(self) -> int:
        """Places taken. A cancelled job gives its place up before its thread has noticed."""
        return self._uploading + len(self._waiting) + sum(not job.ended for job in self._running)

    @property
    def adding(self) -> list[Job]:
        """The jobs that are yet to add their videos to the archive."""
        return [job for job in self._kept.values() if job.order.keep and not job.ended]

    @property
    def idle(self) -> bool:
        """Whether stopping now would lose nobody's work."""
        recent = time.monotonic() - _COLLECTION_SECONDS
        return not self.held and all(
            job.collected or (job.ended_at or 0) < recent for job in self._kept.values()
        )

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

    def submit(self, order: Order, *, keep: bool) -> Job:
        """Queue an order, taking over its upload. With `keep`, `find` knows the job."""
        job = Job(order)
        if keep:
            self._kept[job.id] = job
        self._waiting.append(job)
        self._start_next()
        return job

    def find(self, job_id: str) -> Job:
        self.expire()
        if job_id not in self._kept:
            raise HTTPException(404, "there is no such job; it may have been deleted or expired")
        return self._kept[job_id]

    def drop(self, job: Job) -> None:
        """Forget a job, and cancel it unless it has ended."""
        self._kept.pop(job.id, None)
        if not job.ended:
            job.order.cancelled.set()
            with suppress(ValueError):
                self._waiting.remove(job)
            self._end(job, "cancelled")

    def drop_all(self) -> None:
        for job in (*self._waiting, *self._running):
            self.drop(job)

    def expire(self) -> None:
        """Forget the finished jobs that are too old or too many. The newest is never too big."""
        limits = self._settings
        oldest = time.monotonic() - limits.keep_seconds
        ended = [(job.ended_at, job.id) for job in self._kept.values() if job.ended_at is not None]
        size = 0
        for rank, (ended_at, job_id) in enumerate(sorted(ended, reverse=True)):
            size += self._kept[job_id].cue_bytes
            if ended_at < oldest or rank >= limits.keep_jobs or (rank and size > limits.keep_bytes):
                del self._kept[job_id]

    def _start_next(self) -> None:
        while self._waiting and len(self._running) < self._settings.concurrency:
            job = self._waiting.popleft()
            self._running.add(job)
            job.state = "running"
            job.announce()
            post = asyncio.get_running_loop().call_soon_threadsafe
            # A daemon, so that a stalled decoder cannot hold up an exit.
            threading.Thread(target=self._work, args=(job, post), daemon=True).start()

    def _work(self, job: Job, call_soon: Callable[..., object]) -> None:
        def post(*call: object) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                call_soon(*call)

        began = time.monotonic()
        outcome: Result | tuple[int, str] | None = None
        try:
            outcome = self._pipeline.caption(job.order, lambda news: post(self._note, job, news))
        except Cancelled:
            pass
        except AlreadyThere as error:
            post(self._note, job, error.hit)
            outcome = 409, str(error)
        except Exception as error:
            outcome = _failure(job.order.upload, error)
        finally:
            post(self._finish, job, outcome, time.monotonic() - began)

    def _note(self, job: Job, news: News) -> None:
        if job.ended:
            return
        if isinstance(news, Hit):
            job.stored = news
            return
        if isinstance(news, Progress):
            job.duration = news.duration
        else:
            job.cues.append(news.model_dump_json())
            job.cue_bytes += len(job.cues[-1])
        if job.duration:
            position = news.position if isinstance(news, Progress) else news.end
            job.progress = max(job.progress, min(1.0, position / job.duration))
        job.announce()

    def _finish(self, job: Job, outcome: Result | tuple[int, str] | None, seconds: float) -> None:
        self._running.remove(job)
        self._typical_seconds += (seconds - self._typical_seconds) / 8
        if job.ended:
            job.order.upload.remove()  # Windows refused while the decoder had it open.
        elif isinstance(outcome, Result):
            job.result, job.duration, job.progress = outcome, outcome.duration, 1.0
            self._metrics.video_seconds.inc(outcome.duration or 0)
            self._end(job, "done")
        else:
            job.failure = outcome
            self._end(job, "failed")
        self._start_next()

    def _end(self, job: Job, state: schemas.State) -> None:
        job.order.upload.remove()
        job.state, job.ended_at = state, time.monotonic()
        job.announce()
        self._metrics.videos.labels(state).inc()
        self.expire()


def _failure(upload: Upload, error: Exception) -> tuple[int, str]:
    name = upload.name
    if isinstance(error, InputError) and error.path == str(upload.path):
        return 422, f"{name}: {error.cause}"
    if isinstance(error, NotKept):
        return 507, f"{name}: {error}"
    if isinstance(error, CliptellError):
        log.warning("%s: %s", name, error)
        return 502, f"{name}: the model failed: {error}"
    log.error("%s: captioning failed: %r", name, error, exc_info=error)
    return 500, f"{name}: captioning failed; the service's log has the cause"
