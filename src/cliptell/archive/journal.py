"""Resumes a JSONL or CSV output, and stores each result in its rows and its index.

The rows alone say which files are done. The index is written before the rows that it describes,
so a kill at any point leaves something that can be resumed.
"""

import gc
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from cliptell.archive import edits
from cliptell.archive.identity import Sighting
from cliptell.archive.index import Index, frames_of, index_path
from cliptell.archive.matching import Match, Matcher
from cliptell.archive.migration import migrate
from cliptell.archive.plan import Flags, Plan, Planner, Task
from cliptell.archive.state import Maker
from cliptell.errors import UsageError
from cliptell.results import Result, Speech
from cliptell.storage.result_files import DamagedFileError, ForeignFileError, ResultFile
from cliptell.storage.rows import Key, Row, new_records
from cliptell.storage.safeguards import keep_backup
from cliptell.storage.sniffing import is_results_file

_log = logging.getLogger(__name__)

_REST = 20
"""Changing a row rewrites the file, so changes wait this many times as long as that took."""


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Reading a large archive makes millions of objects and no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # These two age every object without visiting it.
        gc.unfreeze()
        gc.enable()


class Journal:
    """Call `resume` once, `add` for each of its tasks, then `close`. The caller holds the lock.

    `maker` loads the model, which a finished archive is spared. `stored` hears of each named file
    that has captions, once they are final.
    """

    def __init__(
        self,
        path: Path,
        format: str,
        flags: Flags,
        model: str,
        maker: Callable[[], Maker],
        stored: Callable[[str, Result], None] | None = None,
    ) -> None:
        self._path, self._flags, self._model = path, flags, model
        self._maker, self._stored = maker, stored
        self._folder = str(path.absolute().parent)
        self._index = Index(index_path(path))
        self._file = self._open(format)
        self._keeps_embeddings = False
        self._changes: list[tuple[Task, Result | None, tuple[Speech, ...] | None]] = []
        self._next_change = 0.0
        self.plan = Plan()

    @_without_garbage_collection()
    def resume(
        self, files: Sequence[str], found: Callable[[str, Result], None] | None = None
    ) -> None:
        """Fill `plan`, and bring the rows of moved, copied and pruned videos up to date.

        `found` hears of every row that has a named file's path, before any is changed.
        """
        migrate(self._path, self._index, remove=True)
        self._check_timeline()
        self._seen = self._index.sightings()
        unfinished = set(self._file.cut_short)
        rows = [r for r in self._file.rows.values() if not unfinished.issuperset(r.records)]
        self._matcher = Matcher(self._path, rows, self._seen)
        matches = self._matcher.match(files)
        gone = self._matcher.gone(matches) if self._flags.prune else []
        if self._flags.prune:
            matches = [match for match in matches if match.stamp or not match.rows]

        if found:
            for match in matches:
                for row in (*match.rows, *match.replaced):
                    found(match.file, row.result())

        planner = Planner(
            self.plan,
            self._flags,
            self._model,
            self._maker,
            self._matcher,
            self._seen,
            self._embedded(),
            self._reshaped,
        )
        finished = [match for match in matches if not planner.add(match)]
        seen = planner.sightings
        if any(task.needs_model for task in self.plan.tasks):
            self._choose_embeddings(self._maker())
            self._prepare(self._maker(), seen)
        news = {key: now for key, now in seen.items() if self._seen.get(key) != now}
        forgotten = self._seen.keys() - seen.keys() - self._file.rows.keys()
        if news or forgotten:
            self._index.note(news, forgotten)
        self._rearrange(matches, gone)
        if self._stored:
            for match in finished:
                self._report(match.file, match.keys)

    def add(self, task: Task, result: Result | None, speech: tuple[Speech, ...] | None) -> None:
        """Store what the model said, if the task needed it, and the speech if that was heard."""
        if result and not result.error and self._keeps_embeddings and task.fingerprint:
            self._index.put_frames([(task.fingerprint, frames_of(result))])
        if result and not task.keys:
            result = replace(result, speech=speech)
            self._file.append(partial(new_records, result, task.fingerprint))
            if self._stored:
                self._stored(task.file, result)
        elif task.captions or speech is not None:
            self._changes.append((task, result if task.captions else None, speech))
            if time.monotonic() >= self._next_change:
                self._save_changes()

    def close(self) -> None:
        self._save_changes()

    def finish(self) -> None:
        """After the last task."""
        self._save_changes()
        self._file.mend()
        if self._reshaped:  # Only now, so that a --recaption that was stopped can be carried on.
            self._note_timeline()

    @_without_garbage_collection()
    def _open(self, format: str) -> ResultFile:
        try:
            return ResultFile(self._path, format)
        except (ForeignFileError, DamagedFileError) as error:
            ours = isinstance(error, DamagedFileError) or is_results_file(self._path)
            if not self._flags.overwrite or (ours and not self._flags.discard_edits):
                way = "; choose another --output, or replace it with --overwrite"
                raise UsageError(f"{error}{'' if ours else way}") from None
        _log.info("The old %s is kept as %s", self._path, keep_backup(self._path).name)
        self._path.unlink()
        return ResultFile(self._path, format)

    def _check_timeline(self) -> None:
        """A forgotten flag would quietly mix timelines and whole videos."""
        before, flags = self._index.fact("timeline"), self._flags
        differs = before is not None and (before == "yes") != flags.timeline
        if differs and self._file.rows and not (flags.overwrite or flags.recaption):
            raise UsageError(
                f"{self._path}: was made {'with' if before == 'yes' else 'without'} --timeline; "
                "give the same options, or add --recaption to do its videos again"
            )
        self._reshaped = differs

    def _note_timeline(self) -> None:
        self._index.set_facts(timeline="yes" if self._flags.timeline else "no")

    def _embedded(self) -> set[str]:
        """The videos whose embeddings this run need not make."""
        flags, kept = self._flags, self._index.space
        if not flags.keep_embeddings or not kept:
            return set()
        replaced = flags.overwrite and kept != self._maker().embedding_space
        return set() if replaced else self._index.embedded()

    def _choose_embeddings(self, maker: Maker) -> None:
        """Once embeddings are kept they stay kept, so that they never lag behind the rows."""
        flags, kept, space = self._flags, self._index.space, maker.embedding_space
        if flags.keep_embeddings:
            if not space:
                raise UsageError(f"the model {maker.name} has no frame embeddings to keep")
            if not kept or flags.overwrite:
                self._index.set_space(kept := space)
        self._keeps_embeddings = kept is not None and kept == space
        if kept and kept != space:
            cause = f"{self._index.path} holds the embeddings of {kept[0]}"
            way = "; --overwrite --keep-embeddings replaces them" if space else ""
            _log.warning("search will see only the captions of %s: %s%s", maker.name, cause, way)
            self.plan.drop_embeddings()

    def _prepare(self, maker: Maker, seen: dict[Key, Sighting]) -> None:
        for task in self.plan.tasks:
            if task.captions and task.sighting:
                task.sighting = task.sighting._replace(settings=maker.fingerprint)
                if not task.texts:
                    seen[task.new_key] = task.sighting
        if not self._reshaped or not self._file.rows:
            self._note_timeline()
        replaces = any(task.captions and task.texts for task in self.plan.tasks)
        if replaces and self._flags.discard_edits:
            _log.info("The old %s is kept as %s", self._path, keep_backup(self._path).name)

    def _rearrange(self, matches: Sequence[Match], gone: Sequence[Row]) -> None:
        arrivals = [match for match in matches if match.moved or match.original]
        # A row that another video has displaced must be able to say so without the index.
        displaced = {
            row.key: content
            for match in matches
            for row in match.replaced
            if not row.fingerprint and (content := self._matcher.content(row))
        }
        if not (arrivals or displaced or gone):
            return
        if gone:
            backup = keep_backup(self._path).name
        renamed = {(key[0], content): self._seen.get(key) for key, content in displaced.items()}
        # Embeddings that are filed under a moved row's old name must follow it.
        renamed |= {
            row.key: seen._replace(fingerprint=match.fingerprint)
            for match in arrivals
            for row in match.rows
            if (seen := self._seen.get(row.key)) and not seen.fingerprint and row.captions
        }
        self._index.note({key: seen for key, seen in renamed.items() if seen})
        self._file.change(partial(edits.rearrange, self._file, arrivals, displaced, gone))
        if gone:
            for row in gone:
                _log.info("Removed the row of %s", row.file)
            rows = f"{len(gone):,} row{'s' * (len(gone) != 1)}"
            _log.info("Pruned %s; the old %s is kept as %s", rows, self._path, backup)

    def _save_changes(self) -> None:
        changes, self._changes = self._changes, []
        if not changes:
            return
        started = time.monotonic()

        def edit() -> None:
            for task, result, speech in changes:
                rows = [row for key in task.keys if (row := self._file.rows.get(key))]
                discard = self._flags.discard_edits
                edits.update(self._file, rows, task.fingerprint, result, speech, discard)

        self._file.change(edit)
        seen: dict[Key, Sighting] = {}
        for task, result, _ in changes:
            if result and task.sighting:
                keys = list(dict.fromkeys((name, task.fingerprint) for name, _ in task.keys))
                seen |= {} if result.error else dict.fromkeys(keys, task.sighting)
                self.plan.count_kept([row for key in keys if (row := self._file.rows.get(key))])
                self._report(task.file, keys + task.keys)
        if seen:
            self._index.note(seen)
        self._next_change = time.monotonic() + _REST * (time.monotonic() - started)

    def _report(self, file: str, keys: Sequence[Key]) -> None:
        row = next(filter(None, map(self._file.rows.get, keys)), None)
        if self._stored and row:
            self._stored(file, row.result())
