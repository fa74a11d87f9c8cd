"""One results file and its index, kept in memory and in step with the disk."""

import json
import os
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from cliptell.archive.index import Index, index_path
from cliptell.archive.migration import migrate, old_files
from cliptell.archive.search import catalog
from cliptell.archive.search.catalog import Catalog
from cliptell.archive.search.frame_scores import Pictures
from cliptell.errors import InputError
from cliptell.storage.result_files import ResultFile
from cliptell.storage.safeguards import Version, version_of

T = TypeVar("T")

_WORTH_STORING = 2000
"""Segments. The catalog of fewer is made in no time."""


class IndexedFile:
    def __init__(self, path: Path, number: int) -> None:
        self.path, self.number = path, number
        self.folder = str(path.parent)
        self.index = Index(index_path(path))
        self._scratch = None
        if old_files(path) and not self.index.path.exists() and not os.access(path.parent, os.W_OK):
            self._scratch = tempfile.TemporaryDirectory()
            self.index = Index(Path(self._scratch.name, "index"))
        if os.access(self.index.path.parent, os.W_OK):
            migrate(path, self.index)
        self._file: ResultFile | None = None
        self._pictures: Pictures | None = None
        self._embeddings: object = None
        self._places: NDArray[np.intp] | None = None
        self._stored: dict[str, object] = {}
        self.version: Version = None
        self.catalog = Catalog.of(())

    @property
    def file(self) -> ResultFile:
        """Read only when a catalog in the index will not do."""
        if self._file is None:
            self._file = ResultFile(self.path)
        self._file.refresh()
        return self._file

    def refresh(self) -> None:
        if (version := version_of(self.path)) == self.version:
            return
        if not self._file and (cached := self._restore("catalog", version, Catalog.from_bytes)):
            self.keep(cached, version)
            return
        file = self.file
        self.keep(Catalog.of(file.rows.values(), self.number), file.version)

    def keep(self, new: Catalog, version: Version, *, same_times: bool = False) -> None:
        self.catalog, self.version = new, version
        if not same_times:
            self._places = None

    def store(self) -> None:
        """Spare the next process the reading of a large file and of its embeddings."""
        if len(self.catalog.segments) < _WORTH_STORING:
            return
        for name, version, part in (
            ("catalog", self.version, self.catalog),
            ("pictures", self._embeddings, self._pictures),
        ):
            if part and version != self._stored.get(name):
                with suppress(InputError):  # As in a folder that is read-only.
                    self.index.set_facts(**{name: self._label(version) + part.to_bytes()})
                self._stored[name] = version

    def pictures(self, encoder: str) -> tuple[Pictures, NDArray[np.intp]]:
        """The embeddings, and the place among them of each segment of the catalog, or -1."""
        revision = self.index.fact("embeddings")
        if self._pictures is None or revision != self._embeddings:
            make = partial(Pictures, self.index, encoder)
            self._pictures = self._restore("pictures", revision, make) or make()
            self._embeddings, self._places = revision, None
        if self._places is None:
            self._places = self._pictures.places(self.catalog)
        return self._pictures, self._places

    def _restore(self, name: str, version: object, read: Callable[[bytes], T]) -> T | None:
        stored, label = self.index.fact(name), self._label(version)
        if isinstance(stored, bytes) and stored.startswith(label):
            with suppress(ValueError, KeyError, TypeError, zipfile.BadZipFile):
                restored = read(stored[len(label) :])
                self._stored[name] = version
                return restored
        return None

    def _label(self, version: object) -> bytes:
        return json.dumps([catalog.VERSION, self.number, version]).encode()
