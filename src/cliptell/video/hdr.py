"""HDR frames as a standard display shows them, which is what image encoders learned from.

The curves are those of ITU-R BT.2100. FFmpeg's own conversion takes seconds to set up per file.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cliptell.video.clip import Pixels

Light = NDArray[np.floating[Any]]

LINEAR, PQ, HLG = 8, 16, 18
"""Transfer functions, by their numbers in ITU-T H.273."""
HDR_TRANSFERS = (PQ, HLG)

_WHITE = 203.0  # nits of diffuse white
_KNEE = 0.7  # the share of white above which highlights are compressed
_LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    np.float32,
)


def tone_map(rgb48: NDArray[Any], transfer: int) -> Pixels:
    """(height, width, 3) 16-bit BT.2020 signal to 8-bit BT.709."""
    signal = rgb48.astype(np.float32) / 65535
    nits = _pq_nits(signal) if transfer == PQ else _hlg_nits(signal)
    light = np.maximum(nits / _WHITE @ _BT2020_TO_BT709.T, 0)
    return np.rint(255 * _roll_off(light).clip(max=1) ** (1 / 2.4)).astype(np.uint8)


def from_linear(rgb48: NDArray[Any]) -> Pixels:
    """16-bit linear light, as renderers and OpenEXR store it, to 8-bit sRGB."""
    light = rgb48.astype(np.float32) / 65535
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(255 * signal).astype(np.uint8)


def _roll_off(light: Light) -> Light:
    """Fit the frame's highlights below white (extended Reinhard); without any, change nothing."""
    luminance = light @ _LUMINANCE
    excess = np.maximum(luminance - _KNEE, 0) / (1 - _KNEE)
    peak = max(1.0, float(np.percentile(excess[::4, ::4], 95)))
    fitted = excess * (1 + excess / peak**2) / (1 + excess)
    # All three channels are dimmed alike, so that a bright colour keeps its hue.
    gain = (_KNEE + (1 - _KNEE) * fitted) / (_KNEE + (1 - _KNEE) * excess)
    return light * gain[..., None]


def _pq_nits(signal: Light) -> Light:
    root = signal ** (1 / 78.84375)
    ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    return 10_000 * ratio ** (1 / 0.1593017578125)


def _hlg_nits(signal: Light) -> Light:
    """On the nominal display of 1,000 nits, with its gamma applied to each channel as zimg does."""
    upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, upper)
    return 1000 * scene**1.2
