"""Consensus (minimum Bayes risk) decoding: what would people probably write about this clip?

The likeliest sentence is short and safe. A better caption is the one that agrees most, by CIDEr,
with all the sentences that the model finds plausible. Those are known through samples. Every
sampling step also yields a whole distribution for the next token, and counting those rather than
the one token drawn makes a dozen samples as steady as many more.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cliptell.generation.decoding import Floats, Hypothesis, Ids, Stepper, sample
from cliptell.text.vocabulary import END

Gram = tuple[int, ...]

_ORDERS = (1, 2, 3, 4)
_LENGTH_SIGMA = 6.0  # CIDEr-D's
# A phrase is about as rare as its words together, each step adding a little, up to being unique.
_RARITY_OF_A_JOIN, _RAREST = 0.6, 8.0
_ENOUGH_ENDED = 0.8  # the last few samples ramble, and each of their tokens costs a whole step
_FAINT = 1e-3  # an expected count below which samples tell too little to divide by


class Consensus:
    """One clip's samples. `steps` is (length, samples, vocabulary): their probabilities."""

    def __init__(self, samples: Sequence[Hypothesis], steps: Floats, rarity: Floats) -> None:
        self._steps, self._rarity = steps, rarity.tolist()
        sentences = [_without_end(each.tokens) for each in samples]
        self._lengths = np.array([len(sentence) for sentence in sentences])
        self._shares = {
            order: np.array([1 / max(self._norm(each, order), _RAREST / 2) for each in sentences])
            / len(samples)
            for order in _ORDERS
        }
        self._places: dict[Gram, list[tuple[int, int]]] = defaultdict(list)
        for copy, each in enumerate(samples):
            for end in range(len(each.tokens)):
                for start in range(max(0, end - len(_ORDERS) + 1), end + 1):
                    self._places[each.tokens[start:end]].append((end, copy))
        self._known: dict[Gram, float] = {}
        positions, copies = zip(*self._places[()], strict=True)
        self.word_counts: Floats = steps[positions, copies].sum(axis=0) / len(samples)
        """(vocabulary,): how often a caption of this clip is expected to use each token."""
        self._lifts = [1.0] * len(rarity)

    def mix_in(self, forecast: Floats, content: NDArray[np.bool_], share: float) -> None:
        """Give the logits of a `forecast` a `share` in how the `content` tokens are expected.

        The samples still say how words join; a phrase becomes likelier as its words do.
        """
        sampled = self.word_counts[content]
        odds = np.exp(forecast[content] - forecast[content].max(initial=-np.inf))
        counts = self.word_counts.copy()
        counts[content] = (1 - share) * sampled + share * sampled.sum() * odds / odds.sum()
        self._lifts = ((counts + _FAINT) / (self.word_counts + _FAINT)).tolist()
        self.word_counts = counts
        self._known.clear()

    def agreement(self, tokens: Gram) -> float:
        """The expected CIDEr-D of `tokens`, on a scale where 0.5 is "50"."""
        sentence, total = _without_end(tokens), 0.0
        for order in _ORDERS:
            if grams := set(_grams(sentence, order)):
                shared = sum(self._weight(gram) ** 2 * self._expected(gram) for gram in grams)
                total += shared / max(self._norm(sentence, order), _RAREST / 2)
        gaps = (self._lengths - len(sentence)) / _LENGTH_SIGMA
        return 10 * total / len(_ORDERS) * float(np.exp(-(gaps**2) / 2).mean())

    def information(self, tokens: Gram) -> float:
        """How much of what is rare and likely here `tokens` name."""
        return sum(self._rarity[token] * float(self.word_counts[token]) for token in set(tokens))

    def _expected(self, gram: Gram) -> float:
        """Its expected count in a sample, over that sample's norm."""
        if gram not in self._known:
            self._known[gram] = 0.0
            if places := self._places.get(gram[:-1]):
                positions, copies = np.array(places).T
                shares = self._shares[len(gram)][copies]
                sampled = float(self._steps[positions, copies, gram[-1]] @ shares)
                self._known[gram] = sampled * math.prod(self._lifts[token] for token in gram)
        return self._known[gram]

    def _weight(self, gram: Gram) -> float:
        rarity = sum(self._rarity[token] for token in gram)
        return min(rarity + _RARITY_OF_A_JOIN * (len(gram) - 1), _RAREST)

    def _norm(self, sentence: Gram, order: int) -> float:
        grams = _grams(sentence, order)
        return sum(self._weight(gram) ** 2 * grams.count(gram) for gram in grams) ** 0.5


def sample_references(stepper: Stepper, max_tokens: int, rarity: Floats) -> list[Consensus]:
    """Sample each clip, with the same draws for all, so that a caption is reproducible."""
    copies, recorder = stepper.copies, _Recorder(stepper)
    rng = np.random.RandomState(0)  # whose stream NumPy promises never to change
    draws = np.stack([(rng.permutation(copies) + 0.5) / copies for _ in range(max_tokens)], axis=1)
    samples = sample(
        recorder, np.tile(draws, (stepper.clips, 1)), spread=True, enough=_ENOUGH_ENDED
    )
    steps = np.stack(recorder.steps)
    return [
        Consensus(drawn, steps[:, clip * copies : (clip + 1) * copies], rarity)
        for clip, drawn in enumerate(samples)
    ]


class _Recorder:
    def __init__(self, stepper: Stepper) -> None:
        self.clips, self.copies, self.attention = stepper.clips, stepper.copies, stepper.attention
        self._stepper = stepper
        self.steps: list[Floats] = []

    def advance(self, tokens: Ids, parents: Ids) -> Floats:
        log_probabilities = self._stepper.advance(tokens, parents)
        self.steps.append(np.exp(log_probabilities))
        return log_probabilities


def _without_end(tokens: Gram) -> Gram:
    return tokens[:-1] if tokens[-1:] == (END,) else tokens


def _grams(sentence: Gram, order: int) -> list[Gram]:
    return [sentence[start : start + order] for start in range(len(sentence) - order + 1)]
