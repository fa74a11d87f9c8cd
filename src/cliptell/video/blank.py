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
_BLOTCHES = np.array([1.7, 1, 1.7], np.float32)  # compression gathers noise in red and blue
_DETAIL = 24.0  # levels by which a star or a distant lamp stands out, in the model's frame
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
    kinds: Counter[str] = Counter()
    for frame in clip.frames:
        if not is_blank(_thumbnail(frame)) or (kind := name_blank(frame, clip)) is None:
            return None
        kinds[kind] += 1
    return kinds.most_common(1)[0][0]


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
        (np.abs(specks) <= np.maximum(_SPECK, 5.5 * noise * _BLOTCHES)).all()
        and (np.abs(shading) <= np.maximum(_PATCH, 1.5 * noise * _BLOTCHES)).all()
        and (noise < _SPECK / 2 or 0.12 * noise <= shading.std() <= 0.45 * noise)
    )


def name_blank(frame: Pixels, clip: Clip) -> str | None:
    """The colour of a frame whose thumbnail is blank, or `NOISE`; or None if it has fine detail."""
    inside = _between_bars(frame)
    mean = inside.mean(axis=(0, 1), dtype=np.float32)
    if mean.max() > 48 and (_is_static(frame, clip) or _is_static(_thumbnail(frame), clip)):
        return NOISE
    rows, columns = (side // 32 for side in inside.shape[:2])  # tapes and bars have ragged edges
    apart = np.abs(inside[rows : -rows or None, columns : -columns or None, 1] - mean[1])
    if apart.max() > max(_DETAIL, 6 * np.quantile(apart, 0.9)):
        return None
    if np.ptp(mean) < 24:
        return "black" if mean.max() < 40 else "white" if mean.min() > 215 else "grey"
    return min(_HUES, key=lambda name: float(np.linalg.norm(mean - _HUES[name])))


def _thumbnail(frame: Pixels) -> Pixels:
    width, height = np.clip(frame.shape[1::-1], 16, THUMBNAIL)  # enlarging would hide noise
    return np.asarray(Image.fromarray(frame).resize((width, height), Image.Resampling.BOX))


def _is_static(copy: Pixels, clip: Clip) -> bool:
    """Whether the picture was all noise, before shrinking it to this copy averaged some away."""
    shrunk = math.sqrt(max(1, 3 * (clip.width or 0) * (clip.height or 0) / copy.size))
    noise = _noise(_between_bars(copy).astype(np.float32))
    return noise > 1.5 and noise * shrunk > _STATIC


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
