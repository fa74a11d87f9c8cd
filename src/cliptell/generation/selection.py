"""From a network's probabilities to one caption a clip, and how far to trust it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, takewhile

import numpy as np
from numpy.typing import NDArray

from cliptell.config import ModelConfig, Profile
from cliptell.generation import people
from cliptell.generation.consensus import Consensus, sample_references
from cliptell.generation.decoding import (
    Floats,
    Hypothesis,
    Ids,
    Reward,
    Runtime,
    SearchOptions,
    Tokens,
    beam_search,
    sigmoid,
)
from cliptell.generation.guidance import Guidance
from cliptell.text.vocabulary import START, Vocabulary

PRIOR_CALIBRATION = (1.5, 0.5, 1.0)
"""Where fitting the coefficients of `Draft.confidence` starts."""

_SAMPLE_TOKENS = 20  # later tokens add little to a consensus, and each costs a step for all rows
_REPEAT_PENALTY = 3.0
"""In a guided search, for using a token again; it would otherwise loop on what it expects."""
_PENALTIES_IN_THE_CHOICE = 0.3
_TINY = 1e-4


@dataclass(frozen=True)
class Draft:
    tokens: tuple[int, ...]
    words: list[str]
    evidence: tuple[float, float]
    """The mean log-probability of its tokens, and the logarithm of its expected CIDEr (or 0)."""

    def confidence(self, coefficients: Sequence[float]) -> float:
        return float(sigmoid(np.dot(coefficients, (1, *self.evidence))))


@dataclass(frozen=True, eq=False)
class CaptionSelector:
    """Beam search proposes; with `Profile.samples`, the consensus of samples guides and chooses."""

    runtime: Runtime
    vocabulary: Vocabulary
    config: ModelConfig
    profile: Profile

    def select(self, features: Floats) -> list[Draft]:
        """One caption for each clip of (clips, frames, width) `features`."""
        return [drafts[0] for drafts in self.rank(features)]

    def rank(self, features: Floats) -> list[list[Draft]]:
        """All the captions that were considered for each clip, best first."""
        if not self.profile.samples:
            return [[self._draft(each, None) for each in beam] for beam in self._search(features)]
        references, penalties = self._references(features), self._penalties(features)
        guided = self.profile.guidance
        pools = self._guided(features, references, penalties) if guided else self._search(features)
        return list(map(self._ranked, pools, references, penalties))

    @cached_property
    def _rarity(self) -> Floats:
        return np.array(self.vocabulary.rarity or [1] * len(self.vocabulary), np.float32)

    @cached_property
    def _is_guided(self) -> NDArray[np.bool_]:
        """Only a content word's first piece: a reward for a later one glues it to a wrong word."""
        opening = list(map(self.vocabulary.opens_word, range(len(self.vocabulary))))
        return self.vocabulary.content & np.array(opening)

    @cached_property
    def _guidance(self) -> Guidance:
        tokens, meanings = np.flatnonzero(self._is_guided), self.runtime.meanings
        unknown = np.zeros((len(tokens), 1), np.float32)
        return Guidance(tokens, unknown if meanings is None else meanings[tokens])

    def _search(self, features: Floats, reward: Reward | None = None) -> list[list[Hypothesis]]:
        options = SearchOptions(self.config.max_tokens, self.profile.length_reward)
        return beam_search(self.runtime.begin(features, self.profile.beam), options, reward)

    def _penalties(self, features: Floats) -> Floats:
        """(clips, vocabulary): what a token costs for naming a person where nobody is seen."""
        penalties = np.zeros((len(features), len(self.vocabulary)), np.float32)
        if self.profile.absence and people.can_tell(self.config.encoder):
            nobody = self.profile.absence * people.absence(features)
            penalties[:, self.vocabulary.whole_words(people.WORDS)] = nobody[:, None]
        return penalties

    def _references(self, features: Floats) -> list[Consensus]:
        stepper = self.runtime.begin(features, self.profile.samples)
        length = min(self.config.max_tokens, _SAMPLE_TOKENS)
        references = sample_references(stepper, length, self._rarity)
        share = self.profile.forecast_share
        if share and (forecasts := self.runtime.forecast(features)) is not None:
            for consensus, forecast in zip(references, forecasts, strict=True):
                consensus.mix_in(forecast, self.vocabulary.content, share)
        return references

    def _guided(
        self, features: Floats, references: list[Consensus], penalties: Floats
    ) -> list[list[Hypothesis]]:
        """Each clip's beams, pooled. Left alone, a beam holds variants of one safe sentence."""
        strengths = self.profile.guidance
        # The root gives a rare word that is only possible a chance against a likely, dull one.
        values = [(np.sqrt(r.word_counts) * self._rarity)[self._is_guided] for r in references]
        worth = np.stack([strength * clip for clip in values for strength in strengths])

        def reward(step: Floats, searches: Ids, written: list[Tokens]) -> Floats:
            step = step - penalties[searches // len(strengths)]
            if trigrams := self.vocabulary.trigrams:
                # The hints lift a word wherever it stands, which gives "a man is flying a roof".
                step -= self.profile.trigram_penalty
                for row, tokens in zip(step, written, strict=True):
                    row[trigrams.after((START, *tokens))] += self.profile.trigram_penalty
            scores = self._guidance.reward(worth, step, searches, written)
            for row, plain, tokens in zip(scores, step, written, strict=True):
                said = self._spent(tokens)
                row[said] = plain[said] - _REPEAT_PENALTY
            return scores

        beams = self._search(features.repeat(len(strengths), axis=0), reward)
        firsts = range(0, len(beams), len(strengths))
        return [list(chain(*beams[first : first + len(strengths)])) for first in firsts]

    def _spent(self, tokens: Tokens) -> list[int]:
        """The content words so far, and the later pieces of the last, which others may share."""
        opens = self.vocabulary.opens_word
        words = [token for token in tokens if self._is_guided[token]]
        return [*words, *takewhile(lambda token: not opens(token), reversed(tokens))]

    def _ranked(
        self, pool: list[Hypothesis], consensus: Consensus, penalties: Floats
    ) -> list[Draft]:
        drafts = [self._draft(each, consensus) for each in {h.tokens: h for h in pool}.values()]

        def merit(draft: Draft) -> float:
            return (
                draft.evidence[1]
                + self.profile.specificity * math.log(consensus.information(draft.tokens) + _TINY)
                + self.profile.fluency * draft.evidence[0]
                + self.profile.likelihood * draft.evidence[0] * len(draft.tokens)
                - _PENALTIES_IN_THE_CHOICE * self._paid(draft.tokens, penalties)
            )

        return sorted(drafts, key=merit, reverse=True)

    def _paid(self, tokens: Tokens, penalties: Floats) -> float:
        trigrams = self.vocabulary.trigrams
        unseen = trigrams.unseen((START, *tokens)) if trigrams else 0
        return float(penalties[list(tokens)].sum()) + self.profile.trigram_penalty * unseen

    def _draft(self, hypothesis: Hypothesis, consensus: Consensus | None) -> Draft:
        tokens = hypothesis.tokens
        agreement = math.log(consensus.agreement(tokens) + _TINY) if consensus else 0.0
        evidence = hypothesis.log_probability / len(tokens), agreement
        return Draft(tokens, self.vocabulary.decode(tokens), evidence)
