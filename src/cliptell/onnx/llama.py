"""SmolVLM's language model, a Llama, with its key-value cache."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cliptell.onnx import int8
from cliptell.onnx.graph import Graph, Value
from cliptell.onnx.int8 import Floats
from cliptell.onnx.layers import Weights
from cliptell.onnx.session import Session
from cliptell.storage.cache import cached
from cliptell.storage.hub import fetch_json, identify
from cliptell.storage.weights import fetch_tensors

logger = logging.getLogger(__name__)

RECIPE = 4
"""Raise it with any change to what the graphs compute, so that cached graphs are made again."""

_BODY, _HEAD, _EMBEDDINGS = "language.onnx", "head.onnx", "embeddings.npy"
_PREFIX = "model.text_model"
_TOKENS_AT_ONCE = 256  # the attention scores of a long video would not fit in memory
_HADAMARD = reduce(np.kron, [np.array([[1, 1], [1, -1]], np.float32)] * 4) / np.float32(4)


@dataclass(frozen=True)
class Shape:
    width: int
    depth: int
    heads: int
    key_heads: int
    head_width: int
    longest: int
    """The most tokens that it reads."""
    rope_theta: float
    epsilon: float

    @classmethod
    def read(cls, config: dict[str, Any]) -> Self:
        """From a `text_config`, which leaves out whatever equals Llama's default."""
        width, heads = config.get("hidden_size", 4096), config.get("num_attention_heads", 32)
        return cls(
            width,
            config.get("num_hidden_layers", 32),
            heads,
            config.get("num_key_value_heads") or heads,
            config.get("head_dim") or width // heads,
            config.get("max_position_embeddings", 2048),
            (config.get("rope_parameters") or config).get("rope_theta", 10_000.0),
            config.get("rms_norm_eps", 1e-6),
        )


class LanguageModel:
    """Holds no state of a conversation, so any number of threads may share it."""

    def __init__(self, name: str, revision: str | None, *, quantised: bool = True) -> None:
        self.shape = Shape.read(fetch_json(name, revision, "config.json")["text_config"])

        def build(folder: Path) -> None:
            logger.info("Preparing the language model of %s for the CPU, once", name)
            weights = fetch_tensors(name, revision)
            table = weights[f"{_PREFIX}.embed_tokens.weight"].astype(np.float16)
            np.save(folder / _EMBEDDINGS, table)
            with Graph(folder / _BODY) as g:
                _write_body(g, weights, self.shape, quantised)
            with Graph(folder / _HEAD) as g:
                states = g.input("states", np.float32, "rows", self.shape.width)
                g.output(logits=_product(states, weights["lm_head.weight"], quantised))

        folder = cached("graphs", ["llama", RECIPE, identify(name, revision), quantised], build)
        self.body, self._head = Session(folder / _BODY), Session(folder / _HEAD)
        self._embeddings = np.load(folder / _EMBEDDINGS, mmap_mode="r")

    def embed(self, tokens: ArrayLike) -> Floats:
        return self._embeddings[np.asarray(tokens, np.int64)].astype(np.float32)

    def logits(self, states: Floats) -> Floats:
        """From (rows, width) to (rows, vocabulary)."""
        return self._head(states=states)["logits"]

    def begin(self, prompt: Floats, room: int) -> tuple["Context", Floats]:
        """A context of one row, with `room` for more tokens, and the state at the prompt's end."""
        context = Context(self, 1, len(prompt) + room)
        for first in range(0, len(prompt), _TOKENS_AT_ONCE):
            last = context.read(prompt[None, first : first + _TOKENS_AT_ONCE])[0, -1]
        return context, last

    def stack(self, contexts: Sequence["Context"], copies: int) -> "Context":
        """`copies` rows for each of these contexts, which have one row and are equally long."""
        stacked = Context(self, len(contexts) * copies, contexts[0].capacity)
        stacked.adapter = contexts[0].adapter
        for index, context in enumerate(contexts):
            stacked.copy_from(context, slice(index * copies, (index + 1) * copies))
        return stacked


