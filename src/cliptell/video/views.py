"""Comparing views of a fixed scene, finely enough to see a line of text or a distant person.

A view is a frame at 160 by 90 pixels. Results are counted in cells of 4 by 4 pixels.
"""

from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cliptell.video.clip import Pixels

T = TypeVar("T", bound=np.number | np.bool_)
Mask = NDArray[np.bool_]
Counts = NDArray[np.uint8]
"""(23, 40) pixels in each cell."""

VIEW = (160, 90)
VIEW_RATE = 4
"""Views a second."""
CELL = 4
"""Pixels a side."""
CELLS = (23, 40)
"""Rows and columns."""

_QUIETEST, _NOISIEST = 10, 36  # the bounds on the levels by which a pixel must change
_SWAY = 2  # pixels by which things may shake or sway, and still be what was there
_LOGARITHMS = (100 * np.log(np.arange(256) + 24)).astype(np.int16)  # a step is 1% of the light
_UNEVEN, _DEEPEST_SHADOW = 22, 45  # in those steps


class View:
    def __init__(self, planes: Pixels) -> None:
        self.planes = planes
        """(3, 90, 160) brightness and colour differences, which are less noisy than RGB."""
        luma = self.planes[0]
        self.slack: Pixels = (grow(luma, 1) - ~grow(~luma, 1)) // 8
        """(90, 160) further levels allowed on edges, where compression and tremor show most."""

    @classmethod
    def of(cls, rgb: Pixels) -> "View":
        pixels = np.asarray(Image.fromarray(rgb).convert("YCbCr"))
        return cls(np.ascontiguousarray(pixels.transpose(2, 0, 1)))

    @cached_property
    def is_screen(self) -> bool:
        """Whether much of its middle is white or exactly one colour, as in slides and windows."""
        luma, blue, red = self.planes[:, 14:76:2, 40:120:2].reshape(3, -1).astype(np.int32)
        _, counts = np.unique(luma << 16 | blue << 8 | red, return_counts=True)
        return bool(counts.max() > 0.3 * len(luma) or _quantile(luma, 0.4) > 247)


class Difference:
    """What has changed from one view to another, noise and exposure aside."""

    def __init__(self, before: View, after: View) -> None:
        self._before, self._after = _exposed_like(before.planes, after.planes), after.planes
        apart = _distance(self._before, self._after)
        noise = 3 * int(_quantile(apart[::3, ::3], 0.75)) + 2
        allowed = np.minimum(before.slack, after.slack) + min(max(noise, _QUIETEST), _NOISIEST)
        self.pixels: Mask = apart > allowed
        self.changed = count(self.pixels)

    @cached_property
    def new(self) -> Counts:
        """The changed pixels whose colour was nowhere near them before."""
        lowest, highest = ~grow(~self._before, _SWAY), grow(self._before, _SWAY)
        nearest = np.minimum(np.maximum(self._after, lowest), highest)
        return count(self.pixels & (_distance(self._after, nearest) > _QUIETEST))

    @cached_property
    def things(self) -> Mask:
        """The changed pixels but for shadows and glows, which dim or light an area evenly."""
        if not self.changed.any():
            return np.zeros_like(self.pixels)
        gain = _LOGARITHMS.take(self._after[0]) - _LOGARITHMS.take(self._before[0])
        uneven = grow(gain, 1) + grow(-gain, 1) > _UNEVEN
        recoloured = _distance(self._before[1:], self._after[1:]) > _QUIETEST
        return np.asarray(self.pixels & (uneven | recoloured | (np.abs(gain) > _DEEPEST_SHADOW)))

    def is_rearranged(self, region: Mask) -> bool:
        """Whether the changed pixels in these cells hold the same colours in other places."""
        pixels = self.pixels & to_pixels(region)
        before, after = self._before[:, pixels], self._after[:, pixels]
        in_any_order = _distance(np.sort(before), np.sort(after)).sum()
        return bool(in_any_order < 0.45 * _distance(before, after).sum())


def count(pixels: Mask) -> Counts:
    rows = np.zeros((CELLS[0] * CELL, VIEW[0]), np.uint8)
    rows[: VIEW[1]] = pixels
    rows = rows.reshape(CELLS[0], CELL, -1).sum(axis=1, dtype=np.uint8)
    counts = rows[:, 0::4] + rows[:, 1::4] + rows[:, 2::4] + rows[:, 3::4]
    return counts * (counts > 1)  # a lone pixel is noise


def to_pixels(cells: NDArray[T]) -> NDArray[T]:
    return cells.repeat(CELL, axis=0).repeat(CELL, axis=1)[: VIEW[1]]


def grow(array: NDArray[T], rows: int, columns: int | None = None) -> NDArray[T]:
    """The greatest value within so many rows and columns of each: a dilation."""
    grown = array.copy()
    for shift in range(1, rows + 1):
        np.maximum(grown[..., shift:, :], array[..., :-shift, :], out=grown[..., shift:, :])
        np.maximum(grown[..., :-shift, :], array[..., shift:, :], out=grown[..., :-shift, :])
    tall = grown.copy()
    for shift in range(1, (rows if columns is None else columns) + 1):
        np.maximum(grown[..., shift:], tall[..., :-shift], out=grown[..., shift:])
        np.maximum(grown[..., :-shift], tall[..., shift:], out=grown[..., :-shift])
    return grown


def densest(counts: Counts, radius: int) -> tuple[int, Mask]:
    """The square of cells with the most pixels: how many, and where it is."""
    side = 2 * radius + 1
    total = np.zeros((CELLS[0] + side, CELLS[1] + side), int)
    total[radius + 1 : -radius, radius + 1 : -radius] = counts
    total = total.cumsum(axis=0).cumsum(axis=1)
    sums = total[side:, side:] - total[:-side, side:] - total[side:, :-side] + total[:-side, :-side]
    row, column = divmod(int(sums.argmax()), CELLS[1])
    square = np.zeros(CELLS, bool)
    square[
        max(row - radius, 0) : row + radius + 1, max(column - radius, 0) : column + radius + 1
    ] = 1
    return int(sums[row, column]), square


def connected(seeds: Mask, cells: Mask) -> Mask:
    """The `cells` that touch `seeds`, directly or through each other."""
    region = seeds & cells
    while (wider := grow(region, 2) & cells).sum() > region.sum():
        region = wider
    return region


def _distance(a: Pixels, b: Pixels) -> Pixels:
    """In the plane that differs most."""
    return (np.maximum(a, b) - np.minimum(a, b)).max(axis=0)


def _quantile(values: NDArray[T], share: float) -> float:
    rank = int(share * values.size)
    return float(np.partition(values, rank, axis=None)[rank])


def _exposed_like(planes: Pixels, other: Pixels) -> Pixels:
    """`planes`, brightened or dimmed by as much as most of the picture has been."""
    own, others = (p[0, 2::6, 2::6] + np.float32(8) for p in (planes, other))
    gain = min(max(_quantile(others / own, 0.5), 0.5), 2)
    if abs(gain - 1) < 0.015:
        return planes
    neutral = np.array([-8, 128, 128], np.float32)[:, None, None]
    return ((planes - neutral) * gain + (neutral + 0.5)).clip(0, 255).astype(np.uint8)
