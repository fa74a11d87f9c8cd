"""The filters and order of a search."""

import os
from dataclasses import dataclass
from datetime import date
from typing import Literal

from cliptell.archive.hits import Hit
from cliptell.archive.search.dates import start_of
from cliptell.errors import UsageError
from cliptell.storage.writers import encodable

Order = Literal["best", "doubtful", "newest", "oldest"]

SORT_KEYS: dict[Order, str | None] = {
    "best": None,
    "doubtful": "CASE WHEN corrected THEN 3 ELSE coalesce(confidence, 2) END",
    "newest": "coalesce(-julianday(recorded), 0)",
    "oldest": "coalesce(julianday(recorded), 1e9)",
}
"""SQL. Segments without a confidence or a date come after those that have one."""

_DURATION = "round(end - start, 3)"
_CONFIDENCE = "CASE WHEN corrected THEN 1 ELSE confidence END"
_CAMERA = """SELECT segment FROM catalog_spans
    WHERE track = 'camera' AND instr(' ' || lower(text) || ' ', ?)"""


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    like: Hit | str | os.PathLike[str] | None = None
    """A hit or its id, or a picture's path, which the hits should resemble."""
    weak: bool = False
    """List the nearest other segments too, after those that fit."""
    order: Order = "best"
    folder: str | None = None
    """As the rows spell it."""
    min_duration: float | None = None
    max_duration: float | None = None
    min_confidence: float | None = None
    max_confidence: float | None = None
    """A corrected caption counts as sure."""
    after: str | date | None = None
    """Recorded in this year, month or day, or later."""
    before: str | date | None = None
    """Recorded before this year, month or day began."""
    camera: str | None = None
    """A movement such as "pan left", or a word of one."""
    eventful: bool = False
    """Leave out the segments of a fixed camera in which nothing happens."""
    hidden: bool = False
    """Search the segments whose caption was emptied, and no others."""

    def __post_init__(self) -> None:
        if self.order not in SORT_KEYS:
            raise UsageError(f"the order is one of {', '.join(SORT_KEYS)}, not {self.order!r}")

    def left_out(self) -> tuple[str, tuple[object, ...]]:
        """SQL for the segments that the filters leave out, and its parameters."""
        folder = self.folder and encodable(self.folder).replace("\\", "/").rstrip("/") + "/"
        camera = self.camera and f" {' '.join(encodable(self.camera).lower().split())} "
        tests = {
            "hidden = ?": self.hidden,
            "idle = ?": False if self.eventful else None,
            r"instr(replace(file, '\', '/'), ?) = 1": folder or None,
            f"{_DURATION} >= ?": self.min_duration,
            f"{_DURATION} <= ?": self.max_duration,
            f"{_CONFIDENCE} >= ?": self.min_confidence,
            f"{_CONFIDENCE} <= ?": self.max_confidence,
            "recorded >= ?": start_of(self.after) if self.after else None,
            "recorded < ?": start_of(self.before) if self.before else None,
            f"segment.id IN ({_CAMERA})": camera or None,
        }
        given = {test: value for test, value in tests.items() if value is not None}
        return f"({' AND '.join(given)}) IS NOT 1", tuple(given.values())
