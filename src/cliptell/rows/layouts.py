"""Rows as JSONL and as CSV. Nothing else knows either.

Each record keeps its text, so that saving a file changes only the records of changed rows.
"""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from typing import Any

from pydantic_core import from_json

from cliptell.results import SPEECH
from cliptell.rows.row import (
    FACTS,
    MODEL,
    OTHER,
    PERSON,
    PICTURE,
    SUMMARY,
    TRACK,
    DamageError,
    Fields,
    Row,
    checksum,
    distinct,
    is_about_a_video,
    is_blank,
    items_of,
    number,
    with_track,
)
from cliptell.storage.writers import as_cell, csv_line, from_cell, json_line

RESULT_COLUMNS = (
    *("file", "start", "end", "caption", "confidence", "duration", "model", "warnings", "error"),
    *(*PICTURE, SPEECH),
)
COLUMNS = (*RESULT_COLUMNS, "fingerprint", "checksum", FACTS)
RESULT_FIELDS = frozenset(("segments", "confidence", "model", "error", "fingerprint"))
"""Those that a user's own table of files and captions would not have."""

_OF_THE_ROW = COLUMNS[COLUMNS.index("duration") :]
_DELIMITERS = ",;\t|"
_DECIMAL_COMMA = re.compile(r"\d+,\d+")
_OPEN_JSON_CELL = re.compile(r'[,;\t|]"(?:[\[{](?:[^"\r\n]|"")*)?\Z')


@dataclass(eq=False, slots=True)
class Record:
    """One line of JSONL, or one record of CSV with its cells as they stand."""

    text: str
    fields: Fields
    """Empty for a blank line, a comment or a header."""
    line: int = 0


@dataclass
class Lines:
    """JSONL: a line for each row."""

    newline: str = "\n"
    fragment: str = ""
    """What follows the last record, if the file ends in the middle of one."""
    holds_results: bool = True
    widened = False

    def read(self, lines: Iterable[str]) -> Iterator[Record]:
        found = False
        for place, line in enumerate(lines, 1):
            if place == 1:
                self.newline = _line_end(line)
            try:
                fields = from_json(line, cache_strings="keys")  # Twice as quick, and stricter.
            except (ValueError, TypeError):
                fields = self._parse(line, place)
            if type(fields) is not dict:
                raise DamageError(f"line {place} is not a JSON object")
            if not found and line.strip():
                found = "file" in fields and not RESULT_FIELDS.isdisjoint(fields)
                self.holds_results = found
            if self.fragment:
                self.holds_results |= place == 1 and '{"file": "'.startswith(line[:10])
                return
            yield Record(line, fields, place)

    def _parse(self, line: str, place: int) -> object:
        content = line.strip(" \t\r\n\ufeff")
        if not content or content.startswith(("#", "//")):
            return {}
        try:
            return json.loads(content) if content[0] == "{" else None
        except json.JSONDecodeError as error:
            if line.endswith(("\n", "\r")) or not _stops_short(content, error):
                raise DamageError(
                    f"line {place} is not valid JSON at column {error.colno} "
                    '(inside a caption, write a quote as \\")'
                ) from None
        except (ValueError, RecursionError):
            raise DamageError(f"line {place} is too deeply nested or too large") from None
        self.fragment = line
        return {}

    def grouped(self, records: Iterable[Record]) -> Iterable[list[Record]]:
        """The records of each row, in the order of its first."""
        return ([record] for record in records if is_about_a_video(record.fields))

    def rows(self, records: Iterable[Record]) -> Iterator[Row]:
        return map(self.row, self.grouped(records))

    def row(self, records: Sequence[Record]) -> Row:
        try:
            return Row(records[0].fields)
        except DamageError as error:
            raise DamageError(f"line {records[0].line}: {error}") from None

    def widen(self, record: Record) -> str:
        return record.text

    def cut_short(self, records: Sequence[Record]) -> list[Record]:
        return []  # Half a line of JSON is only ever a `fragment`.

    def records(self, row: Row, old: Sequence[Record] = ()) -> list[Record]:
        return [Record(json_line(row.data) + self.newline, row.data)]


