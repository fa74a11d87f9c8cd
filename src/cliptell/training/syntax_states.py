"""Frozen GPT-2's states for the training captions, worked out once and kept on disk.

A state depends only on the words before it, and captions begin alike, so they are arranged as a
prefix tree and each prefix is run once. That halves the arithmetic and the file.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cliptell.config import SyntaxConfig
from cliptell.models.syntax import SyntaxModel
from cliptell.storage.cache import cached
from cliptell.storage.hub import identify
from cliptell.training.reporting import Track

Tokens = tuple[int, ...]

_FILE = "states.f16"
_NODES_A_PASS = 256


class SyntaxStates:
    def __init__(
        self,
        model: SyntaxModel,
        config: SyntaxConfig,
        tuning: Mapping[str, Any],
        captions: Iterable[Tokens],
        track: Track,
    ) -> None:
        inputs = sorted({caption[:-1] for caption in captions})
        self.width = model.width
        self._nodes: dict[Tokens, np.ndarray] = {}
        trees = list(self._plant(inputs))

        @torch.no_grad()
        def build(folder: Path) -> None:
            device = model.gpt_ids.device
            with (folder / _FILE).open("wb") as stream:
                for tree in track(trees, "Running GPT-2 on the captions"):
                    tokens, sees = (torch.from_numpy(part).to(device) for part in _layout(tree))
                    stream.write(model.forward_tree(tokens, sees).half().cpu().numpy().tobytes())

        digest = hashlib.sha256(repr((model.gpt_ids.tolist(), inputs)).encode())
        for name in sorted(tuning):
            digest.update(np.asarray(tuning[name], np.float32).tobytes())
        key = [config.name, identify(*config.source), digest.hexdigest(), _NODES_A_PASS]
        self._path = cached("syntax", key, build) / _FILE

    def read(self, captions: Sequence[Tokens], length: int) -> np.ndarray:
        """(captions, length, width), padded with zeros."""
        states = np.zeros((len(captions), length, self.width), np.float16)
        # Plain reads, since a memory map would keep all that was ever read resident.
        with self._path.open("rb", buffering=0) as stream:
            for row, caption in zip(states, captions, strict=True):
                for state, node in zip(row, self._nodes.get(caption[:-1], ()), strict=False):
                    stream.seek(int(node) * state.nbytes)
                    stream.readinto(state)
        return states

    def _plant(self, inputs: list[Tokens]) -> Iterator[list[tuple[int, int]]]:
        """Trees small enough for one pass, each a list of (token, parent)."""
        tree: dict[tuple[int, int], int] = {}
        first = 0
        for tokens in inputs:
            if len(tree) >= _NODES_A_PASS:
                yield list(tree)
                tree, first = {}, first + len(tree)
            path = [-1]
            for token in tokens:
                path.append(tree.setdefault((token, path[-1]), len(tree)))
            self._nodes[tokens] = np.array(path[1:], np.int32) + first
        yield list(tree)


def _layout(tree: list[tuple[int, int]]) -> tuple[np.ndarray, np.ndarray]:
    sees = np.eye(len(tree), dtype=bool)
    for node, (_, parent) in enumerate(tree):
        if parent >= 0:
            sees[node] |= sees[parent]
    return np.array([token for token, _ in tree]), sees
