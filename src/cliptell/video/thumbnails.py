"""Comparing small copies of frames. A thumbnail is (36, 64, 3) RGB; many are stacked."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from cliptell.video.clip import Pixels

Floats = NDArray[np.float32]

_FLAT = 12  # the range of levels in a blank frame, allowing for noise
_DARK = 20  # levels below which a pixel may belong to a black bar
_CHANGED = 14  # levels by which a pixel must change to count as having moved
_MOVED_PIXELS = 4  # of 2,304: a ticking clock moves fewer, a distant person more
_OTHER_HUE = 200  # levels by which the channels move apart; red to green is about 400
_BINS = 8

# fmt: off
_COLOURS = {
    name: ImageColor.getrgb(code) for name, code in {
        "black": "#000", "white": "#fff", "grey": "#808080", "red": "#d00", "green": "#0b0",
        "blue": "#00d", "yellow": "#ee0", "orange": "#f80", "brown": "#852", "purple": "#90b",
        "pink": "#f8c", "cyan": "#0dd",
    }.items()
}
# fmt: on


def are_blank(thumbnails: Pixels) -> NDArray[np.bool_]:
    """(n,) whether each is one plain colour. A line of text is enough to make it not so."""
    ranges = thumbnails.max(axis=1).max(axis=1) - thumbnails.min(axis=1).min(axis=1)
    return np.asarray((ranges <= _FLAT).all(axis=1))


def colour_name(thumbnail: Pixels) -> str:
    mean = thumbnail.mean(axis=(0, 1))
    if np.ptp(mean) < 24:
        return "black" if mean.max() < 40 else "white" if mean.min() > 215 else "grey"
    hues = [name for name in _COLOURS if name not in ("black", "white", "grey")]
    return min(hues, key=lambda name: float(np.linalg.norm(mean - _COLOURS[name])))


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
    """(n, 512) shares of the pixels that are not black, by colour."""

    @classmethod
    def of(cls, thumbnails: Pixels) -> "Looks":
        count = len(thumbnails)
        rows = thumbnails.reshape(count, 9, 4, 16, 4, 3).sum(axis=2, dtype=np.uint16)
        cells = rows.sum(axis=3, dtype=np.float32).reshape(count, -1, 3) / np.float32(16)
        return cls(
            cells, (cells > _DARK).any(axis=2), np.stack([_histogram(t) for t in thumbnails])
        )

    def distance(self, a: NDArray[np.intp], b: NDArray[np.intp]) -> Floats:
        """From 0 to 1, between the frames numbered `a` and those numbered `b`.

        Motion changes the layout and keeps the colours; lighting does the reverse. Only a new
        shot changes both, so the two are multiplied. A wholly different hue counts as a new layout.
        """
        colours = np.abs(self.histograms[a] - self.histograms[b]).sum(axis=1) / 2
        shift = self.cells[a].mean(axis=1) - self.cells[b].mean(axis=1)
        hue = np.minimum(np.ptp(shift, axis=1) / _OTHER_HUE, 1) ** 4
        return np.sqrt(colours * np.maximum(self.layout_distance(a, b), hue))

    def layout_distance(self, a: NDArray[np.intp], b: NDArray[np.intp]) -> Floats:
        """One minus the correlation, leaving out the black bars that both frames share."""
        mask = (self.lit[a] | self.lit[b])[..., None].astype(np.float32)
        area = np.maximum(mask.sum(axis=1, keepdims=True), 1)

        def centred(cells: Floats) -> Floats:
            mean = mask.transpose(0, 2, 1) @ cells / area
            return ((cells - mean) * mask).reshape(len(cells), -1)

        x, y = centred(self.cells[a]), centred(self.cells[b])
        noise = 12 * area[:, 0, 0]  # keeps the grain of nearly flat frames from counting
        spread = np.sqrt((np.vecdot(x, x) + noise) * (np.vecdot(y, y) + noise))
        return np.clip(1 - (np.vecdot(x, y) + noise) / spread, 0, 1)


def _histogram(thumbnail: Pixels) -> Floats:
    levels = (thumbnail // (256 // _BINS)).astype(np.uint16)
    codes = (levels[..., 0] * _BINS + levels[..., 1]) * _BINS + levels[..., 2]
    counts = np.bincount(codes.ravel(), minlength=_BINS**3).astype(np.float32)
    counts[0] /= 8  # black bars would make any two frames look related
    return counts / counts.sum()