@dataclass
class Table:
    """CSV: a record for each segment, as cliptell writes it or as a spreadsheet has saved it."""

    columns: list[str] = field(default_factory=lambda: list(COLUMNS))
    """cliptell's own in lower case, and any other made unique."""
    delimiter: str = ","
    newline: str = "\n"
    decimal: str = "."
    fragment: str = ""
    holds_results: bool = True

    def __post_init__(self) -> None:
        self._headings = list(self.columns)
        self.header = Record(csv_line(self.columns) + self.newline, {})
        self._width = len(self.columns)
        """The number of columns that the records had when they were read."""

    @property
    def widened(self) -> bool:
        return len(self.columns) > self._width

    def read(self, lines: Iterable[str]) -> Iterator[Record]:
        lines = iter(lines)
        head = list(islice(lines, 50))
        if self.header.text[:-1].startswith(text := "".join(head)) and not text.endswith(",error"):
            self.fragment = text
            yield self.header
            return
        top = next((n for n, line in enumerate(head) if self._read_header(line)), None)
        if top is None:
            raise DamageError("has no header with the columns file and caption")
        yield from (Record(line, {}) for line in head[:top])
        yield self.header

        taken: list[str] = []
        noted = (taken.append(line) or line for line in chain(head[top + 1 :], lines))  # type: ignore[func-returns-value]
        spaced, place = f"{self.delimiter} " in head[top], top + 2
        usual = csv.field_size_limit(2**30)  # An hour's speech is one cell.
        try:
            for cells in csv.reader(
                noted, delimiter=self.delimiter, skipinitialspace=spaced, strict=True
            ):
                yield self._record(cells, "".join(taken), place)
                place += len(taken)
                taken.clear()
        except csv.Error as error:
            whole = [line for line in taken if line.count(self.delimiter) >= self._width - 1]
            torn = not whole or (whole == taken[-1:] and _OPEN_JSON_CELL.search(taken[-1]))
            if "end of data" not in str(error) or not torn:
                raise DamageError(
                    f'line {place} has a stray quote (inside quotes, write a quote as "")'
                ) from None
            self.fragment = "".join(taken)
        finally:
            csv.field_size_limit(usual)

    def grouped(self, records: Iterable[Record]) -> Iterable[list[Record]]:
        """A video's segments are one row, wherever a sort has put them."""
        groups: dict[object, list[Record]] = {}
        for record in (record for record in records if is_about_a_video(record.fields)):
            groups.setdefault(_group(record), []).append(record)
        return groups.values()

    def rows(self, records: Iterable[Record]) -> Iterator[Row]:
        records = (record for record in records if is_about_a_video(record.fields))
        return (self.row(list(own)) for _, own in groupby(records, _group))

    def row(self, records: Sequence[Record]) -> Row:
        try:
            return fold([{n: from_cell(cell) for n, cell in r.fields.items()} for r in records])
        except DamageError as error:
            for record in records[1:]:  # Finds the one at fault, if that is not the first.
                self.row([record])
            raise DamageError(f"line {records[0].line}: {error}") from None

    def records(self, row: Row, old: Sequence[Record] = ()) -> list[Record]:
        """`old`, in order of time, are the row's records so far. Unchanged cells stay as typed."""
        values = flatten(row)
        before = flatten(self.row(old)) if old else []
        # A span may have come to belong to another record, so a track is kept whole or not at all.
        tracks = {name for own in values for name in own if _is_track_column(name)}
        moved = {n for n in tracks if [v[n] for v in values] != [v.get(n) for v in before]}
        records = []
        for place, own in enumerate(values):
            was, cells = dict[str, Any](), dict[str, str]()
            if old:
                place = min(place, len(old) - 1)
                was, cells = before[place], dict(old[place].fields)
            for name in own | was:
                if name in moved or own.get(name) != was.get(name):
                    self.add_column(name)
                    cells[name] = self._cell(own.get(name))
            same = old and cells == old[place].fields
            records.append(Record(old[place].text if same else self.line(cells), cells))
        return records

    def line(self, cells: Mapping[str, str]) -> str:
        return csv_line([cells.get(n, "") for n in self.columns], self.delimiter) + self.newline

    def add_column(self, name: str) -> None:
        if name not in self.columns:
            self.columns.append(name)
            self._headings.append(as_cell(name))
            self.header.text = csv_line(self._headings, self.delimiter) + self.newline

    def widen(self, record: Record) -> str:
        """Its text, with a cell for each column that has been added since it was written."""
        if not self.widened or not record.fields:
            return record.text
        return self.line(record.fields)

    def cut_short(self, records: Sequence[Record]) -> list[Record]:
        """The records at the end that may be only the start of a row."""
        partial = [record for record in records[-1:] if self._lacks_its_end(record)]
        whole = records[: len(records) - len(partial)]
        if (partial or self.fragment) and is_about_a_video(whole[-1].fields):
            # The records before it may be the earlier segments of the same video.
            earlier = next(own for own in self.grouped(whole) if whole[-1] in own)
            row = self.row(earlier)
            early = all(not c.corrected and c.end < (row.duration or 0) for c in row.captions)
            if row.captions and early and earlier == whole[-len(earlier) :]:
                return earlier + partial
        return partial

    def _lacks_its_end(self, record: Record) -> bool:
        """Whether it has no line end, stops short, and has times as cliptell writes them."""
        if record.text.endswith(("\n", "\r")) or not (cells := record.fields):
            return False
        last = cells.get(self.columns[-1])
        whole = last is not None and (last[:1] not in ("{", "[") or last.endswith(("}", "]")))
        return not whole and (not cells.get("caption") or "." in cells.get("start", ""))

    def _cell(self, value: Any) -> str:
        return str(value).replace(".", self.decimal) if isinstance(value, float) else as_cell(value)

    def _read_header(self, line: str) -> bool:
        for delimiter in _DELIMITERS:
            headings = next(csv.reader([line[:100_000].lstrip("\ufeff")], delimiter=delimiter))
            names = [heading.strip().lower() for heading in headings]
            if "file" in names and "caption" in names:
                break
        else:
            return False
        if repeated := [name for name in COLUMNS if names.count(name) > 1]:
            raise DamageError(f"has two columns named {repeated[0]}")
        self.columns = list(_unique(headings))
        self._headings, self._width, self.delimiter = headings, len(headings), delimiter
        self.header.text, self.newline = line, _line_end(line)
        self.holds_results = not RESULT_FIELDS.isdisjoint(self.columns)
        return True

    def _record(self, cells: list[str], text: str, line: int) -> Record:
        if len(cells) == 1 and cells[0].count(self.delimiter) >= self._width - 1:
            # A spreadsheet that expects another separator saves each whole line as one cell.
            cells = next(csv.reader(cells, delimiter=self.delimiter))
        fields = dict(zip(self.columns, cells, strict=False))
        # An unquoted separator in a caption may push nothing but empty cells over the edge.
        if len(cells) > self._width and (
            any(cells[self._width :]) or any(map(str.isalpha, fields.get("confidence", "")))
        ):
            raise DamageError(
                f"line {line} has more cells than the header's {self._width} "
                f"(name every column, and put quotes round text that holds {self.delimiter!r})"
            )
        if not any(cells) or cells[1:] == self._headings[1 : len(cells)] != []:
            return Record(text, {}, line)  # Empty, or the header again where files were joined.
        if any(_DECIMAL_COMMA.fullmatch(fields.get(n, "")) for n in ("end", "confidence")):
            self.decimal = ","
        return Record(text, fields, line)


