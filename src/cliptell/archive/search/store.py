"""Frame embeddings, kept beside a results file in one SQLite database.

SQLite because a run adds and replaces files one at a time, and may be killed at any point.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cliptell.errors import InputError
from cliptell.results import Result
from cliptell.storage.writers import encodable

VERSION = 1
_APPLICATION = int.from_bytes(b"CLTL")
_SCHEMA = f"""
    BEGIN;
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {VERSION};
    CREATE TABLE encoder (name TEXT NOT NULL, revision TEXT NOT NULL);
    CREATE TABLE segments (
        file TEXT NOT NULL,
        position INTEGER NOT NULL,  -- among the row's segments
        ends_at REAL NOT NULL,      -- tells whether this is still the same segment
        times BLOB NOT NULL,        -- (frames,) little-endian float64 seconds
        vectors BLOB NOT NULL,      -- (frames, width) little-endian float16, of unit length
        PRIMARY KEY (file, position)
    );
"""


def embeddings_path(results: Path) -> Path:
    return results.with_name(f"{results.name}.embeddings")


@dataclass(frozen=True, eq=False)
class Frames:
    """The distinct frames of one segment."""

    file: str
    position: int
    end: float
    times: NDArray[np.float64]
    vectors: NDArray[np.float16]


class EmbeddingStore:
    """Opens a store that exists; `for_writing` makes one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._explained():
            # The wait lets a search and a run take turns.
            self._database = sqlite3.connect(path, timeout=60)
        try:
            with self._explained():
                self._check()
        except InputError:
            self.close()
            raise

    @classmethod
    def for_writing(cls, path: Path, space: tuple[str, str]) -> Self:
        store = cls(path)
        with store._explained(), store._database as database:
            if store.space is None:
                database.executescript(_SCHEMA)
                database.execute("INSERT INTO encoder VALUES (?, ?)", space)
        if store.space != tuple(space):
            store.close()
            raise InputError(path, "holds another encoder's embeddings; delete it and run again")
        return store

    @classmethod
    def delete(cls, path: Path) -> None:
        """Remove a store, but never another kind of file."""
        with closing(cls(path)) as store, store._explained():
            store.close()
            path.unlink()

    @property
    def space(self) -> tuple[str, str] | None:
        """The Hub name and revision of the frame encoder; None while the store is empty."""
        with self._explained():
            if not self._value("PRAGMA user_version"):
                return None
            return self._database.execute("SELECT name, revision FROM encoder").fetchone()

    def files(self) -> set[str]:
        with self._explained():
            return {file for (file,) in self._database.execute("SELECT file FROM segments")}

    def put(self, result: Result) -> None:
        """Replace what is kept for this result's file."""
        file = encodable(result.file)
        with self._explained(), self._database as database:
            database.execute("DELETE FROM segments WHERE file = ?", (file,))
            for position, segment in enumerate(result.segments):
                times, vectors = np.empty(0), np.empty(0, np.float32)  # As for a blank span.
                if segment.embeddings is not None and segment.frame_times:
                    times, first = np.unique(segment.frame_times, return_index=True)
                    vectors = segment.embeddings[first]
                    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
                blobs = times.astype("<f8").tobytes(), vectors.astype("<f2").tobytes()
                database.execute(
                    "INSERT INTO segments VALUES (?, ?, ?, ?, ?)",
                    (file, position, float(segment.end), *blobs),
                )

    def discard(self, files: Iterable[str]) -> None:
        with self._explained(), self._database as database:
            database.executemany("DELETE FROM segments WHERE file = ?", ((f,) for f in files))

    def __iter__(self) -> Iterator[Frames]:
        """Every segment that has frames, read in short turns so that a run can go on writing."""
        query = "SELECT rowid, * FROM segments WHERE rowid > ? ORDER BY rowid LIMIT 512"
        last = 0
        with self._explained():
            while page := self._database.execute(query, (last,)).fetchall():
                last = page[-1][0]
                for _, file, position, end, times, vectors in page:
                    if times:
                        seconds = np.frombuffer(times, "<f8")
                        matrix = np.frombuffer(vectors, "<f2").reshape(len(seconds), -1)
                        yield Frames(file, position, end, seconds, matrix)

    def close(self) -> None:
        self._database.close()

    def _check(self) -> None:
        if not self._value("SELECT count(*) FROM sqlite_master"):
            return
        if self._value("PRAGMA application_id") != _APPLICATION:
            raise InputError(self._path, "is not a file of cliptell's embeddings")
        if self._value("PRAGMA user_version") > VERSION:
            raise InputError(self._path, "was written by a newer cliptell; upgrade to use it")

    def _value(self, query: str) -> int:
        return self._database.execute(query).fetchone()[0]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, ValueError, TypeError) as error:
            raise InputError(self._path, f"cannot be used for embeddings: {error}") from error
