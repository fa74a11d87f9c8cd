"""Prepares GPT-2 before D² trains: tunes it on the captions, then stores its states for them."""

import copy
import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers.pytorch_utils import Conv1D

from cliptell.config import SyntaxConfig
from cliptell.errors import CliptellError
from cliptell.models.syntax import SyntaxModel, load_gpt
from cliptell.storage.cache import cached
from cliptell.storage.hub import identify
from cliptell.text.vocabulary import PAD
from cliptell.training import Track
from cliptell.training.recipe import LanguageConfig

logger = logging.getLogger(__name__)

Tokens = tuple[int, ...]

_FILE = "tuning.safetensors"
_VALIDATION_CAPTIONS = 500
_STATES = "states.f16"
_NODES_A_PASS = 256


class Adapter(nn.Module):
    """A frozen layer plus a low-rank change, which starts at nothing."""

    def __init__(self, layer: Conv1D, rank: int) -> None:
        super().__init__()
        inputs, outputs = layer.weight.shape
        self.layer = layer
        self.down = nn.Parameter(torch.randn(inputs, rank) * inputs**-0.5)
        self.up = nn.Parameter(torch.zeros(rank, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x) + x @ self.down @ self.up


def tune_syntax(
    syntax: SyntaxConfig,
    config: LanguageConfig,
    gpt_ids: tuple[int, ...],
    training: Sequence[Tokens],
    validation: Sequence[Tokens],
    device: torch.device,
    track: Track,
) -> dict[str, Tensor]:
    """The tensors of `Bundle.syntax_weights`, from the epoch with the best validation loss.

    They are cached, so a resumed run and the variants of an ablation do not tune again.
    """
    if syntax.tuning == "none" or not config.epochs:
        return {}
    rng = np.random.default_rng(0)
    training = [training[i] for i in rng.permutation(len(training))[: config.max_captions]]
    held = min(_VALIDATION_CAPTIONS, len(training) // 10 + 1)
    validation = [validation[i] for i in rng.permutation(len(validation))[:held]]

    def build(folder: Path) -> None:
        torch.manual_seed(0)
        tuner = _Tuner(syntax, gpt_ids).to(device)
        (folder / _FILE).write_bytes(save(tuner.fit(config, training, validation, rng, track)))

    settings = [syntax.model_dump(), identify(*syntax.source), config.model_dump()]
    return load_file(cached("syntax", [settings, gpt_ids, training, validation], build) / _FILE)


class _Tuner(nn.Module):
    gpt_ids: Tensor

    def __init__(self, syntax: SyntaxConfig, gpt_ids: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("gpt_ids", torch.tensor(gpt_ids))
        self.gpt = load_gpt(syntax, {})
        if syntax.tuning == "adapter":
            self.gpt.requires_grad_(False)
            for name, layer in list(self.gpt.named_modules()):
                if isinstance(layer, Conv1D):
                    self.gpt.set_submodule(name, Adapter(layer, syntax.rank))

    def forward(self, captions: Sequence[Tokens]) -> Tensor:
        """Each token's loss. The softmax covers the decoder's pieces, not all 50,257."""
        rows = [torch.tensor(caption, device=self.gpt_ids.device) for caption in captions]
        tokens = pad_sequence(rows, batch_first=True, padding_value=PAD)
        states = self.gpt(self.gpt_ids[tokens[:, :-1]], use_cache=False).last_hidden_state
        real = tokens[:, 1:] != PAD
        # The first two markers share the end's id in GPT-2, and are never targets.
        logits = states[real] @ self.gpt.wte.weight[self.gpt_ids[2:]].T
        return F.cross_entropy(logits, tokens[:, 1:][real] - 2, reduction="none")

    def fit(
        self,
        config: LanguageConfig,
        training: list[Tokens],
        validation: list[Tokens],
        rng: np.random.Generator,
        track: Track,
    ) -> dict[str, Tensor]:
        tuned = {name: p for name, p in self.gpt.named_parameters() if p.requires_grad}
        optimizer = torch.optim.AdamW(tuned.values(), config.learning_rate)
        batches = _batches(training, config.batch)
        best, lowest = {}, torch.inf
        for epoch in range(1, config.epochs + 1):
            self.train()
            for index in track(rng.permutation(len(batches)).tolist(), "Tuning GPT-2"):
                self(batches[index]).mean().backward()
                nn.utils.clip_grad_norm_(tuned.values(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
            self.eval()
            with torch.no_grad():
                loss = torch.cat(list(map(self, _batches(validation, config.batch)))).mean().item()
            logger.info("GPT-2, epoch %d: validation loss %.3f", epoch, loss)
            if loss < lowest:
                best, lowest = copy.deepcopy(tuned), loss
        if not best:
            raise CliptellError("GPT-2's loss is not a number; lower language.learning_rate")
        return {_stored_name(name): p.detach().cpu().contiguous() for name, p in best.items()}


def _batches(captions: Sequence[Tokens], size: int) -> list[list[Tokens]]:
    """Of like length, so that little is padding."""
    ordered = sorted(captions, key=len)
    return [ordered[first : first + size] for first in range(0, len(ordered), size)]


def _stored_name(name: str) -> str:
    layer, _, part = name.rpartition(".")
    return f"{layer}.weight.{part}" if part in ("down", "up") else name


class SyntaxStates:
    """Frozen GPT-2's states for the training captions, worked out once and kept on disk.

    A state depends only on the words before it, and captions begin alike, so they are arranged as
    a prefix tree and each prefix is run once. That halves the arithmetic and the file.
    """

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
            with (folder / _STATES).open("wb") as stream:
                for tree in track(trees, "Running GPT-2 on the captions"):
                    tokens, sees = (torch.from_numpy(part).to(device) for part in _layout(tree))
                    stream.write(model.forward_tree(tokens, sees).half().cpu().numpy().tobytes())

        digest = hashlib.sha256(repr((model.gpt_ids.tolist(), inputs)).encode())
        for name in sorted(tuning):
            digest.update(np.asarray(tuning[name], np.float32).tobytes())
        key = [config.name, identify(*config.source), digest.hexdigest(), _NODES_A_PASS]
        self._path = cached("syntax", key, build) / _STATES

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
