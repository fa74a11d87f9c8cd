"""One run of `cliptell caption`: from paths and options to outputs and a tally."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Protocol

from cliptell.archive.inputs import Shard, find_inputs, is_media
from cliptell.archive.journal import Journal
from cliptell.archive.outputs import Document, Stream
from cliptell.archive.plan import Flags, Plan, Task
from cliptell.archive.sidecars import Sidecars
from cliptell.archive.state import Maker
from cliptell.captioner import Captioner
from cliptell.describers import loading
from cliptell.describers.options import ModelOptions
from cliptell.errors import InputError, UsageError
from cliptell.results import Result, Speech
from cliptell.storage.safeguards import locked
from cliptell.storage.writers import FORMATS, SUBTITLES
from cliptell.video.pool import Decoders, decoding_task

_BY_EXTENSION = {f".{name}": name for name in FORMATS} | {".txt": "text", ".ndjson": "jsonl"}


@dataclass(frozen=True)
class Job(Flags):
    """The command line's options, apart from the model's."""

    paths: Sequence[str]
    format: str | None = None
    output: Path | None = None
    sidecar: bool = False
    speech_model: str | None = None
    speech_language: str | None = None
    shard: Shard = field(default_factory=Shard)
    ray: str | None = None
    """A cluster's address, or "local" to start one."""
    workers: int | None = None
    timeout: float | None = None


@dataclass
class Tally:
    plan: Plan = field(default_factory=Plan)
    """What there was to do, and what an earlier run had done."""
    captioned: int = 0
    completed: int = 0
    """Files that kept their captions, and gained embeddings or speech."""
    failed: int = 0
    faults: int = 0
    """Sidecars that could not be written, and sound that could not be transcribed."""
    resumable: bool = False

    @property
    def total(self) -> int:
        return len(self.plan.tasks)


class Watcher(Protocol):
    """Hears how a run goes."""

    def started(self, tally: Tally) -> None: ...

    def advanced(self, tally: Tally, result: Result | None) -> None:
        """Called after each file, with its result if it was captioned."""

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
    _check(job, shown_as, tally.resumable)

    files = [
        file for file in find_inputs(job.paths, may_be_empty=job.prune) if job.shard.holds(file)
    ]
    if shown_as in SUBTITLES and len(files) > 1:
        raise UsageError(
            f"a {format} file describes one video, and there are {len(files)}; "
            f"use --sidecar --format {format} without --output to write one beside each"
        )
    named = len(files) > 1 or files != list(job.paths)
    sidecars = Sidecars(format, job.discard_edits) if job.sidecar else None
    if sidecars and not job.output and shown_as == "text" and not job.overwrite:
        todo = [file for file in files if not sidecars.exists(file)]
        tally.plan.done, files = len(files) - len(todo), todo

    def write_sidecar(file: str, result: Result) -> None:
        if sidecars:
            with _as_fault(tally, watcher):
                sidecars.add(file, result)

    stdout = sys.stdout  # Before an engine diverts it.
    with ExitStack() as stack:
        if output:
            if os.path.islink(output):  # noqa: PTH114 - unlike Path's, these never raise
                output = Path(os.path.realpath(output))
            stack.enter_context(locked(output))

        @cache
        def engine() -> Engine:
            first = next((task.file for task in tally.plan.tasks if task.needs_model), None)
            return stack.enter_context(_engine(job, options, first))

        if output and tally.resumable:
            stored = write_sidecar if sidecars else None
            journal = Journal(
                output, format, job, options.model_name, lambda: engine().maker, stored
            )
            tally.plan = stack.enter_context(closing(journal)).plan
            journal.resume(files, sidecars.recognise if sidecars else None)
            for failure in tally.plan.failures:
                watcher.failed(failure)
            _work(job, options, engine, journal.add, tally, watcher)
            journal.finish()
        else:
            target: Document | Stream
            if output:
                target = Document(output, format, named, job)
            else:
                target = stack.enter_context(closing(Stream(job.output, stdout, shown_as, named)))

            def add(task: Task, result: Result | None, speech: tuple[Speech, ...] | None) -> None:
                assert result
                write_sidecar(task.file, result)
                target.add(replace(result, speech=speech))

            tally.plan.tasks = [Task(file, speech=job.speech) for file in files]
            _work(job, options, engine, add, tally, watcher)
            if isinstance(target, Document) and files:
                target.save(engine().maker)
    if sidecars:
        sidecars.report()
    return tally


