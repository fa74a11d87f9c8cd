"""Scores as sums over clips, and how far they move when clips are redrawn (Koehn, 2004)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cliptell.metrics.ngrams import Floats

RESAMPLES = 1000
_SEED = 0
_AT_ONCE = 50


@dataclass(frozen=True, eq=False)
class Measure:
    """Statistics that add up over clips, and the formula from their sums to a score."""

    statistics: Floats
    """(clips, width)."""
    formula: Callable[[Floats], Floats]
    """From (..., width) sums to (...) scores, on a scale where 0.5 is "50"."""

    @classmethod
    def mean(cls, values: ArrayLike) -> "Measure":
        """The plain mean of one value for each clip."""
        column = np.asarray(values, dtype=np.float64)
        return cls(np.column_stack([column, np.ones_like(column)]), _ratio)

    def overall(self) -> float:
        return 100 * float(self.formula(self.statistics.sum(axis=0)))

    def per_clip(self) -> Floats:
        return 100 * self.formula(self.statistics)

    def resampled(self, draws: Floats) -> Floats:
        """The score of each resample, from (resamples, clips) counts of each clip's draws."""
        return 100 * self.formula(draws @ self.statistics)


def _ratio(sums: Floats) -> Floats:
    return sums[..., 0] / sums[..., 1]


def resample(measures: Mapping[str, Measure], clips: int) -> dict[str, Floats]:
    """Each measure on the same `RESAMPLES` draws with replacement.

    The draws depend on `clips` alone, so two systems' results pair up one to one.
    """
    rng = np.random.default_rng(_SEED)
    parts: dict[str, list[Floats]] = {name: [] for name in measures}
    for _ in range(RESAMPLES // _AT_ONCE):
        picks = rng.integers(clips, size=(_AT_ONCE, clips))
        draws = np.array([np.bincount(row, minlength=clips) for row in picks], dtype=np.float64)
        for name, measure in measures.items():
            parts[name].append(measure.resampled(draws))
    return {name: np.concatenate(scores) for name, scores in parts.items()}


def interval(samples: Floats) -> tuple[float, float]:
    """The middle 95%."""
    low, high = np.percentile(samples, [2.5, 97.5])
    return float(low), float(high)


def p_value(differences: Floats, clips: int) -> float:
    """Two-sided: twice the share of resamples that fall on the rarer side of zero, or on it."""
    rarer = min(np.count_nonzero(differences <= 0), np.count_nonzero(differences >= 0))
    # A handful of clips all favour one side by chance far more often than resampling them shows.
    by_chance = 0.5**clips
    return min(1.0, 2 * max((int(rarer) + 1) / (len(differences) + 1), by_chance))
