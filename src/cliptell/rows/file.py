"""A JSONL or CSV results file, as a killed run, an editor or a spreadsheet has left it.

The file is the user's. New rows are appended, a change touches only its own records, and the
encoding, separator, columns and order stay as they were found.
"""

import codecs
import gc
import io
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from cliptell.errors import InputError
from cliptell.rows.layouts import RESULT_FIELDS, Layout, Lines, Record, Table, render
from cliptell.rows.row import VERSION, DamageError, Key, Row, number
from cliptell.storage.atomic import remove_leftovers, replacing
from cliptell.storage.safeguards import Version, keep_backup, locked, version_of
from cliptell.text.encoding import encoding_of

_log = logging.getLogger(__name__)

Change = tuple[Row | None, Row | None]
"""A row and what becomes of it. None for the first adds a row, and for the second removes one."""

MAX_BYTES = 2**30
_HEAD = 2**16
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_HALF_A_CHARACTER = re.compile(
    rb"(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})?\0*\Z"
)
_UNDECODED = re.compile("[\udc80-\udcff]")
_UNKNOWN = (-1, -1, -1, -1)


class ForeignFileError(InputError):
    """The file does not hold cliptell's results."""


class DamagedFileError(InputError):
    """The file holds results, but a line of it has no one meaning."""


class _ConcurrentWrite(InputError):
    """Another program saved the file while it was being rewritten."""


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Reading a large archive makes millions of objects and no garbage."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def read_rows(path: Path) -> Iterator[Row]:
    """Each row, in little memory. One whose records a sort has parted comes in parts."""
    with (source := _Source(path)).reading() as records:
        yield from source.layout.rows(records)


def write_rows(rows: Iterable[Row], path: Path, format: str) -> None:
    """A new results file, from rows of either layout. Raises `OSError`."""
    with path.open("w", encoding="utf-8", newline="") as stream:
        stream.writelines(render(rows, format))


