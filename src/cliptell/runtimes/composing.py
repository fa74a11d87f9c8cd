"""From a network's probabilities to one caption a clip, and how far to trust it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cliptell.config import Profile
from cliptell.metrics.wording import claims_sound, dangling
from cliptell.runtimes.consensus import Consensus, survey
from cliptell.search import Floats, Hypothesis, Runtime, SearchOptions, beam_search
from cliptell.text.vocabulary import Vocabulary

PRIOR_CALIBRATION = (1.5, 0.5, 1.0)
"""Where fitting the coefficients of `Draft.confidence` starts."""

_SAMPLE_TOKENS = 20  # later tokens add little to a consensus, and each costs a step for all rows
_SOUND_PENALTY = 0.3
"""The model hears nothing, so a caption that claims sound must be a third better to win."""
_TINY = 1e-4


@dataclass(frozen=True)
class Draft:
    tokens: tuple[int, ...]
    words: list[str]
    evidence: tuple[float, float]
    """The mean log-probability of its tokens, and the logarithm of its expected CIDEr (or 0)."""

    def confidence(self, coefficients: Sequence[float]) -> float:
        return 0.5 + 0.5 * math.tanh(np.dot(coefficients, (1, *self.evidence)) / 2)


@dataclass(frozen=True, eq=False)
class Composer:
    """Beam search proposes; with `Profile.samples`, the consensus of samples then chooses."""

    runtime: Runtime
    vocabulary: Vocabulary
    max_tokens: int
    profile: Profile

    def compose(self, features: Floats) -> list[Draft]:
        """`features` is (clips, frames, width)."""
        options = SearchOptions(self.max_tokens, self.profile.length_reward)
        beams = beam_search(self.runtime.begin(features, self.profile.beam), options)
        if not self.profile.samples:
            return [self._draft(beam[0], None) for beam in beams]
        surveys = survey(
            self.runtime.begin(features, self.profile.samples),
            min(self.max_tokens, _SAMPLE_TOKENS),
            np.array(self.vocabulary.rarity or [1] * len(self.vocabulary), np.float32),
        )
        return [self._choose(*pair) for pair in zip(beams, surveys, strict=True)]

    def _choose(self, beam: list[Hypothesis], consensus: Consensus) -> Draft:
        def merit(draft: Draft) -> tuple[bool, float]:
            text, information = " ".join(draft.words), consensus.information(draft.tokens)
            return not dangling(text), (
                draft.evidence[1]
                + self.profile.specificity * math.log(information + _TINY)
                - _SOUND_PENALTY * claims_sound(text)
            )

        return max((self._draft(hypothesis, consensus) for hypothesis in beam), key=merit)

    def _draft(self, hypothesis: Hypothesis, consensus: Consensus | None) -> Draft:
        tokens = hypothesis.tokens
        agreement = math.log(consensus.agreement(tokens) + _TINY) if consensus else 0.0
        evidence = hypothesis.log_probability / len(tokens), agreement
        return Draft(tokens, self.vocabulary.decode(tokens), evidence)
