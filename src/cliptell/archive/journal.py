"""A JSONL or CSV output that grows a row at a time, and that the next run carries on.

The rows alone say which files are done. Every step leaves something that can be resumed:
outdated rows go first, then the files to do are stamped, and each row is written after its
embeddings.
"""

import logging
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cliptell.archive.inputs import absolute
from cliptell.archive.search.store import EmbeddingStore, embeddings_path
from cliptell.archive.state import Maker, Stamp, State, refusal
from cliptell.errors import InputError, UsageError
from cliptell.results import Result
from cliptell.storage.atomic import replacing
from cliptell.storage.result_files import ForeignFileError, read_rows
from cliptell.storage.writers import encodable, header, render

_log = logging.getLogger(__name__)


class _Entry(NamedTuple):
    start: int
    end: int
    error: str | None


@dataclass
class Plan:
    """What an earlier run left to do."""

    todo: list[str] = field(default_factory=list)
    done: int = 0
    failures: list[str] = field(default_factory=list)
    """The errors of files that failed before and are not being tried again."""


class Journal:
    """Call `resume` once, then `add` each result. The caller holds the output's lock."""

    def __init__(self, path: Path, format: str, maker: Maker, timeline: bool) -> None:
        self._path = path
        self._format = format
        self._maker = maker
        self._timeline = timeline
        self._store: EmbeddingStore | None = None

    def resume(
        self,
        files: Sequence[str],
        *,
        overwrite: bool = False,
        retry_failed: bool = False,
        keep_embeddings: bool = False,
        revisit: Callable[[str, Result, bool], None] | None = None,
    ) -> Plan:
        """Check the output, drop the rows that must be done again, and say which files are left.

        `revisit(file, result, outdated)` hears of each of `files` that has a row already.
        """
        if keep_embeddings and not self._maker.embedding_space:
            raise UsageError(f"the model {self._maker.name} has no frame embeddings to keep")
        rows, stamps = ({}, {}) if overwrite else self._read()
        embedded = self._open_store(keep_embeddings, fresh=not rows)

        folder = self._path.parent
        places = {name: absolute(str(folder / stamps[name].path)) for name in rows}
        names = {place: name for name, place in places.items()}
        plan, claimed, outdated, renewed = Plan(), {}, set(), {}
        for file in files:
            stamp = Stamp.take(file, folder)
            name = names.get(absolute(file))
            if name is None and (spelt := encodable(file)) in rows:
                name = None if os.path.lexists(places[spelt]) else spelt  # The archive has moved.
            if name is not None:
                claimed[name] = file
                error = rows[name].error
                # A file that has gone, perhaps with its drive, keeps its row.
                changed = stamp.size >= 0 and stamp[1:] != stamps[name][1:]
                lacking = keep_embeddings and not error and name not in embedded
                if not (changed or lacking or (error and retry_failed)):
                    stamps[name] = stamps[name]._replace(path=stamp.path)
                    plan.failures += [error] if error else []
                    plan.done += not error
                    continue
                outdated.add(name)
            if encodable(file) in rows and encodable(file) != name:
                file = absolute(file)  # Another folder's file has a row under this name.
            plan.todo.append(file)
            renewed[encodable(file)] = stamp

        if revisit and claimed:
            for row in read_rows(self._path, self._format):
                if (name := encodable(row.result.file)) in claimed:
                    revisit(claimed[name], row.result, name in outdated)
        kept = {name: entry for name, entry in rows.items() if name not in outdated}
        self._keep_only(list(kept.values()))
        if self._store:
            self._store.discard(outdated)
        stamps = {name: stamps[name] for name in kept} | renewed
        State(self._maker.name, self._maker.fingerprint, self._timeline, stamps).save(self._path)
        return plan

    def add(self, result: Result) -> None:
        if self._store and not result.error:
            self._store.put(result)
        self._append(render(result, self._format).encode())

    def close(self) -> None:
        if self._store:
            self._store.close()

    def _read(self) -> tuple[dict[str, _Entry], dict[str, Stamp]]:
        """The rows that are there, by file, and a stamp for each."""
        if not self._path.exists():
            return {}, {}
        rows, models = {}, set()
        try:
            for row in read_rows(self._path, self._format):
                rows[encodable(row.result.file)] = _Entry(row.start, row.end, row.result.error)
                models.add(row.result.model)
        except ForeignFileError as error:
            raise refusal(self._path, error.cause) from None
        if not rows:
            return {}, {}
        for model in sorted(models - {encodable(self._maker.name), self._maker.name}):
            raise refusal(self._path, f"was made by the model {model}, not {self._maker.name}")

        state = State.load(self._path)
        if state is None:
            _log.warning(
                "%s: its options were not recorded; assuming that they were these", self._path
            )
        else:
            state.check(self._path, self._maker)
            if state.timeline != self._timeline:
                made = "with" if state.timeline else "without"
                raise refusal(self._path, f"was made {made} --timeline")
        stamps = state.stamps if state else {}
        written = self._path.stat().st_mtime_ns
        for name in rows.keys() - stamps.keys():
            # Rows that came from elsewhere hold for files that are older than they are.
            stamp = Stamp.take(name, self._path.parent)
            stamps[name] = stamp if stamp.modified <= written else stamp._replace(modified=-1)
        return rows, stamps

    def _open_store(self, wanted: bool, fresh: bool) -> set[str]:
        """Once embeddings are kept they stay kept, so that they never lag behind the rows."""
        path = embeddings_path(self._path)
        if fresh and path.exists():
            EmbeddingStore.delete(path)
        space = self._maker.embedding_space
        if not space or not (wanted or path.exists()):
            return set()
        self._store = EmbeddingStore.for_writing(path, space)
        return self._store.files()

    def _keep_only(self, rows: Sequence[_Entry]) -> None:
        """Rewrite the output, unless it is exactly these rows already."""
        heading = header(self._format).encode()
        size = len(heading) + sum(row.end - row.start for row in rows)
        with suppress(OSError), self._path.open("rb") as stream:
            if rows and stream.seek(-1, os.SEEK_END) + 1 == size and stream.read() == b"\n":
                return
        with replacing(self._path) as scratch, scratch.open("wb") as target:
            target.write(heading)
            if self._path.exists():
                shutil.copymode(self._path, scratch)
                with self._path.open("rb") as source:
                    for row in sorted(rows):
                        source.seek(row.start)
                        text = source.read(row.end - row.start).lstrip(b"\r\n")
                        target.write(text if text.endswith(b"\n") else text + b"\n")

    def _append(self, data: bytes) -> None:
        try:
            with self._path.open("ab", buffering=0) as stream:
                size = stream.tell()
                try:
                    while data:
                        data = data[stream.write(data) :]
                except OSError:
                    stream.truncate(size)  # Other programs should never meet half a row.
                    raise
        except OSError as error:
            cause = f"cannot be written: {error.strerror}; the same command will carry on"
            raise InputError(self._path, cause) from error
