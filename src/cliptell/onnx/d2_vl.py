"""The steering of `d2-vl` as graphs. `models/d2_vl.py` is the reference."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cliptell.config import HINT_KNEE
from cliptell.errors import InputError
from cliptell.generation.decoding import Floats, Ids, Tokens
from cliptell.onnx.d2 import D2
from cliptell.onnx.graph import Graph
from cliptell.onnx.layers import Linear, Norm
from cliptell.onnx.session import GraphError, Session
from cliptell.storage.cache import cached
from cliptell.storage.hub import identify
from cliptell.storage.model_folder import Bundle
from cliptell.storage.weights import fetch_tensors

RECIPE = 1
"""Raise it with any change to what the graphs compute, so that cached ones are made again."""

Memory = dict[str, Floats]
"""What the steering knows of some clips; each tensor has a row for each."""


class Steering:
    """Each call runs on one core, and any number of threads may call at once."""

    def __init__(self, bundle: Bundle) -> None:
        self._tokens = bundle.weights["tokens"].astype(np.int64)
        hinted = bundle.weights["words"].any(axis=1)
        self._columns = {int(self._tokens[column]): column for column in np.flatnonzero(hinted)}
        key = ["steering", RECIPE, bundle.digest, identify(*bundle.config.prior.source)]
        folder = cached("graphs", key, lambda folder: _build(folder, bundle, self._tokens))
        self._encode, self._step = Session(folder / "encode.onnx"), Session(folder / "step.onnx")

    def encode(self, clips: Sequence[Floats]) -> Memory:
        """Each clip is (frames, width), with as many frames as the others."""
        encoded = [self._encode(features=np.ascontiguousarray(clip)) for clip in clips]
        return {name: np.concatenate([each[name] for each in encoded]) for name in encoded[0]}

    def steer(
        self, memory: Memory, states: Floats, logits: Floats, clips: Ids, written: list[Tokens]
    ) -> Floats:
        """The prior's `logits` with the residual added. A clip's rows are together."""
        logits[:, self._tokens] += self._run(memory, states, clips, written)["residual"]
        return logits

    def attention(self, memory: Memory, states: Floats) -> Floats:
        """For one clip's (tokens, width) states, the weight on each frame, then on the prior."""
        rows = len(states)
        return self._run(memory, states, np.zeros(rows, np.int64), [()] * rows)["attention"][0]

    def _run(self, memory: Memory, states: Floats, clips: Ids, written: list[Tokens]) -> Memory:
        used = np.zeros((len(states), len(self._tokens)), np.float32)
        for row, tokens in zip(used, written, strict=True):
            row[[self._columns[token] for token in tokens if token in self._columns]] = 1
        live = np.unique(clips)
        own = {name: tensor[live] for name, tensor in memory.items()}
        return self._step(clips=clips.reshape(len(live), -1), states=states, used=used, **own)


class _Network(D2):
    """D² with no decoder layers: its temporal block and its read-out."""

    def write_encode(self, g: Graph, feature_width: int) -> None:
        features = g.input("features", np.float32, "frames", feature_width)
        frames = g.LpNormalization(features) - self.weights["centre"]
        gist = g.LpNormalization(g.ReduceMean(frames, [0]))
        match = gist @ self.weights["basis"] @ self.weights["words"].T
        g.output(**self.encode(frames), **{"memory.match": g.Unsqueeze(match, [1])})

    def write_residual(self, g: Graph, head: Floats) -> None:
        settings, ones = self.config.prior, np.ones(head.shape[1], np.float32)
        self._tokens = g.input("clips", np.int64, "clips", "copies")  # by_clip takes its shape
        states = g.input("states", np.float32, "rows", len(ones))
        prior = self.linear("state_projection")(Norm(ones, 0 * ones, 1e-5)(states))
        seen, on_video, on_prior = self._read("readout", prior, prior)
        hidden = prior + seen
        expanded = self.linear("feedforward.expand")(self._norm("feedforward.norm")(hidden))
        hidden = self._norm("final_norm")(
            hidden + self.linear("feedforward.contract")(g.Relu(expanded))
        )

        weak, strong, repeat, level = self.by_clip(self.linear("gates")(hidden)).split(4)
        match = g.input("memory.match", np.float32)
        hints = (weak * match + strong * g.Relu(match - HINT_KNEE)) * settings.hint_strength
        used = self.by_clip(g.input("used", np.float32, "rows", len(head)))
        shift = Linear(self.weights["shift.weight"].T @ head.T, head @ self.weights["shift.bias"])
        residual = self.by_clip(shift(hidden)) + hints + repeat * used
        g.output(residual=((residual + level) * settings.strength).reshape(-1, len(head)))

        on_video, on_prior = (g.ReduceMean(w, [1], keepdims=0) for w in (on_video, on_prior))
        on_frames = on_video @ g.input("memory.shares", np.float32)
        g.output(attention=g.Concat(on_frames, on_prior, axis=-1))


def _build(folder: Path, bundle: Bundle, tokens: Ids) -> None:
    config = bundle.config
    d2 = config.d2.model_copy(update={"decoder_layers": 0, "syntax_aware": True})
    network = _Network(config.model_copy(update={"d2": d2}), bundle.weights)
    try:
        head = fetch_tensors(*config.prior.source)["lm_head.weight"][tokens]
        with Graph(folder / "encode.onnx") as g:
            network.write_encode(g, bundle.manifest.feature_width)
        with Graph(folder / "step.onnx") as g:
            network.write_residual(g, head)
        for name in ("encode.onnx", "step.onnx"):  # one that does not load must not be cached
            Session(folder / name).loaded()
    except (ValueError, IndexError, GraphError) as error:
        cause = f"the tensors do not fit the configuration ({error})"
        raise InputError(bundle.weights.path, cause) from error
