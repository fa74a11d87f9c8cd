"""Turns a published Whisper checkpoint into the CTranslate2 model that faster-whisper loads.

CTranslate2's own converter needs PyTorch and transformers, which are ten times the size of the
`speech` extra. Its model specification takes NumPy arrays, so the weights are filled in here.
"""

import logging
import re
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from tokenizers import ByteLevelBPETokenizer, Tokenizer

from cliptell.errors import InputError
from cliptell.storage.cache import cached
from cliptell.storage.hub import fetch_folder, fetch_json, identify, read_json
from cliptell.storage.weights import Tensors, fetch_tensors

_log = logging.getLogger(__name__)

_LANGUAGE = re.compile(r"<\|[a-z]{2,3}\|>")


def ctranslate2_folder(model: str) -> Path:
    """The model on disk: converted once into the cache, unless it is in that format already."""
    config = fetch_json(model, None, "config.json")
    if "suppress_ids" in config:
        folder = fetch_folder(model, None, ["*.json", "vocabulary.txt", "model.bin"])
        if not (folder / "tokenizer.json").is_file():  # faster-whisper would fetch another's.
            raise InputError(model, "has no tokenizer.json")
        return folder
    if config.get("model_type") != "whisper":
        raise InputError(model, "is not a Whisper model")
    return cached("whisper", [model, identify(model, None)], lambda out: _convert(model, out))


def _convert(model: str, out: Path) -> None:
    _log.info("Preparing %s for the CPU, which happens once.", model)
    folder = fetch_folder(model, None, ["*.json", "merges.txt"])
    config = read_json(folder / "config.json")
    settings = folder / "generation_config.json"
    generation = read_json(settings) if settings.is_file() else config
    tokenizer = _tokenizer(model, folder)
    tokenizer.save(str(out / "tokenizer.json"))
    weights = fetch_tensors(model, None)

    layers, heads = config["decoder_layers"], config["decoder_attention_heads"]
    spec = WhisperSpec(config["encoder_layers"], config["encoder_attention_heads"], layers, heads)
    _Filler(weights).network(spec)

    ids = tokenizer.get_vocab()
    tokens = sorted(ids, key=ids.__getitem__)
    timestamps = (f"<|{0.02 * n:.2f}|>" for n in range(config["vocab_size"] - len(tokens)))
    spec.register_vocabulary([*tokens, *timestamps])

    later_heads = list(product(range(layers // 2, layers), range(heads)))
    spec.config.alignment_heads = generation.get("alignment_heads", later_heads)
    spec.config.suppress_ids = generation.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = generation.get("begin_suppress_tokens") or []
    spec.config.lang_ids = [ids[token] for token in tokens if _LANGUAGE.fullmatch(token)]
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(out))


def _tokenizer(model: str, folder: Path) -> Any:
    if (folder / "tokenizer.json").is_file():
        return Tokenizer.from_file(str(folder / "tokenizer.json"))
    # transformers 4 saved a fine-tuned model's tokenizer in parts.
    parts = [folder / name for name in ("vocab.json", "merges.txt", "added_tokens.json")]
    if not all(part.is_file() for part in parts):
        raise InputError(model, "has no tokenizer.json: save the processor beside the model")
    tokenizer, added = ByteLevelBPETokenizer(str(parts[0]), str(parts[1])), read_json(parts[2])
    tokenizer.add_special_tokens(sorted(added, key=added.__getitem__))
    return tokenizer


class _Filler:
    """Copies weights, by their names in transformers, into the parts of a specification."""

    def __init__(self, weights: Tensors) -> None:
        self._weights = weights

    def network(self, spec: Any) -> None:
        for name in ("conv1", "conv2"):
            self._linear(getattr(spec.encoder, name), f"encoder.{name}")
        spec.decoder.embeddings.weight = self._read("decoder.embed_tokens.weight")
        spec.decoder.projection.weight = self._read("decoder.embed_tokens.weight")
        for name in ("encoder", "decoder"):
            stack = getattr(spec, name)
            stack.position_encodings.encodings = self._read(f"{name}.embed_positions.weight")
            self._norm(stack.layer_norm, f"{name}.layer_norm")
            for number, layer in enumerate(stack.layer):
                prefix = f"{name}.layers.{number}"
                self._attention(layer.self_attention, f"{prefix}.self_attn", "qkv")
                if name == "decoder":
                    self._attention(layer.attention, f"{prefix}.encoder_attn", "q", "kv")
                self._norm(layer.ffn.layer_norm, f"{prefix}.final_layer_norm")
                self._linear(layer.ffn.linear_0, f"{prefix}.fc1")
                self._linear(layer.ffn.linear_1, f"{prefix}.fc2")

    def _attention(self, spec: Any, name: str, *fused: str) -> None:
        """`fused` says which of the query, key and value projections share a matrix."""
        self._norm(spec.layer_norm, f"{name}_layer_norm")
        for linear, parts in zip(spec.linear[:-1], fused, strict=True):
            self._linear(linear, *(f"{name}.{part}_proj" for part in parts))
        self._linear(spec.linear[-1], f"{name}.out_proj")

    def _linear(self, spec: Any, *names: str) -> None:
        weights = [self._read(f"{name}.weight") for name in names]
        biases = [
            np.zeros(len(weight), np.float32) if "k_proj" in name else self._read(f"{name}.bias")
            for name, weight in zip(names, weights, strict=True)
        ]
        spec.weight, spec.bias = np.concatenate(weights), np.concatenate(biases)

    def _norm(self, spec: Any, name: str) -> None:
        spec.gamma, spec.beta = self._read(f"{name}.weight"), self._read(f"{name}.bias")

    def _read(self, name: str) -> Any:
        return self._weights[f"model.{name}"].copy()  # Quantising writes to it.
