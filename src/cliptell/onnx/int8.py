"""Matrix products in 8-bit integers that cannot saturate, with or without VNNI."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cliptell.onnx.graph import Value

Floats = NDArray[np.float32]

Scales = Literal["tensor", "row", "gelu"]
"""How activations are scaled to bytes, at run time.

- tensor: one scale, which is fastest. Only for balanced inputs that all come from one frame.
- row: a scale for each token, so that no token affects another.
- gelu: the same, for inputs that are never far below zero, which saves most of a bit.
"""

_GELU_FLOOR = 0.17
_GELU_ZERO = 16


def quantise(weight: Floats) -> tuple[NDArray[np.int8], Floats]:
    """(inputs, outputs) weights as integers, and a scale for each output.

    Without VNNI, x86 adds the products of inputs 2i and 2i + 1 in 16 bits, which saturate. The
    usual cure is 7-bit weights. But only the sum of two neighbours of like sign need stay within
    128, and large weights are seldom neighbours, so this keeps most of the eighth bit.
    """
    even, odd = weight[::2], np.pad(weight[1::2], ((0, len(weight) % 2), (0, 0)))
    largest = np.maximum(np.abs(even + odd).max(axis=0), np.abs(weight).max(axis=0))
    scale = np.maximum(largest, 1e-20) / 127  # rounding may add 1 to a pair
    return np.rint(weight / scale).astype(np.int8), scale


def product(x: Value, weight: Floats, bias: Floats | None, scales: Scales) -> Value:
    """`x @ weight + bias`, for (rows, inputs) `x`."""
    g = x.graph
    integers, scale = quantise(weight)
    if scales == "tensor":
        return g.DynamicQuantizeMatMul(x, integers, scale, None, bias)
    if scales == "gelu":
        zero = _GELU_ZERO
        step = g.Max(g.ReduceMax(x, [-1]) / float(255 - zero), _GELU_FLOOR / zero)
    else:
        zero = 128
        step = g.Max(g.ReduceMax(g.Abs(x), [-1]) / 127.0, 1e-20)
    steps = step.reshape(-1)
    rounded = g.QuantizeLinear(x, steps, g.Expand(np.uint8(zero), g.Shape(steps)), axis=0)
    y = g.MatMulIntegerToFloat(rounded, integers, 1.0, scale, np.uint8(zero)) * step
    return y if bias is None else y + bias
