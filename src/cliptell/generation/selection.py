"""From a network's probabilities to one caption a clip, and how far to trust it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cliptell.config import Profile
from cliptell.generation.consensus import Consensus, sample_references
from cliptell.generation.decoding import (
    Floats,
    Guide,
    Hypothesis,
    Runtime,
    SearchOptions,
    beam_search,
)
from cliptell.metrics.wording import claims_sound, dangling
from cliptell.text.sentences import FUNCTION_WORDS
from cliptell.text.vocabulary import Vocabulary

PRIOR_CALIBRATION = (1.5, 0.5, 1.0)
"""Where fitting the coefficients of `Draft.confidence` starts."""

_SAMPLE_TOKENS = 20  # later tokens add little to a consensus, and each costs a step for all rows
_SOUND_PENALTY = 0.7
"""The model hears nothing, so a caption that claims sound must be twice as good to win."""
_REPEAT_PENALTY = 3.0
"""In a guided search, for using a token again; it would otherwise loop on what it expects."""
_ECHO_PENALTY, _ENDING = 0.5, re.compile("(?:ing|ed|es|s|e)$")
_MOST_SURPRISING = -9.0
"""A floor on a token's log-probability, or GPT-2 would veto the words that a user has taught."""
_TINY = 1e-4


@dataclass(frozen=True)
class Draft:
    tokens: tuple[int, ...]
    words: list[str]
    evidence: tuple[float, float]
    """The mean log-probability of its tokens, and the logarithm of its expected CIDEr (or 0).
    For `d2-vl`: its whole log-probability, and its cosine to the frames."""

    def confidence(self, coefficients: Sequence[float]) -> float:
        return 0.5 + 0.5 * math.tanh(np.dot(coefficients, (1, *self.evidence)) / 2)


@dataclass(frozen=True, eq=False)
class CaptionSelector:
    """Beam search proposes; with `Profile.samples`, the consensus of samples guides and chooses."""

    runtime: Runtime
    vocabulary: Vocabulary
    max_tokens: int
    profile: Profile

    def select(self, features: Floats) -> list[Draft]:
        """One caption for each clip of (clips, frames, width) `features`."""
        return [drafts[0] for drafts in self.rank(features)]

    def rank(self, features: Floats) -> list[list[Draft]]:
        """All the captions that were considered for each clip, best first."""
        if not self.profile.samples:
            return [[self._draft(each, None) for each in beam] for beam in self._search(features)]
        references = self._references(features)
        guided = self.profile.guidance
        pools = self._guided(features, references) if guided else self._search(features)
        return [self._ranked(*pair) for pair in zip(pools, references, strict=True)]

    @cached_property
    def _rarity(self) -> Floats:
        return np.array(self.vocabulary.rarity or [1] * len(self.vocabulary), np.float32)

    @cached_property
    def _guided_tokens(self) -> NDArray[np.bool_]:
        """Only a word's first piece: a reward for a later one glues it to the wrong word."""
        opening = list(map(self.vocabulary.opens_word, range(len(self.vocabulary))))
        return self.vocabulary.content & np.array(opening)

    def _search(self, features: Floats, guide: Guide | None = None) -> list[list[Hypothesis]]:
        options = SearchOptions(self.max_tokens, self.profile.length_reward)
        return beam_search(self.runtime.begin(features, self.profile.beam), options, guide)

    def _references(self, features: Floats) -> list[Consensus]:
        stepper = self.runtime.begin(features, self.profile.samples)
        references = sample_references(stepper, min(self.max_tokens, _SAMPLE_TOKENS), self._rarity)
        share = self.profile.forecast_share
        if share and (forecasts := self.runtime.forecast(features)) is not None:
            for consensus, forecast in zip(references, forecasts, strict=True):
                consensus.mix_in(forecast, self.vocabulary.content, share)
        return references

    def _guided(self, features: Floats, references: list[Consensus]) -> list[list[Hypothesis]]:
        """Each clip's beams, pooled. Left alone, a beam holds variants of one safe sentence."""
        strengths, guided = self.profile.guidance, self._guided_tokens
        # The root gives a rare word that is only possible a chance against a likely, dull one.
        worth = [np.sqrt(each.word_counts) * self._rarity * guided for each in references]
        guide = Guide(
            first_use=np.stack([strength * clip for clip in worth for strength in strengths]),
            later_use=np.float32(-_REPEAT_PENALTY) * guided,
        )
        beams = self._search(features.repeat(len(strengths), axis=0), guide)
        return [
            [hypothesis for beam in beams[first : first + len(strengths)] for hypothesis in beam]
            for first in range(0, len(beams), len(strengths))
        ]

    def _ranked(self, pool: list[Hypothesis], consensus: Consensus) -> list[Draft]:
        drafts = [self._draft(each, consensus) for each in {h.tokens: h for h in pool}.values()]

        def merit(draft: Draft, fluency: float) -> tuple[bool, float]:
            text, information = " ".join(draft.words), consensus.information(draft.tokens)
            return not dangling(text), (
                draft.evidence[1]
                + self.profile.specificity * math.log(information + _TINY)
                + self.profile.fluency * fluency
                - _SOUND_PENALTY * claims_sound(text)
                - _ECHO_PENALTY * _echoes(draft.words)
            )

        merits = list(map(merit, drafts, self._fluencies(drafts)))
        return [drafts[i] for i in sorted(range(len(drafts)), key=merits.__getitem__, reverse=True)]

    def _fluencies(self, drafts: list[Draft]) -> list[float]:
        """Mean log-probabilities: GPT-2's, which knows more English, or else the decoder's."""
        if self.profile.fluency and (
            read := self.runtime.score_with_language_model([d.tokens for d in drafts])
        ):
            return [float(np.maximum(each, _MOST_SURPRISING).mean()) for each in read]
        return [draft.evidence[0] for draft in drafts]

    def _draft(self, hypothesis: Hypothesis, consensus: Consensus | None) -> Draft:
        tokens = hypothesis.tokens
        agreement = math.log(consensus.agreement(tokens) + _TINY) if consensus else 0.0
        evidence = hypothesis.log_probability / len(tokens), agreement
        return Draft(tokens, self.vocabulary.decode(tokens), evidence)


def _echoes(words: list[str]) -> int:
    """How many words say an earlier one again, as in "peeling a potato potatoes"."""
    stems = [_ENDING.sub("", word) for word in words if word not in FUNCTION_WORDS]
    return len(stems) - len(set(stems))
