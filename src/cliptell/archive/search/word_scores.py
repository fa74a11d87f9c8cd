"""How well captions and speech match the words of a query."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_ENDING = re.compile(r"(?<=\w\w\w)(?:ing|ed|es|e|(?<!s)s)$")
_FILLER = re.compile(
    "a|an|the|some|is|are|was|were|be|being|there|this|that|it|its|his|her|their|s"
    "|of|in|on|at|to|for|from|with|by|about|into|and|or|as|while"
)
_IRREGULAR = {"men": "man", "women": "woman", "children": "child", "people": "person"}


def terms(text: str) -> frozenset[str]:
    """The words that carry meaning, cut so that "dogs running" equals "a dog runs"."""
    return frozenset(filter(None, map(_stem, _words(text))))


def first_match(text: str, wanted: frozenset[str]) -> float:
    """How far through `text`, from 0 to 1, the first of the `wanted` terms comes."""
    words = _words(text)
    return next((n / len(words) for n, word in enumerate(words) if _stem(word) in wanted), 0.0)


def _words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


@lru_cache(maxsize=2**17)
def _stem(word: str) -> str:
    if _FILLER.fullmatch(word):
        return ""
    return re.sub(r"([^\W\d])\1$", r"\1", _ENDING.sub("", _IRREGULAR.get(word, word)))


@dataclass(frozen=True, eq=False)
class WordIndex:
    """Which terms each of `count` texts holds. A term weighs more the fewer texts have it."""

    count: int
    vocabulary: list[str]
    texts: NDArray[np.int32]
    terms: NDArray[np.int32]
    """Text `texts[n]` holds the term `vocabulary[terms[n]]`."""

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        numbers: dict[str, int] = {}
        known = {
            text: [numbers.setdefault(term, len(numbers)) for term in sorted(terms(text))]
            for text in dict.fromkeys(texts)
        }
        held = [known[text] for text in texts]
        holders = np.repeat(np.arange(len(held), dtype=np.int32), [len(own) for own in held])
        return cls(len(held), list(numbers), holders, np.fromiter(chain(*held), np.int32))

    @classmethod
    def merged(cls, count: int, parts: Iterable[tuple["WordIndex", NDArray[np.intp]]]) -> Self:
        """Each part comes with the new number of each of its texts, or -1 to leave one out."""
        numbers: dict[str, int] = {}
        texts, held = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
        for part, places in parts:
            renamed = [numbers.setdefault(term, len(numbers)) for term in part.vocabulary]
            kept = places[part.texts] >= 0
            texts.append(places[part.texts[kept]].astype(np.int32))
            held.append(np.array(renamed, np.int32)[part.terms[kept]])
        return cls(count, list(numbers), np.concatenate(texts), np.concatenate(held))

    def match(self, query: str, follows: NDArray[np.bool_] | None = None) -> tuple[Scores, Scores]:
        """For each text, its cosine with the query and its share of the query's weight.

        Both run from 0 to 1. Where `follows[n]`, text n + 1 carries on from text n, and counts
        towards its share if it has one of its own.
        """
        shared, carried, total = np.zeros(self.count), np.zeros(self.count), 0.0
        for term in sorted(terms(query)):
            holds = np.zeros(self.count, bool)
            holds[self.texts[self.terms == self._numbers.get(term, -1)]] = True
            weight = float(self._weights(holds.sum())) ** 2
            shared += weight * holds
            if follows is not None:
                carried[:-1] += weight * (holds[1:] & follows[:-1] & ~holds[:-1])
            total += weight
        share = (shared + 0.99 * carried * (shared > 0)) / (total or 1)
        return shared / self._lengths / (total**0.5 or 1), share

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {term: number for number, term in enumerate(self.vocabulary)}

    @cached_property
    def _lengths(self) -> Scores:
        squares = self._weights(np.bincount(self.terms))[self.terms] ** 2
        return np.sqrt(np.bincount(self.texts, squares, self.count)).clip(1e-9)

    def _weights(self, holders: NDArray[np.integer] | np.integer) -> Scores:
        return np.log1p(self.count / (1 + holders))
