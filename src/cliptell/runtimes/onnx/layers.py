"""Layers that hold NumPy weights and, when called, write themselves into a graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from cliptell.runtimes.onnx import int8
from cliptell.runtimes.onnx.graph import Value
from cliptell.runtimes.onnx.int8 import Floats, Scales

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

    def __contains__(self, name: str, /) -> bool: ...


@dataclass(frozen=True)
class Linear:
    weight: Floats
    """(inputs, outputs): the transpose of torch's."""
    bias: Floats
    scales: Scales | None = None
    """None stays in float."""

    @classmethod
    def read(cls, weights: Weights, *names: str) -> Self:
        """torch's layers of these names, side by side."""
        matrices = [weights[f"{name}.weight"] for name in names]
        biases = [
            weights[f"{name}.bias"] if f"{name}.bias" in weights else np.zeros_like(matrix[:, 0])
            for name, matrix in zip(names, matrices, strict=True)
        ]
        return cls(np.concatenate(matrices).T, np.concatenate(biases))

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

    def quantised(self, *, balanced: bool = False) -> Self:
        after_norm: Scales = "tensor" if balanced else "row"
        return replace(
            self,
            qkv=self.qkv.quantised(after_norm),
            out=self.out.quantised("row"),
            up=self.up.quantised(after_norm),
            down=self.down.quantised("gelu"),
        )

    def project(self, x: Value) -> list[Value]:
        """Queries, keys and values, each (tokens, heads, head width)."""
        return self.qkv(self.attention_norm(x)).reshape(0, 3 * self.heads, -1).split(3, axis=1)

    def attend(self, q: Value, k: Value, v: Value, bias: Value | None = None) -> Value:
        """The heads' results side by side, (tokens, width). `bias` is added to the scores."""
        g = q.graph
        scale = (len(self.out.weight) / self.heads) ** -0.5
        # transBatch reads each head in place, where a Transpose would copy it.
        scores = g.FusedMatMul(q, k, transB=1, transBatchA=1, transBatchB=1, alpha=scale)
        shares = g.Softmax(scores if bias is None else scores + bias)
        return g.FusedMatMul(shares, v, transBatchB=1).transpose(1, 0, 2).reshape(0, -1)

    def mlp(self, x: Value) -> Value:
        return self.down(ACTIVATIONS[self.activation](self.up(self.mlp_norm(x))))

    def __call__(self, x: Value) -> Value:
        x = x + self.out(self.attend(*self.project(x)))
        return x + self.mlp(x)
