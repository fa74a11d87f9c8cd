"""VADD as graphs. `models/vadd.py` is the reference."""

import math

import numpy as np

from cliptell.onnx.graph import Value
from cliptell.onnx.int8 import Floats
from cliptell.onnx.network import Network
from cliptell.text.vocabulary import START

# Each stream's weights, and how its state is carried: self-forcing runs once for each video.
_TEACHER, _SELF = "teacher_forcing", "self_forcing"
_CARRIED = {_TEACHER: "row", _SELF: "video"}


class Vadd(Network):
    @property
    def _teacher_share(self) -> float:
        vadd = self.config.vadd
        return vadd.teacher_share if vadd.dual_stream else 1.0

    def encode(self, features: Value) -> dict[str, Value]:
        g, weights, size = features.graph, self.weights, self.config.vadd.hidden
        inputs, recurrent, *biases = (
            np.stack([_onnx_gates(weights[f"encoder.{name}_l0{way}"]) for way in ("", "_reverse")])
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        frames = g.LSTM(
            g.Unsqueeze(features, [1]),
            inputs,
            recurrent,
            np.concatenate(biases, axis=1),
            direction="bidirectional",
            hidden_size=size,
        ).reshape(1, -1, 2 * size)

        tensors = {"memory.frames": frames}
        for stream in (_TEACHER, _SELF) if self._teacher_share < 1 else (_TEACHER,):
            state = _CARRIED[stream]
            tensors[f"memory.{stream}.keys"] = frames @ weights[f"{stream}.key.weight"].T
            tensors[f"{state}.hidden"] = tensors[f"{state}.cell"] = g.constant(np.zeros((1, size)))
            if self.config.vadd.visual_aware:
                tensors[f"memory.{stream}.inputs"] = frames @ weights[f"{stream}.track.weight_ih"].T
                blank = g.ConstantOfShape(g.Concat(g.Shape(frames, end=2), [size], axis=0))
                tensors[f"{state}.tracks"] = tensors[f"{state}.track_cells"] = blank
        if self._teacher_share < 1:
            tensors["video.word"] = g.constant(weights["embedding.weight"][None, START])
        return tensors

    def step(self, tokens: Value) -> dict[str, Value]:
        g, share = tokens.graph, self._teacher_share
        embedding = g.constant(self.weights["embedding.weight"])
        frames = g.input("memory.frames", np.float32)
        outputs, attention = self._stream(_TEACHER, frames, g.Gather(embedding, tokens))
        prediction = self.predict(outputs["next.row.hidden"])
        if share < 1:
            outputs |= self._stream(_SELF, frames, g.input("video.word", np.float32))[0]
            own = self.predict(outputs["next.video.hidden"])
            outputs["next.video.word"] = g.Softmax(own).reshape(0, -1) @ embedding
            if share == 0:
                prediction = g.Expand(own, g.Shape(prediction))
            else:
                prediction = _log_add_exp(prediction + math.log(share), own + math.log1p(-share))
        attention = g.Pad(attention, [0, 0, 0, 0, 0, 1])
        return outputs | {"log_probabilities": prediction, "attention": attention}

    def _stream(self, stream: str, frames: Value, word: Value) -> tuple[dict[str, Value], Value]:
        """The next state, and the (clips, copies, frames) attention."""
        g, weights, state = word.graph, self.weights, _CARRIED[stream]
        visual_aware = self.config.vadd.visual_aware

        def given(name: str) -> Value:
            return g.input(name, np.float32)

        def recurrence(lstm: str, hidden: Value) -> Value:
            bias = weights[f"{lstm}.bias_ih"] + weights[f"{lstm}.bias_hh"]
            return hidden @ weights[f"{lstm}.weight_hh"].T + bias

        query = hidden = given(f"{state}.hidden")
        if visual_aware:
            tracks = given(f"{state}.tracks")
            query = g.Concat(hidden, g.ReduceSum(tracks, [1], keepdims=0), axis=-1)
        query = g.Unsqueeze(self.by_clip(self.linear(f"{stream}.query")(query)), [2])
        keys = g.Unsqueeze(given(f"memory.{stream}.keys"), [1])
        scores = g.Tanh(keys + query) @ weights[f"{stream}.score.weight"].T
        attention = g.Softmax(scores.reshape(0, 0, -1))

        inputs = g.Concat(word, g.Flatten(attention @ frames, axis=2), axis=-1)
        gates = inputs @ weights[f"{stream}.language.weight_ih"].T
        gates = gates + recurrence(f"{stream}.language", hidden)
        new = dict(zip(("hidden", "cell"), _lstm(gates, given(f"{state}.cell")), strict=True))
        if visual_aware:
            gates = g.Unsqueeze(attention, [3]) * g.Unsqueeze(given(f"memory.{stream}.inputs"), [1])
            held = recurrence(f"{stream}.track", tracks)
            gates = g.Reshape(gates, g.Shape(held)) + held
            new["tracks"], new["track_cells"] = _lstm(gates, given(f"{state}.track_cells"))
        return {f"next.{state}.{name}": value for name, value in new.items()}, attention


def _lstm(gates: Value, cell: Value) -> tuple[Value, Value]:
    g = gates.graph
    admit, keep, candidate, show = gates.split(4)
    cell = g.Sigmoid(keep) * cell + g.Sigmoid(admit) * g.Tanh(candidate)
    return g.Sigmoid(show) * g.Tanh(cell), cell


def _onnx_gates(weight: Floats) -> Floats:
    admit, keep, candidate, show = np.split(weight, 4)
    return np.concatenate([admit, show, keep, candidate])


def _log_add_exp(a: Value, b: Value) -> Value:
    """In double precision, where vector and scalar code differ by less than a float32 can hold."""
    g = a.graph
    larger = g.Max(a, b)
    rest = g.Exp(g.cast(g.Min(a, b) - larger, np.float64))
    return larger + g.cast(g.Log(rest + g.cast(g.constant(1.0), np.float64)), np.float32)
