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
from itertools import filterfalse, groupby, islice
from pathlib import Path
from typing import BinaryIO

from cliptell.errors import InputError
from cliptell.rows.layouts import (
    RESULT_FIELDS,
    Layout,
    Lines,
    Record,
    Table,
    grouped,
    render,
    row_of,
)
from cliptell.rows.row import VERSION, DamageError, Key, Row, is_about_a_video, number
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


class _ConcurrentWrite(Exception):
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
    with _Reading(path).open() as reading:
        layout = reading.layout
        if isinstance(layout, Lines):
            for record in reading.records():
                if is_about_a_video(record.fields):
                    yield row_of(layout, (record,))
        else:
            records = (record for record in reading.records() if is_about_a_video(record.fields))
            yield from (row_of(layout, list(own)) for _, own in groupby(records, layout.group))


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


class _Reading:
    """One pass over a file, which learns how it is written. One that does not exist is empty."""

    def __init__(self, path: Path, format: str | None = None) -> None:
        self._path, self._format = path, format
        self.version = version_of(path)
        self.size = self.version[0] if self.version else 0
        self.padded = False
        """Whether a power cut has left zeros in place of the last rows."""

    @contextmanager
    def open(self) -> Iterator["_Reading"]:
        path, head = self._path, b""
        if self.size > MAX_BYTES:
            cause = f"is over the limit of {MAX_BYTES // 2**30} GiB for a results file"
            raise InputError(path, f"{cause}; split it, or use --shard")
        try:
            with path.open("rb") if self.version else io.BytesIO() as self._stream:
                head = self._stream.read(_HEAD)
                format = _format_of(head)
                if b"\0" in head and not format:
                    raise self._foreign()
                named = "csv" if path.suffix.lower() == ".csv" else "jsonl"
                self.layout: Layout = (
                    Table() if (self._format or format or named) == "csv" else Lines()
                )
                self.mark = next((m for m in _BYTE_ORDER_MARKS if head.startswith(m)), b"")
                self.encoding = _BYTE_ORDER_MARKS.get(self.mark) or _encoding(self._stream)
                self._stream.seek(len(self.mark))
                yield self
        except OSError as error:
            raise InputError(path, f"cannot be read: {error.strerror or error}") from error
        except (DamageError, UnicodeError) as error:
            if _looks_like_results(head):
                raise DamagedFileError(path, f"{error}; nothing was changed") from None
            raise self._foreign(f" ({error})") from None
        if not self.layout.holds_results:
            raise self._foreign()

    def records(self) -> Iterator[Record]:
        return self.layout.read(self._lines())

    def _lines(self) -> Iterator[str]:
        text = io.TextIOWrapper(self._stream, self.encoding, "surrogateescape", newline="")
        for place, line in enumerate(text, 1):
            if line[-1] not in "\r\n":
                self.padded = line[-1] == "\0"
                if not (line := line.rstrip("\0")):
                    return
            elif not line.isascii() and _UNDECODED.search(line):
                raise DamageError(f"line {place} is not in {self.encoding}, as the others are")
            yield line

    def _foreign(self, cause: str = "") -> ForeignFileError:
        kind = self._format.upper() if self._format else "JSONL or CSV"
        return ForeignFileError(self._path, f"does not hold cliptell's {kind} results{cause}")


