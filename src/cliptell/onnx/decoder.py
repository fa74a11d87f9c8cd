"""Runs a model folder's decoder on ONNX Runtime, from graphs written on first use."""

import logging
from pathlib import Path

import numpy as np

from cliptell.errors import InputError
from cliptell.generation.decoding import Floats, Ids, Stepper
from cliptell.onnx.graph import Graph
from cliptell.onnx.session import GraphError, Session
from cliptell.onnx.syntax import PrefixTree, write_syntax
from cliptell.storage.cache import cached
from cliptell.storage.hub import identify
from cliptell.storage.model_folder import Bundle
from cliptell.text.vocabulary import PAD, START

logger = logging.getLogger(__name__)

RECIPE = 2
"""Raise it with any change to what the graphs compute, so that cached ones are made again."""


class OnnxRuntime:
    """Each call runs on one core, and any number of threads may call at once.

    `quantised` concerns GPT-2, which has most of the weights; the rest stays in float.
    """

    def __init__(self, bundle: Bundle, *, quantised: bool = True) -> None:
        config = bundle.config
        syntax = [identify(*config.syntax.source), quantised] if config.uses_syntax else None
        key = ["decoder", RECIPE, bundle.digest, syntax]
        folder = cached("graphs", key, lambda folder: _build(folder, bundle, quantised))
        self._graphs = _Graphs(folder, bundle)
        self.meanings = bundle.weights.get("hints.words")

    def begin(self, features: Floats, copies: int) -> Stepper:
        return _Stepper(self._graphs, features, copies)

    def forecast(self, features: Floats) -> Floats | None:
        return self._graphs.forecast(features)


class _Graphs:
    def __init__(self, folder: Path, bundle: Bundle) -> None:
        self.encode = Session(folder / "encode.onnx")
        self.step = Session(folder / "step.onnx")
        self.syntax = None
        if bundle.config.uses_syntax:
            self.syntax = PrefixTree(Session(folder / "syntax.onnx"))
        self._forecast = Session(folder / "forecast.onnx") if bundle.config.forecasts else None
        self.vocabulary_size = len(bundle.vocabulary)

    def forecast(self, features: Floats) -> Floats | None:
        if self._forecast is None:
            return None
        clips = np.ascontiguousarray(features, np.float32)
        return np.concatenate([self._forecast(features=clip)["logits"] for clip in clips])


class _Stepper:
    """A clip whose rows have all ended drops out."""

    def __init__(self, graphs: _Graphs, features: Floats, copies: int) -> None:
        self._graphs = graphs
        self.clips, self.copies = len(features), copies
        self._attention = np.zeros((self.clips * copies, features.shape[1] + 1), np.float32)
        encoded = [graphs.encode(features=np.ascontiguousarray(c, np.float32)) for c in features]
        self._tensors = {
            name: np.concatenate([clip[name] for clip in encoded]) for name in encoded[0]
        }
        # Where each of the search's rows is in the tensors. At first, a clip's copies share one.
        self._places = np.arange(self.clips).repeat(copies)
        self._live = np.arange(self.clips)
        self._prefixes = [graphs.syntax.root()] * self.clips if graphs.syntax else []

    def advance(self, tokens: Ids, parents: Ids) -> Floats:
        log_probabilities = np.zeros((len(tokens), self._graphs.vocabulary_size), np.float32)
        goes_on = (tokens.reshape(-1, self.copies)[self._live] != PAD).any(axis=1)
        self._live = self._live[goes_on]
        if not goes_on.any():
            return log_probabilities
        rows = (self._live[:, None] * self.copies + np.arange(self.copies)).ravel()
        sources = self._places[parents[rows]]
        self._places[rows] = np.arange(len(rows))

        for name, tensor in self._tensors.items():
            if name.startswith("row."):
                self._tensors[name] = tensor[sources]
            elif not goes_on.all():
                self._tensors[name] = tensor[goes_on]
        inputs = self._tensors | self._syntax(tokens[rows].tolist(), sources.tolist())
        outputs = self._graphs.step(tokens=tokens[rows].reshape(-1, self.copies), **inputs)
        log_probabilities[rows] = outputs.pop("log_probabilities").reshape(len(rows), -1)
        self._attention[rows] = outputs.pop("attention").reshape(len(rows), -1)
        self._tensors |= {name.removeprefix("next."): tensor for name, tensor in outputs.items()}
        return log_probabilities

    def attention(self) -> Floats:
        return self._attention.copy()

    def _syntax(self, tokens: list[int], sources: list[int]) -> dict[str, Floats]:
        if self._graphs.syntax is None:
            return {}
        steps = [(self._prefixes[row], token) for row, token in zip(sources, tokens, strict=True)]
        # An ended row's result is ignored, so it follows a live one and costs nothing.
        stand_in = next(step for step in steps if step[1] != PAD)
        steps = [stand_in if step[1] == PAD else step for step in steps]
        self._prefixes = self._graphs.syntax.extend(steps)
        return {"syntax": np.stack([prefix.state for prefix in self._prefixes])}


class _Noted:
    """Weights that note which of them are read."""

    def __init__(self, bundle: Bundle) -> None:
        self._weights = bundle.weights
        idle: tuple[str, ...] = ("hints.text_centre", "rarity")
        if bundle.config.has("dual_stream"):  # at a teacher's share of 1, it is trained but not run
            idle += ("self_forcing.",)
        self.unread = {name for name in bundle.weights if not name.startswith(idle)}

    def __getitem__(self, name: str) -> Floats:
        self.unread.discard(name)
        return self._weights[name]


def _build(folder: Path, bundle: Bundle, quantised: bool) -> None:
    config, weights, path = bundle.config, _Noted(bundle), bundle.weights.path
    network = config.family.load("graph")(config, weights)
    try:
        with Graph(folder / "encode.onnx") as g:
            network.write_encode(g, bundle.manifest.feature_width)
        with Graph(folder / "step.onnx") as g:
            network.write_step(g)
        if config.forecasts:
            with Graph(folder / "forecast.onnx") as g:
                network.write_forecast(g, bundle.manifest.feature_width)
        if weights.unread:
            raise InputError(path, f"the configuration has no use for {min(weights.unread)}")
        if config.uses_syntax:
            logger.info("Preparing %s for the CPU, once", config.syntax.name)
            with Graph(folder / "syntax.onnx") as g:
                write_syntax(g, bundle, quantised=quantised)
        # Shapes that disagree show only when the graphs run, and such graphs must not be cached.
        features = np.ones((1, 2, bundle.manifest.feature_width), np.float32)
        graphs = _Graphs(folder, bundle)
        _Stepper(graphs, features, 1).advance(np.array([START]), np.array([0]))
        graphs.forecast(features)
    except (ValueError, IndexError, GraphError) as error:
        raise InputError(path, f"the tensors do not fit the configuration ({error})") from error
