"""Which files in a folder cliptell wrote: sidecars, exports, uploads and subtitle outputs.

They are the only ones that it replaces or deletes unasked. A file that has been edited since no
longer matches its entry, and so is the user's.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from cliptell.archive.upgrade import OldLedgers
from cliptell.errors import InputError
from cliptell.storage.atomic import replacing

NAME = ".cliptell-written"
VERSION = 1


class _Entry(NamedTuple):
    name: str
    key: str
    """Stands for all that the content depends on, such as which video it is of."""
    size: int
    modified: int
    sha256: str


class Ledger:
    """A hidden file with a line of JSON for each write. Names are relative to `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._old = OldLedgers(folder)
        self._entries: dict[str, list[_Entry]] = {}
        for ledger in (self._old.exports, folder / NAME):
            with suppress(OSError):
                for line in ledger.read_bytes().splitlines():
                    self._read(line)

    def key_of(self, name: str) -> str | None:
        """The key that the file was recorded with; None unless it is as cliptell wrote it."""
        path = self.folder / name
        with suppress(OSError):
            if not path.is_file():
                return None
            status = path.stat()
            for entry in reversed(self._entries.get(name, ())):
                if entry.size == status.st_size and (
                    entry.modified == status.st_mtime_ns or entry.sha256 == _sha256(path)
                ):
                    return entry.key
            if self._old.lists(path):
                return ""
        return None

    def is_free(self, name: str) -> bool:
        """Whether nothing of the user's has this name."""
        return not os.path.lexists(self.folder / name) or self.key_of(name) is not None

    def names(self) -> list[str]:
        """Of all that cliptell has written, whatever has become of it."""
        return list(self._entries)

    def put(self, name: str, file: Path, key: str = "") -> None:
        """Move a finished file into place, whatever is there."""
        with self._writing(name):
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
            # Recorded first: a file without its entry would pass for the user's after a crash.
            self._append(name, file, key)
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            file.replace(self.folder / name)

    def put_text(self, name: str, text: str, key: str = "") -> None:
        """As `put`, in UTF-8. A file that has this text already is only recorded."""
        if has_text(self.folder / name, text):
            self.record(name, key)
            return
        with replacing(self.folder / name) as scratch:
            scratch.write_bytes(text.encode())
            self._append(name, scratch, key)

    def record(self, name: str, key: str = "") -> None:
        """Enter a file that is already in place."""
        if name not in self._entries or self.key_of(name) != key:
            with self._writing(name):
                self._append(name, self.folder / name, key)

    def _read(self, line: bytes) -> None:
        with suppress(ValueError, TypeError, LookupError, AttributeError):  # A torn line.
            fields = json.loads(line)
            if fields.pop("version") > VERSION:
                raise InputError(self.folder, "has files of a newer cliptell; upgrade")
            self._entries.setdefault(fields["name"], []).append(_Entry(**fields))

    def _append(self, name: str, file: Path, key: str) -> None:
        status = file.stat()
        entry = _Entry(name, key, status.st_size, status.st_mtime_ns, _sha256(file))
        with (self.folder / NAME).open("a", encoding="ascii") as ledger:
            ledger.write("\n" + json.dumps({"version": VERSION} | entry._asdict()))
        self._entries.setdefault(name, []).append(entry)

    @contextmanager
    def _writing(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"cannot be written: {error.strerror or error}"
            raise InputError(self.folder / name, cause) from error


def has_text(path: Path, text: str) -> bool:
    data = text.encode()
    with suppress(OSError):
        return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data
    return False


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