Layout = Lines | Table


def render(rows: Iterable[Row], format: str) -> Iterator[str]:
    """The lines of a new file, from rows of either layout."""
    if format != "csv":
        yield from (json_line(row.with_captions(row.captions).data) + "\n" for row in rows)
        return
    records = [values for row in rows for values in flatten(row)]
    table = Table()
    for name in dict.fromkeys(chain.from_iterable(records)):
        table.add_column(name)
    # Without the byte order mark, Excel takes UTF-8 for the system's old encoding.
    yield "\ufeff" + table.header.text
    yield from (csv_line(map(as_cell, map(own.get, table.columns))) + "\n" for own in records)


def flatten(row: Row) -> list[Fields]:
    """The values of the row's records. A segment's own field takes the place of the row's."""
    data = row.data
    shared = {name: data.get(name) for name in _OF_THE_ROW} | row.extra
    shared |= {"file": row.file, "warnings": "; ".join(row.warnings)}
    records = []
    for caption in row.captions:
        values = shared | caption.fields
        values.update(start=caption.start, end=caption.end, caption=caption.text, checksum="")
        values.pop("text", None)
        if caption.corrected is not None:
            values["checksum"] = checksum(PERSON if caption.corrected else MODEL, *caption[:3])
        if caption.other:
            values[OTHER] = caption.other
        records.append(values)
    records = records or [shared | {"checksum": ""}]

    # The model's checksum of a corrected caption goes with the first of those.
    taken = {values["checksum"] for values in records}
    for other in row.checksums:
        if other not in taken and other[0] not in (PERSON, SUMMARY):
            places = (n for n, c in enumerate(row.captions) if c.corrected and other[0] == MODEL)
            values = records[next(places, 0)]
            values["checksum"] = f"{values['checksum']} {other}".strip()
    for name, groups in row.tracks_by_caption().items():
        for values, items in zip(records, groups, strict=True):
            values[name if name == SPEECH else TRACK + name] = items
    return records


