"""Frames to features, with SigLIP, ViT or DINOv2."""

import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from cliptell.config import EncoderConfig
from cliptell.cpu import thread_map
from cliptell.errors import UsageError
from cliptell.onnx.balance import in_int8
from cliptell.onnx.graph import Graph, Value
from cliptell.onnx.int8 import Floats
from cliptell.onnx.layers import ACTIVATIONS, Block, Linear
from cliptell.onnx.merging import chequered, merge_tokens
from cliptell.onnx.session import Session
from cliptell.onnx.towers import Tower
from cliptell.storage.cache import cached
from cliptell.storage.hub import fetch_json, identify
from cliptell.video.clip import Pixels

logger = logging.getLogger(__name__)

RECIPE = 2
"""Raise it with any change to what the graph computes, so that cached graphs are made again."""

_GRAPH = "vision.onnx"


class OnnxFrameEncoder:
    def __init__(self, session: Session, threads: int | None) -> None:
        self._session = session
        self._threads = threads
        self.size: int = session.inputs["pixels"][0]
        self.width: int = session.outputs["features"][0]

    def embed_frames(self, frames: Pixels) -> Floats:
        """(n, size, size, 3) RGB to (n, width). Each row depends on its own frame alone."""
        rows = thread_map(lambda f: self._session(pixels=f)["features"], frames, self._threads)
        return np.array(rows, np.float32).reshape(len(frames), self.width)


def supports(name: str, revision: str | None) -> bool:
    """Whether `load_frame_encoder` knows this model's architecture."""
    # The default needs no look at its config.json, so our cache alone is enough to run offline.
    return (name, revision) == EncoderConfig().source or Tower(name, revision, "vision").supported


def load_frame_encoder(
    name: str,
    revision: str | None,
    *,
    threads: int | None = None,
    quantised: bool = True,
    merge: int = 0,
    size: int | None = None,
) -> OnnxFrameEncoder:
    """SigLIP's `pooler_output`, or the class token of the others' last hidden state.

    `merge` tokens are dropped in each block. `size` is the frames' side, by default the model's.
    """
    version = identify(name, revision)

    def build(folder: Path) -> None:
        tower = Tower(name, revision, "vision")
        if not tower.supported:
            raise UsageError(f"{name}: the ONNX runtime cannot run this kind of image model")
        logger.info("Preparing %s for the CPU, once", name)
        with Graph(folder / _GRAPH) as g:
            x, tokens = embed_patches(g, tower, size)
            blocks = tower.blocks()
            blocks = in_int8(blocks, version, "tensor") if quantised else blocks
            x, sizes, _ = encode_patches(x, tokens, blocks, lambda left: merge)
            if tower.has_class_token:
                features = tower.norm("layernorm")(x[:1])
            else:
                features = _pool_by_attention(x, sizes, tower)
            g.output(features=features.reshape(tower.config.get("hidden_size", 768)))

    folder = cached("graphs", ["vision", RECIPE, version, quantised, merge, size], build)
    return OnnxFrameEncoder(Session(folder / _GRAPH), threads)


def embed_patches(g: Graph, tower: Tower, size: int | None) -> tuple[Value, int]:
    """The tokens that enter the first block, from the input `pixels`, and their number."""
    if tower.has_class_token:
        layer = "embeddings.patch_embeddings.projection"
        first, positions = np.split(tower["embeddings.position_embeddings"][0], [1])
        first = first + tower["embeddings.cls_token"][0]
    else:
        layer = "embeddings.patch_embedding"
        first, positions = None, tower["embeddings.position_embedding.weight"]
    kernel = tower[f"{layer}.weight"]
    width, patch, native = len(kernel), kernel.shape[-1], math.isqrt(len(positions))
    size = size or native * patch
    grid = size // patch

    processor = fetch_json(*tower.source, "preprocessor_config.json")
    mean, spread = (np.multiply(processor.get(f"image_{n}", 0.5), 255.0) for n in ("mean", "std"))
    pixels = g.input("pixels", np.uint8, size, size, 3)[: grid * patch, : grid * patch]
    rows = pixels.reshape(grid, patch, grid, -1).transpose(0, 2, 1, 3).reshape(grid * grid, -1)
    x = (g.cast(rows, np.float32) - np.resize(mean, 3 * patch * patch)) @ (
        kernel.transpose(0, 2, 3, 1) / spread
    ).reshape(width, -1).T

    table = g.constant(positions + tower[f"{layer}.bias"])
    if grid != native:
        table = table.reshape(native, native, width).transpose(2, 0, 1)
        table = g.Resize(g.Unsqueeze(table, [0]), None, None, [1, width, grid, grid], mode="cubic")
        table = table.reshape(width, -1).transpose(1, 0)
    if first is None:
        return x + table, grid * grid
    return g.Concat(first, x + table, axis=0), grid * grid + 1


def encode_patches(
    x: Value, tokens: int, blocks: Iterator[Block], merge: Callable[[int], int]
) -> tuple[Value, Value, Value]:
    """Run the blocks, each of which merges away `merge(tokens)` of the tokens that are left.

    Returns the last hidden state, the (tokens, 1) patches behind each of its tokens, and the
    token that each patch is now part of.
    """
    g = x.graph
    sizes, emphasis = g.constant(np.ones((tokens, 1))), None
    order = chequered(tokens) if merge(tokens) else np.arange(tokens)
    x, owners = g.Gather(x, order), g.constant(np.argsort(order))
    for block in blocks:
        q, k, v = block.project(x)
        x = x + block.out(block.attend(q, k, v, emphasis))
        if count := min(merge(tokens), (tokens - 1) // 2):
            x, sizes, places = merge_tokens(x, sizes, tokens, count)
            tokens, owners = tokens - count, g.Gather(places, owners)
            emphasis = g.Log(sizes).reshape(-1)  # a token draws attention for all of its patches
        x = x + block.mlp(x)
    return x, sizes, owners


def _pool_by_attention(x: Value, sizes: Value, tower: Tower) -> Value:
    """SigLIP's head. Its one query is fixed, so the tokens need no keys or values of their own."""
    g = x.graph
    x = tower.norm("post_layernorm")(x)
    weight, bias = tower["head.attention.in_proj_weight"], tower["head.attention.in_proj_bias"]
    to_query, to_keys, to_values = weight.reshape(3, tower.heads, -1, weight.shape[1])
    query_bias, _, value_bias = bias.reshape(3, tower.heads, -1)
    query = to_query @ tower["head.probe"][0, 0] + query_bias
    to_scores = np.einsum("hd,hdw->wh", query / math.sqrt(query.shape[1]), to_keys)

    shares = g.Softmax((x @ to_scores + g.Log(sizes)).transpose(1, 0))
    values = g.Unsqueeze(shares @ x, [1]) @ to_values.transpose(0, 2, 1)
    x = Linear.read(tower, "head.attention.out_proj")(values.reshape(1, -1) + value_bias.ravel())
    hidden = Linear.read(tower, "head.mlp.fc1")(tower.norm("head.layernorm")(x))
    return x + Linear.read(tower, "head.mlp.fc2")(ACTIVATIONS[tower.activation](hidden))
