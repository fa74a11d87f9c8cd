"""Layers that hold NumPy weights and, when called, write themselves into a graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from cliptell.onnx import int8
from cliptell.onnx.graph import Value
from cliptell.onnx.int8 import Floats, Scales

ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "relu": lambda x: x.graph.Relu(x),
    "gelu": lambda x: x.graph.Gelu(x),
    "gelu_new": lambda x: x.graph.FastGelu(x),
    "gelu_pytorch_tanh": lambda x: x.graph.FastGelu(x),
    "quick_gelu": lambda x: x.graph.QuickGelu(x),
}
"""By their names in transformers."""


class Weights(Protocol):
    def __getitem__(self, name: str, /) -> Floats: ...


@dataclass(frozen=True)
class Linear:
    weight: Floats
    """(inputs, outputs): the transpose of torch's."""
    bias: Floats
    scales: Scales | None = None
    """None stays in float."""

    @classmethod
    def read(cls, weights: Weights, *names: str, biased: bool = True) -> Self:
        """torch's layers of these names, side by side."""
        weight = np.concatenate([weights[f"{name}.weight"] for name in names]).T
        if not biased:
            return cls(weight, np.zeros_like(weight[0]))
        return cls(weight, np.concatenate([weights[f"{name}.bias"] for name in names]))

    def quantised(self, scales: Scales | None) -> Self:
        return replace(self, scales=scales)

    def times(self, factor: Floats) -> Self:
        """The layer whose outputs are multiplied by `factor`."""
        return replace(self, weight=self.weight * factor, bias=self.bias * factor)

    def __call__(self, x: Value) -> Value:
        if self.scales is None:
            return x @ self.weight + self.bias
        return int8.product(x, self.weight, self.bias, self.scales)


@dataclass(frozen=True)
class Norm:
    weight: Floats
    bias: Floats
    epsilon: float

    @classmethod
    def read(cls, weights: Weights, name: str, epsilon: float = 1e-5) -> Self:
        return cls(weights[f"{name}.weight"], weights[f"{name}.bias"], epsilon)

    def __call__(self, x: Value) -> Value:
        return x.graph.LayerNormalization(x, self.weight, self.bias, epsilon=self.epsilon)


@dataclass(frozen=True)
class Block:
    """A pre-norm transformer block over (tokens, width)."""

    attention_norm: Norm
    qkv: Linear
    out: Linear
    mlp_norm: Norm
    up: Linear
    down: Linear
    heads: int
    activation: str

    def quantised(self, after_norm: Scales) -> Self:
        return replace(
            self,
            qkv=self.qkv.quantised(after_norm),
            out=self.out.quantised("row"),
            up=self.up.quantised(after_norm),
            down=self.down.quantised("gelu"),
        )

    def project(self, x: Value) -> list[Value]:
        """Queries, keys and values, each (tokens, width)."""
        return self.qkv(self.attention_norm(x)).split(3)

    def attend(self, q: Value, k: Value, v: Value, bias: Value | None = None) -> Value:
        """The heads' results side by side, (tokens, width). `bias` is added to the scores."""
        g = q.graph
        scale = (len(self.out.weight) / self.heads) ** -0.5
        # One head's scores fit in the CPU's cache; those of all the heads, in a key frame, do not.
        heads = zip(*(x.split(self.heads) for x in (q, k, v)), strict=True)
        attended = [g.Softmax(g.Gemm(q, k, bias, transB=1, alpha=scale)) @ v for q, k, v in heads]
        return g.Concat(*attended, axis=1)

    def mlp(self, x: Value) -> Value:
        return self.down(ACTIVATIONS[self.activation](self.up(self.mlp_norm(x))))

    def __call__(self, x: Value) -> Value:
        x = x + self.out(self.attend(*self.project(x)))
        return x + self.mlp(x)


def by_head(x: Value, heads: int) -> Value:
    """From (batch, length, width) to (batch, heads, length, width / heads)."""
    return x.reshape(0, 0, heads, -1).transpose(0, 2, 1, 3)


def attend_to_past(query: Value, history: Value, heads: int, width: int) -> Value:
    """One new token a row: (rows, width) queries on (rows, length, 2 * width) keys and values."""
    g = query.graph
    keys, values = by_head(history, 2 * heads).split(2, axis=1)
    query = query.reshape(0, heads, 1, -1)
    scores = g.FusedMatMul(query, keys, transB=1, alpha=(width / heads) ** -0.5)
    return (g.Softmax(scores) @ values).reshape(0, -1)
