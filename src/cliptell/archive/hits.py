"""What an `Archive` returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cliptell.results import Result


@dataclass(frozen=True)
class Hit:
    """One segment of one video. Times are in seconds."""

    file: str
    """As the row spells it."""
    time: float
    """Of the frame that matches best, or when the words are spoken; otherwise `start`."""
    start: float
    end: float
    caption: str
    score: float
    """Comparable within one search only; 0 without a query."""
    path: Path
    """Absolute."""
    matched: str | None
    """ "caption", "speech" or "picture"; None without a query."""
    speech: str | None
    """The phrase that matched."""
    confidence: float | None
    corrected: bool
    """Whether a person wrote or confirmed the caption."""
    model: str
    duration: float | None
    width: int | None
    height: int | None
    frame_rate: float | None
    """These four are the whole video's."""
    id: str
    """Opaque, and the same until the video is renamed or the segment's start is changed."""
    video: str
    """The same for the video's row."""

    def to_json(self) -> dict[str, Any]:
        """An item of `cliptell search --json`."""
        plain = {"time": round(self.time, 3), "score": round(self.score, 4), "path": str(self.path)}
        return vars(self) | plain


class Hits(list[Hit]):
    """One page of a search. `total` counts the hits on all pages."""

    def __init__(self, hits: Iterable[Hit], total: int) -> None:
        super().__init__(hits)
        self.total = total


@dataclass(frozen=True)
class Video:
    """One row of a results file."""

    id: str
    path: Path
    result: Result
    """With a person's corrections in place."""
    extra: dict[str, Any]
    """The user's own fields or columns."""
    segment_extras: tuple[dict[str, Any], ...]
    """Those of each of the result's segments."""
