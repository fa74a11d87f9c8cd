"""SmolVLM's image encoder: one square picture to the tokens that its language model reads."""

import logging
import math
from pathlib import Path

from cliptell.onnx.balance import in_int8
from cliptell.onnx.graph import Graph, Value
from cliptell.onnx.int8 import Floats
from cliptell.onnx.layers import Linear
from cliptell.onnx.session import Session
from cliptell.onnx.towers import Tower
from cliptell.onnx.vision import embed_patches, encode_patches
from cliptell.storage.cache import cached
from cliptell.storage.hub import fetch_json, identify
from cliptell.storage.weights import fetch_tensors
from cliptell.video.clip import Pixels

logger = logging.getLogger(__name__)

RECIPE = 2
"""Raise it with any change to what the graph computes, so that cached graphs are made again."""

_GRAPH = "image.onnx"


class ImageEncoder:
    """Each block merges away the share `merge` of its tokens; at the end a patch takes its token's
    state, so the language model still sees the whole grid."""

    def __init__(
        self, name: str, revision: str | None, *, merge: float = 0.0, quantised: bool = True
    ) -> None:
        version = identify(name, revision)

        def build(folder: Path) -> None:
            logger.info("Preparing the image encoder of %s for the CPU, once", name)
            tower = Tower(name, revision, "vision")
            blocks = in_int8(tower.blocks(), version, "tensor") if quantised else tower.blocks()
            with Graph(folder / _GRAPH) as g:
                x, patches = embed_patches(g, tower, None)
                x, _, owners = encode_patches(x, patches, blocks, lambda left: int(left * merge))
                x = g.Gather(tower.norm("post_layernorm")(x), owners)
                g.output(tokens=_connect(x, patches, tower))

        folder = cached("graphs", ["image", RECIPE, version, quantised, merge], build)
        self._session = Session(folder / _GRAPH)

    @property
    def size(self) -> int:
        return self._session.inputs["pixels"][0]

    def __call__(self, picture: Pixels) -> Floats:
        """(size, size, 3) RGB to (tokens, the language model's width), on one core."""
        return self._session(pixels=picture)["tokens"]


def _connect(x: Value, patches: int, tower: Tower) -> Value:
    """The pixel shuffle, which lays each square of patches side by side, and the projection."""
    factor = fetch_json(*tower.source, "config.json").get("scale_factor", 2)
    side = math.isqrt(patches) // factor
    squares = x.reshape(side, factor, side, -1).transpose(0, 2, 1, 3).reshape(side * side, -1)
    name = "model.connector.modality_projection.proj"
    return Linear.read(fetch_tensors(*tower.source), name, biased=False)(squares)
