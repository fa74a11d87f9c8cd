"""Which captions a model learns from, how much each counts, and their tokens."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from tokenizers import Tokenizer

from cliptell.annotations import Example
from cliptell.config import ModelConfig, SyntaxConfig, TextConfig
from cliptell.errors import InputError
from cliptell.metrics import CiderD
from cliptell.storage.hub import fetch_file
from cliptell.text.sentences import split_words
from cliptell.text.trigrams import Trigrams
from cliptell.text.vocabulary import END, MARKERS, START, UNKNOWN, Speller, Vocabulary

_FEWEST_KEPT = 3

Bag = Counter[int]
"""How many of a clip's captions use each token that may name something."""


@dataclass(frozen=True, slots=True)
class Caption:
    tokens: tuple[int, ...]
    """With the start and the end."""
    weight: float = 1.0


def _bpe(syntax: SyntaxConfig) -> tuple[Speller, Vocabulary]:
    """How GPT-2 spells words, and a vocabulary of the markers alone.

    Every word is spelt with a space before it, the first too, so it has one spelling.
    """
    path = fetch_file(*syntax.source, "tokenizer.json")
    tokenizer = Tokenizer.from_file(str(path))
    if (boundary := tokenizer.token_to_id("<|endoftext|>")) is None:
        raise InputError(path, "not a GPT-2 tokenizer: it has no <|endoftext|>")

    @cache
    def spell(word: str) -> Sequence[tuple[str, int]]:
        encoding = tokenizer.encode(f" {word}", add_special_tokens=False)
        return tuple(zip(encoding.tokens, encoding.ids, strict=True))

    # GPT-2 has one id for start and end, and none for padding. An unknown word is "something".
    return spell, Vocabulary(gpt_ids=(boundary, boundary, boundary, spell("something")[0][1]))


class Tokeniser:
    """Builds the vocabulary of the training captions, or extends `known` with their new words."""

    def __init__(
        self, config: ModelConfig, examples: Sequence[Example], known: Vocabulary | None = None
    ) -> None:
        self._config = config
        spell, empty = _bpe(config.syntax) if config.family.subwords else (None, Vocabulary())
        self.words = _frequent_words(config.text, examples)
        # A base model without trigrams would have all that it knows count as unseen.
        wanted = any(each.samples and each.trigram_penalty for each in config.profiles.values())
        with_trigrams = bool(known.trigrams) if known else wanted
        known = known or empty
        extended = known.extended(self.words, spell)
        self._tokens = {word: extended.encode_word(word, spell) for word in self.words}
        # A small set cannot tell rare from common, so known tokens keep theirs, and new ones,
        # which a large set lacked, count as rare.
        rarity = known.rarity or self._rarity(examples, len(extended))
        rarity += (max(rarity),) * (len(extended) - len(rarity))
        captions = (self.encode(text) for example in examples for text in example.captions)
        trigrams = Trigrams.of(captions, known.trigrams) if with_trigrams else None
        self.vocabulary = replace(extended, rarity=rarity, trigrams=trigrams)

    def tokens_of(self, word: str) -> list[int]:
        return self._tokens.get(word, [UNKNOWN])

    def encode(self, caption: str) -> tuple[int, ...]:
        """The end survives truncation."""
        text = self._config.text
        words = split_words(caption, keep_punctuation=text.keep_punctuation)[: text.max_words]
        tokens = [token for word in words for token in self.tokens_of(word)]
        return (START, *tokens[: self._config.max_tokens - 1], END)

    def bag(self, example: Example) -> Bag:
        tokens = (token for caption in example.captions for token in set(self.encode(caption)))
        return Counter(token for token in tokens if self.vocabulary.content[token])

    def _rarity(self, examples: Sequence[Example], size: int) -> tuple[float, ...]:
        clips = np.zeros(size)
        for example in examples:
            words = set(split_words(" ".join(example.captions), keep_punctuation=True))
            clips[[token for word in words for token in self.tokens_of(word)]] += 1
        rarity = np.log((len(examples) + 2) / (clips + 1)).round(2)
        rarity[: len(MARKERS)] = 0
        return tuple(rarity.tolist())


def _frequent_words(text: TextConfig, examples: Iterable[Example]) -> list[str]:
    counts: Counter[str] = Counter()
    spread: Counter[str] = Counter()
    for example in examples:
        words = split_words(" ".join(example.captions), keep_punctuation=text.keep_punctuation)
        counts.update(words)
        spread.update(set(words))
    # Spread alone would rank a typo above a word that everyone uses of one clip.
    ranked = sorted(counts, key=lambda word: (-counts[word] * spread[word], word))
    return [word for word in ranked if counts[word] >= text.min_count][: text.vocabulary_limit]


def choose_captions(
    examples: Sequence[Example], tokeniser: Tokeniser, share: float, power: float
) -> list[list[Caption]]:
    """For each clip, the `share` of its captions that agree most with the rest, weighted.

    CIDEr-D weighs words by rarity, so a caption scores well by being both right and specific.
    Learning from those, rather than from the average, is what keeps a model from the safe sentence.
    """
    if share == 1 and power == 0:
        return [[Caption(tokeniser.encode(text)) for text in e.captions] for e in examples]
    chosen = []
    for example, agreement in zip(examples, agreements(examples), strict=True):
        keep = max(_FEWEST_KEPT, math.ceil(share * len(agreement)))
        best = np.argsort(-agreement, kind="stable")[:keep]
        weights = (agreement[best] + 0.01) ** power
        chosen.append(
            [
                Caption(tokeniser.encode(example.captions[index]), float(weight))
                for index, weight in zip(best, weights / weights.mean(), strict=True)
            ]
        )
    return chosen


def agreements(examples: Sequence[Example]) -> Iterable[np.ndarray]:
    """Each caption's CIDEr-D against the different captions of its clip."""
    if len(examples) < 2:
        yield from (np.ones(len(example.captions)) for example in examples)
        return
    # Annotations repeat some captions word for word, which is not agreement.
    distinct = {str(n): tuple(dict.fromkeys(e.captions)) for n, e in enumerate(examples)}
    cider = CiderD(distinct)
    for (clip, others), example in zip(distinct.items(), examples, strict=True):
        scores = cider.score_many([clip] * len(example.captions), example.captions)
        own = np.array([min(len(split_words(text)), 4) * 2.5 for text in example.captions])
        yield np.maximum(scores * len(others) - own, 0) / max(len(others) - 1, 1)


def word_uses(example: Example) -> Counter[str]:
    """How many of the clip's captions use each word."""
    return Counter(word for caption in example.captions for word in set(split_words(caption)))


def word_counts(examples: Sequence[Example], words: Sequence[str]) -> np.ndarray:
    """(examples, words), of `word_uses`."""
    columns = {word: column for column, word in enumerate(words)}
    counts = np.zeros((len(examples), len(words)), np.float32)
    for row, example in zip(counts, examples, strict=True):
        for word, count in word_uses(example).items():
            if word in columns:
                row[columns[word]] = count
    return counts