def fold(records: Sequence[Mapping[str, Any]]) -> Row:
    """The inverse of `flatten`. A column of the user's is the row's if all its cells agree."""

    def first(name: str) -> Any:
        return next((value for r in records if not is_blank(value := r.get(name))), None)

    def numeric(value: Any, kind: Callable[[float], float] = float) -> Any:
        return value or None if (parsed := number(value)) is None else kind(parsed)

    warning = first("warnings")
    data = {"file": records[0]["file"], "duration": numeric(first("duration")), "caption": None}
    data |= {"segments": [], "model": first("model"), "warnings": [warning] if warning else []}
    data |= {"error": first("error"), "width": numeric(first("width"), round)}
    data |= {"height": numeric(first("height"), round), "frame_rate": numeric(first("frame_rate"))}
    if fingerprint := first("fingerprint"):
        data["fingerprint"] = fingerprint
    if sums := " ".join(str(cell) for record in records if (cell := record.get("checksum"))):
        data["checksum"] = sums
    if facts := first(FACTS):
        data[FACTS] = _json(facts)

    names = dict.fromkeys(name for record in records for name in record)
    varying = []
    for name in (name for name in names if name not in COLUMNS and not name.startswith(TRACK)):
        cells = [record.get(name, "") for record in records]
        if name.startswith(f"{FACTS}:") or cells.count(cells[0]) < len(cells):
            varying.append(name)
        else:
            data[name] = cells[0]
    for record in filter(_is_segment, records):
        part = {name: numeric(record.get(name)) for name in ("start", "end")}
        part |= {"text": record.get("caption", ""), "confidence": numeric(record.get("confidence"))}
        part |= {name: record[name] for name in varying if not is_blank(record.get(name))}
        if (record.get("model") or None) != data["model"]:
            part["model"] = record.get("model") or None
        if record.get("warnings") not in (None, "", warning):
            part["warnings"] = record["warnings"]
        data["segments"].append(part)
    for name in filter(_is_track_column, names):
        if filled := [record for record in records if not is_blank(record.get(name))]:
            lists = (items_of(_json(r[name]), r.get("start"), r.get("end")) for r in filled)
            data = with_track(data, name.removeprefix(TRACK), distinct(chain.from_iterable(lists)))
    return Row(data)


def _group(record: Record) -> object:
    """The same for the records of one row."""
    cells = record.fields
    return (cells["file"], cells.get("fingerprint", "").strip()) if _is_segment(cells) else record


def _is_segment(cells: Mapping[str, Any]) -> bool:
    return bool(cells.get("caption")) or not is_blank(cells.get("end"))


def _is_track_column(name: str) -> bool:
    return name == SPEECH or name.startswith(TRACK)


def _json(cell: Any) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
            return json.loads(cell)
    return cell


def _unique(headings: Iterable[str]) -> Iterator[str]:
    seen = {"text", "segments"}  # These would be taken for parts of the row.
    for place, heading in enumerate(headings, 1):
        name = heading.strip().lower() if heading.strip().lower() in COLUMNS else from_cell(heading)
        name = name if name and name not in seen else f"{name} column {place}".strip()
        seen.add(name)
        yield name


def _stops_short(content: str, error: json.JSONDecodeError) -> bool:
    """Whether the only fault of this JSON is that its end is missing."""
    unread = content[error.pos :]
    return error.msg.startswith("Unterminated") or bool(re.fullmatch(r"[\w.+\\-]*", unread))


def _line_end(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :] or "\n"
