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

_Owners = NDArray[np.int32]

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
        fingerprints = {word: _fingerprint(word) for word in set(chain.from_iterable(sentences))}
        # The field's BLEU and CIDEr-D split again at the no-break space inside "1 1/2".
        if joined := {word for word in fingerprints if "\xa0" in word}:
            sentences = [s if joined.isdisjoint(s) else " ".join(s).split() for s in sentences]
            fingerprints |= {part: _fingerprint(part) for part in " ".join(joined).split()}
        words = map(fingerprints.__getitem__, chain.from_iterable(sentences))
        self.lengths: Integers = np.fromiter(map(len, sentences), np.int64, len(sentences))
        grams, owners = _sorted(*_occurrences(np.fromiter(words, np.uint64), self.lengths))
        new_gram = run_starts(grams)
        firsts = np.flatnonzero(new_gram | run_starts(owners))

        self.grams: Grams = grams[new_gram]
        """The different n-grams, sorted. All that follows has one value for each entry."""
        self.gram: Integers = new_gram[firsts].cumsum() - 1
        self.sentence = owners[firsts]
        self.count = np.diff(firsts, append=len(grams))
        self.order = (self.grams & 3).astype(np.int8)[self.gram]
        """0 for single words, up to 3."""

    def total(self, values: NDArray[np.integer | np.floating]) -> Floats:
        """(sentences, ORDERS) sums of one value for each entry."""
        cells = self.sentence * ORDERS + self.order
        sums = np.bincount(cells, values, len(self.lengths) * ORDERS)
        return sums.astype(np.float64).reshape(-1, ORDERS)


def _occurrences(words: Grams, lengths: Integers) -> tuple[Grams, _Owners]:
    """Every n-gram in sentences of these lengths, and the sentence that it is in."""
    owner = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
    grams, owners = [words << 2], [owner]
    running = words
    for order in range(1, ORDERS):
        running = running[:-1] * _MIXER + words[order:]
        whole = owner[order:] == owner[:-order]
        grams.append(running[whole] << 2 | order)
        owners.append(owner[order:][whole])
    return np.concatenate(grams), np.concatenate(owners)


def _sorted(grams: Grams, owners: _Owners) -> tuple[Grams, _Owners]:
    """A stable sort by n-gram.

    NumPy sorts values several times as fast as it ranks them, so each value carries its position
    in place of its low bits. The few n-grams that differ only there are put right afterwards.
    """
    low = np.uint64((1 << len(grams).bit_length()) - 1)
    packed = grams & ~low
    packed |= np.arange(len(grams), dtype=np.uint64)
    packed.sort()
    packed &= low
    order = packed.view(np.int64)
    grams, owners = grams[order], owners[order]
    if (grams[1:] < grams[:-1]).any():
        order = grams.argsort(kind="stable")
        grams, owners = grams[order], owners[order]
    return grams, owners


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
        self._keys = self.gram * len(self.lengths) + self.sentence

    def document_frequencies(self) -> Integers:
        """For each of `grams`, the number of clips that have it."""
        clip = np.arange(len(self.sizes), dtype=np.int32).repeat(self.sizes)[self.sentence]
        once_a_clip = run_starts(self.gram) | run_starts(clip)
        return np.bincount(self.gram[once_a_clip], minlength=len(self.grams))

    def match(self, captions: Counts, clips: Integers) -> Matches:
        """Look caption i up in the references of clip number `clips[i]`."""
        places, known = find(self.grams, captions.grams)
        entries = np.flatnonzero(known[captions.gram])
        base = places[captions.gram[entries]] * len(self.lengths)
        clip = clips[captions.sentence[entries]]
        starts = self._keys.searchsorted(base + self.bounds[clip])
        sizes = self._keys.searchsorted(base + self.bounds[clip + 1]) - starts
        shifts = (starts - sizes.cumsum() + sizes).repeat(sizes)
        return Matches(entries.repeat(sizes), np.arange(len(shifts)) + shifts)
