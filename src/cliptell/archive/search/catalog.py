"""The rows of one results file as tables in its index, which are rebuilt when the file changes."""

import json
import os
import sqlite3
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from itertools import accumulate, chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cliptell.archive.hits import video_id
from cliptell.archive.index import Index, index_path
from cliptell.archive.search import tables
from cliptell.archive.upgrade import old_files, upgrade
from cliptell.errors import InputError
from cliptell.rows.row import Row
from cliptell.storage.safeguards import Version, version_of

_WORTH_STORING = 2**20
"""Bytes. The tables of a smaller results file are made in no time, and leave nothing behind."""


class Catalog:
    """Read it within `current`, and from one thread at a time."""

    def __init__(self, path: Path, number: int) -> None:
        self.path, self.number = path, number
        self.label = ""
        """Changes whenever the tables do."""
        self.column = lru_cache(8)(self._column)
        self._videos: dict[str, int] = {}
        # SQLite keeps a database without a name in memory until it grows, and deletes it after.
        self._database = self._private = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._private.close)

    @cached_property
    def index(self) -> Index:
        index, writable = Index(index_path(self.path)), os.access(self.path.parent, os.W_OK)
        if not writable and old_files(self.path) and not index.path.exists():
            self._scratch = tempfile.TemporaryDirectory()
            index, writable = Index(Path(self._scratch.name, "index")), True
        if writable:
            upgrade(self.path, index)
        return index

    @contextmanager
    def current(self) -> Iterator[None]:
        """Bring the tables into step with the file, and hold them and the embeddings so."""
        version = version_of(self.path)
        label, worth_storing = _label(version), version and version[0] >= _WORTH_STORING
        while True:
            with self.index.reading() as shared:
                for database in (self._private, shared):
                    if tables.label_of(database) == label:
                        if label != self.label:
                            self.column.cache_clear()
                            self._videos = {}
                        self._database, self.label = database, label
                        yield
                        return
            if worth_storing:
                worth_storing = False  # Once: another process may be storing a later version.
                with suppress(InputError), self.index.writing() as shared:  # It may be read-only.
                    tables.build(shared, self.path, label)
            else:
                with self._private:
                    self._private.execute("BEGIN")
                    tables.build(self._private, self.path, label)

    def reword(self, row: Row, before: Version, after: Version) -> None:
        """Take a row's new captions without a rebuild, if nothing else has changed."""
        video = self._videos.get(video_id(row.key, self.number))
        if video is None or self.label != _label(before):
            return
        transaction = self._private if self._database is self._private else self.index.writing()
        with suppress(InputError), transaction as database:
            if tables.label_of(database) == self.label:
                self.column.cache_clear()
                if tables.reword(database, video, row, _label(after)):
                    self.label = _label(after)

    def video(self, id: str) -> int | None:
        """The number of the video that has this id."""
        if not self._videos:
            keys = self.select("SELECT id, file, fingerprint FROM catalog_videos")
            self._videos = {video_id(key[1:], self.number): key[0] for key in keys}
        return self._videos.get(id)

    def select(self, query: str, *parameters: object) -> sqlite3.Cursor:
        return self._database.execute(query, parameters)

    def array(self, query: str, *parameters: object) -> NDArray[np.intp]:
        """(columns, rows) of integers."""
        cursor = self.select(query, *parameters)
        values = np.fromiter(chain.from_iterable(cursor), np.intp)
        return values.reshape(-1, len(cursor.description)).T

    def __len__(self) -> int:
        """The number of segments, hidden ones included."""
        return self.select("SELECT coalesce(max(id) + 1, 0) FROM catalog_segments").fetchone()[0]

    def _column(self, expression: str, *parameters: object) -> NDArray[np.float64]:
        query = f"""SELECT segment.id, {expression} AS value FROM {tables.SEGMENTS}
            WHERE value"""  # Reading a value costs far more than passing it over.
        found = np.fromiter(chain.from_iterable(self.select(query, *parameters)), float)
        values = np.zeros(len(self))
        values[found[::2].astype(np.intp)] = found[1::2]
        return values


def numbered(catalogs: Sequence[Catalog]) -> Iterator[tuple[int, Catalog]]:
    """Each with the number of its first segment, where all are counted throughout."""
    return zip(accumulate(map(len, catalogs), initial=0), catalogs, strict=False)


def each_segment(
    catalogs: Sequence[Catalog], expression: str, *parameters: object
) -> NDArray[np.float64]:
    """The value of an SQL expression for every segment, with 0 for NULL."""
    return np.concatenate([catalog.column(expression, *parameters) for catalog in catalogs])


def _label(version: Version) -> str:
    return json.dumps([tables.VERSION, version])
