"""Takes the two files that cliptell 0.1 kept beside its results into the index.

They are `.NAME.cliptell`, with each video's size and time, and `NAME.embeddings`. A search only
copies from them; `caption` then removes them.
"""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import groupby
from pathlib import Path

from cliptell.archive.identity import Sighting, Stamp
from cliptell.archive.index import Frames, Index, unpacked, video_key
from cliptell.archive.state import State, state_path
from cliptell.errors import InputError

_log = logging.getLogger(__name__)
_APPLICATION = int.from_bytes(b"CLTL")


def old_files(results: Path) -> list[Path]:
    paths = state_path(results), results.with_name(f"{results.name}.embeddings")
    return [path for path in paths if path.is_file()]


def migrate(results: Path, index: Index, *, remove: bool = False) -> None:
    """Safe to repeat, and so to interrupt."""
    for path in old_files(results):
        fact, size = f"migrated{path.suffix}", str(path.stat().st_size)
        try:
            if index.fact(fact) != size:
                (_take_state if path.suffix == ".cliptell" else _take_embeddings)(results, index)
                index.set_facts(**{fact: size})
        except InputError as error:
            if error.path != str(path):
                raise
            _log.warning("%s; carrying on without it", error)
            continue
        if remove:
            with suppress(OSError):
                path.unlink()


def _take_state(results: Path, index: Index) -> None:
    if not (state := State.load(results)):
        return
    folder, known = str(results.absolute().parent), index.sightings()
    seen = {
        (file, ""): Sighting(path, folder, "", Stamp(size, modified, -1), state.fingerprint)
        for file, (path, size, modified) in state.stamps.items()
        if (file, "") not in known
    }
    index.note(seen)
    index.set_facts(timeline="yes" if state.timeline else "no")


def _take_embeddings(results: Path, index: Index) -> None:
    path = results.with_name(f"{results.name}.embeddings")
    try:
        with closing(sqlite3.connect(path, timeout=60)) as database:
            if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                return
            if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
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
