"""Optical flow on a grid of patches: a coarse search, refined as Lucas and Kanade (1981) do.

All pairs of a clip are handled at once, which is what makes NumPy fast enough.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cliptell.video.clip import Pixels
from cliptell.video.thumbnails import Floats

SIZE = (80, 45)
"""The width and height at which flow is measured: half those of a view."""

_PATCH = 8  # pixels a side
_COLUMNS = np.linspace(1, SIZE[0] - _PATCH - 1, 14).round().astype(int)
_ROWS = np.linspace(1, SIZE[1] - _PATCH - 1, 8).round().astype(int)
_LEFTS, _TOPS = (corners.ravel() for corners in np.meshgrid(_COLUMNS, _ROWS))
_REACH = (6, 4)  # of the coarse search, across and down, in steps of two pixels
_MARGIN = 16  # pixels of padding, more than any patch can move
_REFINEMENTS = 3
_TEXTURE = 1.5 * _PATCH**2  # the sum of squared gradients at which a patch is half trusted

CENTRES = np.stack([_LEFTS, _TOPS], axis=1) + _PATCH / 2
"""(patches, 2) across and down."""


@dataclass(frozen=True, eq=False)
class Flow:
    vectors: Floats
    """(pairs, patches, 2) pixels across and down."""
    trust: Floats
    """(pairs, patches, 2, 2) from 0 to 1 in each direction: an edge fixes only the one across it,
    and a plain patch neither."""
    matched: NDArray[np.bool_]
    """(pairs, patches) whether the patch was found again."""


def find_flow(lumas: Pixels) -> Flow:
    """From each of the (views, 90, 160) to the next."""
    fine = _halved(lumas.astype(np.float32))
    vectors = 2 * _search(_halved(fine[:, :-1]))
    pairs = np.arange(len(vectors))[:, None]

    framed = sliding_window_view(fine[:-1], (_PATCH + 2,) * 2, (1, 2))[:, _TOPS - 1, _LEFTS - 1]
    patches = _centred(framed[..., 1:-1, 1:-1])
    across = _centred(framed[..., 1:-1, 2:] - framed[..., 1:-1, :-2])
    down = _centred(framed[..., 2:, 1:-1] - framed[..., :-2, 1:-1])
    gradients = np.stack([across, down], axis=2) / 2
    structure = gradients @ gradients.swapaxes(2, 3)
    identity = np.eye(2, dtype=np.float32)
    step = _inverse(structure + _TEXTURE / 8 * identity)

    padded = np.pad(fine[1:], ((0, 0), (_MARGIN, _MARGIN), (_MARGIN, _MARGIN)), "edge")
    windows = sliding_window_view(padded, (_PATCH + 1,) * 2, (1, 2))
    for _ in range(_REFINEMENTS):
        whole = np.floor(vectors)
        x, y = np.moveaxis(whole.astype(int) + _MARGIN, 2, 0)
        right, lower = np.moveaxis(vectors - whole, 2, 0)[..., None, None]
        found = windows[pairs, _TOPS + y, _LEFTS + x]
        found = found[..., :-1, :] + lower * np.diff(found, axis=2)
        errors = _centred(found[..., :-1] + right * np.diff(found, axis=3)) - patches
        vectors -= (step @ (gradients @ errors[..., None]))[..., 0].clip(-1, 1)

    alike = np.vecdot(errors, errors) < 0.5 * np.vecdot(patches, patches)
    inside = (np.abs(CENTRES + vectors - np.divide(SIZE, 2)) < np.divide(SIZE, 2) - 2).all(axis=2)
    trust = np.asarray(structure @ _inverse(structure + _TEXTURE * identity), np.float32)
    return Flow(vectors, trust, alike & inside)


def _search(coarse: Floats) -> Floats:
    """The best whole shift of each patch, on pictures of half the size."""
    coarse = coarse - coarse.mean(axis=(1, 2), keepdims=True)  # exposure may change
    (wide, high), (_, height, width) = _REACH, coarse.shape
    padded = np.pad(coarse[1:], ((0, 0), (high, high), (wide, wide)), "edge")
    rows, columns = _weights(_ROWS, height), _weights(_COLUMNS, width).T
    shifts = np.array([(x, y) for x in range(-wide, wide + 1) for y in range(-high, high + 1)])
    costs = np.empty((len(shifts), len(padded), len(_ROWS), len(_COLUMNS)), np.float32)
    for cost, (x, y) in zip(costs, shifts + _REACH, strict=True):
        apart = np.abs(padded[:, y : y + height, x : x + width] - coarse[:-1])
        cost[:] = rows @ (apart.reshape(-1, width) @ columns).reshape(len(apart), height, -1)
    costs += 0.1 * np.hypot(*shifts.T)[:, None, None, None]  # a plain patch stays where it is
    return shifts[costs.argmin(axis=0).reshape(len(padded), -1)].astype(np.float32)


def _weights(corners: NDArray[np.int_], length: int) -> Floats:
    """(patches, length) for the mean around each patch, along one axis of the coarse picture."""
    distances = np.abs(np.arange(length) + 0.5 - (corners[:, None] + _PATCH / 2) / 2)
    weights = (4.5 - distances).clip(0, 2)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _halved(pictures: Floats) -> Floats:
    rows = pictures[:, 0::2] + pictures[:, 1::2]
    return np.asarray((rows[..., 0::2] + rows[..., 1::2]) / 4, np.float32)


def _centred(patches: Floats) -> Floats:
    flat = patches.reshape(*patches.shape[:2], -1)
    return np.asarray(flat - flat.mean(axis=2, keepdims=True))


def _inverse(symmetric: Floats) -> Floats:
    """Of many 2 by 2 matrices, far faster than `np.linalg.inv`."""
    a, b, d = symmetric[..., 0, 0], symmetric[..., 0, 1], symmetric[..., 1, 1]
    entries = np.stack([d, -b, -b, a], axis=-1) / (a * d - b * b)[..., None]
    return np.asarray(entries.reshape(symmetric.shape))