def is_results_file(path: Path, *fields: str) -> bool:
    """Whether this is JSONL or CSV that `caption` wrote, even if damaged, and has these fields."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return _looks_like_results(stream.read(_HEAD), *fields)
    return False


class _Source:
    """Learns how a file is written while it reads it. One that does not exist is empty."""

    def __init__(self, path: Path, format: str | None = None) -> None:
        self.path, self._format = path, format

    @contextmanager
    def reading(self) -> Iterator[Iterator[Record]]:
        path, head, version = self.path, b"", version_of(self.path)
        if version and version[0] > MAX_BYTES:
            cause = f"is over the limit of {MAX_BYTES // 2**30} GiB for a results file"
            raise InputError(path, f"{cause}; split it, or use --shard")
        self.version: Version = _UNKNOWN
        """Of the file that was last read whole, or written."""
        self._padded = False
        """Whether a power cut has left zeros in place of the last rows."""
        try:
            with path.open("rb") if version else io.BytesIO() as stream:
                format = _format_of(head := stream.read(_HEAD))
                if b"\0" in head and not format:
                    raise self._foreign()
                format = self._format or format or path.suffix.lower().removeprefix(".")
                self.layout: Layout = Table() if format == "csv" else Lines()
                self._mark = next((m for m in _BYTE_ORDER_MARKS if head.startswith(m)), b"")
                self._encoding = _BYTE_ORDER_MARKS.get(self._mark) or _encoding(stream)
                stream.seek(len(self._mark))
                yield self.layout.read(self._lines(stream))
        except OSError as error:
            raise InputError(path, f"cannot be read: {error.strerror or error}") from error
        except (DamageError, UnicodeError) as error:
            if _looks_like_results(head):
                raise DamagedFileError(path, f"{error}; nothing was changed") from None
            raise self._foreign(f" ({error})") from None
        if not self.layout.holds_results:
            raise self._foreign()
        self.version = version

    def _lines(self, stream: BinaryIO) -> Iterator[str]:
        text = io.TextIOWrapper(stream, self._encoding, "surrogateescape", newline="")
        for place, line in enumerate(text, 1):
            if line[-1] not in "\r\n":
                self._padded = line[-1] == "\0"
                if not (line := line.rstrip("\0")):
                    return
            elif not line.isascii() and _UNDECODED.search(line):
                raise DamageError(f"line {place} is not in {self._encoding}, as the others are")
            yield line

    def _foreign(self, cause: str = "") -> ForeignFileError:
        kind = self._format.upper() if self._format else "JSONL or CSV"
        return ForeignFileError(self.path, f"does not hold cliptell's {kind} results{cause}")


class ResultFile(_Source):
    """A results file in memory, to be changed. By default its content gives the `format`."""

    def __init__(self, path: Path, format: str | None = None) -> None:
        super().__init__(path, format)
        self._load()

    def refresh(self) -> None:
        """Read the file again if another program has changed it."""
        if version_of(self.path) != self.version:
            self._load()

    @property
    def finished(self) -> list[Row]:
        """The rows, but for one that a power cut may have left unfinished."""
        doubtful = set(self.layout.cut_short(self._records))
        return [row for row, own in self._sources.items() if not doubtful.issuperset(own)]

    def append(self, row: Row) -> None:
        """Add a row in one write."""
        with self._turn():
            records = self.layout.records(row)
            text = "".join(record.text for record in records)
            if self._settle_the_end(text) or not self._can_append(text):
                self._save(self._records + records)
                self._load()
            else:
                self._append(text)
                self._records += records
                self._enter(records)

    def change(self, edit: Callable[[], Iterable[Change]]) -> None:
        """Save the changes that `edit` gives for `rows` as they are now."""
        while True:
            with suppress(_ConcurrentWrite), self._turn():
                if changes := [(old, new) for old, new in edit() if old is not new]:
                    self._apply(changes)
                return

    def mend(self) -> None:
        """Leave a file that other programs can read, and nothing of a run that was killed."""
        with self._turn():
            remove_leftovers(self.path)
            if (self.layout.fragment and self._settle_the_end("")) or not self._size:
                self._save(self._records)
                self._load()

    @without_garbage_collection()
    def _load(self) -> None:
        self.rows: dict[Key, list[Row]] = {}
        """A key has several where a person has repeated a line."""
        self._sources: dict[Row, list[Record]] = {}
        with self.reading() as records:
            self._records = list(records)
            self._enter(self._records)
            if any((number(row.facts.get("version")) or 0) > VERSION for row in self._sources):
                raise InputError(self.path, "has rows of a newer cliptell; upgrade to change it")

    def _enter(self, records: Iterable[Record]) -> None:
        for own in self.layout.grouped(records):
            row = self.layout.row(own)
            self._sources[row] = own
            self.rows.setdefault(row.key, []).append(row)

    def _apply(self, changes: Sequence[Change]) -> None:
        layout = self.layout
        if added := [new for old, new in changes if new and not old]:
            self._settle_the_end("")
        replaced: dict[Record, list[Record]] = {}
        sources = {}
        for old, new in changes:
            if old:
                own = sorted(self._sources[old], key=_span_of)
                sources[old] = records = layout.records(new, own) if new else []
                replaced |= {record: records[n : n + 1] for n, record in enumerate(own)}
                replaced[own[-1]] += records[len(own) :]
        records = [new for old in self._records for new in replaced.get(old, (old,))]
        records += [record for row in added for record in layout.records(row)]
        self._save(records)
        if layout.widened or not all(o and n and o.key == n.key for o, n in changes):
            self._load()
            return
        self._records = records
        for old, own in sources.items():  # Spares a large file a second reading.
            del self._sources[old]
            self._sources[new := layout.row(own)] = own
            self.rows[old.key] = [new if row is old else row for row in self.rows[old.key]]

    def _settle_the_end(self, coming: str) -> bool:
        """Remove an unfinished end, and say whether there was one.

        It is surely cliptell's if the text `coming` begins with it. Otherwise a person may have
        typed it: a record with a caption stays, and anything else is kept in a backup.
        """
        doubtful, fragment = self.layout.cut_short(self._records), self.layout.fragment
        if not doubtful and not fragment:
            return self._padded
        text = "".join(record.text for record in doubtful) + fragment
        text = text.encode(errors="ignore").decode()  # Without half a character.
        if not (coming.startswith(text) or Table().header.text.startswith(text)):
            if not fragment and len(doubtful) == 1 and doubtful[0].fields.get("caption"):
                return False
            backup = keep_backup(self.path).name
            _log.warning("%s: its last row was cut short; the old file is %s", self.path, backup)
        del self._records[len(self._records) - len(doubtful) :]
        self.layout.fragment = ""
        return True

    def _can_append(self, text: str) -> bool:
        if not self._size or self.layout.widened or self._needs_a_mark(text):
            return False
        with suppress(UnicodeError):
            text.encode(self._encoding)
            return bool(self._records) and self._records[-1].text.endswith(("\n", "\r"))
        return False

    def _append(self, text: str) -> None:
        data = text.encode(self._encoding)
        try:
            with self.path.open("ab", buffering=0) as stream:
                size = stream.tell()
                try:
                    while data:
                        data = data[stream.write(data) :]
                except OSError:
                    stream.truncate(size)  # Other programs should never meet half a row.
                    raise
                expected = stream.tell() if size == self._size else -1
        except OSError as error:
            cause = f"cannot be written: {error.strerror}; the same command will carry on"
            raise InputError(self.path, cause) from error
        self._saved(expected)

    def _save(self, records: Sequence[Record]) -> None:
        layout = self.layout
        if self.version and not os.access(self.path, os.W_OK):
            raise InputError(self.path, "cannot be written: it is read-only")
        texts = [layout.widen(record) for record in records]
        for place, text in enumerate(texts if layout.fragment else texts[:-1]):
            if not text.endswith(("\n", "\r")):
                texts[place] += layout.newline
        data = self._encoded("".join(texts) + layout.fragment)
        with replacing(self.path) as scratch:
            scratch.write_bytes(data)
            if version_of(self.path) != self.version:
                cause = "was saved by another program just now; the same command will carry on"
                raise _ConcurrentWrite(self.path, cause)
            with suppress(OSError):  # Some mounts have no modes to set.
                shutil.copymode(self.path, scratch)
        self._saved(len(data))

    def _saved(self, size: int) -> None:
        version, self._padded = version_of(self.path), False
        self.version = version if version and version[0] == size else _UNKNOWN

    @property
    def _size(self) -> int:
        return self.version[0] if self.version else 0

    def _needs_a_mark(self, text: str) -> bool:
        """Without a byte order mark, Excel garbles every accent of a CSV in UTF-8."""
        unmarked = isinstance(self.layout, Table) and not self._mark and self._encoding == "utf-8"
        return unmarked and not (self._size and text.isascii())

    def _encoded(self, text: str) -> bytes:
        if self._needs_a_mark(text):
            self._mark = codecs.BOM_UTF8
        try:
            return self._mark + text.encode(self._encoding, "surrogateescape")
        except UnicodeError:
            if re.search("[\x80-\xff]{4}", text):  # Another script, which would be garbled.
                cause = "is in an encoding that cliptell cannot add to; save it as UTF-8"
                raise InputError(self.path, cause) from None
            cause = "is now UTF-8, as its encoding lacks a character of a new row"
            backup = keep_backup(self.path).name
            _log.warning("%s: %s; the file as it was is %s", self.path, cause, backup)
            self._mark, self._encoding = b"", "utf-8"
            return self._encoded(text)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """A run and a server may both be writing."""
        with locked(self.path, "turn", wait=120):
            self.refresh()
            try:
                yield
            except BaseException:
                self.version = _UNKNOWN  # What is in memory may not have been saved.
                raise


def _span_of(record: Record) -> tuple[float, ...]:
    return tuple(number(record.fields.get(name)) or 0.0 for name in ("start", "end"))


def _encoding(stream: BinaryIO) -> str:
    """Only the lines that are not ASCII say anything of it."""
    stream.seek(0)
    sample = b"".join(islice((line for line in stream if not line.isascii()), 5000))
    sample = sample[:-4096] + _HALF_A_CHARACTER.sub(b"", sample[-4096:])
    try:
        return "utf-8" if sample.isascii() else codecs.lookup(encoding_of(sample)).name
    except ValueError as error:
        raise DamageError(str(error)) from None


def _format_of(data: bytes) -> str | None:
    head = _ascii(data)
    if re.match(rb"(?:\s*#.*\n)*\s*\{", head):
        return "jsonl"
    return "csv" if re.search(rb"(?m)^(?:.*[,;\t|])?[ \"]*file\b", head) else None


def _looks_like_results(data: bytes, *fields: str) -> bool:
    for line in _ascii(data).splitlines()[:50]:
        names = {name.decode() for name in re.findall(rb'(?:^|["{,;\t|]) *([a-z]+)\b', line)}
        if {"file", "caption", *fields} <= names and names & RESULT_FIELDS:
            return True
    return False


def _ascii(data: bytes) -> bytes:
    """The start of a text in any encoding, as far as ASCII goes."""
    return data.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").lower()
