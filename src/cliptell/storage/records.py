"""JSONL and CSV as a list of records that keep their text, so that saving changes only edits."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from cliptell.storage.writers import CSV_COLUMNS, as_cell, csv_line, from_cell, json_line

COLUMNS = (*CSV_COLUMNS, "fingerprint", "checksum")
"""Of a results file that can be resumed."""

_DELIMITERS = ",;\t|"
_DECIMAL_COMMA = re.compile(r"\d+,\d+")


class DamageError(Exception):
    """Part of a results file cannot be understood. Whoever opened the file adds its name."""


@dataclass(eq=False, slots=True)
class Record:
    """One line of JSONL or one record of CSV."""

    fields: dict[str, Any]
    """Empty for a line that is no record: a blank, a comment or a header."""
    text: str | None = None
    """As it stands in the file; None once it has been changed."""
    line: int = 0
    table: "Table | None" = None
    """In CSV, where `fields` are the cells as they stand."""

    def get(self, name: str) -> Any:
        value = self.fields.get(name)
        return from_cell(value) if self.table and value else value

    def set(self, **values: Any) -> None:
        for name, value in values.items():
            if self.table:
                self.table.add_column(name)
            self.fields[name] = self.table.cell(value) if self.table else value
        self.text = None

    def copy(self) -> "Record":
        return Record(json.loads(json.dumps(self.fields)), None, 0, self.table)


@dataclass
class Lines:
    """How a JSONL file is written."""

    newline: str = "\n"

    def parse(self, text: str) -> tuple[list[Record], str]:
        """The records, and what follows them if the file ends in the middle of one."""
        records: list[Record] = []
        lines = _lines(text)
        self.newline = _line_end(lines[0] if lines else "")
        for number, line in enumerate(lines, 1):
            content = line.strip(" \t\r\n\ufeff")
            if not content or content.startswith(("#", "//")):
                content = "{}"
            elif not content.startswith("{"):
                raise DamageError(f"line {number} is not a JSON object")
            try:
                value = json.loads(content)
            except json.JSONDecodeError as error:
                if not line.endswith(("\n", "\r")) and _stops_short(content, error):
                    return records, line
                raise DamageError(
                    f"line {number} is not valid JSON at column {error.colno} "
                    '(inside a caption, write a quote as \\")'
                ) from None
            except (ValueError, RecursionError):
                raise DamageError(f"line {number} is too deeply nested or too large") from None
            records.append(Record(value, line, number))
        return records, ""

    def record(self, values: dict[str, Any]) -> Record:
        return Record(values)

    def render(self, record: Record) -> str:
        return record.text or json_line(record.fields) + self.newline


def _stops_short(content: str, error: json.JSONDecodeError) -> bool:
    """Whether the only fault of this JSON is that its end is missing."""
    unread = content[error.pos :]
    return error.msg.startswith("Unterminated") or bool(re.fullmatch(r"[\w.+\\-]*", unread))


def _lines(text: str) -> list[str]:
    """`splitlines` would also break a caption at U+2028, and `StringIO` takes 4 bytes a letter."""
    data = io.BytesIO(text.encode(errors="surrogatepass"))
    return list(io.TextIOWrapper(data, "utf-8", "surrogatepass", newline=""))


def _line_end(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :] or "\n"


@dataclass
class Table:
    """How a CSV file is written: as cliptell does it, or as a spreadsheet has saved it."""

    columns: list[str] = field(default_factory=lambda: list(COLUMNS))
    """cliptell's own in lower case, and any other made unique."""
    delimiter: str = ","
    newline: str = "\n"
    decimal: str = "."
    _headings: list[str] = field(default_factory=lambda: list(COLUMNS))
    _header: Record = field(default_factory=lambda: Record({}))
    _width: int = len(COLUMNS)
    """The number of columns that the text of unchanged records has."""

    @property
    def widened(self) -> bool:
        return len(self.columns) > self._width

    def parse(self, text: str) -> tuple[list[Record], str]:
        """The records, header included, and what follows if the file ends inside one."""
        lines = _lines(text)
        if (",".join(COLUMNS)).startswith(text) and not text.endswith(",error"):
            return [self._header], text
        top = next((n for n, line in enumerate(lines[:50]) if self._read_header(line)), None)
        if top is None:
            raise DamageError("has no header with the columns file and caption")
        self._header.text, self._header.line = lines[top], top + 1
        records = [*(Record({}, line) for line in lines[:top]), self._header]
        start = top + 1
        spaced = f"{self.delimiter} " in lines[top]
        reader = csv.reader(
            lines[start:], delimiter=self.delimiter, skipinitialspace=spaced, strict=True
        )
        try:
            with _long_cells():
                for cells in reader:
                    end = top + 1 + reader.line_num
                    records.append(self._parsed(cells, "".join(lines[start:end]), start + 1))
                    start = end
        except csv.Error as error:
            whole = (line.count(self.delimiter) >= self._width - 1 for line in lines[start:])
            if "end of data" in str(error) and not any(whole):
                return records, "".join(lines[start:])
            raise DamageError(
                f'line {start + 1} has a stray quote (inside quotes, write a quote as "")'
            ) from None
        numbers = (record.fields.get(name) for record in records for name in ("end", "confidence"))
        if any(cell and _DECIMAL_COMMA.fullmatch(cell) for cell in numbers):
            self.decimal = ","
        return records, ""

    def record(self, values: dict[str, Any]) -> Record:
        record = Record({}, table=self)
        record.set(**values)
        return record

    def add_column(self, name: str) -> None:
        if name not in self.columns:
            self.columns.append(name)
            self._headings.append(name)

    def cell(self, value: Any) -> str:
        return str(value).replace(".", self.decimal) if isinstance(value, float) else as_cell(value)

    def render(self, record: Record) -> str:
        if record is self._header and (self.widened or not record.text):
            return csv_line(self._headings, self.delimiter) + self.newline
        if record.text is None:
            cells = (record.fields.get(name, "") for name in self.columns)
            return csv_line(cells, self.delimiter) + self.newline
        if self.widened and record.fields:
            missing = len(self.columns) - len(record.fields)
            return record.text.rstrip("\r\n") + self.delimiter * missing + self.newline
        return record.text

    def _read_header(self, line: str) -> bool:
        for delimiter in _DELIMITERS:
            headings = next(csv.reader([line[:100_000]], delimiter=delimiter))
            names = [heading.strip().lower() for heading in headings]
            if "file" in names and "caption" in names:
                break
        else:
            return False
        if repeated := [name for name in COLUMNS if names.count(name) > 1]:
            raise DamageError(f"has two columns named {repeated[0]}")
        self.columns = list(_unique(headings))
        self._headings, self._width, self.delimiter = headings, len(headings), delimiter
        self.newline = _line_end(line)
        return True

    def _parsed(self, cells: list[str], text: str, line: int) -> Record:
        if len(cells) > self._width and (self._has_shifted(cells) or any(cells[self._width :])):
            raise DamageError(
                f"line {line} has more cells than the header's {self._width} "
                f"(name every column, and put quotes round text that holds {self.delimiter!r})"
            )
        if not any(cells) or cells[1:] == self._headings[1 : len(cells)] != []:
            return Record({}, text, line)  # Empty, or the header again where files were joined.
        return Record(dict(zip(self.columns, cells, strict=False)), text, line, self)

    def _has_shifted(self, cells: list[str]) -> bool:
        """An unquoted separator in a caption can push nothing but empty cells over the edge."""
        cell = dict(zip(self.columns, cells, strict=False)).get("confidence", "")
        return any(character.isalpha() for character in cell)


def _unique(headings: Iterable[str]) -> Iterator[str]:
    seen = set()
    for place, heading in enumerate(headings, 1):
        name = heading.strip().lower() if heading.strip().lower() in COLUMNS else heading
        name = name if name and name not in seen else f"column {place}"
        seen.add(name)
        yield name


@contextmanager
def _long_cells() -> Iterator[None]:
    """An hour's speech is one cell, and the csv module's limit is global."""
    usual = csv.field_size_limit(2**30)
    try:
        yield
    finally:
        csv.field_size_limit(usual)