class ResultFile:
    """A results file in memory, to be changed. By default its content gives the `format`."""

    def __init__(self, path: Path, format: str | None = None) -> None:
        self.path, self._format = path, format
        self._load()

    def refresh(self) -> None:
        """Read the file again if another program has changed it."""
        if version_of(self.path) != self.version:
            self._load()

    @property
    def finished(self) -> list[Row]:
        """The rows, but for one that a power cut may have left unfinished."""
        doubtful = set(self._cut_short())
        return [row for row, own in self._sources.items() if not doubtful.issuperset(own)]

    def append(self, row: Row) -> None:
        """Add a row in one write."""
        with self._turn():
            self.refresh()
            records = self._layout.records(row)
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
        with self._turn():
            while True:
                self.refresh()
                with suppress(_ConcurrentWrite):
                    if changes := [(old, new) for old, new in edit() if old is not new]:
                        self._apply(changes)
                    return

    def mend(self) -> None:
        """Leave a file that other programs can read, and nothing of a run that was killed."""
        with self._turn():
            self.refresh()
            remove_leftovers(self.path)
            if (self._layout.fragment and self._settle_the_end("")) or not self._reading.size:
                self._save(self._records)
                self._load()

    @without_garbage_collection()
    def _load(self) -> None:
        self.rows: dict[Key, list[Row]] = {}
        """A key has several where a person has repeated a line."""
        self._sources: dict[Row, list[Record]] = {}
        self.version: Version = _UNKNOWN
        with _Reading(self.path, self._format).open() as self._reading:
            self._layout = self._reading.layout
            self._records = list(self._reading.records())
            self._enter(self._records)
        if any((number(row.facts.get("version")) or 0) > VERSION for row in self._sources):
            raise InputError(self.path, "has rows of a newer cliptell; upgrade to change it")
        self.version = self._reading.version

    def _enter(self, records: Iterable[Record]) -> None:
        for own in grouped(self._layout, records):
            row = row_of(self._layout, own)
            self._sources[row] = own
            self.rows.setdefault(row.key, []).append(row)

    def _apply(self, changes: Sequence[Change]) -> None:
        self.version, layout = _UNKNOWN, self._layout  # Should this fail, read again.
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
        if _is_widened(layout) or not all(o and n and o.key == n.key for o, n in changes):
            self._load()
            return
        self._records = records
        for old, own in sources.items():  # Spares a large file a second reading.
            del self._sources[old]
            self._sources[new := layout.row(own)] = own
            self.rows[old.key] = [new if row is old else row for row in self.rows[old.key]]

    def _cut_short(self) -> list[Record]:
        """The records at the end that may be only the start of a row."""
        layout = self._layout
        if not isinstance(layout, Table):
            return []
        partial = [record for record in self._records[-1:] if layout.lacks_its_end(record)]
        whole = self._records[: len(self._records) - len(partial)]
        if (partial or layout.fragment) and is_about_a_video(whole[-1].fields):
            # The records before it may be the earlier segments of the same video.
            own = next(own for own in self._sources.values() if whole[-1] in own)
            earlier = [record for record in own if record not in partial]
            row = layout.row(earlier)
            early = all(not c.corrected and c.end < (row.duration or 0) for c in row.captions)
            if row.captions and early and earlier == whole[-len(earlier) :]:
                return earlier + partial
        return partial

    def _settle_the_end(self, coming: str) -> bool:
        """Remove an unfinished end, and say whether there was one.

        It is surely cliptell's if the text `coming` begins with it. Otherwise a person may have
        typed it: a record with a caption stays, and anything else is kept in a backup.
        """
        doubtful, fragment = self._cut_short(), self._layout.fragment
        if not doubtful and not fragment:
            return self._reading.padded
        text = "".join(record.text for record in doubtful) + fragment
        text = text.encode(errors="ignore").decode()  # Without half a character.
        if not (coming.startswith(text) or Table().header.text.startswith(text)):
            if not fragment and len(doubtful) == 1 and doubtful[0].fields.get("caption"):
                return False
            backup = keep_backup(self.path).name
            _log.warning("%s: its last row was cut short; the old file is %s", self.path, backup)
        del self._records[len(self._records) - len(doubtful) :]
        self._layout.fragment = ""
        return True

    def _can_append(self, text: str) -> bool:
        if not self._reading.size or _is_widened(self._layout) or self._needs_a_mark(text):
            return False
        with suppress(UnicodeError):
            text.encode(self._reading.encoding)
            return bool(self._records) and self._records[-1].text.endswith(("\n", "\r"))
        return False

    def _append(self, text: str) -> None:
        data = text.encode(self._reading.encoding)
        try:
            with self.path.open("ab", buffering=0) as stream:
                size = stream.tell()
                try:
                    while data:
                        data = data[stream.write(data) :]
                except OSError:
                    stream.truncate(size)  # Other programs should never meet half a row.
                    raise
                expected = stream.tell() if size == self._reading.size else -1
        except OSError as error:
            cause = f"cannot be written: {error.strerror}; the same command will carry on"
            raise InputError(self.path, cause) from error
        self._saved(expected)

    def _save(self, records: Sequence[Record]) -> None:
        seen, layout, self.version = self._reading.version, self._layout, _UNKNOWN
        if seen and not os.access(self.path, os.W_OK):
            raise InputError(self.path, "cannot be written: it is read-only")
        texts = [layout.widen(r) if isinstance(layout, Table) else r.text for r in records]
        for place, text in enumerate(texts if layout.fragment else texts[:-1]):
            if not text.endswith(("\n", "\r")):
                texts[place] += layout.newline
        data = self._encoded("".join(texts) + layout.fragment)
        with replacing(self.path) as scratch:
            scratch.write_bytes(data)
            if version_of(self.path) != seen:
                raise _ConcurrentWrite
            with suppress(OSError):  # Some mounts have no modes to set.
                shutil.copymode(self.path, scratch)
        self._saved(len(data))

    def _saved(self, size: int) -> None:
        version, reading = version_of(self.path), self._reading
        self.version = version if version and version[0] == size else _UNKNOWN
        reading.version, reading.size, reading.padded = version, size, False

    def _needs_a_mark(self, text: str) -> bool:
        """Without a byte order mark, Excel garbles every accent of a CSV in UTF-8."""
        layout, reading = self._layout, self._reading
        unmarked = isinstance(layout, Table) and not reading.mark and reading.encoding == "utf-8"
        return unmarked and not (reading.size and text.isascii())

    def _encoded(self, text: str) -> bytes:
        reading = self._reading
        if self._needs_a_mark(text):
            reading.mark = codecs.BOM_UTF8
        try:
            return reading.mark + text.encode(reading.encoding, "surrogateescape")
        except UnicodeError:
            if re.search("[\x80-\xff]{4}", text):  # Another script, which would be garbled.
                cause = "is in an encoding that cliptell cannot add to; save it as UTF-8"
                raise InputError(self.path, cause) from None
            _log.warning(
                "%s: is now UTF-8, as its encoding lacks a character of a new row; "
                "the file as it was is %s",
                self.path,
                keep_backup(self.path).name,
            )
            reading.mark, reading.encoding = b"", "utf-8"
            return self._encoded(text)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """A run and a server may both be writing."""
        with locked(self.path, "turn", wait=120):
            try:
                yield
            except _ConcurrentWrite:
                cause = "was saved by another program just now; the same command will carry on"
                raise InputError(self.path, cause) from None


def _span_of(record: Record) -> tuple[float, ...]:
    return tuple(number(record.fields.get(name)) or 0.0 for name in ("start", "end"))


def _is_widened(layout: Layout) -> bool:
    return isinstance(layout, Table) and layout.widened


def _encoding(stream: BinaryIO) -> str:
    """Only the lines that are not ASCII say anything of it."""
    stream.seek(0)
    sample = b"".join(islice(filterfalse(bytes.isascii, stream), 5000))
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
