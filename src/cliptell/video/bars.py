"""Bars and borders: margins of one plain colour, on opposite sides of the picture."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cliptell.video.clip import Pixels

_TOLERANCE = 16  # levels by which compression may move a bar's colour
_SAMPLES = 160  # lines examined along the longer side
_SMALLEST_PICTURE = 0.15  # of the frame; anything smaller is an object on a plain background
_BROAD_BARS = 1 / 3  # of the frame
_ALL = slice(None)


class Margins(NamedTuple):
    """In pixels."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0

    def inside(self, pixels: Pixels) -> Pixels:
        height, width, _ = pixels.shape
        return pixels[self.top : height - self.bottom, self.left : width - self.right]


def plain_margins(pixels: Pixels) -> Margins:
    """How far the colour of the corners reaches in from both of two opposite sides."""
    colour = pixels[0, 0].tolist()

    def plain(*places: tuple[int, int]) -> bool:
        pairs = (zip(colour, pixels[place].tolist(), strict=True) for place in places)
        return all(abs(a - b) <= _TOLERANCE for pair in pairs for a, b in pair)

    # Every frame of a timeline comes here, and a few pixels settle most of them.
    y, x = pixels.shape[0] // 2, pixels.shape[1] // 2
    corners = plain((-1, -1), (0, -1), (-1, 0))
    if not (corners and (plain((0, x), (-1, x)) or plain((y, 0), (y, -1)))):
        return Margins()
    height, width, _ = pixels.shape
    # Whole rows at a time: NumPy is slow to broadcast along three channels.
    rows = pixels.reshape(height, -1) - np.tile(np.array(colour, np.int16), width)
    content = np.abs(rows) > _TOLERANCE

    def both_ends(across: int, channels: int) -> tuple[int, int]:
        lines = np.asarray(content.any(axis=across))
        before, after = int(lines.argmax()) // channels, int(lines[::-1].argmax()) // channels
        return (before, after) if before and after else (0, 0)

    return Margins(*both_ends(1, 1), *both_ends(0, 3))


def without_bars(pixels: Pixels, *, any_bars: bool = True) -> Pixels:
    left, top, right, bottom = picture_area(pixels, any_bars=any_bars)
    return pixels[top:bottom, left:right]


def picture_area(pixels: Pixels, *, any_bars: bool = True) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of what is inside any bars, or else only broad ones.

    The margins of a slide or a logo have no straight edge, and so are no bars.
    """
    height, width, _ = pixels.shape
    rows, columns = range(height), range(width)
    for _ in range(2):  # as in a letterbox between pillars
        down, across = _inside_border(pixels[rows.start : rows.stop, columns.start : columns.stop])
        rows, columns = rows[down], columns[across]
    share = len(rows) * len(columns) / (height * width)
    if share < _SMALLEST_PICTURE or (share > 1 - _BROAD_BARS and not any_bars):
        return 0, 0, width, height
    return columns.start, rows.start, columns.stop, rows.stop


def _inside_border(pixels: Pixels) -> tuple[slice, slice]:
    step = max(1, max(pixels.shape) // _SAMPLES)
    sample = pixels[::step, ::step]
    margins = plain_margins(sample)
    inside = margins.inside(sample)
    if not any(margins) or min(inside.shape[:2]) < 8:
        return _ALL, _ALL
    blend = 2 if step == 1 else 1  # lines that share their colour samples with the bar
    core = inside[blend:-blend, blend:-blend]
    if not (_differs(core, core[:1]).any() and _differs(core, core[:, :1]).any()):
        return _ALL, _ALL  # stripes, or a plain rectangle
    content = _differs(inside, sample[0, 0])

    def crop(before: int, lines: NDArray[np.bool_]) -> slice:
        # A dark picture meets a black bar along only part of its edge.
        shares = lines[:, blend:-blend].mean(axis=1)
        edges = shares[[blend, -1 - blend]]
        if not before or edges.max() < 0.7 or edges.min() < 0.3:
            return _ALL
        first, last = before + np.flatnonzero(shares >= 0.7 * edges.min())[[0, -1]]
        return slice(first * step, last * step + 1)

    return crop(margins.top, content), crop(margins.left, content.T)


def _differs(pixels: Pixels, other: Pixels) -> NDArray[np.bool_]:
    apart = np.abs(pixels.astype(np.int16) - other) > _TOLERANCE
    return apart[..., 0] | apart[..., 1] | apart[..., 2]
