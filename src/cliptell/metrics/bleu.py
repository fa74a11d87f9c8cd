"""BLEU (Papineni et al., 2002) over a corpus, against the reference that is closest in length."""

from functools import partial

import numpy as np

from cliptell.metrics.bootstrap import Measure
from cliptell.metrics.ngrams import ORDERS, Counts, Floats, Integers, ReferenceCounts

# The field's guards against 0/0. They matter for single clips, where no 4-gram may match.
_ABOVE, _BELOW = 1e-15, 1e-9


def bleu(captions: Counts, references: ReferenceCounts) -> list[Measure]:
    """BLEU-1 to BLEU-4 of one caption for each clip."""
    matches = references.match(captions, np.arange(len(captions.lengths)))
    allowed = np.zeros_like(captions.count)
    np.maximum.at(allowed, matches.in_caption, references.count[matches.in_reference])
    statistics = np.column_stack(
        [
            captions.total(np.minimum(captions.count, allowed)),
            captions.total(captions.count),
            captions.lengths,
            _closest_lengths(captions.lengths, references),
        ]
    )
    return [Measure(statistics, partial(_formula, order + 1)) for order in range(ORDERS)]


def _closest_lengths(lengths: Integers, references: ReferenceCounts) -> Integers:
    """For each clip, its reference length nearest to `lengths`; the shorter of two as near."""
    gaps = np.abs(references.lengths - lengths.repeat(references.sizes))
    scale = references.lengths.max() + 1
    return np.minimum.reduceat(gaps * scale + references.lengths, references.bounds[:-1]) % scale


def _formula(orders: int, sums: Floats) -> Floats:
    matched, written = sums[..., :orders], sums[..., ORDERS : ORDERS + orders]
    precision = ((matched + _ABOVE) / (written + _BELOW)).prod(axis=-1) ** (1 / orders)
    shortfall = (sums[..., -1] + _BELOW) / (sums[..., -2] + _ABOVE)
    return precision * np.exp(1 - np.maximum(shortfall, 1))
