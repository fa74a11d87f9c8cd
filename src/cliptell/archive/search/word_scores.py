"""How well captions match the words of a query."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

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
    words = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    stems = (_ENDING.sub("", _IRREGULAR.get(w, w)) for w in words if not _FILLER.fullmatch(w))
    return frozenset(re.sub(r"([^\W\d])\1$", r"\1", stem) for stem in stems)


class CaptionIndex:
    """Cosine similarity of sets of terms, each weighted by its rarity among these captions."""

    def __init__(self, captions: Sequence[str]) -> None:
        distinct = {caption: terms(caption) for caption in set(captions)}
        self._count = len(captions)
        self._holders: dict[str, list[int]] = defaultdict(list)
        for place, caption in enumerate(captions):
            for term in distinct[caption]:
                self._holders[term].append(place)
        squares = np.zeros(self._count)
        for term in sorted(self._holders):
            squares[self._holders[term]] += self._weight(term) ** 2
        self._lengths = np.sqrt(squares).clip(1e-9)

    def match(self, query: str) -> NDArray[np.float64]:
        """(captions,), from 0 for no term in common to 1 for the same terms."""
        weights = {term: self._weight(term) for term in sorted(terms(query))}
        scores = np.zeros(self._count)
        for term, weight in weights.items():
            scores[self._holders.get(term, [])] += weight**2
        return scores / self._lengths / (math.hypot(*weights.values()) or 1)

    def _weight(self, term: str) -> float:
        return math.log(1 + self._count / (1 + len(self._holders.get(term, ()))))