def _work(
    job: Job,
    options: ModelOptions,
    engine: Callable[[], Engine],
    add: Callable[[Task, Result | None, tuple[Speech, ...] | None], None],
    tally: Tally,
    watcher: Watcher,
) -> None:
    tasks = tally.plan.tasks
    with ExitStack() as stack:
        if any(task.speech for task in tasks):
            from cliptell.speech import DEFAULT_MODEL, Transcriber

            transcriber = Transcriber(
                job.speech_model or DEFAULT_MODEL,
                language=job.speech_language,
                threads=options.threads,
                timeout=job.timeout,
            )
            stack.enter_context(transcriber)
        if wanted := [task for task in tasks if task.needs_model]:
            results = stack.enter_context(closing(_once_each(wanted, engine())))
        watcher.started(tally)
        for task in tasks:
            result, speech = next(results) if task.needs_model else None, None
            failure = result.error if result else None
            if task.speech and (task.texts or not failure):
                written = [segment.text for segment in result.segments] if result else []
                with _as_fault(tally, watcher):
                    speech = transcriber.transcribe(task.file, captions=[*task.texts, *written])
            add(task, result, speech)
            if failure:
                tally.failed += 1
                watcher.failed(failure)
            elif task.captions:
                tally.captioned += 1
            else:
                tally.completed += 1
            watcher.advanced(tally, result if task.captions else None)


def _once_each(tasks: Sequence[Task], engine: Engine) -> Generator[Result, None, None]:
    """A result for each task. Of several copies of a video, the model sees the first."""
    contents = [task.fingerprint or place for place, task in enumerate(tasks)]
    left, first = Counter(contents), dict[str | int, str]()
    for task, content in zip(tasks, contents, strict=True):
        first.setdefault(content, task.file)
    held: dict[str | int, Result] = {}
    with closing(engine.caption(list(first.values()))) as results:
        for task, content in zip(tasks, contents, strict=True):
            result = held.pop(content, None) or next(results)
            left[content] -= 1
            if left[content]:
                held[content] = result
            error = result.error and task.file + result.error.removeprefix(result.file)
            yield replace(result, file=task.file, error=error)
        next(results, None)  # Lets the engine end as it does when all has gone well.


@contextmanager
def _as_fault(tally: Tally, watcher: Watcher) -> Iterator[None]:
    """For what may fail without costing a file its caption."""
    try:
        yield
    except InputError as error:
        tally.faults += 1
        watcher.failed(str(error))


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


def _check(job: Job, format: str, resumable: bool) -> None:
    for flag, given in (("--prune", job.prune), ("--recaption", job.recaption)):
        if given and not resumable:
            raise UsageError(f"{flag} needs the JSONL or CSV --output of the earlier run")
    if job.discard_edits and not (job.overwrite or job.recaption):
        raise UsageError("--discard-edits goes with --overwrite or --recaption")
    if job.speech and format in SUBTITLES:
        raise UsageError(f"{format} has no place for speech; write jsonl, csv or text")
    if (job.speech_model or job.speech_language) and not job.speech:
        raise UsageError("--speech-model and --speech-language go with --speech")
    if job.keep_embeddings and not resumable:
        raise UsageError("--keep-embeddings needs a JSONL or CSV --output to keep them beside")
    if job.retry_failed and not (resumable or job.sidecar):
        raise UsageError("--retry-failed needs the JSONL or CSV --output of the earlier run")
    if job.timeout is not None and not 0 < job.timeout < 1e7:
        raise UsageError(f"--timeout takes a positive number of seconds, not {job.timeout:g}")


def _engine(job: Job, options: ModelOptions, first: str | None) -> AbstractContextManager[Engine]:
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
def _local_engine(job: Job, options: ModelOptions, first: str | None) -> Iterator[Engine]:
    with closing(Decoders(job.timeout, job.workers)) as decoders:
        if first and (sampling := loading.expected_sampling(options)):
            decoders.anticipate(decoding_task(first, sampling, job.timeline))
        yield _LocalEngine(Captioner(loading.load_describer(options), decoders), job.timeline)
