"""From a network's probabilities to one caption a clip, and how far to trust it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cliptell.config import Profile
from cliptell.search import Floats, Hypothesis, Runtime, SearchOptions, beam_search
from cliptell.text.vocabulary import Vocabulary


PRIOR_CALIBRATION = (2.0, 2.0)


@dataclass(frozen=True)
class Draft:
    tokens: tuple[int, ...]
    words: list[str]
    evidence: tuple[float, ...]
    """What its confidence is worked out from."""

    def confidence(self, coefficients: Sequence[float]) -> float:
        return float(0.5 + 0.5 * np.tanh(np.dot(coefficients, (1, *self.evidence)) / 2))


@dataclass(frozen=True, eq=False)
class Composer:
    runtime: Runtime
    vocabulary: Vocabulary
    max_tokens: int
    profile: Profile

    def compose(self, features: Floats) -> list[Draft]:
        options = SearchOptions(self.max_tokens, self.profile.length_reward)
        beams = beam_search(self.runtime.begin(features, self.profile.beam), options)
        return [self._draft(beam[0]) for beam in beams]

    def _draft(self, h: Hypothesis) -> Draft:
        return Draft(
            h.tokens, self.vocabulary.decode(h.tokens), (h.log_probability / len(h.tokens),)
        )
