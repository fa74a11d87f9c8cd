"""Carries a JSONL or CSV output on: decides what is left to do, and stores each result.

The rows alone say which files are done. The index is written before the rows that it describes,
so a kill at any point leaves something that can be resumed.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from cliptell.archive import edits
from cliptell.archive.identity import Sighting, Stamp, relative
from cliptell.archive.index import Index, frames_of, index_path, video_key
from cliptell.archive.matching import Match, Matcher
from cliptell.archive.migration import migrate
from cliptell.archive.state import Maker
from cliptell.errors import UsageError
from cliptell.results import Result, Speech
from cliptell.storage.result_files import (
    DamagedFileError,
    ForeignFileError,
    ResultFile,
    is_results_file,
    keep_backup,
)
from cliptell.storage.rows import Key, Row, new_records
from cliptell.storage.writers import encodable

_log = logging.getLogger(__name__)

_REST = 20
"""Changing a row rewrites the file, so changes wait this many times as long as that took."""


@dataclass(frozen=True, kw_only=True)
class Wishes:
    """The command line's flags of the same names."""

    timeline: bool = False
    overwrite: bool = False
    recaption: bool = False
    discard_edits: bool = False
    retry_failed: bool = False
    keep_embeddings: bool = False
    speech: bool = False
    prune: bool = False


@dataclass(slots=True)
class Task:
    """What one file still needs."""

    file: str
    fingerprint: str = ""
    captions: bool = True
    embeddings: bool = False
    speech: bool = False
    keys: list[Key] = field(default_factory=list)
    """The rows that it has already."""
    texts: Sequence[str] = ()
    """The captions in them."""
    sighting: Sighting | None = None

    @property
    def needs_model(self) -> bool:
        return self.captions or self.embeddings


@dataclass
class Plan:
    tasks: list[Task] = field(default_factory=list)
    done: int = 0
    moved: int = 0
    copied: int = 0
    failures: list[str] = field(default_factory=list)
    """The errors of files that failed before and are not being tried again."""
    outdated: Counter[str] = field(default_factory=Counter)
    """Files whose captions stay as another model, or this one with other options, wrote them."""
    corrected: int = 0
    """Files that were to be captioned again, and in which a person's captions stay."""
    unmarked: int = 0
    """Files, of either kind, whose rows are too old to say which captions are a person's."""


