"""What to sample from a video, and what comes back."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cliptell.video.motion import Motion

Pixels = NDArray[np.uint8]
Interval = tuple[float, float]
"""Start and end, in seconds on a player's clock."""

LONGEST_CLIP = 60.0
"""Seconds. One caption cannot stand for more, so a longer video gets a timeline by default."""
THUMBNAIL = (64, 36)
"""Width and height of the small copies in which cuts and blank frames are found."""
NOISE = "noise"
"""In place of a colour's name, for a blank picture that is all static."""


@dataclass(frozen=True)
class Sampling:
    """One frame from each of several equal parts of a span."""

    frames: int = 12
    """The number of parts; with `rate`, the most."""
    size: int = 224
    """The side of the square that frames are resized to, as Pillow's bicubic filter does it."""
    keep_aspect: bool = False
    """Keep the displayed shape instead, shrunk to at most `size` on its longer side."""
    rate: float | None = None
    """Parts a second, for models that look at more of a longer video."""
    seed: int | None = None
    """Take a random frame of each part, for training, rather than the middle one."""
    window: int = 0
    """Also return this many frames around each, with the edges repeated."""
    stride: int = 1
    """The step between the frames of a window."""
    motion: bool = False
    """Also measure how the camera and the subject move."""


@dataclass(frozen=True, eq=False)
class Clip:
    """Upright RGB frames from one span. A span with too few frames repeats some."""

    start: float
    end: float
    times: tuple[float, ...]
    """When each frame comes on display; a repeated frame has the same time."""
    frames: Pixels
    """(frames, height, width, 3)."""
    duration: float
    """Of the whole video."""
    warnings: tuple[str, ...] = ()
    windows: Pixels | None = None
    """(frames, window, height, width, 3), where `Sampling.window` asks for it."""
    width: int | None = None
    height: int | None = None
    """Of the whole picture as a player shows it, not of `frames`."""
    frame_rate: float | None = None
    """Frames a second: the mean where it varies, and None for a still."""
    motion: Motion | None = None
    """Where `Sampling.motion` asks for it; but not of a photo, nor of more than a minute."""
