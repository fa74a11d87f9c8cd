"""What the graphs of D² and VADD share. `models/base.py` is the reference.

A network is two graphs. `encode` takes one clip's `features` and gives all that a search starts
from. `step` takes (clips, copies) `tokens` and those tensors, and gives
`log_probabilities`, `attention` and the next states. A tensor's name says how it is carried:

- memory.*: a row for each clip, never changed
- video.*: a row for each clip, replaced by the output next.video.*
- row.*: a row for each hypothesis, replaced by next.row.* and reordered with the beam
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from cliptell.config import ModelConfig
from cliptell.generation.continuation import log_softmax
from cliptell.generation.decoding import Floats
from cliptell.onnx.graph import Graph, Value
from cliptell.onnx.layers import ACTIVATIONS, Linear, Weights


class Network(ABC):
    def __init__(self, config: ModelConfig, weights: Weights) -> None:
        self.config = config
        self.weights = weights

    def write_encode(self, g: Graph, feature_width: int) -> None:
        weights, features = self.weights, self._features(g, feature_width)
        tensors = self.encode(features)
        if self.config.hint_width:
            match = _gist(features) @ weights["hints.basis"] @ weights["hints.words"].T
            slope, extra_slope, knee = weights["hints.response"]
            tensors["memory.hints"] = match * slope + g.Relu(match - knee) * extra_slope
        g.output(**tensors)

    def write_forecast(self, g: Graph, feature_width: int) -> None:
        """`models/hints.py` is the reference."""
        weights, gist = self.weights, _gist(self._features(g, feature_width))
        hidden = ACTIVATIONS["gelu"](self.linear("forecaster.hidden")(gist * feature_width**0.5))
        place = gist @ weights["hints.basis"] * weights["forecaster.slope"]
        place = place + self.linear("forecaster.shift")(hidden)
        own = self.linear("forecaster.output")(self.linear("forecaster.narrow")(hidden))
        g.output(logits=place @ weights["hints.words"].T + own)

    def write_step(self, g: Graph) -> None:
        self._tokens = g.input("tokens", np.int64, "clips", "copies")
        self._hints = g.input("memory.hints", np.float32) if self.config.hint_width else None
        self._output = g.constant(self.weights[self._output_name].T)
        g.output(**self.step(self._tokens.reshape(-1)))

    def by_clip(self, x: Value) -> Value:
        """From (rows, width) to (clips, rows a clip, width)."""
        g = x.graph
        return g.Reshape(
            x, g.Concat(g.Shape(self._tokens, end=1), [-1], g.Shape(x, start=1), axis=0)
        )

    def predict(self, hidden: Value) -> Value:
        """From (rows, width) states to (clips, rows a clip, vocabulary) log-probabilities."""
        g = hidden.graph
        logits = self.by_clip(hidden @ self._output + self.weights["output.bias"])
        if self._hints is not None:
            opening = g.Sigmoid(self.linear("hints.gate")(hidden))
            if self.config.hint_gates > 1:
                opening = opening @ self._gate_shares
            logits = logits + self.by_clip(opening) * g.Unsqueeze(self._hints, [1])
        return g.LogSoftmax(logits)

    def linear(self, name: str) -> Linear:
        return Linear(self.weights[f"{name}.weight"].T, self.weights[f"{name}.bias"])

    def _features(self, g: Graph, width: int) -> Value:
        features = g.input("features", np.float32, "frames", width)
        if not self.config.encoder.standardise:
            return features
        centred = g.LpNormalization(features) - self.weights["standardise.centre"]
        return centred * self.weights["standardise.scale"]

    @cached_property
    def _gate_shares(self) -> Floats:
        """(gates, vocabulary). `ConceptHints.forward` is the reference."""
        vectors, kinds = self.weights[self._output_name], self.linear("hints.kinds")
        directions = vectors / np.sqrt(np.square(vectors).mean(axis=1, keepdims=True) + 1e-24)
        return np.exp(log_softmax(directions @ kinds.weight + kinds.bias)).T

    @property
    def _output_name(self) -> str:
        return "embedding.weight" if self.config.has("tie_embeddings") else "output.weight"

    @abstractmethod
    def encode(self, features: Value) -> dict[str, Value]:
        """From standardised (frames, width) features to named tensors, each with one row."""

    @abstractmethod
    def step(self, tokens: Value) -> dict[str, Value]:
        """From (rows,) tokens to the outputs. It declares the other inputs that it needs."""


def _gist(features: Value) -> Value:
    return features.graph.LpNormalization(features.graph.ReduceMean(features, [0]))
