"""Which pictures the prior looks at: two views of a clip, or of each part of one."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from PIL import Image

from cliptell.config import ModelConfig
from cliptell.describers.options import ModelOptions
from cliptell.describers.trained import choose_profile
from cliptell.storage.features import Features
from cliptell.vectors import unit
from cliptell.video.clip import Clip, Pixels, Sampling
from cliptell.video.motion import Box

_LONG_FRAMES = 12
_FEWEST_PARTS, _MOST_PARTS = 3, 5
_SAME_PICTURE, _SAME_VIEW, _SAME_SCENE = 0.99, 0.98, 0.8
"""Cosines between the features of two frames."""
_GRID, _CHANGE, _MOST_FOREGROUND = 32, 24, 0.25
"""Cells a side; the levels by which a cell of foreground differs; and their largest share."""
_CENTRE = (0.15, 0.075, 0.85, 0.925)
_SMALL, _MARGIN, _CLOSEST = 0.3, 2.5, 0.3
"""A small subject's longer side, in the picture's; its close-up's, in its own; and the least."""


def sampling_with_key_frame(config: ModelConfig, options: ModelOptions) -> Sampling:
    """Every frame comes at the prior's size, since any of them may turn out to be the key."""
    frames = _LONG_FRAMES if options.detail == "long" else choose_profile(config, options).frames
    return Sampling(options.frames or frames or 1, config.prior.size, motion=True)


def shrunk(clip: Clip, size: int) -> Clip:
    return replace(clip, frames=np.array([_cropped(f, (0, 0, 1, 1), size) for f in clip.frames]))


def key_frame(features: Features, frames: Pixels) -> int:
    """From a fixed camera, the frame with most in front of the background, and else the typical."""
    small = np.array([Image.fromarray(frame).reduce(-(-len(frame) // _GRID)) for frame in frames])
    changed = (np.abs(small - np.median(small, axis=0)).max(axis=3) > _CHANGE).mean(axis=(1, 2))
    fixed = len(frames) > 2 and 0 < changed.max() < _MOST_FOREGROUND
    return int(changed.argmax()) if fixed else typical_frame(features)


def typical_frame(features: Features) -> int:
    """The frame most like the rest, so seldom a title card, a fade or a blur."""
    units = unit(features)
    return int((units @ units.mean(axis=0)).argmax())


def two_views(features: Features, frames: Pixels) -> list[Pixels]:
    """The key frame, and the most typical of those that differ from it, or else its centre."""
    units, key = unit(features), key_frame(features, frames)
    others = np.flatnonzero(units @ units[key] < _SAME_VIEW)
    if not len(others):
        return [frames[key], _cropped(frames[key], _CENTRE, len(frames[key]))]
    return [frames[key], frames[others[(units[others] @ units.mean(axis=0)).argmax()]]]


def close_up(clip: Clip) -> Pixels | None:
    """A small subject that moves before a fixed camera, at a size that the prior can make out."""
    if not (clip.motion and clip.motion.fixed and (subject := clip.motion.subject)):
        return None
    boxes = {n: box for n, time in enumerate(clip.times) if (box := subject.box_at(time))}
    if not boxes or subject.travel < 1:
        return None
    frame, box = max(boxes.items(), key=lambda pair: _side(pair[1]))
    if _side(box) > _SMALL:
        return None
    side = max(_MARGIN * _side(box), _CLOSEST)
    corner = (np.array([box.left + box.right, box.top + box.bottom]) - side) / 2
    left, top = corner.clip(0, 1 - side).tolist()
    return _cropped(clip.frames[frame], (left, top, left + side, top + side), len(clip.frames[0]))


def distinct_frames(features: Features, most: int) -> list[int]:
    """Evenly spaced, and without any that looks like the one before it."""
    units, kept = unit(features), [0]
    for index in range(1, len(units)):
        if units[index] @ units[kept[-1]] < _SAME_PICTURE:
            kept.append(index)
    return [kept[n] for n in np.unique(np.linspace(0, len(kept) - 1, most).round().astype(int))]


def parts(features: Features) -> list[slice]:
    """Runs of frames, cut between scenes, then evenly until there is a start, middle and end."""
    units, count = unit(features), len(features)
    if (units @ units[0]).min() > _SAME_PICTURE:
        return [slice(0, count)]
    alike = (units[:-1] * units[1:]).sum(axis=1)
    cuts = [int(i) + 1 for i in np.argsort(alike)[: _MOST_PARTS - 1] if alike[i] < _SAME_SCENE]
    edges = sorted([0, *cuts, count])
    while len(edges) <= min(_FEWEST_PARTS, count):
        start, end = max(pairwise(edges), key=lambda run: run[1] - run[0])
        edges = sorted([*edges, (start + end) // 2])
    return [slice(start, end) for start, end in pairwise(edges)]


def begins_scene(features: Features, index: int) -> bool:
    return not index or bool(unit(features[index - 1]) @ unit(features[index]) < _SAME_SCENE)


def sharpness(frames: Pixels) -> float:
    """The mean size of the Laplacian, in levels of grey. It is low in blur and in the dark."""
    grey = np.array([Image.fromarray(frame).convert("L").reduce(2) for frame in frames], np.float32)
    around = grey[:, 2:, 1:-1] + grey[:, :-2, 1:-1] + grey[:, 1:-1, 2:] + grey[:, 1:-1, :-2]
    return float(np.abs(4 * grey[:, 1:-1, 1:-1] - around).mean())


def _side(box: Box) -> float:
    return max(box.right - box.left, box.bottom - box.top)


def _cropped(frame: Pixels, shares: tuple[float, float, float, float], size: int) -> Pixels:
    left, top, right, bottom = (min(share, 1) * len(frame) for share in shares)
    image = Image.fromarray(frame)
    return np.asarray(
        image.resize((size, size), Image.Resampling.BICUBIC, (left, top, right, bottom))
    )
