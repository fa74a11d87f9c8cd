"""cliptell's own result rows, as captions to train on or as predictions to score."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cliptell.annotations import cells
from cliptell.annotations.entries import Entry
from cliptell.annotations.names import counted
from cliptell.annotations.sources import UnreadableError
from cliptell.rows.file import is_results_file, read_rows
from cliptell.rows.layouts import flatten
from cliptell.rows.row import Caption, DamageError, Fields, Row, is_about_a_video

logger = logging.getLogger(__name__)

_BLANK_SCREEN = re.compile(r"A (black|blank [\w -]+) screen\.|Static noise, with no picture\.")


def is_result(header: tuple[str, ...]) -> bool:
    return "model" in header and "error" in header and "file" in header


def result_records(path: Path) -> list[Fields] | None:
    """The rows or CSV records of a results file, read as an archive is. None for another file."""
    if path.suffix.lower() not in (".jsonl", ".csv") or not is_results_file(path, "model", "error"):
        return None
    rows = read_rows(path)
    return [
        own for row in rows for own in ([row.data] if row.data.get("caption") else flatten(row))
    ]


class ResultReader:
    """Takes the records of results, even from a workbook; `Row` says what they mean."""

    def __init__(self, *, predictions: bool) -> None:
        self._predictions = predictions
        self._found: list[tuple[Entry, Row]] = []

    def add(self, where: str, values: dict[str, Any], split: str | None) -> None:
        fields = {name: value for name, value in values.items() if not cells.is_blank(value)}
        if not is_about_a_video(fields) and ("file" in fields or "caption" not in fields):
            return
        fields["file"] = cells.as_name(values["file"])
        if "segments" not in fields:
            span = cells.as_span(fields.get("start"), fields.get("end"))
            fields["start"], fields["end"] = span or (None, None)
        asked = cells.as_pair(fields.get("span"))  # `evaluate` says which span it captioned
        try:
            row = Row(fields)
        except DamageError as error:
            raise UnreadableError(str(error)) from None
        for caption in row.captions:
            cells.as_captions(caption.text)  # Refuses a spreadsheet's error while `where` is known.
        self._found.append((Entry(where, row.file, (), split, asked), row))

    def finish(self, source: Path) -> Iterator[Entry]:
        failed, on_screen = [], dict[str, Counter[str]]()
        for entry, row in self._current(source):
            if not row.captions:
                failed += [row.file] if row.error else []
                if self._predictions or not row.error:
                    yield entry
            elif entry.span or (self._predictions and "segments" in row.data):
                yield entry._replace(captions=cells.as_captions(row.summary))
            elif self._predictions:  # As in JSONL, a file's caption is the one shown longest.
                for caption in row.captions:
                    seconds = 0 if _is_blank_screen(caption) else caption.end - caption.start
                    on_screen.setdefault(row.file, Counter())[caption.text] += round(1000 * seconds)
                yield entry
            else:
                for caption in row.captions:
                    if not _is_blank_screen(caption):
                        texts, span = cells.as_captions(caption.text), _span(caption, row)
                        yield entry._replace(captions=texts, span=span)
        for name, milliseconds in on_screen.items():
            yield Entry(name, name, cells.as_captions(milliseconds.most_common(1)[0][0]))
        if failed:
            fate = "counted as empty captions" if self._predictions else "skipped"
            logger.warning("%s: %s, %s", source, counted(failed, "failed file"), fate)

    def _current(self, source: Path) -> Iterator[tuple[Entry, Row]]:
        """Where several videos have had one path, their captions must not merge under it."""
        latest = {row.file: row.fingerprint for _, row in self._found if row.fingerprint}
        displaced: dict[str, None] = {}
        for entry, row in self._found:
            if row.fingerprint in ("", latest.get(row.file)):
                yield entry, row
            else:
                displaced[row.file] = None
        if displaced:
            paths = counted(list(displaced), "path")
            logger.warning("%s: several videos have had %s; the last row is used", source, paths)


def _is_blank_screen(caption: Caption) -> bool:
    """The reader of videos names blank spans itself, so they have no model's confidence."""
    return caption.confidence is None and bool(_BLANK_SCREEN.fullmatch(caption.text))


def _span(caption: Caption, row: Row) -> tuple[float, float] | None:
    """The segment's span, unless that is all of the video or image."""
    if caption.start == 0 and row.duration is not None and caption.end >= row.duration:
        return None
    return (caption.start, caption.end) if caption.end > caption.start else None
