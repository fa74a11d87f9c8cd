"""One run of `cliptell caption`: from paths and options to outputs and a tally."""

import os
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from cliptell.archive.inputs import Shard, find_inputs, is_media
from cliptell.archive.outputs import Document, Stream
from cliptell.archive.sidecars import Sidecars
from cliptell.archive.state import Maker, locked
from cliptell.captioner import Captioner
from cliptell.describers import loading
from cliptell.describers.options import ModelOptions
from cliptell.errors import InputError, UsageError
from cliptell.results import Result
from cliptell.storage.writers import FORMATS, SUBTITLES
from cliptell.video.pool import Decoders, decoding_task

_BY_EXTENSION = {f".{name}": name for name in FORMATS} | {".txt": "text", ".ndjson": "jsonl"}


@dataclass(frozen=True)
class Job:
    """The command line's options, apart from the model's."""

    paths: Sequence[str]
    timeline: bool = False
    format: str | None = None
    output: Path | None = None
    sidecar: bool = False
    overwrite: bool = False
    retry_failed: bool = False
    keep_embeddings: bool = False
    shard: Shard = field(default_factory=Shard)
    ray: str | None = None
    """A cluster's address, or "local" to start one."""
    workers: int | None = None
    timeout: float | None = None


@dataclass
class Tally:
    total: int = 0
    """The files that this run has to caption."""
    captioned: int = 0
    failed: int = 0
    skipped: int = 0
    """Done by an earlier run."""
    failed_before: int = 0
    faults: int = 0
    """Sidecars that could not be written."""
    resumable: bool = False


class Watcher(Protocol):
    """Hears how a run goes."""

    def advanced(self, tally: Tally, result: Result | None) -> None:
        """Called before the first file, and after each."""

    def failed(self, message: str) -> None: ...


class Engine(Protocol):
    """Where the model runs: in this process, or on Ray."""

    @property
    def maker(self) -> Maker: ...

    def caption(self, files: Sequence[str]) -> Generator[Result, None, None]:
        """A result for each file, in order."""


def run(job: Job, options: ModelOptions, watcher: Watcher) -> Tally:
    """Caption what is left to caption. Cheap refusals come before the model loads."""
    format = _format(job)
    # With --sidecar and no --output, a subtitle format is the sidecars' alone.
    shown_as = "text" if job.sidecar and format in SUBTITLES and not job.output else format
    output = job.output if job.output and _is_storable(job.output) else None
    tally = Tally(resumable=output is not None and format in ("jsonl", "csv"))
    _check(job, tally.resumable)

    everything = find_inputs(job.paths)
    files = [file for file in everything if job.shard.holds(file)]
    if shown_as in SUBTITLES and len(files) > 1:
        raise UsageError(
            f"a {format} file describes one video, and there are {len(files)}; "
            f"use --sidecar --format {format} without --output to write one beside each"
        )
    named = len(files) > 1 or files != list(job.paths)
    sidecars = Sidecars(everything, format, job.overwrite) if job.sidecar else None
    if sidecars and not job.output and shown_as == "text":
        todo = [file for file in files if not sidecars.spare(file)]
        tally.skipped, files = len(files) - len(todo), todo

    def write_sidecar(file: str, result: Result, outdated: bool = False) -> None:
        try:
            if sidecars:
                (sidecars.retire if outdated else sidecars.add)(file, result)
        except InputError as error:
            tally.faults += 1
            watcher.failed(str(error))

    stdout = sys.stdout  # Before an engine diverts it.
    with ExitStack() as stack:
        if output:
            if os.path.islink(output):  # noqa: PTH114 - unlike Path's, these never raise
                output = Path(os.path.realpath(output))
            stack.enter_context(locked(output))
        # A resumed run does not know its first file until it knows the model.
        resuming = tally.resumable and output is not None and os.path.lexists(output)
        engine = stack.enter_context(_engine(job, options, [] if resuming else files[:1]))

        add: Callable[[Result], None]
        document = None
        if output and tally.resumable:
            from cliptell.archive.journal import Journal

            journal = Journal(output, format, engine.maker, job.timeline)
            plan = stack.enter_context(closing(journal)).resume(
                files,
                overwrite=job.overwrite,
                retry_failed=job.retry_failed,
                keep_embeddings=job.keep_embeddings,
                revisit=write_sidecar if sidecars else None,
            )
            for failure in plan.failures:
                watcher.failed(failure)
            add, files = journal.add, plan.todo
            tally.skipped, tally.failed_before = plan.done, len(plan.failures)
        elif output:
            document = Document(output, format, named, engine.maker, job.timeline, job.overwrite)
            add = document.add
        else:
            add = stack.enter_context(closing(Stream(job.output, stdout, shown_as, named))).add

        tally.total = len(files)
        watcher.advanced(tally, None)
        for result in stack.enter_context(closing(engine.caption(files))):
            write_sidecar(result.file, result)
            add(result)
            if result.error:
                tally.failed += 1
                watcher.failed(result.error)
            else:
                tally.captioned += 1
            watcher.advanced(tally, result)
        if document:
            document.save()
    if sidecars:
        sidecars.report()
    return tally


