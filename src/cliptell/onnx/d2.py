"""D² as graphs. `models/d2.py` and `models/temporal.py` are the reference."""

import numpy as np

from cliptell.onnx.graph import Value
from cliptell.onnx.layers import Block, Linear, Norm, attend_to_past, by_head
from cliptell.onnx.network import Network


class D2(Network):
    def encode(self, features: Value) -> dict[str, Value]:
        g, d2 = features.graph, self.config.d2
        video = self._norm("frame_norm")(self.linear("frame_projection")(features))
        frames = _places(video)
        if d2.residual_attention:
            video = self._interleave(video)
        if d2.residual_attention or d2.temporal_attention:
            video = self._add_positions("temporal.positions", video)
        if d2.temporal_attention:
            video = self._encoder("temporal.temporal", d2.temporal_layers, video)

        # Each token's share in each frame: a difference lies halfway between two.
        spacing = 0.5 if d2.residual_attention else 1.0
        times = g.cast(_places(video), np.float32).reshape(1, -1, 1) * spacing
        tensors = {"memory.shares": g.Relu(g.Sub(1.0, g.Abs(times - g.cast(frames, np.float32))))}

        readers = [f"layers.{index}.cross_attention" for index in range(d2.decoder_layers)]
        for name in readers + ["readout"] * (d2.syntax_aware or d2.readout):
            both = by_head(g.Unsqueeze(self.linear(f"{name}.key_value")(video), [0]), 2 * d2.heads)
            tensors[f"memory.{name}.keys"], tensors[f"memory.{name}.values"] = both.split(2, axis=1)
        for index in range(d2.decoder_layers):
            tensors[f"row.past{index}"] = g.constant(np.zeros((1, 0, 2 * d2.width)))
        return tensors

    def step(self, tokens: Value) -> dict[str, Value]:
        g, d2 = tokens.graph, self.config.d2
        if len(self.weights["word_positions"]) != self.config.max_tokens:
            raise ValueError("word_positions has the wrong length")
        pasts = [g.input(f"row.past{index}", np.float32) for index in range(d2.decoder_layers)]
        position = g.Gather(self.weights["word_positions"], g.Shape(pasts[0], start=1, end=2))
        x = g.Gather(self.weights["embedding.weight"], tokens) * d2.width**0.5 + position
        syntax = None
        if d2.syntax_aware:
            projection = self.linear("syntax_projection")
            ones = np.ones(len(projection.weight), np.float32)
            syntax = projection(Norm(ones, 0 * ones, 1e-5)(g.input("syntax", np.float32)))

        outputs = {}
        for index, past in enumerate(pasts):
            layer = f"layers.{index}"
            normed = self._norm(f"{layer}.self_norm")(x)
            present = self.linear(f"{layer}.self_attention.key_value")(normed)
            history = g.Concat(past, g.Unsqueeze(present, [1]), axis=1)
            outputs[f"next.row.past{index}"] = history
            query = self.linear(f"{layer}.self_attention.query")(normed)
            attended = attend_to_past(query, history, d2.heads, d2.width)
            x = x + self.linear(f"{layer}.self_attention.out")(attended)
            normed = self._norm(f"{layer}.cross_norm")(x)
            seen, on_video, on_syntax = self._read(f"{layer}.cross_attention", normed, syntax)
            x = x + seen
            norm, expand, contract = self._feedforward(layer)
            x = x + contract(g.Relu(expand(norm(x))))
        x = self._norm("final_norm")(x)
        if d2.syntax_aware or d2.readout:
            seen, on_video, on_syntax = self._read("readout", x, syntax)
            x = self._norm("readout_norm")(x + seen)

        on_video, on_syntax = (g.ReduceMean(w, [1], keepdims=0) for w in (on_video, on_syntax))
        attention = g.Concat(on_video @ g.input("memory.shares", np.float32), on_syntax, axis=-1)
        return outputs | {"log_probabilities": self.predict(x), "attention": attention}

    def _read(self, name: str, x: Value, syntax: Value | None) -> tuple[Value, Value, Value]:
        """Attend to [Z; s_t]. Also returns the (clips, heads, copies, ...) weights on each."""
        g, d2 = x.graph, self.config.d2
        keys, values = (g.input(f"memory.{name}.{n}", np.float32) for n in ("keys", "values"))
        queries = self.linear(f"{name}.query")(x) * (d2.width / d2.heads) ** -0.5
        queries = by_head(self.by_clip(queries), d2.heads)
        scores = g.FusedMatMul(queries, keys, transB=1)
        if syntax is None:
            on_video = g.Softmax(scores)
            seen, on_syntax = on_video @ values, on_video[:, :, :, :1] * 0.0
        else:
            own = self.by_clip(self.linear(f"{name}.key_value")(syntax))
            own_key, own_value = by_head(own, 2 * d2.heads).split(2, axis=1)
            weights = g.Softmax(g.Concat(scores, g.ReduceSum(queries * own_key, [-1]), axis=-1))
            on_video, on_syntax = weights[:, :, :, :-1], weights[:, :, :, -1:]
            seen = on_video @ values + on_syntax * own_value
        seen = seen.transpose(0, 2, 1, 3).reshape(-1, d2.width)
        return self.linear(f"{name}.out")(seen), on_video, on_syntax

    def _interleave(self, frames: Value) -> Value:
        g, types = frames.graph, self.weights["temporal.types"]
        count = _count(frames)
        # A lone frame is compared with itself, and the result is not used: no tensor is empty.
        before = g.Range(0, g.Max(count - 1, 1), 1)
        changes = g.Gather(frames, g.Min(before + 1, count - 1)) - g.Gather(frames, before)
        changes = self._add_positions("temporal.residual_positions", changes)
        residuals = self._encoder("temporal.residual", 1, changes)
        slots = g.Range(0, count * 2 - 1, 1)
        tokens = g.Concat(frames + types[0], residuals + types[1], axis=0)
        return g.Gather(tokens, slots / 2 + g.Mod(slots, 2) * count)

    def _add_positions(self, name: str, x: Value) -> Value:
        table = self.weights[f"{name}.table"]
        return x + x.graph.Gather(table, (_places(x) * 2 + 1) * len(table) / (_count(x) * 2))

    def _encoder(self, name: str, depth: int, x: Value) -> Value:
        for layer in (f"{name}.layers.{index}" for index in range(depth)):
            x = Block(
                self._norm(f"{layer}.norm"),
                Linear.read(self.weights, *(f"{layer}.attention.{n}" for n in _PROJECTIONS)),
                self.linear(f"{layer}.attention.out"),
                *self._feedforward(layer),
                heads=self.config.d2.heads,
                activation="relu",
            )(x)
        return self._norm(f"{name}.norm")(x)

    def _feedforward(self, layer: str) -> tuple[Norm, Linear, Linear]:
        name = f"{layer}.feedforward"
        norm = self._norm(f"{name}.norm")
        return norm, self.linear(f"{name}.expand"), self.linear(f"{name}.contract")

    def _norm(self, name: str) -> Norm:
        return Norm.read(self.weights, name)


_PROJECTIONS = ("query", "key_value")


def _count(x: Value) -> Value:
    return x.graph.Gather(x.graph.Shape(x), 0)


def _places(x: Value) -> Value:
    return x.graph.Range(0, _count(x), 1)
