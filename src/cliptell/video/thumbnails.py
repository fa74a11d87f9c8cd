"""Comparing small copies of frames. A thumbnail is (36, 64, 3) RGB; many are stacked."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cliptell.video.bars import plain_margins
from cliptell.video.clip import THUMBNAIL, Pixels

Floats = NDArray[np.float32]

_DARK = 20  # levels below which a pixel may belong to a black bar
_CHANGED = 14  # levels by which a pixel must change to count as having moved
_MOVED_PIXELS = 4  # of 2,304: a ticking clock moves fewer, a distant person more
_OTHER_HUE = 200  # levels by which the channels move apart; red to green is about 400
_BINS = 8
_BAR_WEIGHT = 1 / 8  # in a histogram; at full weight, bars would make any two frames look related


def same_picture(a: Pixels, b: Pixels) -> bool:
    """Whether nothing has moved, give or take noise and compression."""
    changed = np.maximum(a, b) - np.minimum(a, b) > _CHANGED
    return bool(
        np.count_nonzero(changed[..., 0] | changed[..., 1] | changed[..., 2]) < _MOVED_PIXELS
    )


@dataclass(frozen=True, eq=False)
class Looks:
    """What is compared of each of n frames."""

    cells: Floats
    """(n, 144, 3) colours on a 16 by 9 grid, coarse enough to forgive small movements."""
    lit: NDArray[np.bool_]
    """(n, 144) cells that are not black."""
    histograms: Floats
    """(n, 512) numbers of pixels, by colour."""
    bars: NDArray[np.int_]
    """(n, 4) the plain margins at the top, bottom, left and right, unless they are black."""
    bar_colours: NDArray[np.int16]
    """(n, 3)."""

    @classmethod
    def of(cls, thumbnails: Pixels) -> "Looks":
        count = len(thumbnails)
        rows = thumbnails.reshape(count, 9, 4, 16, 4, 3).sum(axis=2, dtype=np.uint16)
        cells = rows.sum(axis=3, dtype=np.float32).reshape(count, -1, 3) / np.float32(16)
        corners = thumbnails[:, 0, 0]
        bars = np.zeros((count, 4), int)
        for frame in np.flatnonzero(_bins(corners)):
            bars[frame] = plain_margins(thumbnails[frame])
        histograms = np.stack([_histogram(thumbnail) for thumbnail in thumbnails])
        return cls(cells, (cells > _DARK).any(axis=2), histograms, bars, corners.astype(np.int16))

    def distance(self, a: NDArray[np.intp], b: NDArray[np.intp]) -> Floats:
        """From 0 to 1, between the frames numbered `a` and those numbered `b`.

        Motion changes the layout and keeps the colours; lighting does the reverse. Only a new
        shot changes both, so the two are multiplied. A wholly different hue counts as a new layout.
        """
        bars = self._shared_bars(a, b)
        colours = np.abs(self._shares(a, bars) - self._shares(b, bars)).sum(axis=1) / 2
        shift = self.cells[a].mean(axis=1) - self.cells[b].mean(axis=1)
        hue = np.minimum(np.ptp(shift, axis=1) / _OTHER_HUE, 1) ** 4
        return np.sqrt(colours * np.maximum(self.layout_distance(a, b), hue))

    def layout_distance(self, a: NDArray[np.intp], b: NDArray[np.intp]) -> Floats:
        """One minus the correlation, leaving out the bars that both frames share."""
        top, bottom, left, right = np.ceil(self._shared_bars(a, b).T[..., None] / 4)
        rows = (top <= np.arange(9)) & (np.arange(9) < 9 - bottom)
        columns = (left <= np.arange(16)) & (np.arange(16) < 16 - right)
        inside = (rows[:, :, None] & columns[:, None]).reshape(len(a), -1)
        mask = (inside & (self.lit[a] | self.lit[b]))[..., None].astype(np.float32)
        area = np.maximum(mask.sum(axis=1, keepdims=True), 1)

        def centred(cells: Floats) -> Floats:
            mean = mask.transpose(0, 2, 1) @ cells / area
            return ((cells - mean) * mask).reshape(len(cells), -1)

        x, y = centred(self.cells[a]), centred(self.cells[b])
        noise = 12 * area[:, 0, 0]  # keeps the grain of nearly flat frames from counting
        spread = np.sqrt((np.vecdot(x, x) + noise) * (np.vecdot(y, y) + noise))
        return np.clip(1 - (np.vecdot(x, y) + noise) / spread, 0, 1)

    def _shared_bars(self, a: NDArray[np.intp], b: NDArray[np.intp]) -> NDArray[np.int_]:
        alike = np.abs(self.bar_colours[a] - self.bar_colours[b]).max(axis=1) <= _CHANGED
        bars = np.minimum(self.bars[a], self.bars[b])
        # The margins around a word or a small object are no bars, and its motion is no cut.
        return bars * (alike & (_bar_pixels(bars) < 0.85 * np.prod(THUMBNAIL)))[:, None]

    def _shares(self, frames: NDArray[np.intp], bars: NDArray[np.int_]) -> Floats:
        """Histograms that sum to one, and in which `bars` weigh little."""
        counts = self.histograms[frames]
        own = np.arange(len(frames)), _bins(self.bar_colours[frames])
        counts[own] -= (1 - _BAR_WEIGHT) * np.minimum(_bar_pixels(bars), counts[own])
        return counts / counts.sum(axis=1, keepdims=True)


def _bar_pixels(bars: NDArray[np.int_]) -> NDArray[np.int_]:
    (width, height), (top, bottom, left, right) = THUMBNAIL, bars.T
    return width * height - (width - left - right) * (height - top - bottom)


def _bins(colours: NDArray[np.integer]) -> NDArray[np.uint16]:
    levels = (colours // (256 // _BINS)).astype(np.uint16)
    return (levels[..., 0] * _BINS + levels[..., 1]) * _BINS + levels[..., 2]


def _histogram(thumbnail: Pixels) -> Floats:
    counts = np.bincount(_bins(thumbnail).ravel(), minlength=_BINS**3).astype(np.float32)
    counts[0] *= _BAR_WEIGHT  # black may be a bar of any shape
    return counts