class Context:
    """What the model has read so far, in rows of one length. It holds `capacity` tokens."""

    def __init__(self, model: LanguageModel, rows: int, capacity: int) -> None:
        self._model, self.capacity = model, capacity
        self.length = 0
        shape = model.shape
        self.adapter = np.zeros((shape.depth, 2, 1, shape.width), np.float32)
        """For the tokens to come; see `models/adapter.py`."""
        size = (2 * shape.depth, rows, shape.key_heads, capacity, shape.head_width)
        self.cache = np.zeros(size, np.float32)
        self._bind(rows)

    def read(self, x: Floats) -> Floats:
        """From (rows, tokens, width) embeddings to as many states.

        Only a context of one row can add several tokens at once to what it holds.
        """
        rows, count, width = x.shape
        self.length += count
        last = np.full(rows, self.length - 1, np.int32)
        total = np.array(self.length, np.int32)
        states = self._run(x=x.reshape(-1, width), last=last, total=total, adapter=self.adapter)
        return states.reshape(x.shape)

    def rewind(self, length: int) -> None:
        """Forget all but the first `length` tokens."""
        self.length = length

    def copy_from(self, other: "Context", rows: slice) -> None:
        """Let `rows` hold what the one row of `other` does."""
        self.length = other.length
        self.cache[:, rows, :, : self.length] = other.cache[:, :, :, : self.length]

    def reorder(self, parents: NDArray[np.int64], since: int) -> None:
        """Row i carries on from row `parents[i]`. There may be fewer rows than before.

        If there are as many, a row and its parent must agree in their first `since` tokens.
        """
        if len(parents) < self._rows:
            since = 0
            self._bind(len(parents))
        moved = np.flatnonzero(parents != np.arange(len(parents)))
        held = self.cache[:, :, :, since : self.length]
        held[:, moved] = held[:, parents[moved]]

    def _bind(self, rows: int) -> None:
        self._rows = rows
        buffers = {f"cache{index}": part[:rows] for index, part in enumerate(self.cache)}
        self._run = self._model.body.in_place(buffers)


def _product(x: Value, weight: Floats, quantised: bool) -> Value:
    """`x @ weight.T`, for (rows, inputs) `x`.

    A few of a Llama's channels are huge, and would leave the others few of the 8 bits. Rotating
    each run of 16 channels, and the weights to match, spreads them out with no calibration
    (QuaRot, Ashkboos et al., 2024).
    """
    if not quantised:
        return x @ weight.T
    run = len(_HADAMARD)
    rotated = (weight.reshape(-1, run) @ _HADAMARD).reshape(weight.shape)
    x = (x.reshape(-1, run) @ _HADAMARD).reshape(-1, weight.shape[1])
    return int8.product(x, rotated.T, None, "row")


def _write_body(g: Graph, weights: Weights, shape: Shape, quantised: bool) -> None:
    x = g.input("x", np.float32, "tokens", shape.width)
    last, total = g.input("last", np.int32, "rows"), g.input("total", np.int32)
    # An input, so that all of a user's models share one copy of the prior.
    adapter = g.input("adapter", np.float32, shape.depth, 2, "rank", shape.width)
    factors = adapter.reshape(-1, shape.width).split(2 * shape.depth, axis=0)
    by_row = g.Concat(
        g.Shape(last), [-1, (shape.heads + 2 * shape.key_heads) * shape.head_width], axis=0
    )
    rates = shape.rope_theta ** -(np.arange(0, shape.head_width, 2) / shape.head_width)
    angles = np.outer(np.arange(shape.longest), rates)
    rotary = g.constant(np.cos(angles)), g.constant(np.sin(angles))

    def norm(x: Value, name: str) -> Value:
        return g.SimplifiedLayerNormalization(x, weights[f"{name}.weight"], epsilon=shape.epsilon)

    def linear(x: Value, part: str, *names: str) -> Value:
        joined = np.concatenate([weights[f"{part}.{name}_proj.weight"] for name in names])
        return _product(x, joined, quantised)

    caches: dict[str, Value] = {}
    for index in range(shape.depth):
        layer, names = f"{_PREFIX}.layers.{index}", (f"cache{2 * index}", f"cache{2 * index + 1}")
        held = ("rows", shape.key_heads, "capacity", shape.head_width)
        past = [g.input(name, np.float32, *held) for name in names]
        qkv = linear(norm(x, f"{layer}.input_layernorm"), f"{layer}.self_attn", "q", "k", "v")
        attended, *present = g.node(
            "GroupQueryAttention",
            *(g.Reshape(qkv, by_row), None, None, *past, last, total, *rotary),
            outputs=3,
            num_heads=shape.heads,
            kv_num_heads=shape.key_heads,
            do_rotary=1,
        )
        caches |= {f"next.{name}": value for name, value in zip(names, present, strict=True)}
        attended = attended.reshape(-1, shape.heads * shape.head_width)
        x = x + linear(attended, f"{layer}.self_attn", "o")
        normed = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = linear(normed, f"{layer}.mlp", "gate", "up").split(2)
        x = x + linear(g.QuickGelu(gate, alpha=1.0) * up, f"{layer}.mlp", "down")
        x = g.Gemm(g.Gemm(normed, factors[2 * index], transB=1), factors[2 * index + 1], x)
    g.output(states=norm(x, f"{_PREFIX}.norm"), **caches)
