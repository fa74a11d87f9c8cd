"""cliptell's own result rows, as captions to train on or as predictions to score."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cliptell.annotations import cells
from cliptell.annotations.entries import Entry
from cliptell.annotations.names import counted
from cliptell.annotations.sources import UnreadableError

logger = logging.getLogger(__name__)

_BLANK_SCREEN = re.compile(r"A (black|blank [\w -]+) screen\.")


def is_result(header: tuple[str, ...]) -> bool:
    return "model" in header and "error" in header and "file" in header


class ResultReader:
    """Reads JSONL rows, which are one for each file, and CSV rows, one for each segment."""

    def __init__(self, *, predictions: bool) -> None:
        self._predictions = predictions
        self._failed: list[str] = []
        self._on_screen: dict[str, Counter[str]] = defaultdict(Counter)

    def entries(self, where: str, row: dict[str, Any], split: str | None) -> Iterator[Entry]:
        name = cells.as_name(row["file"])
        captions = cells.as_captions(row.get("caption"))
        asked = cells.as_pair(row.get("span"))  # `evaluate` says which span it captioned
        if row["error"] and not captions:
            self._failed.append(name)
            if self._predictions:
                yield Entry(where, name, (), split, asked)
        elif asked or (self._predictions and "segments" in row):
            yield Entry(where, name, captions, split, asked)
        elif self._predictions:
            start, end = _part_of_video(row, row.get("duration")) or (0, 1)
            for caption in captions:
                seconds = 0 if _is_blank_screen([caption], row) else end - start
                self._on_screen[name][caption] += round(1000 * seconds)
            yield Entry(where, name, (), split)
        else:
            segments = row.get("segments") or [row]
            if not isinstance(segments, list) or not all(isinstance(s, dict) for s in segments):
                raise UnreadableError("'segments' should be a list of objects")
            for segment in segments:
                # With one segment, the row's caption is the one that a person would correct.
                text = cells.as_captions(segment.get("text")) if len(segments) > 1 else captions
                if not _is_blank_screen(text, segment):
                    span = _part_of_video(segment, row.get("duration"))
                    yield Entry(where, name, text, split, span)

    def finish(self, source: Path) -> Iterator[Entry]:
        """The predictions of CSV rows: as in JSONL, a file's caption is the one shown longest."""
        if self._failed:
            fate = "counted as empty captions" if self._predictions else "skipped"
            logger.warning("%s: %s, %s", source, counted(self._failed, "failed file"), fate)
        for name, milliseconds in self._on_screen.items():
            yield Entry(name, name, [milliseconds.most_common(1)[0][0]])


def _is_blank_screen(captions: list[str], segment: dict[str, Any]) -> bool:
    """The reader of videos names blank spans itself, so they have no model's confidence."""
    named = any(map(_BLANK_SCREEN.fullmatch, captions))
    return named and cells.is_blank(segment.get("confidence"))


def _part_of_video(segment: dict[str, Any], duration: Any) -> tuple[float, float] | None:
    """The segment's span, unless that is all of the video or image."""
    span = cells.as_span(segment.get("start"), segment.get("end"))
    if span and span[0] == 0 and not cells.is_blank(duration):
        return span if span[1] < cells.as_seconds(duration) else None
    return span
