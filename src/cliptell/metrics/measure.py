"""The one shape that every metric here has, which is what makes the bootstrap cheap."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cliptell.metrics.ngrams import Floats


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
