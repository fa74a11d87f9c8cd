"""SigLIP's text tower, which puts a query in the space of its frame features."""

import logging
import shutil
import string
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from cliptell.cpu import thread_map
from cliptell.errors import InputError, UsageError
from cliptell.onnx.graph import Graph
from cliptell.onnx.int8 import Floats
from cliptell.onnx.layers import Linear
from cliptell.onnx.session import Session
from cliptell.onnx.towers import Tower
from cliptell.storage.cache import cached
from cliptell.storage.hub import fetch_file, identify

logger = logging.getLogger(__name__)

RECIPE = 1
"""Raise it with any change to what the graph computes, so that cached graphs are made again."""

_GRAPH = "text.onnx"
_TOKENIZER = "tokenizer.json"
_END = 1
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class OnnxTextEncoder:
    def __init__(self, folder: Path, threads: int | None) -> None:
        self._session = Session(folder / _GRAPH)
        self._tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
        self._threads = threads

    @property
    def width(self) -> int:
        return self._session.outputs["features"][0]

    def tokenize(self, text: str) -> list[int]:
        """As in SigLIP's training: lower case, no punctuation, cut or padded with end tokens."""
        length = self._session.inputs["tokens"][0]
        # Undecodable bytes of a command line arrive as surrogates, which the tokenizer refuses.
        text = text.encode(errors="ignore").decode().lower().translate(_NO_PUNCTUATION)
        tokens = self._tokenizer.encode(" ".join(text.split()), add_special_tokens=False).ids
        return (tokens[: length - 1] + [_END] * length)[:length]

    def embed(self, texts: Sequence[str]) -> Floats:
        """(texts, width): `pooler_output`, which is not of unit length."""
        inputs = [np.array(self.tokenize(text), np.int64) for text in texts]
        rows = thread_map(lambda ids: self._session(tokens=ids)["features"], inputs, self._threads)
        return np.array(rows, np.float32).reshape(len(texts), self.width)


def load_text_encoder(
    name: str, revision: str | None, *, threads: int | None = None, quantised: bool = False
) -> OnnxTextEncoder:
    """In float32 by default: a search encodes one query, so there is no time worth saving."""

    def build(folder: Path) -> None:
        tower = Tower(name, revision, "text")
        if tower.kind != "siglip" or not tower.supported:
            raise UsageError(f"{name} is not a SigLIP model, so it cannot match text to frames")
        tokenizer = fetch_file(name, revision, _TOKENIZER)
        try:
            Tokenizer.from_file(str(tokenizer))
        except Exception as error:  # tokenizers raises nothing narrower
            raise InputError(tokenizer, f"is not a tokenizer: {error}") from error
        shutil.copyfile(tokenizer, folder / _TOKENIZER)
        logger.info("Preparing the text encoder of %s, once", name)
        _write_graph(folder / _GRAPH, tower, quantised)

    folder = cached(
        "graphs", ["text", RECIPE, identify(name, revision), *["int8"] * quantised], build
    )
    return OnnxTextEncoder(folder, threads)


def _write_graph(path: Path, tower: Tower, quantised: bool) -> None:
    positions = tower["embeddings.position_embedding.weight"]
    head = Linear.read(tower, "head")
    with Graph(path) as g:
        tokens = g.input("tokens", np.int64, len(positions))
        x = g.Gather(tower["embeddings.token_embedding.weight"], tokens) + positions
        for block in tower.blocks():
            x = (block.quantised("row") if quantised else block)(x)
        g.output(features=head(tower.norm("final_layer_norm")(x[-1:])).reshape(len(head.bias)))
