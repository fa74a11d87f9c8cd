"""Pictures that show nothing: one plain colour, or noise. A model would invent a scene for them."""

import math
from collections import Counter

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from cliptell.video.bars import plain_margins
from cliptell.video.clip import NOISE, THUMBNAIL, Clip, Pixels

_SPECK = 7.0  # levels from the mean that one pixel of a plain thumbnail may lie
_PATCH = 4.5  # the same for the mean of 4 by 4 pixels
_STATIC = 22.0  # the standard deviation, at full size, above which noise hides any colour

# fmt: off
_HUES = {
    name: ImageColor.getrgb(code) for name, code in {
        "red": "#d00", "green": "#0b0", "blue": "#00d", "yellow": "#ee0", "orange": "#f80",
        "brown": "#852", "purple": "#90b", "pink": "#f8c", "cyan": "#0dd",
    }.items()
}
# fmt: on


def blank_kind(clip: Clip) -> str | None:
    """A colour's name or `NOISE` if none of the clip's frames shows anything, and else None."""
    for frame in clip.frames:
        if not is_blank(np.asarray(Image.fromarray(frame).resize(THUMBNAIL, Image.Resampling.BOX))):
            return None
    return Counter(name_blank(frame, clip) for frame in clip.frames).most_common(1)[0][0]


def is_blank(thumbnail: Pixels) -> bool:
    """Whether it varies no more than its own noise explains. One word of text is more."""
    inside = _between_bars(thumbnail)
    green = inside[..., 1].astype(np.int16)
    mean_step = np.abs(green[:, 1:] - green[:, :-1]).sum() / green.size
    if green.max() - green.min() > max(2 * _SPECK, 12 * mean_step):  # most are settled here
        return False
    patches = np.asarray(Image.fromarray(inside).reduce(4, _whole_patches(inside)))
    mean = inside.mean(axis=(0, 1), dtype=np.float32)
    specks, shading = inside - mean, patches - mean
    noise = _noise(specks)
    # Averaging 16 pixels leaves a quarter of any noise. Shapes leave more, and fine patterns less.
    return bool(
        np.abs(specks).max() <= max(_SPECK, 5.5 * noise)
        and np.abs(shading).max() <= max(_PATCH, 1.5 * noise)
        and (noise < _SPECK / 2 or 0.12 * noise <= shading.std() <= 0.45 * noise)
    )


def name_blank(frame: Pixels, clip: Clip) -> str:
    """The colour of one of the clip's blank frames, or `NOISE`."""
    # Enlarging a frame smooths its noise, and shrinking it averages the noise away.
    height, width, _ = frame.shape
    original = clip.width or width, clip.height or height
    size = min(width, original[0]), min(height, original[1])
    shrunk = math.sqrt(math.prod(original) / math.prod(size))
    frame = np.asarray(Image.fromarray(frame).resize(size, Image.Resampling.NEAREST))
    pixels = _between_bars(frame).astype(np.float32)
    mean = pixels.mean(axis=(0, 1))
    noise = _noise(pixels)
    if mean.max() > 48 and noise > 1.5 and noise * shrunk > _STATIC:
        return NOISE
    if np.ptp(mean) < 24:
        return "black" if mean.max() < 40 else "white" if mean.min() > 215 else "grey"
    return min(_HUES, key=lambda name: float(np.linalg.norm(mean - _HUES[name])))


def _between_bars(pixels: Pixels) -> Pixels:
    """What lies between two bars that run the frame's whole width or height."""
    margins = plain_margins(pixels)
    inside = margins.inside(pixels)[1:-1, 1:-1]  # the outermost line may be a blend
    one_pair = bool(margins.top) != bool(margins.left)
    return inside if one_pair and 5 * inside.size >= pixels.size else pixels


def _whole_patches(pixels: Pixels) -> tuple[int, int, int, int]:
    return 0, 0, pixels.shape[1] // 4 * 4, pixels.shape[0] // 4 * 4


def _noise(pixels: NDArray[np.float32]) -> float:
    """Its standard deviation, from the median step between neighbours, which edges do not move."""
    if min(pixels.shape[:2]) < 2:
        return 0.0
    steps = (np.abs(np.diff(pixels, axis=axis)).ravel() for axis in (0, 1))
    return 1.05 * min(float(np.partition(s, len(s) // 2)[len(s) // 2]) for s in steps)
