"""Resumes a JSONL or CSV output, and stores each result in its rows and its index.

The rows alone say which files are done. The index is written before the rows that it describes,
so a kill at any point leaves something that can be resumed.
"""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cliptell.archive.identity import (
    Location,
    joined,
    opening,
    relative,
    signature_among,
    signature_of,
    stat_of,
    unfinished,
)
from cliptell.archive.index import Index, frames_of, index_path, removed_path
from cliptell.archive.matching import Match, Matcher
from cliptell.archive.options import RunOptions
from cliptell.archive.outputs import Sidecars
from cliptell.archive.plan import Model, Plan, Planner, Task, main_row, settings_of
from cliptell.archive.tracking import revised
from cliptell.archive.upgrade import upgrade
from cliptell.describers.options import ModelOptions
from cliptell.errors import UsageError
from cliptell.results import Result
from cliptell.rows.file import (
    Change,
    DamagedFileError,
    ForeignFileError,
    ResultFile,
    is_results_file,
    read_rows,
    without_garbage_collection,
)
from cliptell.rows.merge import merge
from cliptell.rows.row import Key, Row
from cliptell.storage.safeguards import keep_backup
from cliptell.video.pool import gets_timeline

_log = logging.getLogger(__name__)

_REST = 20
"""Changing a row rewrites the file, so changes wait this many times as long as that took."""


