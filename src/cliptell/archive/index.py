"""The SQLite index beside a results file. It holds no record, so deleting it only costs time.

SQLite because a run adds videos one at a time, may be killed at any point, and shares the index
with searches. Each call has a connection of its own, so that threads may share an `Index`.
"""

import logging
import os
import sqlite3
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cliptell.archive.identity import FileStat, Location
from cliptell.errors import InputError
from cliptell.results import Result
from cliptell.rows.row import Key
from cliptell.storage.safeguards import has_locks
from cliptell.vectors import unit

_log = logging.getLogger(__name__)

_QUIET_WAIT, _LONGEST_WAIT = 2, 180
"""Seconds. The first search of a million rows holds the index for a good part of a minute."""
_CURE = (
    "close any program that has it open. On an SMB share, mount it with nobrl "
    "or keep the results on a local disk"
)

VERSION = 1
_APPLICATION = int.from_bytes(b"CLTX")
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value)",
    """CREATE TABLE sightings (
        file TEXT, row_fingerprint TEXT,    -- the row's key
        path BLOB, folder BLOB, fingerprint TEXT,
        size INTEGER, modified INTEGER, changed INTEGER, settings TEXT,
        PRIMARY KEY (file, row_fingerprint)
    ) WITHOUT ROWID""",
    """CREATE TABLE segments (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        video TEXT NOT NULL,    -- see `video_key`
        ends_at REAL NOT NULL,
        sketch BLOB NOT NULL    -- (width,) int8: the direction of the mean frame
    )""",
    "CREATE INDEX segments_of_video ON segments (video, ends_at)",
    """CREATE TABLE frames (
        segment INTEGER PRIMARY KEY REFERENCES segments ON DELETE CASCADE,
        times BLOB NOT NULL,    -- (frames,) little-endian float64 seconds
        vectors BLOB NOT NULL   -- (frames, width) little-endian float16, of unit length
    )""",
)
_FRAMES = "SELECT ends_at, times, vectors FROM segments JOIN frames ON id = segment"


class Frames(NamedTuple):
    """The distinct frames of one segment. A blank span has none."""

    end: float
    times: NDArray[np.float64]
    vectors: NDArray[np.float16]


def index_path(results: Path) -> Path:
    return results.with_name(f"{results.name}.index")


def removed_path(results: Path) -> Path:
    """A JSONL file of the rows that a person has removed, whose videos a run passes over."""
    return results.with_name(f"{results.name}.removed")


def video_key(file: str, fingerprint: str) -> str:
    """What embeddings are filed under: the content, or the row's name until that is known."""
    return fingerprint or f"file:{file}"


def frames_of(result: Result) -> Iterator[Frames]:
    for segment in result.segments:
        times, vectors = np.empty(0), np.empty((0, 0), np.float32)
        if segment.embeddings is not None and segment.frame_times:
            times, first = np.unique(segment.frame_times, return_index=True)
            vectors = unit(segment.embeddings[first])
        yield Frames(float(segment.end), times, vectors.astype(np.float16))


