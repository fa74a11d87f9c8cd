"""Turns rows with named columns into entries, whether they came from a table or from JSON."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cliptell.annotations import cells
from cliptell.annotations.columns import Columns, find_columns, missing_column
from cliptell.annotations.entries import Entry
from cliptell.annotations.names import Name, counted
from cliptell.annotations.outputs import ResultReader, is_result
from cliptell.annotations.sources import UnreadableError

logger = logging.getLogger(__name__)


class RowReader:
    """Reads the rows of one file, and remembers what there is to say about them."""

    def __init__(self, *, predictions: bool) -> None:
        self.predictions = predictions
        self._results = ResultReader(predictions=predictions)
        self._backwards: list[str] = []
        self._passed_over: dict[str, str] = {}
        self._sources: dict[tuple[str, int], str] = {}
        self._merged: dict[tuple[str, str], list[str]] = {}

    def record(
        self, where: str, record: dict[str, Any], name: Any = None, split: str | None = None
    ) -> list[Entry]:
        """Read a JSON object. What encloses it may already have given its `name` or `split`."""
        return self.row(where, tuple(record), tuple(record.values()), name, split)

    def row(
        self,
        where: str,
        header: tuple[str, ...],
        values: Sequence[Any],
        name: Any = None,
        split: str | None = None,
    ) -> list[Entry]:
        try:
            return list(self._entries(where, header, values, name, split))
        except UnreadableError as error:
            if str(error).startswith(where):
                raise
            raise UnreadableError(f"{where}: {error}") from None

    def finish(self, source: Path) -> Iterator[Entry]:
        """Log what was noticed, and give the entries that had to wait for the last row."""
        for unused, used in self._passed_over.items():
            logger.warning("%s: captions are taken from %r, not from %r", source, used, unused)
        for (used, other), names in self._merged.items():
            merged = counted(list(dict.fromkeys(names)), "video")
            logger.warning("%s: rows whose %r differs merge by %r: %s", source, other, used, merged)
        if self._backwards:
            spans = counted(self._backwards, "span")
            logger.warning("%s: skipped %s with no length", source, spans)
        return self._results.finish(source)

    def _entries(
        self, where: str, header: tuple[str, ...], values: Sequence[Any], name: Any, split: Any
    ) -> Iterator[Entry]:
        columns = find_columns(header, self.predictions)
        nested = _nested_rows(header, values, columns)
        number = None
        if name is None:
            if columns.video is None:
                raise UnreadableError(missing_column(header, columns))
            name = values[columns.video]
            is_number = str(name).strip().isdigit()
            if is_number and (file := _file_name(values, columns.files)):
                name, number = file, cells.as_name(name)
            elif columns.vague and (file := _file_name(values, (columns.video, *columns.files))):
                name = file
            elif not is_result(header):
                self._check_identity(header, values, columns)
        if columns.split is not None:
            split = cells.as_split(values[columns.split]) or split

        if is_result(header):
            self._results.add(where, dict(zip(header, values, strict=True)), split)
        elif nested is not None:
            for part in nested:
                yield from self.record(where, part, cells.as_name(name), split)
        elif not columns.captions:
            raise UnreadableError(missing_column(("video", *header), find_columns(("video",))))
        elif "timestamps" in header:
            timestamps = values[header.index("timestamps")]
            sentences = values[columns.captions[0]]
            yield from self._timed(where, cells.as_name(name), sentences, timestamps, split)
        else:
            for rival in columns.rivals:
                self._passed_over[header[rival]] = header[columns.captions[0]]
            captions = [text for i in columns.captions for text in cells.as_captions(values[i])]
            if captions or not cells.is_blank(name):
                span = _span(values, columns)
                yield Entry(where, cells.as_name(name), captions, split, span, number)

    def _check_identity(
        self, header: Sequence[str], values: Sequence[Any], columns: Columns
    ) -> None:
        """Rows merge under one column, so no other may say that they are of different videos."""
        assert columns.video is not None
        name = str(values[columns.video]).strip()
        for place in (*columns.sources, *columns.ids):
            if cells.is_blank(values[place]) or cells.is_blank(name):
                continue
            source = str(values[place]).strip()
            if (earlier := self._sources.setdefault((name, place), source)) == source:
                continue
            is_file = bool(Name.parse(name).suffix)
            if place in columns.sources and not is_file:
                raise UnreadableError(
                    f"{header[columns.video]} {name[:30]} belongs to both {earlier[:30]!r} and "
                    f"{source[:30]!r}; give the name file to the column that names the video's file"
                )
            # An id may only count the rows, or the captions of one video.
            if place in columns.sources or not (is_file or source.isdigit() or name in source):
                self._merged.setdefault((header[columns.video], header[place]), []).append(name)

    def _timed(
        self, where: str, name: str, sentences: Any, timestamps: Any, split: str | None
    ) -> Iterator[Entry]:
        """ActivityNet's parallel lists. The published files hold a few spans that run backwards."""
        if not (
            isinstance(sentences, list)
            and isinstance(timestamps, list)
            and len(sentences) == len(timestamps)
            and all(isinstance(pair, list) and len(pair) == 2 for pair in timestamps)
        ):
            raise UnreadableError("needs one [start, end] in 'timestamps' for each sentence")
        for sentence, (start, end) in zip(sentences, timestamps, strict=True):
            if isinstance(start, int | float) and isinstance(end, int | float):
                start = max(start, 0)
                if end <= start:
                    self._backwards.append(name)
                    continue
            span = cells.as_span(start, end)
            yield Entry(where, name, cells.as_captions(sentence), split, span)


def _file_name(values: Sequence[Any], places: Sequence[int]) -> str | None:
    texts = (value for place in places if isinstance(value := values[place], str))
    return next((text for text in texts if Name.parse(text.strip()).suffix), None)


def _nested_rows(
    header: tuple[str, ...], values: Sequence[Any], columns: Columns
) -> list[dict[str, Any]] | None:
    """The objects of a video that holds its captions, or its timed events, as rows of their own."""
    if columns.captions:
        value = values[columns.captions[0]]
        if isinstance(value, str):
            return None
        candidates = [[value] if isinstance(value, dict) else value]
    else:
        candidates = [value for value in values if isinstance(value, list)]
    for value in candidates:
        if (
            isinstance(value, list)
            and value
            and all(isinstance(part, dict) for part in value)
            and find_columns(tuple(value[0])).captions
        ):
            return value
    return None


def _span(values: Sequence[Any], columns: Columns) -> tuple[float, float] | None:
    if columns.start is not None and columns.end is not None:
        return cells.as_span(values[columns.start], values[columns.end], columns.units)
    if columns.span is not None and (span := cells.as_pair(values[columns.span])):
        return span
    if columns.start is not None and not cells.is_blank(values[columns.start]):
        raise UnreadableError("has a start but no end; add a column named end")
    return None
