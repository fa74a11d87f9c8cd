"""One run of `cliptell caption`: from paths and options to outputs and a tally."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Union

from cliptell.archive.inputs import Shard, find_inputs, is_media
from cliptell.archive.options import RunOptions
from cliptell.archive.outputs import Document, Renderer, Sidecars, Stream
from cliptell.archive.plan import Plan, Task
from cliptell.archive.tracking import TrackReader, revised, tracks_to_read
from cliptell.archive.writer import ArchiveWriter
from cliptell.captioner import Captioner
from cliptell.describers import loading
from cliptell.describers.options import ModelOptions
from cliptell.errors import UsageError
from cliptell.results import Result
from cliptell.rows.row import Row
from cliptell.storage.safeguards import locked
from cliptell.storage.writers import SUBTITLES
from cliptell.tracks import TrackOptions
from cliptell.video.pool import Decoders, decoding_task

if TYPE_CHECKING:
    from cliptell.archive.cluster import RayEngine

Engine = Union[Captioner, "RayEngine"]
"""Where the model runs: in this process, or on Ray."""


@dataclass
class Tally:
    plan: Plan = field(default_factory=Plan)
    """What there was to do, and what an earlier run had done."""
    captioned: int = 0
    completed: int = 0
    """Files that kept their captions, and gained embeddings or a track."""
    failed: int = 0
    faults: int = 0
    """Sidecars that could not be written, and tracks that were asked for and could not be read."""
    resumable: bool = False

    @property
    def total(self) -> int:
        return len(self.plan.tasks)


class Progress(Protocol):
    """Hears how a run goes."""

    def started(self, tally: Tally) -> None: ...

    def advanced(self, tally: Tally, result: Result | None) -> None:
        """Called after each file, with its result if it was captioned."""

    def failed(self, message: str) -> None: ...


def run(
    asked: RunOptions, options: ModelOptions, progress: Progress, captioner: Captioner | None = None
) -> Tally:
    """Caption what is left to caption. Cheap refusals come before the model loads.

    A `captioner` is used in place of loading one, and `options` then say what it is.
    """
    format = asked.chosen_format()
    # With --sidecar and no --output, a subtitle format is the sidecars' alone.
    shown_as = "text" if asked.sidecar and format in SUBTITLES and not asked.output else format
    output = asked.output if asked.output and _is_storable(asked.output) else None
    tally = Tally(resumable=output is not None and format in ("jsonl", "csv"))
    asked.check(shown_as, tally.resumable)
    files = _files(asked, shown_as)

    def fault(message: str) -> None:
        tally.faults += 1
        progress.failed(message)

    sidecars = Sidecars(format, asked.discard_edits, fault) if asked.sidecar else None
    stdout = sys.stdout  # Before an engine diverts it.
    with ExitStack() as stack:
        if output:
            if os.path.islink(output):  # noqa: PTH114 - unlike Path's, these never raise
                output = Path(os.path.realpath(output))
            stack.enter_context(locked(output))

        @cache
        def engine() -> Engine:
            first = next((task for task in tally.plan.tasks if task.needs_model), None)
            return captioner or stack.enter_context(_engine(asked, options, first))

        if output and tally.resumable:
            writer = ArchiveWriter(
                output, format, asked, options, lambda: engine().describer, sidecars
            )
            tally.plan = stack.enter_context(closing(writer)).plan
            writer.resume(files)
            for failure in tally.plan.failures:
                progress.failed(failure)
            _work(asked, options, engine, writer.add, tally, progress)
            writer.finish()
        else:
            render = Renderer(shown_as, len(files) > 1 or files != list(asked.paths), asked.tracks)
            target = (
                Document(output, render, asked) if output else Stream(asked.output, stdout, render)
            )
            if sidecars and not asked.output and shown_as == "text" and not asked.overwrite:
                todo = [file for file in files if not sidecars.exists(file)]
                tally.plan.done, files = len(files) - len(todo), todo

            def add(task: Task, result: Result) -> None:
                row = revised(Row.of(result, settings={"prompt": options.prompt}))
                if sidecars:
                    sidecars.add(task.path, row)
                target.add(row.result())

            tracks = [*asked.tracks]
            tracks = tracks_to_read(tracks) if shown_as in ("jsonl", "csv") else tracks
            tally.plan.tasks = [Task(file, file, asked.timeline, tracks) for file in files]
            _work(asked, options, engine, add, tally, progress)
            target.finish()
    if sidecars:
        sidecars.report()
    return tally


def _work(
    asked: RunOptions,
    options: ModelOptions,
    engine: Callable[[], Engine],
    add: Callable[[Task, Result], None],
    tally: Tally,
    progress: Progress,
) -> None:
    tasks = tally.plan.tasks
    names = {name for task in tasks for name in task.tracks}
    about = options.threads, asked.timeout, asked.speech_model, asked.speech_language
    with closing(TrackReader(names, TrackOptions(*about))) as tracks:
        if any(task.needs_model for task in tasks):
            engine()  # Loads the model, so that progress counts from the first file.
        progress.started(tally)
        with closing(_results(tasks, engine, tracks)) as results:
            for task, result in results:
                if task.texts or not result.error:
                    result = tracks.complete(result, task.path, task.tracks, task.texts)
                add(task, result)
                if result.error:
                    tally.failed += 1
                    progress.failed(result.error)
                elif task.captions:
                    tally.captioned += 1
                else:
                    tally.completed += 1
                for name in result.track_errors.keys() & asked.tracks:
                    tally.faults += 1
                    progress.failed(f"{task.file}: no {name} track: {result.track_errors[name]}")
                progress.advanced(tally, result if task.captions else None)


def _results(
    tasks: Sequence[Task], engine: Callable[[], Engine], tracks: TrackReader
) -> Generator[tuple[Task, Result], None, None]:
    """Each task with what the model says of it. Those that ask the same of it go together."""

    def request(task: Task) -> tuple[bool, str, list[str]]:
        return task.needs_model, str(task.timeline), list(tracks.watchers(task.tracks))

    for (needs_model, _, watched), alike in groupby(sorted(tasks, key=request), request):
        if needs_model:
            yield from _once_each(list(alike), engine(), tracks.watchers(watched))
        else:
            yield from ((task, Result(task.file, None, None, (), "")) for task in alike)


def _once_each(
    tasks: Sequence[Task], engine: Engine, watchers: Mapping[str, Any]
) -> Iterator[tuple[Task, Result]]:
    """Of several copies of a video, the model sees the first."""
    contents = [task.fingerprint or place for place, task in enumerate(tasks)]
    left, first = Counter(contents), dict[str | int, str]()
    for task, content in zip(tasks, contents, strict=True):
        first.setdefault(content, task.path)
    held: dict[str | int, Result] = {}
    results = engine.caption_many([*first.values()], timeline=tasks[0].timeline, watchers=watchers)
    with closing(results):
        for task, content in zip(tasks, contents, strict=True):
            result = held.pop(content, None) or next(results)
            left[content] -= 1
            if left[content]:
                held[content] = result
            error = result.error and task.file + result.error.removeprefix(result.file)
            yield task, replace(result, file=task.file, error=error)
        next(results, None)  # Lets the engine end as it does when all has gone well.


def _files(asked: RunOptions, format: str) -> list[str]:
    shard = Shard.parse(asked.shard or "1/1")
    files = list(filter(shard.holds, find_inputs(asked.paths, may_be_empty=asked.prune)))
    if format in SUBTITLES and len(files) > 1:
        raise UsageError(
            f"a {format} file describes one video, and there are {len(files)}; "
            f"use --sidecar --format {format} without --output to write one beside each"
        )
    return [file.removeprefix(f"{asked.base}{os.sep}") for file in files] if asked.base else files


def _is_storable(output: Path) -> bool:
    """False for a pipe or a device, which can be neither locked nor read back."""
    if os.path.isdir(output):  # noqa: PTH112 - unlike Path's, these never raise
        raise UsageError(f"{output}: is a folder; --output takes a file, such as results.jsonl")
    if is_media(output):
        raise UsageError(f"{output}: is named like a video or image; --output is for results")
    if output.as_posix().startswith(("/dev/std", "/dev/fd/", "/proc/")):
        return False
    return os.path.isfile(output) or not os.path.exists(output)  # noqa: PTH110, PTH113


@contextmanager
def _engine(asked: RunOptions, options: ModelOptions, first: Task | None) -> Iterator[Engine]:
    if asked.ray is not None:
        from cliptell.archive.cluster import ray_engine

        with ray_engine(asked.ray, options, workers=asked.workers, timeout=asked.timeout) as engine:
            yield engine
        return
    with closing(Decoders(asked.timeout, asked.workers)) as decoders:
        if first and (sampling := loading.expected_sampling(options)):
            decoders.anticipate(decoding_task(first.path, sampling, first.timeline))
        yield Captioner(loading.load_describer(options), decoders)
