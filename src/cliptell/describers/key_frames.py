"""Which frames the prior looks at: one that stands for a clip, or one for each part of it."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from PIL import Image

from cliptell.config import ModelConfig
from cliptell.describers.options import ModelOptions
from cliptell.describers.trained import choose_profile
from cliptell.storage.features import Features
from cliptell.video.clip import Clip, Pixels, Sampling

_LONG_FRAMES = 12
_FEWEST_PARTS, _MOST_PARTS = 3, 5
_SAME_PICTURE, _SAME_SCENE = 0.99, 0.8
"""Cosines between the features of neighbouring frames."""
_GRID, _CHANGE, _MOST_FOREGROUND = 32, 24, 0.25
"""Cells a side; the levels by which a cell of foreground differs; and their largest share."""


def sampling_with_key_frame(config: ModelConfig, options: ModelOptions) -> Sampling:
    """Every frame comes at the prior's size, since any of them may turn out to be the key."""
    frames = _LONG_FRAMES if options.detail == "long" else choose_profile(config, options).frames
    return Sampling(options.frames or frames or 1, config.prior.size)


def shrunk(clip: Clip, size: int) -> Clip:
    images = (Image.fromarray(frame) for frame in clip.frames)
    frames = [image.resize((size, size), Image.Resampling.BICUBIC) for image in images]
    return replace(clip, frames=np.array(frames))


def key_frame(features: Features, frames: Pixels) -> int:
    """From a fixed camera, the frame with most in front of the background, and else the typical."""
    small = np.array([Image.fromarray(frame).reduce(-(-len(frame) // _GRID)) for frame in frames])
    changed = (np.abs(small - np.median(small, axis=0)).max(axis=3) > _CHANGE).mean(axis=(1, 2))
    fixed = len(frames) > 2 and 0 < changed.max() < _MOST_FOREGROUND
    return int(changed.argmax()) if fixed else typical_frame(features)


def typical_frame(features: Features) -> int:
    """The frame most like the rest, so seldom a title card, a fade or a blur."""
    units = _units(features)
    return int((units @ units.mean(axis=0)).argmax())


def parts(features: Features) -> list[slice]:
    """Runs of frames, cut between scenes, then evenly until there is a start, middle and end."""
    units, count = _units(features), len(features)
    if (units @ units[0]).min() > _SAME_PICTURE:
        return [slice(0, count)]
    alike = (units[:-1] * units[1:]).sum(axis=1)
    cuts = [int(i) + 1 for i in np.argsort(alike)[: _MOST_PARTS - 1] if alike[i] < _SAME_SCENE]
    edges = sorted([0, *cuts, count])
    while len(edges) <= min(_FEWEST_PARTS, count):
        start, end = max(pairwise(edges), key=lambda run: run[1] - run[0])
        edges = sorted([*edges, (start + end) // 2])
    return [slice(start, end) for start, end in pairwise(edges)]


def _units(features: Features) -> Features:
    return features / np.linalg.norm(features, axis=1, keepdims=True)
