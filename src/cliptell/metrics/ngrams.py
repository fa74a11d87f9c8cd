"""N-gram counts as sorted arrays, so that BLEU and CIDEr-D need no loop over n-grams."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from itertools import chain

import numpy as np
from numpy.typing import NDArray

ORDERS = 4

Tokens = Sequence[str]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Grams = NDArray[np.uint64]
"""62-bit fingerprints, then two bits for the length less one. They are the same in every process,
and ten million different n-grams share one about once in 100,000 such corpora."""

_MIXER = np.uint64(0x9E3779B97F4A7C15)


@lru_cache(maxsize=1 << 17)
def _fingerprint(word: str) -> int:
    return int.from_bytes(blake2b(word.encode(errors="replace"), digest_size=8).digest())


def run_starts(ordered: NDArray[np.integer]) -> NDArray[np.bool_]:
    """True at the first of each run of equal values."""
    starts = np.ones(len(ordered), dtype=bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    return starts


def find(grams: Grams, wanted: Grams) -> tuple[Integers, NDArray[np.bool_]]:
    """Where each of `wanted` stands in the sorted `grams`, and whether it is there at all."""
    places = grams.searchsorted(wanted)
    return places, grams.searchsorted(wanted, side="right") > places


class Counts:
    """How often each n-gram occurs in each sentence: entries sorted by n-gram, then sentence."""

    def __init__(self, sentences: Sequence[Tokens]) -> None:
        # The field's BLEU and CIDEr-D split again at the no-break space inside "1 1/2".
        if any("\xa0" in word for word in set(chain.from_iterable(sentences))):
            sentences = [" ".join(sentence).split() for sentence in sentences]
        self.lengths: Integers = np.fromiter(map(len, sentences), np.int64, len(sentences))
        grams, owners = _occurrences(sentences, self.lengths)
        order = grams.argsort()
        grams = grams[order]
        new_gram = run_starts(grams)
        keys = (new_gram.cumsum() - 1) * len(sentences) + owners[order]
        keys.sort()
        firsts = np.flatnonzero(run_starts(keys))

        self.grams: Grams = grams[new_gram]
        """The different n-grams, sorted. All that follows has one value for each entry."""
        self.keys: Integers = keys[firsts]
        self.gram: Integers = self.keys // max(len(sentences), 1)
        self.sentence: Integers = self.keys - self.gram * len(sentences)
        self.count: Integers = np.diff(firsts, append=len(keys))
        self.order: Integers = (self.grams & 3).astype(np.int64)[self.gram]
        """0 for single words, up to 3."""

    def total(self, values: NDArray[np.number]) -> Floats:
        """(sentences, ORDERS) sums of one value for each entry."""
        cells = self.sentence * ORDERS + self.order
        sums = np.bincount(cells, values, len(self.lengths) * ORDERS)
        return sums.astype(np.float64).reshape(-1, ORDERS)


def _occurrences(sentences: Sequence[Tokens], lengths: Integers) -> tuple[Grams, Integers]:
    """Every n-gram in the sentences, and the sentence that it is in."""
    words = np.fromiter(map(_fingerprint, chain.from_iterable(sentences)), np.uint64)
    owner = np.arange(len(sentences)).repeat(lengths)
    grams, owners = [words << 2], [owner]
    running = words
    for order in range(1, ORDERS):
        running = running[:-1] * _MIXER + words[order:]
        whole = owner[order:] == owner[:-order]
        grams.append(running[whole] << 2 | order)
        owners.append(owner[order:][whole])
    return np.concatenate(grams), np.concatenate(owners)


@dataclass(frozen=True, eq=False)
class Matches:
    """The n-grams that captions share with their clips' references, as pairs of entries."""

    in_caption: Integers
    in_reference: Integers


class ReferenceCounts(Counts):
    """The counts of several clips' references, each clip's sentences side by side."""

    def __init__(self, clips: Sequence[Sequence[Tokens]]) -> None:
        super().__init__(list(chain.from_iterable(clips)))
        self.sizes: Integers = np.fromiter(map(len, clips), np.int64, len(clips))
        self.bounds: Integers = np.concatenate([[0], self.sizes.cumsum()])
        """Clip i has the sentences from bounds[i] up to bounds[i + 1]."""

    def document_frequencies(self) -> Integers:
        """For each of `grams`, the number of clips that have it."""
        clip = np.arange(len(self.sizes)).repeat(self.sizes)[self.sentence]
        once_a_clip = run_starts(self.gram * len(self.sizes) + clip)
        return np.bincount(self.gram[once_a_clip], minlength=len(self.grams))

    def match(self, captions: Counts, clips: Integers) -> Matches:
        """Look caption i up in the references of clip number `clips[i]`."""
        places, known = find(self.grams, captions.grams)
        entries = np.flatnonzero(known[captions.gram])
        base = places[captions.gram[entries]] * len(self.lengths)
        clip = clips[captions.sentence[entries]]
        starts = self.keys.searchsorted(base + self.bounds[clip])
        sizes = self.keys.searchsorted(base + self.bounds[clip + 1]) - starts
        shifts = (starts - sizes.cumsum() + sizes).repeat(sizes)
        return Matches(entries.repeat(sizes), np.arange(len(shifts)) + shifts)
