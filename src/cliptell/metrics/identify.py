"""How often a caption picks out its own clip. CIDEr rewards a safe sentence; this does not."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, count, pairwise

import numpy as np
from numpy.typing import NDArray

from cliptell.metrics.cider import References
from cliptell.metrics.ngrams import Floats, Integers

_WORD = re.compile(r"[a-z0-9]+")
# Two clips with the same references must tie, whatever order their sums were taken in.
_ROUNDING = 1e-12
_RIVALS_AT_ONCE = 4096


def identified(captions: Mapping[str, str], references: References) -> float:
    """The percentage of captions that are nearer to their own clip than to any other captioned one.

    It falls as clips are added, so compare systems on the same clips only.
    """
    if not captions:
        return 0.0
    hits = identifies(list(captions.values()), [references[clip] for clip in captions])
    return 100 * float(hits.mean())


def identifies(captions: Sequence[str], references: Sequence[Sequence[str]]) -> NDArray[np.bool_]:
    """For each caption, whether its clip's bag of words is strictly the nearest by TF-IDF cosine.

    A clip's last reference is left out of its bag, unless it is the only one, so that it can be
    scored as a person's caption on equal terms.
    """
    numbers: dict[str, int] = defaultdict(count().__next__)
    bags = [
        list(map(numbers.__getitem__, _WORD.findall(" ".join(texts[:-1] or texts).lower())))
        for texts in references
    ]
    queries = [
        sorted({numbers[word] for word in _WORD.findall(caption.lower()) if word in numbers})
        for caption in captions
    ]
    words, clips, counts = _entries(bags)
    idf = np.log(len(bags) / np.bincount(words))[words]
    norms = np.sqrt(np.bincount(clips, (counts * idf) ** 2))
    weights = counts * idf**2 / np.where(norms > 0, norms, 1.0)[clips]

    asked_words, asked_clips, _ = _entries(queries)
    shared = np.isin(words * len(bags) + clips, asked_words * len(bags) + asked_clips)
    own = np.bincount(clips[shared], weights[shared], len(bags)) * (1 - _ROUNDING)

    # One nearer rival is enough, and most captions meet it early, so few see every clip.
    hits = own > 0
    for first in range(0, len(bags), _RIVALS_AT_ONCE):
        among = (first <= clips) & (clips < first + _RIVALS_AT_ONCE)
        size = min(_RIVALS_AT_ONCE, len(bags) - first)
        rivals = _Rivals(words[among], clips[among] - first, weights[among], size, len(numbers))
        for clip in np.flatnonzero(hits).tolist():
            nearness = rivals.nearness(queries[clip])
            if first <= clip < first + size:
                nearness[clip - first] = 0
            hits[clip] = own[clip] > nearness.max()
    return hits


def _entries(bags: Sequence[Sequence[int]]) -> tuple[Integers, Integers, Integers]:
    """Word, clip and count, sorted by word."""
    clips = np.arange(len(bags)).repeat([len(bag) for bag in bags])
    keys = np.fromiter(chain.from_iterable(bags), np.int64) * len(bags) + clips
    keys, counts = np.unique(keys, return_counts=True)
    return keys // len(bags), keys % len(bags), counts


class _Rivals:
    """An inverted index of `size` clips."""

    def __init__(
        self, words: Integers, clips: Integers, weights: Floats, size: int, vocabulary: int
    ) -> None:
        self._clips, self._weights, self._size = clips, weights, size
        self._bounds = words.searchsorted(np.arange(vocabulary + 1)).tolist()
        # Most of a caption is words such as "a" and "man", for which a whole row is faster to add.
        self._rows = {
            word: np.bincount(clips[start:end], weights[start:end], size)
            for word, (start, end) in enumerate(pairwise(self._bounds))
            if 16 * (end - start) > size
        }

    def nearness(self, words: Sequence[int]) -> Floats:
        total = np.zeros(self._size)
        for word in words:
            if word in self._rows:
                total += self._rows[word]
            else:
                holders = slice(self._bounds[word], self._bounds[word + 1])
                total[self._clips[holders]] += self._weights[holders]
        return total