class ArchiveWriter:
    """Call `resume` once, `add` for each task of `plan`, then `close`. The caller holds the lock.

    `model` loads the model, which a finished archive is spared.
    """

    def __init__(
        self,
        path: Path,
        format: str,
        run: RunOptions,
        options: ModelOptions,
        model: Callable[[], Model],
        sidecars: Sidecars | None,
    ) -> None:
        self._path, self._run, self._options = path, run, options
        self._model, self._sidecars = model, sidecars
        self._here, self._folder = str(run.base or Path.cwd()), os.path.realpath(path.parent)
        here = os.path.realpath(self._here)
        self._base = "" if here == self._folder else relative(here, self._folder)
        self._index = Index(index_path(path))
        self._file = self._open(format)
        self._keeps_embeddings = False
        self._waiting: list[tuple[Task, Row]] = []
        self._next_change = 0.0
        self.plan = Plan()

    @without_garbage_collection()
    def resume(self, files: Sequence[str]) -> None:
        """Fill `plan`, and bring the rows of moved, copied and pruned videos up to date."""
        upgrade(self._path, self._index, remove=True)
        seen = self._index.locations()
        matcher = Matcher(self._path, self._file.finished, seen, self._here)
        matches = self._without_the_removed(matcher.match(files))
        gone = matcher.gone(matches) if self._run.prune else []
        if self._run.prune:
            matches = [match for match in matches if match.stat or not match.rows]
        if self._sidecars:
            for match in matches:
                self._sidecars.recognise(match.path, [*match.rows, *match.replaced])

        old_timelines = self._index.fact("timeline") == "yes"
        about = self._run, self._options, self._model, matcher, seen
        planner = Planner(self.plan, *about, self._embedded(), old_timelines)
        finished = [match for match in matches if not planner.add(match)]
        if any(task.needs_model for task in self.plan.tasks):
            self._choose_embeddings(self._model())
        news = {key: now for key, now in planner.locations.items() if seen.get(key) != now}
        forgotten = seen.keys() - planner.locations.keys() - self._file.rows.keys()
        if news or forgotten:
            self._index.note(news, forgotten)
        if gone or self.plan.needs_backup:
            _log.info("The old %s is kept as %s", self._path, keep_backup(self._path).name)
        self._rearrange(matcher, matches, gone, seen)
        for match in finished if self._sidecars else ():
            self._write_sidecar(match.path if self._run.base else match.file, match.keys)

    def add(self, task: Task, result: Result) -> None:
        """Store what was found out about one file."""
        if task.needs_model and not result.error and self._keeps_embeddings and task.fingerprint:
            self._index.put_frames([(task.fingerprint, frames_of(result))])
        if not task.captions:
            result = replace(result, caption=None, segments=(), warnings=(), error=None)
        row = Row.of(result, task.fingerprint, **self._facts(task, result))
        if task.keys:
            self._waiting.append((task, row))
            if time.monotonic() >= self._next_change:
                self._save_changes()
        else:
            self._file.append(row := self._based(revised(row)))
            self._write_sidecar(task.path, [row.key])

    def close(self) -> None:
        self._save_changes()

    def finish(self) -> None:
        """After the last task."""
        self._save_changes()
        self._file.mend()

    def _based(self, row: Row) -> Row:
        """Where `file` starts from is in the row, so that its video is found without the index."""
        return row.with_facts(base="" if os.path.isabs(row.file) else self._base)  # noqa: PTH117

    def _facts(self, task: Task, result: Result) -> dict[str, object]:
        if not task.captions or result.error:
            return {}
        signature = signature_of(task.path)
        return {
            "settings": settings_of(self._options, self._model()),
            "timeline": gets_timeline(task.timeline, result.duration or 0),
            "signature": signature if stat_of(task.path) == task.stat else unfinished(signature),
        }

    def _open(self, format: str) -> ResultFile:
        try:
            return ResultFile(self._path, format)
        except (ForeignFileError, DamagedFileError) as error:
            ours = isinstance(error, DamagedFileError) or is_results_file(self._path)
            if not self._run.overwrite or (ours and not self._run.discard_edits):
                way = "; choose another --output, or replace it with --overwrite"
                raise UsageError(f"{error}{'' if ours else way}") from None
        _log.info("The old %s is kept as %s", self._path, keep_backup(self._path).name)
        self._path.unlink()
        return ResultFile(self._path, format)

    def _without_the_removed(self, matches: list[Match]) -> list[Match]:
        rows = list(read_rows(removed_path(self._path)))
        removed = {name for row in rows for name in (row.fingerprint, row.signature)} - {""}
        openings = {opening(row.signature) for row in rows if row.signature}
        left = [match for match in matches if match.rows or match.fingerprint not in removed]
        left = [m for m in left if m.rows or signature_among(m.path, openings) not in removed]
        self.plan.removed = len(matches) - len(left)
        return left

    def _embedded(self) -> set[str]:
        """The videos whose embeddings this run need not make."""
        if not self._run.keep_embeddings or not (kept := self._index.space):
            return set()
        replaced = self._run.overwrite and kept != self._model().embedding_space
        return set() if replaced else self._index.embedded()

    def _choose_embeddings(self, model: Model) -> None:
        run, kept, space = self._run, self._index.space, model.embedding_space
        if run.keep_embeddings is False:
            return
        if run.keep_embeddings and not space:
            raise UsageError(f"the model {model.name} has no frame embeddings to keep")
        if space and (not kept or (run.keep_embeddings and run.overwrite)):
            self._index.set_space(kept := space)
        self._keeps_embeddings = kept is not None and kept == space
        if kept and kept != space:
            cause = f"{self._index.path} holds the embeddings of {kept[0]}"
            way = "; --overwrite --keep-embeddings replaces them" if space else ""
            _log.warning("search will see only the captions of %s: %s%s", model.name, cause, way)
            self.plan.drop_embeddings()

    def _rearrange(
        self, matcher: Matcher, matches: list[Match], gone: list[Row], seen: dict[Key, Location]
    ) -> None:
        """Follow the videos that have moved or been retagged, add copies, and prune."""
        arrivals = [m for m in matches if m.moved or m.original or m.change == "retagged"]
        # A row that another video has displaced must be able to say so without the index.
        displaced = {
            row.key: content
            for match in matches
            for row in match.replaced
            if not row.fingerprint and (content := matcher.content(row))
        }
        astray = [
            row.key
            for match in matches
            for row in match.rows
            if row.facts.get("base", "") != self._base
            and row.settings
            and joined(self._here, row.file) == match.path != joined(self._folder, row.place)
        ]
        if not (arrivals or displaced or gone or astray):
            return
        noted = {(key[0], own): seen[key] for key, own in displaced.items() if key in seen}
        # Embeddings that are filed under a moved row's old name or fingerprint must follow it.
        moved = [(row, match.fingerprint) for match in arrivals for row in match.captioned]
        for row, fingerprint in moved:
            if row.key in seen and not seen[row.key].fingerprint:
                noted[row.key] = seen[row.key]._replace(fingerprint=fingerprint)
        self._index.note(noted)
        contents = {(matcher.content(row), new) for row, new in moved}
        self._index.copy_frames((old, new) for old, new in contents if old != new)

        def edit() -> Iterator[Change]:
            changed: dict[Row, Row | None] = {row: self._based(row) for row in self._rows(astray)}
            changed |= {r: r.updated(fingerprint=displaced[r.key]) for r in self._rows(displaced)}
            for match in arrivals:
                own = self._rows(row.key for row in match.rows)
                original = self._rows(row.key for row in match.original)
                yield from ((None, self._renamed(row, match)) for row in original)
                for row in own:
                    # Such a row says only that an earlier file here could not be read.
                    idle = not row.captions and any(other.captions for other in own + original)
                    idle = idle and not any(row.extra.values())
                    changed[row] = None if idle else self._renamed(row, match)
            yield from (changed | dict.fromkeys(self._rows(row.key for row in gone))).items()

        self._file.change(edit)
        for row in gone:
            _log.info("Removed the row of %s", row.file)
        if gone:
            _log.info("Pruned %s row%s", f"{len(gone):,}", "s" * (len(gone) != 1))

    def _renamed(self, row: Row, match: Match) -> Row:
        if match.change == "retagged":
            row = row.with_facts(signature=signature_of(match.path))
        if not match.moved and not match.original:
            return row.updated(fingerprint=match.fingerprint)
        return self._based(row.updated(file=match.file, fingerprint=match.fingerprint))

    def _rows(self, keys: Iterable[Key]) -> list[Row]:
        """As they are now, since a person may have saved the file during the run."""
        return [row for key in dict.fromkeys(keys) for row in self._file.rows.get(key, ())]

    def _save_changes(self) -> None:
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return
        started = time.monotonic()
        self._file.change(lambda: (c for task, new in waiting for c in self._merged(task, new)))
        for task, _ in waiting:
            if task.captions:
                keys = [*((name, task.fingerprint) for name, _ in task.keys), *task.keys]
                self.plan.count_kept([] if task.grown else self._rows(keys))
                self._write_sidecar(task.path, keys)
        self._next_change = time.monotonic() + _REST * (time.monotonic() - started)

    def _merged(self, task: Task, new: Row) -> Iterator[Change]:
        rows, discard = self._rows(task.keys), self._run.discard_edits and task.captions
        for old in rows:
            row = old
            if old is main_row(rows):
                row = merge(old, new, discard_edits=discard, grown=task.grown)
                row = row if row is old else revised(row)
            if not old.captions and old.file == task.file:
                row = self._based(row)
            describes_it = new.captions or (new.error and not old.captions)
            if describes_it and task.fingerprint not in ("", row.fingerprint):
                row = row.updated(fingerprint=task.fingerprint)
            yield old, row

    def _write_sidecar(self, path: str, keys: Iterable[Key]) -> None:
        if self._sidecars and (rows := self._rows(keys)):
            self._sidecars.add(path, main_row(rows))
