"""Excel workbooks."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from cliptell.annotations import sources, tables
from cliptell.annotations.columns import split_named
from cliptell.annotations.entries import Entry
from cliptell.annotations.rows import RowReader
from cliptell.annotations.sources import UnreadableError
from cliptell.annotations.tables import Row

MAX_CELLS = 20_000_000
"""Counting the empty ones to the left of a filled one, which cost time but no bytes."""


def workbook_entries(data: bytes, reader: RowReader) -> Iterator[Entry]:
    """Entries from every visible sheet that has a header. A sheet named "test" is that split."""
    sheets = _sheets(data)
    found = False
    for title, rows in sheets.items():
        top = enumerate(rows[: tables.HEADER_ROWS])
        start = next((index for index, (_, cells) in top if tables.is_header(cells)), None)
        if start is None:
            continue
        found = True
        try:
            for entry in tables.table_entries(rows[start:], reader):
                yield entry._replace(split=entry.split or split_named(title))
        except UnreadableError as error:
            raise UnreadableError(f"sheet {title!r}, {error}") from None
    if not found:
        raise tables.no_header(
            row for rows in sheets.values() for row in rows[: tables.HEADER_ROWS]
        )


def _sheets(data: bytes) -> dict[str, list[Row]]:
    """The rows that hold anything, by sheet. With defusedxml, openpyxl expands no entities."""
    import openpyxl  # slow to import, and few files need it

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # zipfile never unpacks more than a member declares.
            if sum(member.file_size for member in archive.infolist()) > sources.MAX_BYTES:
                raise sources.too_large()
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            book = openpyxl.load_workbook(
                io.BytesIO(data), read_only=True, data_only=True, keep_links=False
            )
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return {sheet.title: list(_rows(sheet)) for sheet in visible}
    except UnreadableError:
        raise
    except Exception as error:  # a damaged workbook can fail anywhere in the XML beneath
        raise UnreadableError(
            "is a damaged workbook, or an archive that is not xlsx; save it as xlsx or CSV"
        ) from error


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs declare too few rows, and others a million
    cells = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        sources.check_rows(number)
        if (cells := cells + len(row)) > MAX_CELLS:
            raise UnreadableError(f"is over the limit of {MAX_CELLS:,} cells")
        values = [_value(cell) for cell in row[: tables.MAX_COLUMNS]]
        if any(map(tables.has_content, values)):
            yield number, values


def _value(cell: Any) -> Any:
    """What the cell shows, where that matters: 7 in the format 000 is the clip 007."""
    value = cell.value
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime.time) and re.fullmatch(r"hh?:mm(;@)?", cell.number_format):
        return f"{value:%H:%M}"  # 1:15 was typed for minutes and seconds, and stored as hours
    if isinstance(value, str):
        return value.replace("_x000D_", "")  # Excel's spelling of a carriage return
    return value
