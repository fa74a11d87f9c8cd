"""What an `Archive` returns."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cliptell.rows.row import Key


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
    """ "picture", "caption", "name" or a track's name; None without a query."""
    words: str | None
    """The span's text, the file's name or the date that matched."""
    until: float | None
    """When that span ends, which may be after the segment does."""
    speech: str | None
    """The same as `words`, if they are spoken."""
    weak: bool
    """Whether it is only among the nearest, and probably not what was asked for."""
    confidence: float | None
    corrected: bool
    """Whether a person wrote or confirmed the caption."""
    model: str
    duration: float | None
    width: int | None
    height: int | None
    frame_rate: float | None
    recorded: str | None
    """These five are the whole video's."""
    id: str
    """Opaque, and the same until the video is renamed or the segment's start is changed."""
    video: str
    """The same for the video's row."""

    def to_json(self) -> dict[str, Any]:
        """An item of `cliptell search --json`."""
        plain = {"time": round(self.time, 3), "score": round(self.score, 4), "path": str(self.path)}
        return vars(self) | plain


class Hits(list[Hit]):
    """One page of a search. `total` counts the hits on all pages, and `weak` the weak ones,
    whether or not they were asked for."""

    def __init__(self, hits: Iterable[Hit], total: int, weak: int = 0) -> None:
        super().__init__(hits)
        self.total, self.weak = total, weak


def video_id(key: Key, source: int = 0) -> str:
    """`source` counts the results files of an archive, which may name the same videos."""
    name = "\0".join((str(source), *key)).encode(errors="replace")
    return hashlib.blake2b(name, digest_size=8).hexdigest()


def segment_ids(video: str, starts: Iterable[float]) -> Iterator[str]:
    """By start rather than by position, so that an id never comes to mean a neighbour."""
    earlier: Counter[int] = Counter()
    for start in (round(1000 * start) for start in starts):
        yield f"{video}-{start:x}" + (f"-{earlier[start]}" if earlier[start] else "")
        earlier[start] += 1
