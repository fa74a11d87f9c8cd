"""Reads back the JSONL and CSV that `writers` writes, as a killed run or an editor left it."""

import codecs
import csv
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from cliptell.errors import InputError
from cliptell.results import Result, Segment
from cliptell.storage.writers import CSV_COLUMNS, from_cell, header, main_caption

_LONGEST_LINE = 64 * 2**20
"""Bytes. A day of video with a cut every second needs a tenth of it."""
_ROW_OPENING = b'{"file": "'
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError)


class ForeignFileError(InputError):
    """The file holds something other than whole result rows."""


@dataclass(frozen=True)
class Row:
    """One file's result, and the bytes that it occupies."""

    result: Result
    start: int
    end: int


def read_rows(path: Path, format: str | None = None) -> Iterator[Row]:
    """Stream the rows, leaving out a last one that was cut short.

    `format` is "jsonl" or "csv"; by default the first line decides.
    """
    try:
        with path.open("rb") as stream:
            lines = _Lines(stream)
            if format is None:
                is_csv = stream.peek(64).removeprefix(codecs.BOM_UTF8).lstrip(b'"')[:4] == b"file"
                format = "csv" if is_csv else "jsonl"
            try:
                yield from _csv_rows(lines) if format == "csv" else _jsonl_rows(lines)
            except (*_MALFORMED, csv.Error):
                cause = f"line {lines.number} is not part of cliptell's {format.upper()} results"
                raise ForeignFileError(path, cause) from None
    except OSError as error:
        raise InputError(path, f"cannot be read: {error.strerror or error}") from error


class _Lines:
    """Counts lines and bytes as they are read."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.number = self.offset = 0
        self.unfinished = False
        """Whether the file has ended in the middle of what was last asked for."""

    def __iter__(self) -> Iterator[bytes]:
        while line := self._stream.readline(_LONGEST_LINE):
            self.number += 1
            if len(line) == _LONGEST_LINE:
                raise ValueError("too long")
            if self.number > 1:
                line = line.rstrip(b"\0")  # A power cut can leave zeros where a row should be.
            self.offset += len(line)
            self.unfinished = not line.endswith(b"\n")
            yield line.removeprefix(codecs.BOM_UTF8)
        self.unfinished = True


def _jsonl_rows(lines: _Lines) -> Iterator[Row]:
    start = 0
    remaining = iter(lines)
    for line in remaining:
        if text := line.strip():
            try:
                row = json.loads(text)
            except ValueError:
                looks_torn = _ROW_OPENING.startswith(text[: len(_ROW_OPENING)])
                number = lines.number
                if (looks_torn or (start and lines.unfinished)) and _is_blank(remaining):
                    return
                lines.number = number
                raise
            yield Row(_checked(Result.from_row(row)), start, lines.offset)
            start = lines.offset


def _is_blank(lines: Iterable[bytes]) -> bool:
    return not any(line.strip() for line in lines)


def _csv_rows(lines: _Lines) -> Iterator[Row]:
    """A timeline has a record for each segment; together they make one row."""
    row: Row | None = None
    for part in _csv_records(lines):
        if row and row.result.file == part.result.file and not _is_whole(row.result):
            segments = row.result.segments + part.result.segments
            row = Row(replace(row.result, segments=segments), row.start, part.end)
            continue
        if row:
            yield _captioned(row)
        row = part
    if row and _is_whole(row.result):
        yield _captioned(row)


def _captioned(row: Row) -> Row:
    caption = main_caption(row.result.segments) if row.result.segments else None
    return replace(row, result=replace(row.result, caption=caption))


def _is_whole(result: Result) -> bool:
    return not result.segments or result.segments[-1].end >= (result.duration or 0)


def _csv_records(lines: _Lines) -> Iterator[Row]:
    records = csv.reader((line.decode("utf-8", "replace") for line in lines), strict=True)
    columns = next(records, [])
    if tuple(columns) != CSV_COLUMNS:
        if lines.unfinished and header("csv").startswith(",".join(columns)):
            return
        raise ValueError("other columns")
    start = lines.offset
    try:
        for record in records:
            if lines.unfinished:
                return
            if record:
                cells = dict(zip(CSV_COLUMNS, map(from_cell, record), strict=True))
                yield Row(_checked(_from_cells(cells)), start, lines.offset)
                start = lines.offset
    except csv.Error:
        if not lines.unfinished:
            raise


def _from_cells(cells: dict[str, str]) -> Result:
    if cells["error"]:
        return Result.failed(cells["file"], cells["model"], cells["error"])
    confidence = float(cells["confidence"]) if cells["confidence"] else None
    segment = Segment(float(cells["start"]), float(cells["end"]), cells["caption"], confidence)
    warnings = (cells["warnings"],) if cells["warnings"] else ()
    duration = float(cells["duration"])
    return Result(cells["file"], duration, segment.text, (segment,), cells["model"], warnings)


def _checked(result: Result) -> Result:
    texts = [result.file, result.model, result.caption or "", result.error or ""]
    texts += [segment.text for segment in result.segments]
    times = [time for segment in result.segments for time in (segment.start, segment.end)]
    if not all(isinstance(text, str) for text in texts) or not all(map(math.isfinite, times)):
        raise TypeError("a field of the wrong kind")
    return result
