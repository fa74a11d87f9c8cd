"""Token merging (Bolya et al., 2023): patches that look alike go on as one."""

import numpy as np

from cliptell.runtimes.onnx.graph import Value


def merge_tokens(
    x: Value, sizes: Value, looks: Value, tokens: int, count: int
) -> tuple[Value, Value]:
    """Fold the `count` odd tokens that are most like an even one into it.

    `x` is (tokens, width), `sizes` (tokens, 1) counts the patches behind each token, and `looks`
    is compared by cosine. Returns `x` and `sizes`, shorter. Token 0, a class token if there is
    one, stays first and alone.
    """
    g = x.graph
    looks = g.LpNormalization(looks)
    likeness = g.Gemm(looks[1::2], looks[2::2], transB=1)
    partners = g.ArgMax(likeness, axis=1) * 2 + 2
    ranking = g.node("TopK", g.ReduceMax(likeness, [1], keepdims=0), [tokens // 2], outputs=2)[1]
    leaving = ranking[:count] * 2 + 1
    targets = g.Gather(partners, ranking[:count])
    staying = g.Concat(np.arange(0, tokens, 2), ranking[count:] * 2 + 1, axis=0)

    def pooled(values: Value) -> Value:
        sums = g.ScatterND(values, targets, g.Gather(values, leaving), reduction="add")
        return g.Gather(sums, staying)

    merged_sizes = pooled(sizes)
    return pooled(x * sizes) / merged_sizes, merged_sizes
