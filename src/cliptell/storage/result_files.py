"""A JSONL or CSV results file, as a killed run, an editor or a spreadsheet has left it.

The file is the user's. New rows are appended, a change touches only its own records, and the
encoding, separator, columns and order stay as they were found.
"""

import codecs
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cliptell.errors import InputError
from cliptell.storage.atomic import replacing
from cliptell.storage.records import COLUMNS, DamageError, Lines, Record, Table
from cliptell.storage.rows import Key, Row, rows_of
from cliptell.storage.safeguards import Version, keep_backup, locked, version_of
from cliptell.storage.sniffing import TELLTALES, format_of, looks_like_results
from cliptell.text.encoding import to_text

_log = logging.getLogger(__name__)

MAX_BYTES = 2**30
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_HALF_A_CHARACTER = re.compile(
    rb"(?:[\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z"
)
_UNKNOWN = (-1, -1, -1, -1)


class ForeignFileError(InputError):
    """The file does not hold cliptell's results."""


class DamagedFileError(InputError):
    """The file holds results, but a line of it has no one meaning."""


class _Overtaken(Exception):
    """Another program saved the file while it was being rewritten."""


class ResultFile:
    """A file that does not exist is an empty one. By default its content gives the `format`."""

    def __init__(self, path: Path, format: str | None = None) -> None:
        self.path = path
        self._format = format
        self.rows: dict[Key, Row] = {}
        self.version: Version = None
        self._load()

    def refresh(self) -> None:
        """Read the file again if another program has changed it."""
        if version_of(self.path) != self.version:
            self._load()

    @property
    def cut_short(self) -> list[Record]:
        """Records that a power cut may have left unfinished, whose video is not yet done."""
        partial = [record for record in self._records[-1:] if _lacks_its_end(record)]
        if not partial and not self._fragment:
            return []
        # In CSV, the records before it may be the earlier segments of the same video.
        whole = self._records[: len(self._records) - len(partial)]
        for key in rows_of(record for record in whole[-1:] if record.table):
            row = self.rows[key]
            captions = [caption for caption in row.captions if caption.record not in partial]
            earlier = [caption.record for caption in captions]
            if earlier == whole[-len(earlier) :] and all(
                not caption.corrected and caption.end < (row.duration or 0) for caption in captions
            ):
                return earlier + partial
        return partial

    def append(self, make: Callable[[Lines | Table], list[Record]]) -> None:
        """Add the records that `make` returns, in one write."""
        with self._turn():
            self.refresh()
            records = make(self.layout)
            text = "".join(map(self.layout.render, records))
            if self._settle_the_end(text) or not self._can_append(text):
                self._records += records
                self._save()
                return
            self._append(text)
            for record in records:
                record.text = self.layout.render(record)
            self._records += records
            for key, row in rows_of(records).items():
                earlier = self.rows[key].records if key in self.rows else []
                self.rows[key] = rows_of(earlier + records)[key] if earlier else row

    def change(self, edit: Callable[[], None]) -> None:
        """Run `edit` on the rows as they are now, and save what it did to their records."""
        with self._turn():
            while True:
                self.refresh()
                with suppress(_Overtaken):
                    try:
                        edit()
                    except BaseException:
                        self.version = _UNKNOWN  # Half an edit must not be saved later.
                        raise
                    if self._rearranged or any(record.text is None for record in self._records):
                        self._save()
                    return

    def add(self, records: list[Record]) -> None:
        """Within `change`: put records at the end."""
        self._settle_the_end("")
        self._records += records

    def replace(self, row: Row, records: list[Record]) -> None:
        """Within `change`: put `records` where the row begins, and remove its own."""
        self._rearranged |= dict.fromkeys(row.records, ()) | {row.records[0]: tuple(records)}

    def mend(self) -> None:
        """Leave a file that other programs can read, with its header and without half a row."""
        with self._turn():
            self.refresh()
            if (self._fragment and self._settle_the_end("")) or not self._size:
                self._save()

    def _load(self) -> None:
        version = version_of(self.path)
        data = self._read() if version else b""
        named = "csv" if self.path.suffix.lower() == ".csv" else "jsonl"
        self.format = self._format or format_of(data) or named
        self.layout: Lines | Table = Table() if self.format == "csv" else Lines()
        self._size = len(data)
        self._mark = next((mark for mark in _BYTE_ORDER_MARKS if data.startswith(mark)), b"")
        if not self._mark.startswith((b"\xff", b"\xfe", b"\0")):
            data = data.rstrip(b"\0") or data  # A power cut can leave zeros for the last rows.
        self._padded = len(data) < self._size
        try:
            self._records, self._fragment = self.layout.parse(self._decoded(data))
            self.rows = rows_of(self._records)
        except DamageError as error:
            if looks_like_results(data):
                raise DamagedFileError(self.path, f"{error}; nothing was changed") from None
            raise self._foreign(f" ({error})") from None
        if not self._holds_results():
            raise self._foreign()
        self._rearranged: dict[Record, tuple[Record, ...]] = {}
        self.version = version

    def _read(self) -> bytes:
        try:
            with self.path.open("rb") as stream:
                if os.fstat(stream.fileno()).st_size > MAX_BYTES:
                    cause = f"is over the limit of {MAX_BYTES // 2**30} GiB for a results file"
                    raise InputError(self.path, f"{cause}; split it, or use --shard")
                head = stream.read(2**16)
                if b"\0" in head and not looks_like_results(head) and not format_of(head):
                    raise self._foreign()
                return head + stream.read()
        except OSError as error:
            raise InputError(self.path, f"cannot be read: {error.strerror or error}") from error

    def _decoded(self, data: bytes) -> str:
        self._encoding = _BYTE_ORDER_MARKS.get(self._mark, "utf-8")
        half = _HALF_A_CHARACTER.search(data[-3:]) if self._encoding == "utf-8" else None
        end = half[0] if half else b""
        try:
            text = to_text(data := data[: len(data) - len(end)]) if data else ""
        except ValueError as error:
            raise DamageError(str(error)) from None
        if not self._mark and len(text) == len(data) and not text.isascii():
            self._encoding = "cp1252"
        return text + end.decode(self._encoding, "surrogateescape")

    def _holds_results(self) -> bool:
        if isinstance(self.layout, Table):
            return bool(TELLTALES.intersection(self.layout.columns))
        if self.rows:
            return any(TELLTALES.intersection(record.fields) for record in self._records)
        blank = all(not (record.text or "").strip() for record in self._records)
        return blank and '{"file": "'.startswith(self._fragment[:10])

    def _foreign(self, cause: str = "") -> ForeignFileError:
        kind = self._format.upper() if self._format else "JSONL or CSV"
        return ForeignFileError(self.path, f"does not hold cliptell's {kind} results{cause}")

    def _settle_the_end(self, coming: str) -> bool:
        """Remove an unfinished end, and say whether there was one.

        It is surely cliptell's if the text `coming` begins with it. Otherwise a person may have
        typed it: a record with a caption stays, and anything else is kept in a backup.
        """
        doubtful = self.cut_short
        if not doubtful and not self._fragment:
            return self._padded
        text = "".join(record.text or "" for record in doubtful) + self._fragment
        text = text.encode(errors="ignore").decode()  # Without half a character.
        if not (coming.startswith(text) or ",".join(COLUMNS).startswith(text)):
            if not self._fragment and len(doubtful) == 1 and doubtful[0].get("caption"):
                return False
            backup = keep_backup(self.path).name
            _log.warning("%s: its last row was cut short; the old file is %s", self.path, backup)
        del self._records[len(self._records) - len(doubtful) :]
        self._fragment = ""
        return True

    def _can_append(self, text: str) -> bool:
        if isinstance(self.layout, Table) and self.layout.widened:
            return False
        if not self._records or not (self._records[-1].text or "").endswith(("\n", "\r")):
            return False
        with suppress(UnicodeError):
            return bool(text.encode(self._encoding))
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

    def _save(self) -> None:
        seen, self.version = self.version, _UNKNOWN  # Should this fail, read again.
        if seen and not os.access(self.path, os.W_OK):
            raise InputError(self.path, "cannot be written: it is read-only")
        changed = {record for record in self._records if record.text is None}
        records = [new for old in self._records for new in self._rearranged.get(old, (old,))]
        texts = [self.layout.render(record) for record in records]
        for place, text in enumerate(texts if self._fragment else texts[:-1]):
            if not text.endswith(("\n", "\r")):
                texts[place] += self.layout.newline
        data = self._encoded("".join(texts) + self._fragment)
        with replacing(self.path) as scratch:
            scratch.write_bytes(data)
            if version_of(self.path) != seen:
                raise _Overtaken
            if seen:
                shutil.copymode(self.path, scratch)
        if self._rearranged or not self._keep_in_step(changed, texts):
            self._load()
        else:
            self._saved(len(data))

    def _keep_in_step(self, changed: set[Record], texts: list[str]) -> bool:
        """Spare a large file a second reading where a few rows have only changed in place."""
        if len(changed) > 100 or (isinstance(self.layout, Table) and self.layout.widened):
            return False
        keys = rows_of(changed).keys()
        records = [record for key in keys if key in self.rows for record in self.rows[key].records]
        if not changed.issubset(records):
            return False
        self.rows.update(rows_of(records))
        for record, text in zip(self._records, texts, strict=True):
            record.text = text
        return True

    def _saved(self, size: int) -> None:
        version = version_of(self.path)
        self.version = version if version and version[0] == size else _UNKNOWN
        self._size, self._padded = size, False

    def _encoded(self, text: str) -> bytes:
        try:
            return self._mark + text.encode(self._encoding, "surrogateescape")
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
            self._mark, self._encoding = codecs.BOM_UTF8, "utf-8"  # Excel needs the mark.
            return self._encoded(text)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """A run and a server may both be writing."""
        with locked(self.path, "turn", wait=120):
            try:
                yield
            except _Overtaken:
                cause = "was saved by another program just now; the same command will carry on"
                raise InputError(self.path, cause) from None


def _lacks_its_end(record: Record) -> bool:
    """Whether a CSV record has no line end, too few cells, and times as cliptell writes them."""
    if not record.table or (record.text or "\n").endswith(("\n", "\r")):
        return False
    cells = record.fields
    whole = len(cells) == len(record.table.columns) and (
        record.table.columns[-1] != "checksum"
        or not cells.get("fingerprint")
        or len(cells["checksum"]) > 8
        or bool(cells.get("error"))
    )
    return not whole and (not cells.get("caption") or "." in cells.get("start", ""))