def _format(job: Job) -> str:
    choices = ", ".join(FORMATS)
    if job.format is not None:
        if job.format not in FORMATS:
            raise UsageError(f"unknown --format {job.format!r}; choose from {choices}")
        return job.format
    if not job.output or not job.output.suffix:
        return "text"
    if format := _BY_EXTENSION.get(job.output.suffix.lower()):
        return format
    raise UsageError(f"{job.output}: its extension names no format; add --format with {choices}")


def _is_storable(output: Path) -> bool:
    """False for a pipe or a device, which can be neither locked nor read back."""
    if os.path.isdir(output):  # noqa: PTH112 - unlike Path's, these never raise
        raise UsageError(f"{output}: is a folder; --output takes a file, such as results.jsonl")
    if is_media(output):
        raise UsageError(f"{output}: is named like a video or image; --output is for results")
    if output.as_posix().startswith(("/dev/std", "/dev/fd/", "/proc/")):
        return False
    return os.path.isfile(output) or not os.path.exists(output)  # noqa: PTH110, PTH113


def _check(job: Job, resumable: bool) -> None:
    if job.keep_embeddings and not resumable:
        raise UsageError("--keep-embeddings needs a JSONL or CSV --output to keep them beside")
    if job.retry_failed and not (resumable or job.sidecar):
        raise UsageError("--retry-failed needs the JSONL or CSV --output of the earlier run")
    if job.timeout is not None and not 0 < job.timeout < 1e7:
        raise UsageError(f"--timeout takes a positive number of seconds, not {job.timeout:g}")


def _engine(
    job: Job, options: ModelOptions, first: Sequence[str]
) -> AbstractContextManager[Engine]:
    if job.ray is None:
        return _local_engine(job, options, first)
    from cliptell.archive.cluster import ray_engine

    return ray_engine(
        job.ray,
        options,
        timeline=job.timeline,
        workers=job.workers,
        timeout=job.timeout,
    )


class _LocalEngine:
    def __init__(self, captioner: Captioner, timeline: bool) -> None:
        self._captioner = captioner
        self._timeline = timeline

    @property
    def maker(self) -> Maker:
        return Maker.of(self._captioner.describer)

    def caption(self, files: Sequence[str]) -> Generator[Result, None, None]:
        return self._captioner.caption_many(files, timeline=self._timeline)


@contextmanager
def _local_engine(job: Job, options: ModelOptions, first: Sequence[str]) -> Iterator[Engine]:
    with closing(Decoders(job.timeout, job.workers)) as decoders:
        if first and (sampling := loading.expected_sampling(options)):
            decoders.anticipate(decoding_task(first[0], sampling, job.timeline))
        yield _LocalEngine(Captioner(loading.load_describer(options), decoders), job.timeline)