class Journal:
    """Call `resume` once, `add` for each of its tasks, then `close`. The caller holds the lock.

    `maker` loads the model, which a finished archive is spared. `stored` hears of each named file
    that has captions, once they are final.
    """

    def __init__(
        self,
        path: Path,
        format: str,
        wishes: Wishes,
        model: str,
        maker: Callable[[], Maker],
        stored: Callable[[str, Result], None] | None = None,
    ) -> None:
        self._path, self._wishes, self._model = path, wishes, model
        self._maker, self._stored = maker, stored
        self._folder = str(path.absolute().parent)
        self._index = Index(index_path(path))
        self._file = self._open(format)
        self._keeps_embeddings = False
        self._changes: list[tuple[Task, Result | None, tuple[Speech, ...] | None]] = []
        self._next_change = 0.0
        self.plan = Plan()

    def resume(
        self, files: Sequence[str], found: Callable[[str, Result], None] | None = None
    ) -> None:
        """Fill `plan`, and bring the rows of moved, copied and pruned videos up to date.

        `found` hears of every row that has a named file's path, before any is changed.
        """
        migrate(self._path, self._index, remove=True)
        self._check_timeline()
        self._seen = self._index.sightings()
        self._embedded = self._index.embedded() if self._wishes.keep_embeddings else set()
        unfinished = set(self._file.cut_short)
        rows = [r for r in self._file.rows.values() if not unfinished.issuperset(r.records)]
        self._matcher = Matcher(self._path, rows, self._seen)
        matches = self._matcher.match(files)
        gone = self._matcher.gone(matches) if self._wishes.prune else []
        if self._wishes.prune:
            matches = [match for match in matches if match.stamp or not match.rows]

        if found:
            for match in matches:
                for row in (*match.rows, *match.replaced):
                    found(match.file, row.result())

        seen: dict[Key, Sighting] = {}
        finished = [match for match in matches if not self._plan(match, seen)]
        if any(task.needs_model for task in self.plan.tasks):
            self._prepare(self._maker(), seen)
        news = {key: now for key, now in seen.items() if self._seen.get(key) != now}
        forgotten = self._seen.keys() - seen.keys() - self._file.rows.keys()
        if news or forgotten:
            self._index.note(news, forgotten)
        self._rearrange(matches, gone)
        if self._wishes.overwrite or self._wishes.recaption:
            self._count_the_kept(finished)
        if self._stored:
            for match in finished:
                self._report(match.file, self._keys(match))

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

    def _open(self, format: str) -> ResultFile:
        try:
            return ResultFile(self._path, format)
        except (ForeignFileError, DamagedFileError) as error:
            ours = isinstance(error, DamagedFileError) or is_results_file(self._path)
            if not self._wishes.overwrite or (ours and not self._wishes.discard_edits):
                way = "; choose another --output, or replace it with --overwrite"
                raise UsageError(f"{error}{'' if ours else way}") from None
        _log.info("The old %s is kept as %s", self._path, keep_backup(self._path).name)
        self._path.unlink()
        return ResultFile(self._path, format)

    def _check_timeline(self) -> None:
        """A forgotten flag would quietly mix timelines and whole videos."""
        before, wishes = self._index.fact("timeline"), self._wishes
        differs = before is not None and (before == "yes") != wishes.timeline
        if differs and self._file.rows and not (wishes.overwrite or wishes.recaption):
            raise UsageError(
                f"{self._path}: was made {'with' if before == 'yes' else 'without'} --timeline; "
                "give the same options, or add --recaption to do its videos again"
            )
        self._reshaped = differs

    def _note_timeline(self) -> None:
        self._index.set_facts(timeline="yes" if self._wishes.timeline else "no")

    def _plan(self, match: Match, seen: dict[Key, Sighting]) -> bool:
        """Note where the file is, and say whether it is to be captioned."""
        plan, wishes = self.plan, self._wishes
        rows = [row for row in match.rows if row.captions] or match.original
        keys = self._keys(match)
        before = next(filter(None, (self._seen.get(row.key) for row in rows or match.rows)), None)
        stamp = match.stamp or Stamp(-1, -1, -1)
        place = relative(match.place, self._folder)
        settings = before.settings if before else ""
        now = Sighting(place, self._folder, match.fingerprint, stamp, settings)

        if not rows:
            captions = not match.rows or self._tries_again(match, before)
            plan.failures += [] if captions else [match.rows[0].error or ""]
        else:
            captions = bool(match.fingerprint) and self._does_again(rows, settings)
        readable = bool(rows and match.fingerprint)
        embeddings = wishes.keep_embeddings and readable and not self._has_embeddings(match)
        speech = wishes.speech and (readable or captions)
        speech = speech and all(row.first("speech") is None for row in rows)

        if match.fingerprint and (rows or not captions):
            seen.update(dict.fromkeys(keys, now))
        if captions or embeddings or speech:
            texts = [caption.text for row in rows for caption in row.captions]
            plan.tasks.append(
                Task(match.file, match.fingerprint, captions, embeddings, speech, keys, texts, now)
            )
            if captions:
                seen[keys[0][0] if keys else encodable(match.file), match.fingerprint] = now
        else:
            plan.done += bool(rows)
        plan.moved += match.moved
        plan.copied += bool(match.original)
        if rows and not captions and (model := _other_model(rows, self._model)):
            plan.outdated[model] += 1
            plan.unmarked += not wishes.recaption and not wishes.overwrite and _is_unmarked(rows)
        return captions

    def _keys(self, match: Match) -> list[Key]:
        """Of its rows, once they have been rearranged."""
        if match.moved or match.original:
            return [(encodable(match.file), match.fingerprint)]
        return [row.key for row in [row for row in match.rows if row.captions] or match.rows]

    def _tries_again(self, match: Match, before: Sighting | None) -> bool:
        """Whether a file whose row has no caption gets another try."""
        row, wishes = match.rows[0], self._wishes
        if not row.error or wishes.retry_failed or wishes.overwrite:
            return True
        if wishes.recaption and row.model != encodable(self._model):
            return True
        if not match.stamp or not match.fingerprint:
            return False
        if content := self._matcher.content(row):
            return content != match.fingerprint
        return not before or before.stamp[:2] != match.stamp[:2]

    def _does_again(self, rows: Sequence[Row], settings: str) -> bool:
        wishes = self._wishes
        if not wishes.overwrite and not wishes.recaption:
            return False
        everything = wishes.overwrite or self._reshaped
        everything = everything or settings not in ("", self._maker().fingerprint)
        for caption in (caption for row in rows for caption in row.captions):
            same_model = caption.record.get("model") == encodable(self._model)
            # An unmarked caption is shown to be the model's if the model writes it again.
            free = caption.corrected is False or (caption.corrected is None and same_model)
            if (free or wishes.discard_edits) and (everything or not same_model):
                return True
        return False

    def _has_embeddings(self, match: Match) -> bool:
        by_name = (video_key(row.key[0], "") for row in (*match.rows, *match.original))
        return match.fingerprint in self._embedded or not self._embedded.isdisjoint(by_name)

    def _prepare(self, maker: Maker, seen: dict[Key, Sighting]) -> None:
        """Once embeddings are kept they stay kept, so that they never lag behind the rows."""
        wishes, kept, space = self._wishes, self._index.space, maker.embedding_space
        if wishes.keep_embeddings:
            if not space:
                raise UsageError(f"the model {maker.name} has no frame embeddings to keep")
            if kept not in (None, space) and not wishes.overwrite:
                cause = f"holds the embeddings of another frame encoder, {kept and kept[0]}"
                raise UsageError(f"{self._index.path}: {cause}; --overwrite replaces them")
            self._index.set_space(kept := space)
        elif kept not in (None, space):
            _log.warning("search will see only the captions of %s, not its pictures", maker.name)
        self._keeps_embeddings = kept is not None and kept == space

        for task in self.plan.tasks:
            if task.captions and task.sighting:
                task.sighting = task.sighting._replace(settings=maker.fingerprint)
                if not task.texts:
                    name = task.keys[0][0] if task.keys else encodable(task.file)
                    seen[name, task.fingerprint] = task.sighting
        if not self._reshaped or not self._file.rows:
            self._note_timeline()
        if wishes.discard_edits and any(task.captions and task.texts for task in self.plan.tasks):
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

    def _count_the_kept(self, matches: Sequence[Match]) -> None:
        for match in matches:
            rows = match.rows or match.original
            if self._wishes.overwrite or _other_model(rows, self._model):
                self._count_kept(rows)

    def _count_kept(self, rows: Sequence[Row]) -> None:
        if _is_unmarked(rows):
            self.plan.unmarked += 1
        elif any(caption.corrected for row in rows for caption in row.captions):
            self.plan.corrected += 1

    def _save_changes(self) -> None:
        changes, self._changes = self._changes, []
        if not changes:
            return
        started = time.monotonic()

        def edit() -> None:
            for task, result, speech in changes:
                rows = [row for key in task.keys if (row := self._file.rows.get(key))]
                discard = self._wishes.discard_edits
                edits.update(self._file, rows, task.fingerprint, result, speech, discard)

        self._file.change(edit)
        seen: dict[Key, Sighting] = {}
        for task, result, _ in changes:
            if result and task.sighting:
                keys = list(dict.fromkeys((name, task.fingerprint) for name, _ in task.keys))
                seen |= {} if result.error else dict.fromkeys(keys, task.sighting)
                self._count_kept([row for key in keys if (row := self._file.rows.get(key))])
                self._report(task.file, keys + task.keys)
        if seen:
            self._index.note(seen)
        self._next_change = time.monotonic() + _REST * (time.monotonic() - started)

    def _report(self, file: str, keys: Sequence[Key]) -> None:
        row = next(filter(None, map(self._file.rows.get, keys)), None)
        if self._stored and row:
            self._stored(file, row.result())


def _other_model(rows: Sequence[Row], model: str) -> str | None:
    """The model, if it is not `model`, that wrote a caption which no person has corrected."""
    for row in rows:
        for caption in row.captions:
            if not caption.corrected and (name := caption.record.get("model")) != model:
                return str(name) if name != encodable(model) else None
    return None


def _is_unmarked(rows: Sequence[Row]) -> bool:
    return any(caption.corrected is None for row in rows for caption in row.captions)
