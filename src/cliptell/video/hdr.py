"""HDR frames as a standard display shows them, which is what image encoders learned from.

The curves are those of ITU-R BT.2100. FFmpeg's own conversion takes seconds to set up per file.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cliptell.video.clip import Pixels

Light = NDArray[np.floating[Any]]

PQ, HLG = 16, 18
HDR_TRANSFERS = (PQ, HLG)

_WHITE = 203.0  # nits of diffuse white
_KNEE = 0.9  # the share of white above which highlights are compressed
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    np.float32,
)


def tone_map(rgb48: NDArray[Any], transfer: int) -> Pixels:
    """(height, width, 3) 16-bit BT.2020 signal to 8-bit BT.709."""
    signal = rgb48.astype(np.float32) / 65535
    nits = _pq_nits(signal) if transfer == PQ else _hlg_nits(signal)
    light = np.maximum(nits / _WHITE @ _BT2020_TO_BT709.T, 0)
    # All three channels are dimmed alike, so that a bright colour keeps its hue.
    excess = np.maximum(light.max(axis=-1, keepdims=True) - _KNEE, 0)
    light *= (_KNEE + excess / (1 + excess / (1 - _KNEE))) / (_KNEE + excess)
    return np.rint(255 * light ** (1 / 2.4)).astype(np.uint8)


def _pq_nits(signal: Light) -> Light:
    root = signal ** (1 / 78.84375)
    ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    return 10_000 * ratio ** (1 / 0.1593017578125)


def _hlg_nits(signal: Light) -> Light:
    """On the nominal display of 1,000 nits."""
    upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, upper)
    return 1000 * scene * (scene @ _LUMINANCE)[..., None] ** 0.2
