"""Every migration: all that knows what earlier releases kept beside their results.

Rows need none, since an old row only lacks what a new one has.

| Release | Kept | Is now in |
|---|---|---|
| 0.1 | `.NAME.cliptell`, with each video's size and time | The index |
| 0.1 | `NAME.embeddings` | The index |
| 0.1, 0.2 | `.NAME.cliptell`, with the digests of a text or subtitle output | The ledger |
| 0.2 | `.cliptell-sidecars` and `.cliptell-export` | The ledger |
"""

import hashlib
import json
import logging
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path

from cliptell.archive.identity import FileStat, Location
from cliptell.archive.index import Frames, Index, unpacked, video_key
from cliptell.errors import InputError
from cliptell.rows.file import is_results_file

_log = logging.getLogger(__name__)
_EMBEDDINGS = int.from_bytes(b"CLTL")
_LARGEST_TEXT = 2**26


def old_files(results: Path) -> list[Path]:
    paths = _state_path(results), results.with_name(f"{results.name}.embeddings")
    return [path for path in paths if path.is_file()]


def upgrade(results: Path, index: Index, *, remove: bool = False) -> None:
    """Take old files into the index. Safe to repeat, and so to interrupt.

    A search only copies from them; `caption` then removes them.
    """
    if remove:
        _remove_leftovers(results)
        if index.fact("catalog") or index.fact("pictures"):  # Caches of 0.2; their room is reused.
            index.set_facts(catalog=None, pictures=None)
    for path in old_files(results):
        fact, size = f"migrated{path.suffix}", str(path.stat().st_size)
        try:
            if index.fact(fact) != size:
                (_take_state if path.suffix == ".cliptell" else _take_embeddings)(path, index)
                index.set_facts(**{fact: size})
        except InputError as error:
            if error.path != str(path):
                raise
            _log.warning("%s; carrying on without it", error)
            continue
        if remove:
            with suppress(OSError):
                path.unlink()


class OldLedgers:
    """They are read where they lie, since their entries name no file or cannot be listed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.exports = folder / ".cliptell-export"
        """Its lines are those of today's ledger."""

    def lists(self, path: Path) -> bool:
        """Whether `path` is a sidecar or an output as an earlier release wrote it."""
        state = _state_path(path)
        if not (self._sidecars or os.path.lexists(state)) or path.stat().st_size > _LARGEST_TEXT:
            return False
        data = path.read_bytes()
        with suppress(OSError, ValueError, LookupError, TypeError):
            if hashlib.sha256(data).hexdigest() in json.loads(state.read_bytes())["digests"]:
                return True
        entry = hashlib.blake2b(os.fsencode(path.name) + b"/" + data, digest_size=12)
        return entry.hexdigest() in self._sidecars

    @cached_property
    def _sidecars(self) -> set[str]:
        with suppress(OSError):
            return set((self._folder / ".cliptell-sidecars").read_text("ascii", "replace").split())
        return set()


def _state_path(output: Path) -> Path:
    return output.with_name(f".{output.name}.cliptell")


def _remove_leftovers(results: Path) -> None:
    """The scratch files of a 0.2 that was killed say only by their content what they were for."""
    for path in results.parent.glob(f".{'[0-9a-f]' * 12}.partial"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > 60 and is_results_file(path):
                path.unlink()


def _take_state(path: Path, index: Index) -> None:
    folder, known = str(path.absolute().parent), index.locations()
    try:
        state = json.loads(path.read_bytes())
        seen = {
            (file, ""): Location(
                str(place), folder, "", FileStat(int(size), int(modified), -1), state["fingerprint"]
            )
            for file, (place, size, modified) in state["stamps"].items()
            if (file, "") not in known
        }
        timeline = "yes" if state["timeline"] else "no"
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(path, "is damaged, and can be deleted") from error
    index.note(seen)
    index.set_facts(timeline=timeline)


def _take_embeddings(path: Path, index: Index) -> None:
    try:
        with closing(sqlite3.connect(path)) as database:
            if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                return
            if database.execute("PRAGMA application_id").fetchone()[0] != _EMBEDDINGS:
                raise InputError(path, "is not a file of cliptell's embeddings")
            space = database.execute("SELECT name, revision FROM encoder").fetchone()
            if index.space not in (None, space):
                raise InputError(path, "holds the embeddings of another frame encoder")
            if path.stat().st_size > 2**26:
                _log.info("Copying %s into %s, once", path, index.path.name)
            index.set_space(space)
            index.put_frames(_videos(database, path))
    except (sqlite3.Error, TypeError) as error:
        raise InputError(path, f"is damaged: {error}") from error


def _videos(database: sqlite3.Connection, path: Path) -> Iterator[tuple[str, list[Frames]]]:
    query = "SELECT file, ends_at, times, vectors FROM segments ORDER BY file, position"
    try:
        for file, segments in groupby(database.execute(query), key=lambda values: values[0]):
            yield video_key(file, ""), [unpacked(*values[1:]) for values in segments]
    except (sqlite3.Error, ValueError) as error:  # Or the index would take it for its own damage.
        raise InputError(path, f"is damaged: {error}") from error
