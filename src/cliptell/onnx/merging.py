"""Token merging (Bolya et al., 2023): patches that look alike go on as one."""

import math

import numpy as np
from numpy.typing import NDArray

from cliptell.onnx.graph import Value


def chequered(tokens: int) -> NDArray[np.int64]:
    """An order in which a patch's four neighbours are all of the other parity, so may join it."""
    order, grid = np.arange(tokens), math.isqrt(tokens)
    patches = order[tokens - grid * grid :].reshape(grid, grid)
    if grid % 2 == 0:
        patches[1::2] = patches[1::2, ::-1].copy()
    return order


def merge_tokens(x: Value, sizes: Value, tokens: int, count: int) -> tuple[Value, Value, Value]:
    """Fold the `count` odd tokens that lose least by it into an even one each.

    The loss is Ward's: the squared error of giving all the patches behind two tokens their mean.
    For SigLIP it keeps far more than the paper's cosine of keys.

    `x` is (tokens, width), and `sizes` (tokens, 1) counts the patches behind each token. Returns
    both, shorter, and the new place of each old token. Token 0, a class token if there is one,
    stays first and alone.
    """
    g = x.graph

    def pair_sums(values: Value) -> Value:
        return values[1::2] + values[2::2].transpose(1, 0)

    distances = pair_sums(g.ReduceSumSquare(x, [1])) - g.Gemm(x[1::2], x[2::2], transB=1, alpha=2.0)
    losses = distances / pair_sums(g.Reciprocal(sizes))
    partners = g.ArgMin(losses, axis=1) * 2 + 2
    least = g.ReduceMin(losses, [1], keepdims=0)
    ranking = g.node("TopK", least, [tokens // 2], largest=0, outputs=2)[1]
    leaving = ranking[:count] * 2 + 1
    targets = g.Gather(partners, ranking[:count])
    staying = g.Concat(np.arange(0, tokens, 2), ranking[count:] * 2 + 1, axis=0)

    def pooled(values: Value) -> Value:
        sums = g.ScatterND(values, targets, g.Gather(values, leaving), reduction="add")
        return g.Gather(sums, staying)

    merged_sizes = pooled(sizes)
    places = g.ScatterElements(np.arange(tokens), staying, np.arange(tokens - count))
    places = g.ScatterElements(places, leaving, g.Gather(places, targets.reshape(-1)))
    return pooled(x * sizes) / merged_sizes, merged_sizes, places
