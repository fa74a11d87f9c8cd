"""Consensus decoding, over a network that writes a few known sentences with known odds."""

from dataclasses import replace

import numpy as np
import pytest

from cliptell.config import Profile
from cliptell.metrics import CiderD
from cliptell.runtimes.composing import Composer
from cliptell.runtimes.consensus import survey
from cliptell.text.vocabulary import END, PAD, START, Vocabulary

COOKING = {
    "a person is talking": 0.22,
    "a woman is slicing an onion": 0.2,
    "a woman is slicing a red onion": 0.16,
    "a woman is cutting an onion": 0.15,
    "the woman is slicing an onion in the kitchen": 0.14,
    "a chef is slicing an onion": 0.13,
}
DOGS = {"a dog is running": 0.5, "two dogs run in the snow": 0.3, "a dog runs in the snow": 0.2}
CLIPS = [COOKING, DOGS]
OTHERS = [f"a {who} is talking in the room{n}" for n, who in enumerate(["man", "person"] * 40)]
CORPUS = {str(n): list(each) for n, each in enumerate([*CLIPS, *([text] for text in OTHERS)])}

_WORDS = [set(" ".join(captions).split()) for captions in CORPUS.values()]
_PLAIN = Vocabulary().extended(sorted(set().union(*_WORDS)))
_SPREAD = np.array([max(sum(token in words for words in _WORDS), 1) for token in _PLAIN.tokens])
RARITY = np.log(len(CORPUS) / _SPREAD).astype(np.float32) * (np.arange(len(_PLAIN)) > 3)
VOCABULARY = replace(_PLAIN, rarity=tuple(RARITY.tolist()))


def encode(sentence):
    return (*(VOCABULARY.encode_word(word)[0] for word in sentence.split()), END)


class Sentences:
    """Both the runtime and its stepper. A clip's features are its number in `CLIPS`."""

    def __init__(self, numbers=(), copies=1):
        self.clips, self.copies, self.attention = len(numbers), copies, None
        self.odds = [CLIPS[number] for number in numbers for _ in range(copies)]
        self.prefixes = [()] * len(self.odds)

    def begin(self, features, copies):
        return Sentences(features, copies)

    def advance(self, tokens, parents):
        self.prefixes = [
            self.prefixes[parent] + (token,) * (token not in (START, PAD))
            for parent, token in zip(parents, tokens.tolist(), strict=True)
        ]
        weights = np.full((len(tokens), len(VOCABULARY)), 1e-9)
        for row, prefix, odds in zip(weights, self.prefixes, self.odds, strict=True):
            for sentence, probability in odds.items():
                if (whole := encode(sentence))[:-1][: len(prefix)] == prefix:
                    row[whole[len(prefix)]] += probability
        return np.log(weights / weights.sum(1, keepdims=True)).astype(np.float32)


def compose(numbers, **profile):
    return Composer(Sentences(), VOCABULARY, 12, Profile(beam=6, **profile)).compose(numbers)


def test_agreement_tracks_the_expected_cider_d():
    (consensus,) = survey(Sentences([0], 32), 12, RARITY)
    cider = CiderD({text: [text] for text in COOKING}, idf_from=CORPUS)
    candidates = [*COOKING, *DOGS, "a woman", "a woman is talking", "a chef is cutting a red onion"]
    expected = [
        sum(p * cider.score(text, each) for text, p in COOKING.items()) for each in candidates
    ]
    estimated = [consensus.agreement(encode(each)) for each in candidates]
    assert np.argmax(estimated) == np.argmax(expected)
    np.testing.assert_allclose(estimated[1:], expected[1:], rtol=0.1, atol=0.3)
    # The first has only common words, and is deliberately given less than its CIDEr-D.
    assert estimated[0] < expected[0] / 2


def test_word_counts_are_the_expected_ones():
    (consensus,) = survey(Sentences([0], 64), 12, RARITY)
    for word in ("a", "onion", "talking", "dog"):
        expected = sum(p * text.split().count(word) for text, p in COOKING.items())
        assert consensus.word_counts[encode(word)[0]] == pytest.approx(expected, abs=0.05)


def test_consensus_prefers_what_most_would_say_to_the_likeliest_sentence():
    assert " ".join(compose([0])[0].words) == "a person is talking"
    assert " ".join(compose([0], samples=16)[0].words) == "a woman is slicing an onion"


@pytest.mark.parametrize("samples", [1, 5, 32])
def test_a_clips_consensus_is_independent_of_its_batch(samples):
    profile = {"samples": samples, "specificity": 0.5}
    numbers = [1, 0, 0, 1, 1]
    assert compose(numbers, **profile) == [compose([n], **profile)[0] for n in numbers]
