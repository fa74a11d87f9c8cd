"""GPT-2, as D²'s source of syntax features.

Its state depends on the words so far and not on the video, and most captions open alike. So each
prefix is computed once and kept in a tree, for every beam and clip that comes the same way.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cliptell.errors import InputError
from cliptell.onnx.balance import in_int8
from cliptell.onnx.graph import Graph
from cliptell.onnx.int8 import Floats
from cliptell.onnx.layers import ACTIVATIONS, Block, Linear, Norm, attend_to_past
from cliptell.onnx.session import Session
from cliptell.storage.hub import fetch_json, identify
from cliptell.storage.model_folder import Bundle
from cliptell.storage.weights import Tensors, fetch_tensors

_TREE_BYTES = 64 << 20


class Gpt:
    """The Hub's weights with `tuning` merged in; see `Bundle.syntax_weights`."""

    def __init__(self, source: tuple[str, str], tuning: Mapping[str, Floats]) -> None:
        self._source = source
        self._tuning = tuning
        self._config = config = fetch_json(*source, "config.json")
        self._activation: str = config.get("activation_function", "gelu_new")
        if (
            config.get("model_type") != "gpt2"
            or self._activation not in ACTIVATIONS
            or config.get("scale_attn_by_inverse_layer_idx")
            or not config.get("scale_attn_weights", True)
        ):
            raise InputError(source[0], "is not a standard GPT-2; try --runtime torch")

    def __getitem__(self, name: str) -> Floats:
        if name in self._tuning:
            return self._tuning[name]
        nested = f"transformer.{name}"
        weight = self._pretrained[nested if nested in self._pretrained else name]
        if f"{name}.down" in self._tuning:
            return weight + self._tuning[f"{name}.down"] @ self._tuning[f"{name}.up"]
        return weight

    def norm(self, name: str) -> Norm:
        epsilon = self._config.get("layer_norm_epsilon", 1e-5)
        return Norm(self[f"{name}.weight"], self[f"{name}.bias"], epsilon)

    def blocks(self) -> Iterator[Block]:
        for layer in (f"h.{index}" for index in range(self._config.get("n_layer", 12))):
            qkv, out, up, down = (
                Linear(self[f"{layer}.{name}.weight"], self[f"{layer}.{name}.bias"])
                for name in ("attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj")
            )
            first, second = self.norm(f"{layer}.ln_1"), self.norm(f"{layer}.ln_2")
            heads = self._config.get("n_head", 12)
            yield Block(first, qkv, out, second, up, down, heads, self._activation)

    @cached_property
    def _pretrained(self) -> Tensors:
        return fetch_tensors(*self._source)


def write_syntax(g: Graph, bundle: Bundle, *, quantised: bool) -> None:
    """One step. It takes the decoder's token ids, and so holds only their embeddings."""
    source = bundle.config.syntax.source
    gpt = Gpt(source, bundle.syntax_weights)
    words = gpt["wte.weight"][list(bundle.vocabulary.gpt_ids or ())]
    width = words.shape[1]
    x = g.Gather(words, g.input("tokens", np.int64, "rows"))
    x = x + g.Gather(
        gpt["wpe.weight"][: bundle.config.max_tokens], g.input("position", np.int64, 1)
    )
    blocks = in_int8(gpt.blocks(), identify(*source), "row") if quantised else gpt.blocks()
    presents = []
    for index, block in enumerate(blocks):
        qkv = block.qkv(block.attention_norm(x))
        presents.append(g.Unsqueeze(qkv[:, width:], [1]))
        past = g.input(f"past{index}", np.float32, "rows", "length", 2 * width)
        history = g.Concat(past, presents[-1], axis=1)
        x = x + block.out(attend_to_past(qkv[:, :width], history, block.heads, width))
        x = x + block.mlp(x)
    g.output(state=gpt.norm("ln_f")(x), present=g.Concat(*presents, axis=1))


@dataclass(frozen=True, eq=False)
class Prefix:
    state: Floats
    """GPT-2's last hidden state at the last token."""
    past: tuple[Floats, ...] = ()
    """For each token, its (layers, 2 * width) keys and values."""
    following: dict[int, Prefix] = field(default_factory=dict)


class PrefixTree:
    """Threads may share it: at worst, two of them compute the same prefix."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._layers = sum(name.startswith("past") for name in session.inputs)
        self._width = session.inputs["past0"][-1]
        self._root, self._bytes = Prefix(np.empty(0, np.float32)), 0

    def root(self) -> Prefix:
        """The empty prefix. A full tree is dropped, and goes when its last search ends."""
        if self._bytes > _TREE_BYTES:
            self._root, self._bytes = Prefix(self._root.state), 0
        return self._root

    def extend(self, steps: Sequence[tuple[Prefix, int]]) -> list[Prefix]:
        """Each prefix, all of one length, with its token added."""
        new = [(p, token) for p, token in dict.fromkeys(steps) if token not in p.following]
        if new:
            length = len(new[0][0].past)
            past = np.empty((self._layers, len(new), length, self._width), np.float32)
            for row, (prefix, _) in enumerate(new):
                for position, keys_values in enumerate(prefix.past):
                    past[:, row, position] = keys_values
            outputs = self._session(
                tokens=np.array([token for _, token in new], np.int64),
                position=np.array([length], np.int64),
                **{f"past{layer}": each for layer, each in enumerate(past)},
            )
            for (prefix, token), state, present in zip(new, *outputs.values(), strict=True):
                prefix.following[token] = Prefix(state.copy(), (*prefix.past, present.copy()))
                self._bytes += state.nbytes + present.nbytes
        return [prefix.following[token] for prefix, token in steps]
