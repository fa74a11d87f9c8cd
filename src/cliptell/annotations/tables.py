"""Delimited text and plain lists, and the search for a table's header."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from cliptell.annotations import msvd
from cliptell.annotations.columns import find_columns, missing_column
from cliptell.annotations.entries import Entry
from cliptell.annotations.names import Name
from cliptell.annotations.rows import RowReader
from cliptell.annotations.sources import UnreadableError, check_rows

Row = tuple[int, Sequence[Any]]
"""A row's number, as an editor or a spreadsheet shows it, and its cells."""

HEADER_ROWS = 50
"""How far down the header may be, not counting empty rows."""
MAX_COLUMNS = 1000

_DELIMITERS = "\t,;|"
_TOP = 1_000_000  # characters in which to look for the header


def text_entries(text: str, reader: RowReader) -> Iterator[Entry]:
    """Entries from a table with a header, or from lines of an id and a caption."""
    check_rows(text.count("\n"))
    if found := find_header(text):
        number, delimiter = found
        rows = _parse(text.split("\n", number - 1)[-1], delimiter, number)
        return table_entries(rows, reader, decimal_comma=delimiter == ";")
    listed = [(number, line) for number, line in _lines(text) if not line.startswith("#")]
    if listed and (separator := _list_delimiter([line for _, line in listed[:HEADER_ROWS]])):
        return _listed(listed, separator, reader)
    raise no_header((number, cells) for number, _, cells in _candidates(text))


def find_header(text: str) -> tuple[int, str] | None:
    """The number of the header's line, and the delimiter."""
    return next(((n, mark) for n, mark, cells in _candidates(text) if is_header(cells)), None)


def _candidates(text: str) -> Iterator[tuple[int, str, list[str]]]:
    for number, line in islice(_lines(text[:_TOP]), HEADER_ROWS):
        if not line.lstrip().startswith(('{"', '["', "[{")):  # broken JSON is no table
            for delimiter in _DELIMITERS:
                yield number, delimiter, _cells(line, delimiter)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def is_header(cells: Sequence[Any]) -> bool:
    return 2 <= len(cells) <= MAX_COLUMNS and find_columns(_names(cells)).complete


def no_header(rows: Iterable[Row]) -> UnreadableError:
    """The complaint about whichever of the first rows looks most like a header."""

    def likeness(row: Row) -> tuple[bool, int]:
        names = _names(row[1][:MAX_COLUMNS])
        columns, width = find_columns(names), sum(map(bool, names))
        return width > 1 and (columns.video is not None or bool(columns.captions)), min(width, 2)

    best = max(rows, key=likeness, default=None)
    if best is None:
        return UnreadableError("is empty")
    if len(best[1]) > MAX_COLUMNS:
        return UnreadableError(f"row {best[0]}: is over the limit of {MAX_COLUMNS:,} columns")
    names = _names(best[1])
    return UnreadableError(f"row {best[0]}: {missing_column(names, find_columns(names))}")


def table_entries(
    rows: Iterable[Row], reader: RowReader, *, decimal_comma: bool = False
) -> Iterator[Entry]:
    """Entries from a table whose first row is its header."""
    rows = iter(rows)
    header = _names(next(rows)[1])
    while not header[-1]:
        header = header[:-1]
    corpus = msvd.corpus_columns(header)
    columns = find_columns(header)
    times = [i for i in (columns.start, columns.end) if i is not None and decimal_comma]
    for number, cells in rows:
        filled = [cell for cell in cells if has_content(cell)]
        if not filled or _is_decoration(filled, header):
            continue
        if any(map(has_content, cells[len(header) :])):
            raise UnreadableError(
                f"row {number}: has more cells than the header's {len(header)}; "
                "name every column, and put quotes around text that holds the separator"
            )
        values: list[Any] = [*cells[: len(header)], *[None] * (len(header) - len(cells))]
        for i in times:
            if values[i] and "." not in values[i]:
                values[i] = values[i].replace(",", ".")
        if corpus:
            yield from msvd.corpus_row(f"row {number}", [values[i] for i in corpus], reader)
        else:
            yield from reader.row(f"row {number}", header, values)


def has_content(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


def looks_like_id(text: str) -> bool:
    """Whether a first cell is a clip rather than a heading or the start of a sentence."""
    text = text.strip()
    return bool(Name.parse(text).suffix) or bool(re.fullmatch(r"(?=.*\d)[^\s,;|]+", text))


def _is_decoration(filled: list[Any], header: tuple[str, ...]) -> bool:
    """A comment, a rule, or the header again, as where two files were joined."""
    first = str(filled[0]).strip()
    if first.startswith("# ") or (len(filled) == 1 and first.startswith("#")):
        return not Name.parse(first).suffix
    if first.startswith(("--", ":-", "==")):
        return all(not str(cell).strip("-=: ") for cell in filled)
    return first in header and _names(filled) == tuple(filter(None, header))


def _names(cells: Sequence[Any]) -> tuple[str, ...]:
    return tuple("" if cell is None else str(cell).strip() for cell in cells)


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))


def _parse(text: str, delimiter: str, first: int) -> list[Row]:
    """The rows of a text whose first line has the number `first`."""
    rows: list[Row] = []
    parser = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    number = first
    try:
        for cells in parser:
            # A quote that opens a caption by accident swallows the rows up to the next one.
            if first + parser.line_num > number + 1 and _swallows_rows(cells, delimiter, rows):
                raise csv.Error
            rows.append((number, cells))
            number = first + parser.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise UnreadableError(
                f"row {number}: a quote is never closed, or a cell is over the limit of "
                f"{csv.field_size_limit():,} characters"
            ) from None
        rest = islice(enumerate(text.split("\n"), first), number - first, None)
        rows += [(number, _loose_cells(number, line, delimiter)) for number, line in rest]
    return rows


def _swallows_rows(cells: list[str], delimiter: str, earlier: list[Row]) -> bool:
    inner = [line for cell in cells for line in cell.split("\n")[1:]]
    width = len(earlier[0][1]) if earlier else 2
    return any(
        line.count(delimiter) >= width - 1
        and (delimiter == "\t" or any(map(looks_like_id, line.split(delimiter)[:1])))
        for line in inner
    )


def _loose_cells(number: int, line: str, delimiter: str) -> list[str]:
    """One line of a file that was written without regard for quoting, or typed."""
    line = re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', line)
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        if delimiter == "\t" or all(part.count('"') % 2 == 0 for part in line.split(delimiter)):
            return line.split(delimiter)
        raise UnreadableError(
            f'row {number}: a quote is never closed; inside quotes, write a quote as ""'
        ) from None


def _list_delimiter(lines: list[str]) -> str | None:
    """What follows the id in a list without a header, or None if the lines are no such list."""
    for delimiter in _DELIMITERS:
        rows = [_cells(line, delimiter) for line in lines]
        if len(rows[0]) > 1 and looks_like_id(rows[0][0]):
            return delimiter
    firsts = [line.split(maxsplit=1) for line in lines]
    if len(firsts[0]) > 1 and all(looks_like_id(words[0]) for words in firsts):
        return " "
    return None


def _listed(lines: list[tuple[int, str]], delimiter: str, reader: RowReader) -> Iterator[Entry]:
    for number, line in lines:
        cells = (
            line.split(maxsplit=1) if delimiter == " " else _loose_cells(number, line, delimiter)
        )
        if any(map(has_content, cells[2:])):
            raise UnreadableError(
                f"row {number}: has more than a video and a caption; "
                "add a first row that names the columns, such as video, caption, split"
            )
        yield from reader.row(f"row {number}", ("video", "caption"), [*cells, ""][:2])
