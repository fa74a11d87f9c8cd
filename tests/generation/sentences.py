"""A network that writes a few known sentences with known odds."""

from dataclasses import replace

import numpy as np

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
STUTTER = {"a chef is slicing onions onions": 0.55, "a chef is slicing onions finely": 0.45}
STREET = {"a man is driving a car": 0.7, "a car is driving": 0.3}
CLIPS = [COOKING, DOGS, STUTTER, STREET]
OTHERS = [f"a {who} is talking in the room{n}" for n, who in enumerate(["man", "person"] * 40)]
CORPUS = {str(n): list(each) for n, each in enumerate([*CLIPS, *([text] for text in OTHERS)])}

_WORDS = [set(" ".join(captions).split()) for captions in CORPUS.values()]
_PLAIN = Vocabulary().extended(sorted(set().union(*_WORDS)))
_SPREAD = np.array([max(sum(token in words for words in _WORDS), 1) for token in _PLAIN.tokens])
RARITY = np.log(len(CORPUS) / _SPREAD).astype(np.float32) * (np.arange(len(_PLAIN)) > 3)
VOCABULARY = replace(_PLAIN, rarity=tuple(RARITY.tolist()))


def encode(sentence):
    return (*(VOCABULARY.encode_word(word)[0] for word in sentence.split()), END)


def forecast_of(words):
    return np.float32(30) * np.isin(np.arange(len(VOCABULARY)), encode(words)[:-1])


class Sentences:
    """Both the runtime and its stepper. A clip's features are its number in `CLIPS`."""

    meanings = None

    def __init__(self, numbers=(), copies=1, *, expects=None):
        self.expects = expects
        self.clips, self.copies, self.attention = len(numbers), copies, None
        self.odds = [CLIPS[number] for number in numbers for _ in range(copies)]
        self.prefixes = [()] * len(self.odds)

    def begin(self, features, copies):
        return Sentences(features, copies)

    def forecast(self, features):
        return np.tile(forecast_of(self.expects), (len(features), 1)) if self.expects else None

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
