"""How well a segment's frames match queries. The constants were chosen on validation clips."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

Floats = NDArray[np.float32]

PRIOR = Path(__file__).with_name("query_prior.safetensors")
"""The mean of ordinary queries' embeddings, and their main axes scaled by their deviation."""

_PEAK_SHARE = 0.3
_PEAK_TEMPERATURE = 0.01
_MEAN_PENALTY = 0.75
_SPREAD_PENALTY = 1.5


def unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


class PictureMatcher:
    def __init__(self, queries: Floats, encoder: str) -> None:
        """`queries` is (queries, width), from the text tower of `encoder`."""
        self._queries = unit(queries)
        self._prior: tuple[Floats, Floats] | None = None
        with safe_open(PRIOR, "np") as prior:
            if prior.metadata()["encoder"] == encoder:
                mean, axes = (prior.get_tensor(name) for name in ("mean", "axes"))
                self._prior = mean.astype(np.float32), axes.astype(np.float32)

    def match(self, frames: Floats) -> tuple[Floats, NDArray[np.intp]]:
        """For each query, the score of these (frames, width) unit vectors, and the best frame.

        The mean frame says what the segment is about; a soft maximum finds what only passes by.
        """
        gist = unit(frames.mean(axis=0))
        each = self._queries @ frames.T
        top = each.max(axis=1)
        weights = np.exp((each - top[:, None]) / _PEAK_TEMPERATURE)
        peak = top + _PEAK_TEMPERATURE * np.log(weights.mean(axis=1))
        scores = (1 - _PEAK_SHARE) * (self._queries @ gist) + _PEAK_SHARE * peak
        return scores - self._hubness(gist), each.argmax(axis=1)

    def _hubness(self, gist: Floats) -> float:
        """Some pictures score well on any query, and would crowd out the right one."""
        if self._prior is None:
            return 0.0
        mean, axes = self._prior
        return float(_MEAN_PENALTY * (mean @ gist) + _SPREAD_PENALTY * np.linalg.norm(axes @ gist))
