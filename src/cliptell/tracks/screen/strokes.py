"""Where a picture's sharp edges have changed, which is far cheaper to learn than its text."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cliptell.tracks.screen.ocr import Box, Line
from cliptell.video.clip import Pixels

SIDE = 640
"""Pixels on the longer side of the pictures that are compared."""

Cells = NDArray[np.bool_]
"""One value for each square of 8 pixels."""

_CELL = 8
_SHARP, _FAINT = 36, 14  # steps of brightness; the gap keeps noise from making or ending an edge
_BOLD = 100
_NOISE = 16
_LEAST_EDGES = 6  # pixels in a cell: the stem of one small letter
_MOSTLY = 0.7
_FLAT = 2
_CREDITS = 40  # characters


@dataclass(frozen=True, eq=False)
class Strokes:
    brightness: NDArray[np.int16]
    slope: NDArray[np.int16]
    """From left to right. Every script has upright strokes, and horizons have none."""

    @classmethod
    def of(cls, pixels: Pixels) -> Self:
        image = Image.fromarray(pixels).convert("L")
        width, height = (length + -length % _CELL for length in image.size)
        grey = np.asarray(image.resize((width, height), Image.Resampling.NEAREST), np.int16)
        slope = np.zeros_like(grey)
        slope[:, 1:-1] = grey[:, 2:] - grey[:, :-2]
        return cls(grey, slope)

    def steady(self, following: Self) -> Cells:
        """Where most edges stay exactly in place, as titles and slides do and footage does not."""
        sharp = abs(self.slope) > _SHARP
        kept = (following.slope * np.sign(self.slope) >= _FAINT) & ~self._differs(following)
        return _count(sharp & kept) >= _MOSTLY * _count(sharp)

    def bold(self) -> Cells:
        """Where the contrast is that of words which are meant to be read."""
        return _count(abs(self.slope) > _BOLD) >= _LEAST_EDGES

    def remain(self, box: Box, later: Self) -> bool:
        """Whether most of the edges in `box` are still there."""
        then, now = box.of(self.slope), box.of(later.slope)
        kept = (now * np.sign(then) >= _FAINT)[abs(then) >= min(_SHARP, abs(then).max() // 2)]
        return bool(kept.mean() >= _MOSTLY)

    def looks_drawn(self, following: Self) -> bool:
        """Whether it is mostly plain and at rest, like a slide, which may have a speaker inset."""
        plain = (abs(self.slope[2:]) <= _FLAT) & (
            abs(self.brightness[2:] - self.brightness[:-2]) <= _FLAT
        )
        moving = _count(self._differs(following)) >= _LEAST_EDGES
        return bool(plain.mean() >= 0.45 and moving.mean() <= 0.1)

    def _differs(self, other: Self) -> NDArray[np.bool_]:
        return abs(self.brightness - other.brightness) > _NOISE


class SeenEdges:
    """The edges that have been looked at, for as long as each stays."""

    def __init__(self) -> None:
        self._signs: NDArray[np.int16] = np.zeros((), np.int16)

    def new_in(self, strokes: Strokes) -> Cells:
        """The cells that have other edges."""
        self._signs = self._signs * (self._signs * strokes.slope >= _FAINT // 2)
        return _count((abs(strokes.slope) > _SHARP) & (self._signs == 0)) >= _LEAST_EDGES

    def add(self, strokes: Strokes, cells: Cells) -> None:
        where = cells.repeat(_CELL, axis=0).repeat(_CELL, axis=1)
        self._signs = np.where(where, np.sign(strokes.slope), self._signs)


def in_scene(lines: list[Line], strokes: Strokes, *nearby: Strokes) -> bool:
    """Whether these few words move, as on a shirt or a car. What is put over a picture stays
    exactly in place, unless it scrolls as credits do."""
    stay = (strokes.remain(line.box, other) for line in lines for other in nearby)
    return sum(len(line.text) for line in lines) < _CREDITS and not any(stay)


def in_rows(cells: Cells) -> Cells:
    """Those with a neighbour to the left or right, as the letters of a word have."""
    beside = np.pad(cells, ((0, 0), (1, 1)))
    return cells & (beside[:, :-2] | beside[:, 2:])


def _count(pixels: NDArray[np.bool_]) -> NDArray[np.uint8]:
    rows = pixels.view(np.uint8).reshape(-1, _CELL, pixels.shape[1]).sum(axis=1, dtype=np.uint8)
    return rows.reshape(len(rows), -1, _CELL).sum(axis=2, dtype=np.uint8)
