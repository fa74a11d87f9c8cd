"""Runs a model folder's decoder for `search`, from graphs written on first use."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cliptell.bundle import Bundle
from cliptell.cpu import available_cores
from cliptell.errors import InputError
from cliptell.hub import cached, identify
from cliptell.runtimes.onnx.d2 import D2
from cliptell.runtimes.onnx.graph import Graph
from cliptell.runtimes.onnx.session import GraphError, Session, side_by_side
from cliptell.runtimes.onnx.syntax import PrefixTree, write_syntax
from cliptell.runtimes.onnx.vadd import Vadd
from cliptell.search import Floats, Ids, Stepper
from cliptell.text.vocabulary import PAD, START

logger = logging.getLogger(__name__)

RECIPE = 1
"""Raise it with any change to what the graphs compute, so that cached ones are made again."""


class OnnxRuntime:
    """`quantised` concerns GPT-2, which has most of the weights; the rest stays in float."""

    def __init__(self, bundle: Bundle, threads: int | None = None, quantised: bool = True) -> None:
        config = bundle.config
        syntax = [identify(*config.syntax.source), quantised] if config.uses_syntax else None
        key = ["decoder", RECIPE, bundle.digest, syntax]
        folder = cached("graphs", key, lambda folder: _build(folder, bundle, quantised))
        self._graphs = _Graphs(folder, bundle)
        self._threads = threads or available_cores()

    def begin(self, features: Floats, copies: int) -> Stepper:
        """Encode (clips, frames, width) features once, for `copies` rows each."""
        shares = np.array_split(features, min(self._threads, len(features)))
        groups = side_by_side(lambda f: _Group(self._graphs, f, copies), shares, self._threads)
        return _Stepper(groups, copies)


class _Graphs:
    def __init__(self, folder: Path, bundle: Bundle) -> None:
        self.encode = Session(folder / "encode.onnx")
        self.step = Session(folder / "step.onnx")
        uses_syntax = bundle.config.uses_syntax
        self.syntax = PrefixTree(Session(folder / "syntax.onnx")) if uses_syntax else None
        self.vocabulary_size = len(bundle.vocabulary)


class _Group:
    """The clips that one thread steps together. A clip whose rows have all ended drops out."""

    def __init__(self, graphs: _Graphs, features: Floats, copies: int) -> None:
        self._graphs = graphs
        self._copies = copies
        self.rows = len(features) * copies
        self.attention = np.zeros((self.rows, features.shape[1] + 1), np.float32)
        encoded = [graphs.encode(features=np.ascontiguousarray(c, np.float32)) for c in features]
        self._tensors = {
            name: np.concatenate([clip[name] for clip in encoded]) for name in encoded[0]
        }
        # Where each of the search's rows is in the tensors. At first, a clip's copies share one.
        self._places = np.arange(self.rows) // copies
        self._live = np.arange(len(features))
        self._prefixes = [graphs.syntax.root()] * len(features) if graphs.syntax else []

    def advance(self, tokens: Ids, parents: Ids) -> Floats:
        log_probabilities = np.zeros((self.rows, self._graphs.vocabulary_size), np.float32)
        goes_on = (tokens.reshape(-1, self._copies)[self._live] != PAD).any(axis=1)
        self._live = self._live[goes_on]
        if not goes_on.any():
            return log_probabilities
        rows = (self._live[:, None] * self._copies + np.arange(self._copies)).ravel()
        sources = self._places[parents[rows]]
        self._places[rows] = np.arange(len(rows))

        for name, tensor in self._tensors.items():
            if name.startswith("row."):
                self._tensors[name] = tensor[sources]
            elif not goes_on.all():
                self._tensors[name] = tensor[goes_on]
        inputs = self._tensors | self._syntax(tokens[rows].tolist(), sources.tolist())
        outputs = self._graphs.step(tokens=tokens[rows].reshape(-1, self._copies), **inputs)
        log_probabilities[rows] = outputs.pop("log_probabilities").reshape(len(rows), -1)
        self.attention[rows] = outputs.pop("attention").reshape(len(rows), -1)
        self._tensors |= {name.removeprefix("next."): tensor for name, tensor in outputs.items()}
        return log_probabilities

    def _syntax(self, tokens: list[int], sources: list[int]) -> dict[str, Floats]:
        if self._graphs.syntax is None:
            return {}
        steps = [(self._prefixes[row], token) for row, token in zip(sources, tokens, strict=True)]
        # An ended row's result is ignored, so it follows a live one and costs nothing.
        stand_in = next(step for step in steps if step[1] != PAD)
        steps = [stand_in if step[1] == PAD else step for step in steps]
        self._prefixes = self._graphs.syntax.extend(steps)
        return {"syntax": np.stack([prefix.state for prefix in self._prefixes])}


class _Stepper:
    def __init__(self, groups: Sequence[_Group], copies: int) -> None:
        self._groups = groups
        self._starts = np.cumsum([0, *(group.rows for group in groups)])
        self.copies = copies
        self.clips = int(self._starts[-1]) // copies

    def advance(self, tokens: Ids, parents: Ids) -> Floats:
        def advance_group(index: int) -> Floats:
            start, end = self._starts[index : index + 2]
            own = np.asarray(tokens[start:end], np.int64)
            return self._groups[index].advance(own, parents[start:end] - start)

        count = len(self._groups)
        return np.concatenate(side_by_side(advance_group, range(count), count))

    def attention(self) -> Floats:
        return np.concatenate([group.attention for group in self._groups])


class _Noted:
    """Weights that note which of them are read."""

    def __init__(self, bundle: Bundle) -> None:
        self._weights = bundle.weights
        idle: tuple[str, ...] = ("hints.text_centre", "rarity")
        if bundle.config.vadd.dual_stream:  # at a teacher's share of 1, it is trained but not run
            idle += ("self_forcing.",)
        self.unread = {name for name in bundle.weights if not name.startswith(idle)}

    def __getitem__(self, name: str) -> Floats:
        self.unread.discard(name)
        return self._weights[name]


def _build(folder: Path, bundle: Bundle, quantised: bool) -> None:
    config, weights, path = bundle.config, _Noted(bundle), bundle.weights.path
    network = (D2 if config.architecture == "d2" else Vadd)(config, weights)
    if config.architecture == "d2" and len(weights["word_positions"]) != config.max_tokens:
        raise InputError(path, "word_positions does not fit the configuration")
    try:
        with Graph(folder / "encode.onnx") as g:
            network.write_encode(g, bundle.manifest.feature_width)
        with Graph(folder / "step.onnx") as g:
            network.write_step(g)
        if weights.unread:
            raise InputError(path, f"the configuration has no use for {min(weights.unread)}")
        if config.uses_syntax:
            logger.info("Preparing %s for the CPU, once", config.syntax.name)
            with Graph(folder / "syntax.onnx") as g:
                write_syntax(g, bundle, quantised=quantised)
        # Shapes that disagree show only when the graphs run, and such graphs must not be cached.
        features = np.ones((1, 2, bundle.manifest.feature_width), np.float32)
        _Group(_Graphs(folder, bundle), features, 1).advance(np.array([START]), np.array([0]))
    except (ValueError, IndexError, GraphError) as error:
        raise InputError(path, f"the tensors do not fit the configuration ({error})") from error