class Index:
    """Reading one that does not exist finds it empty; the first write makes it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._locking = ""
        self._thread = threading.local()

    def fact(self, name: str) -> str | bytes | None:
        return self._select("SELECT max(value) FROM facts WHERE name = ?", name)[0][0]

    def set_facts(self, **facts: str | bytes | None) -> None:
        with self.writing() as database:
            database.executemany("REPLACE INTO facts VALUES (?, ?)", facts.items())

    @property
    def space(self) -> tuple[str, str] | None:
        """The Hub name and revision of the frame encoder, once embeddings are kept."""
        name, _, revision = str(self.fact("encoder") or "").rpartition("@")
        return (name, revision) if name else None

    def set_space(self, space: tuple[str, str]) -> None:
        """Forgets the embeddings of any other encoder."""
        if self.space != tuple(space):
            with self.writing(embeddings=True) as database:
                database.execute("DELETE FROM segments")
                database.execute("REPLACE INTO facts VALUES ('encoder', ?)", ("@".join(space),))

    def locations(self, keys: Iterable[Key] | None = None) -> dict[Key, Location]:
        with self.reading() as database:
            query = "SELECT * FROM sightings"
            found: Iterable[tuple[str, str, bytes, bytes, str, int, int, int, str]]
            if keys is None:
                found = database.execute(query)
            else:
                query += " WHERE file = ? AND row_fingerprint = ?"
                found = (values for key in keys for values in database.execute(query, key))
            shared = cache(os.fsdecode)
            return {
                (file, own): Location(
                    os.fsdecode(path), shared(folder), content, FileStat(size, mtime, ctime), how
                )
                for file, own, path, folder, content, size, mtime, ctime, how in found
            }

    def note(self, seen: Mapping[Key, Location], forget: Iterable[Key] = ()) -> None:
        """Record where videos are. Embeddings that were filed by name move to the content."""
        named = [
            (location.fingerprint, video_key(file, ""))
            for (file, own), location in seen.items()
            if location.fingerprint and not own
        ]
        values = (
            (*key, os.fsencode(path), os.fsencode(folder), content, *stat, settings)
            for key, (path, folder, content, stat, settings) in seen.items()
        )
        with self.writing(embeddings=bool(named)) as database:
            query = "DELETE FROM sightings WHERE file = ? AND row_fingerprint = ?"
            database.executemany(query, forget)
            database.executemany("REPLACE INTO sightings VALUES (?,?,?,?,?,?,?,?,?)", values)
            database.executemany("UPDATE segments SET video = ? WHERE video = ?", named)

    def embedded(self) -> set[str]:
        """The videos that have embeddings."""
        return {video for (video,) in self._select("SELECT video FROM segments")}

    def put_frames(self, videos: Iterable[tuple[str, Iterable[Frames]]]) -> None:
        """Replace the embeddings of each video, in one transaction."""
        with self.writing(embeddings=True) as database:
            for video, segments in videos:
                database.execute("DELETE FROM segments WHERE video = ?", (video,))
                for end, times, vectors in segments:
                    number = database.execute(
                        "INSERT INTO segments VALUES (NULL, ?, ?, ?)",
                        (video, end, _sketch(vectors)),
                    ).lastrowid
                    blobs = times.astype("<f8").tobytes(), vectors.astype("<f2").tobytes()
                    database.execute("INSERT INTO frames VALUES (?, ?, ?)", (number, *blobs))

    def copy_frames(self, videos: Iterable[tuple[str, str]]) -> None:
        """Give the second of each pair the embeddings of the first, if that has any."""
        query = f"{_FRAMES} WHERE video = ? ORDER BY id"
        for old, new in videos:
            if segments := [unpacked(*values) for values in self._select(query, old)]:
                self.put_frames([(new, segments)])

    def sketches(self) -> tuple[list[tuple[int, str, float, bytes]], dict[str, str]]:
        """Each segment's id, video, end and sketch; and the content of rows that state none."""
        with self.reading() as database:
            query = "SELECT file, fingerprint FROM sightings WHERE row_fingerprint = ''"
            contents = dict(database.execute(query))
            return database.execute("SELECT * FROM segments ORDER BY id").fetchall(), contents

    def frames(self, segments: Iterable[int]) -> list[Frames]:
        """Without any segment that has been replaced since its id was read."""
        with self.reading() as database:
            found = (database.execute(f"{_FRAMES} WHERE id = ?", (id,)) for id in segments)
            return [unpacked(*values) for own in found for values in own]

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """One transaction, which keeps writers waiting. Within another, it is that one."""
        # A second connection in one thread could wait for a writer that waits for the first.
        if database := getattr(self._thread, "database", None):
            yield database
            return
        if os.path.lexists(self.path):
            with self._transaction(lambda: self._locked("BEGIN")) as database:
                if self._has_tables(database):
                    yield database
                    return
        with self._transaction(lambda: sqlite3.connect(":memory:")) as database:
            database.executescript(";".join(_SCHEMA))
            yield database

    @contextmanager
    def writing(self, embeddings: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction, which is stored whole or not at all."""
        with self._transaction(lambda: self._locked("BEGIN EXCLUSIVE")) as database:
            for statement in () if self._has_tables(database) else _SCHEMA:
                database.execute(statement)
            yield database
            if embeddings:  # Tells a server to read them again.
                database.execute("REPLACE INTO facts VALUES ('embeddings', ?)", (uuid.uuid4().hex,))
            database.execute("COMMIT")

    def _select(self, query: str, *parameters: object) -> list[Any]:
        with self.reading() as database:
            return database.execute(query, parameters).fetchall()

    @contextmanager
    def _transaction(self, begin: Callable[[], sqlite3.Connection]) -> Iterator[sqlite3.Connection]:
        try:
            with closing(begin()) as self._thread.database:
                yield self._thread.database
        except sqlite3.OperationalError as error:
            raise InputError(self.path, f"cannot be used: {error}") from error
        except sqlite3.DatabaseError as error:
            cause = "is damaged; delete it and run again, which loses no caption"
            raise InputError(self.path, cause) from error
        finally:
            self._thread.database = None

    def _locked(self, begin: str) -> sqlite3.Connection:
        """Waits in short steps, since Python hears no Ctrl-C while SQLite waits."""
        started, told = time.monotonic(), False
        while True:
            address = self.path.absolute().as_uri() + self._locking
            database = sqlite3.connect(address, timeout=0.2, isolation_level=None, uri=True)
            try:
                database.execute("PRAGMA foreign_keys = ON")
                database.execute(begin)
                database.execute("SELECT count(*) FROM sqlite_master")
                return database
            except sqlite3.Error as error:
                database.close()
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
            if not self._locking and not has_locks(self.path.parent):
                self._locking = "?vfs=unix-dotfile"
            if (waited := time.monotonic() - started) > _LONGEST_WAIT:
                raise InputError(self.path, f"is still locked; {_CURE}")
            if waited > _QUIET_WAIT and not told:
                _log.warning("%s: is locked, so cliptell is waiting; %s", self.path, _CURE)
                told = True

    def _has_tables(self, database: sqlite3.Connection) -> bool:
        if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            return False
        if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise InputError(self.path, "is not an index of cliptell's; move it away")
        if database.execute("PRAGMA user_version").fetchone()[0] > VERSION:
            raise InputError(self.path, "was written by a newer cliptell; upgrade, or delete it")
        return True


def unpacked(end: float, times: bytes, vectors: bytes) -> Frames:
    seconds, values = np.frombuffer(times, "<f8"), np.frombuffer(vectors, "<f2")
    return Frames(end, seconds, values.reshape(len(seconds), -1 if len(seconds) else 0))


def _sketch(vectors: NDArray[np.float16]) -> bytes:
    if not len(vectors):
        return b""
    mean = vectors.astype(np.float32).mean(axis=0)
    return np.rint(127 * mean / max(np.abs(mean).max(), 1e-12)).astype(np.int8).tobytes()
