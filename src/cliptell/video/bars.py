"""Bars and borders: margins of one plain colour, on opposite sides of the picture."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cliptell.video.clip import Pixels

_TOLERANCE = 16  # levels by which compression may move a bar's colour
_SAMPLES = 160  # lines examined along the longer side
_SMALLEST_PICTURE = 0.15  # of the frame; anything smaller is an object on a plain background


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
    first, last = pixels[0, 0].tolist(), pixels[-1, -1].tolist()
    if any(abs(a - b) > _TOLERANCE for a, b in zip(first, last, strict=True)):
        return Margins()
    content = _differs(pixels, pixels[0, 0])

    def both_ends(lines: NDArray[np.bool_]) -> tuple[int, int]:
        before, after = int(lines.argmax()), int(lines[::-1].argmax())
        return (before, after) if before and after else (0, 0)

    return Margins(*both_ends(content.any(axis=1)), *both_ends(content.any(axis=0)))


def without_bars(pixels: Pixels) -> Pixels:
    """The picture inside any bars. The margins of a slide or a logo have no straight edge."""
    picture = _without_one_border(_without_one_border(pixels))  # as in a letterbox between pillars
    return picture if picture.size >= _SMALLEST_PICTURE * pixels.size else pixels


def _without_one_border(pixels: Pixels) -> Pixels:
    step = max(1, max(pixels.shape) // _SAMPLES)
    sample = pixels[::step, ::step]
    margins = plain_margins(sample)
    inside = margins.inside(sample)
    if not any(margins) or min(inside.shape[:2]) < 8:
        return pixels
    blend = 2 if step == 1 else 1  # lines that share their colour samples with the bar
    core = inside[blend:-blend, blend:-blend]
    if not (_differs(core, core[:1]).any() and _differs(core, core[:, :1]).any()):
        return pixels  # stripes, or a plain rectangle
    content = _differs(core, sample[0, 0])

    def crop(before: int, length: int, edges: NDArray[np.bool_]) -> slice:
        # A dark picture meets a black bar along only part of its edge.
        shares = edges.mean(axis=1)
        if not before or shares.max() < 0.7 or shares.min() < 0.3:
            return slice(None)
        return slice(before * step, (before + length - 1) * step + 1)

    rows = crop(margins.top, inside.shape[0], content[[0, -1]])
    columns = crop(margins.left, inside.shape[1], content.T[[0, -1]])
    return pixels[rows, columns]


def _differs(pixels: Pixels, other: Pixels) -> NDArray[np.bool_]:
    apart = np.abs(pixels.astype(np.int16) - other) > _TOLERANCE
    return apart[..., 0] | apart[..., 1] | apart[..., 2]
