"""Moves outlier channels out of a block's activations, where they would waste the 8 bits.

As in SmoothQuant (Xiao et al., 2023), each channel is divided by a factor that the next layer's
weights take on. It is also centred, with the mean's share moved into that layer's float bias.
Both fold into the layer before, so the function is unchanged and costs nothing more.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from cliptell.onnx.int8 import Floats, Scales
from cliptell.onnx.layers import Block, Linear, Norm

CALIBRATIONS = Path(__file__).with_name("calibration")
"""Written by `benchmarks/calibrate.py`, a file for each commit of a model."""


def in_int8(blocks: Iterable[Block], commit: str, once_balanced: Scales) -> Iterator[Block]:
    """Quantised, and balanced first if the package has statistics for this model.

    `once_balanced` is how the norms' outputs may then be scaled; unbalanced, it is by row.
    """
    path = {file.stem: file for file in CALIBRATIONS.glob("*.npy")}.get(commit)
    if path is None:
        return (block.quantised("row") for block in blocks)
    pairs = zip(blocks, np.load(path).astype(np.float32), strict=True)
    return (balanced(block, statistics).quantised(once_balanced) for block, statistics in pairs)


def balanced(block: Block, statistics: Floats) -> Block:
    """`statistics` is (3, 2, width): the mean and reach of the inputs to qkv, out and up."""
    qkv, to_qkv = _absorb(block.qkv, *statistics[0])
    out, to_out = _absorb(block.out, *statistics[1])
    up, to_up = _absorb(block.up, *statistics[2])

    # Attention averages the values, so whatever shifts and scales them does so to its result.
    mean, factor = to_out
    shift = np.pad(mean, (2 * len(mean), 0))
    gain = np.pad(np.reciprocal(factor), (2 * len(mean), 0), constant_values=1)
    return replace(
        block,
        attention_norm=_emit(block.attention_norm, *to_qkv),
        qkv=replace(qkv, bias=qkv.bias - shift).times(gain),
        out=out,
        mlp_norm=_emit(block.mlp_norm, *to_up),
        up=up,
    )


def _absorb(layer: Linear, mean: Floats, reach: Floats) -> tuple[Linear, tuple[Floats, Floats]]:
    """The layer for inputs `(x - mean) / factor`, and that mean and factor."""
    strength = np.sqrt(np.square(layer.weight).mean(axis=1))
    factor = np.sqrt((reach + 1e-3) / (strength + 1e-6))
    bias = layer.bias + mean.astype(np.float64) @ layer.weight
    return Linear(layer.weight * factor[:, None], bias.astype(np.float32)), (mean, factor)


def _emit(norm: Norm, mean: Floats, factor: Floats) -> Norm:
    return replace(norm, weight=norm.weight / factor, bias=(norm.bias - mean) / factor)
