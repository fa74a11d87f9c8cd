"""CIDEr-D (Vedantam et al., 2015), which captioning papers call CIDEr."""

from collections.abc import Mapping, Sequence

import numpy as np

from cliptell.errors import UsageError
from cliptell.metrics.ngrams import (
    ORDERS,
    Counts,
    Floats,
    Grams,
    Integers,
    ReferenceCounts,
    find,
)
from cliptell.metrics.tokens import tokenize

References = Mapping[str, Sequence[str]]
"""The human captions of each clip, by its id."""

ONE_CLIP = (
    "CIDEr weighs words by how rare they are among clips, so it needs more than one clip: "
    "take document frequencies from a larger corpus with --idf-from"
)
_LENGTH_SIGMA = 6.0
_END = "END"  # Tokens are in lower case, so no text can imitate it.


class CiderD:
    """Scores captions against references that are prepared once, on a scale where 0.5 is "50".

    Document frequencies come from `idf_from`, or else from `references`. For an SCST reward set
    `end_marker`: references and finished captions then end in one more token, so that a caption
    gains nothing by stopping on "with a".
    """

    def __init__(
        self, references: References, idf_from: References | None = None, end_marker: bool = False
    ) -> None:
        self._ending = [_END] if end_marker else []
        self._numbers = {clip: number for number, clip in enumerate(references)}
        counts = count_references(references, self._ending)
        corpus = counts if idf_from is None else count_references(idf_from, self._ending)
        self._vectors = TfIdfVectors(counts, corpus)

    def score(self, clip_id: str, caption: str, finished: bool = True) -> float:
        """`finished` is False for a sample that was cut off at the length limit."""
        return float(self.score_many([clip_id], [caption], [finished])[0])

    def score_many(
        self,
        clip_ids: Sequence[str],
        captions: Sequence[str],
        finished: Sequence[bool] | None = None,
    ) -> Floats:
        """What `score` gives for each caption, several times as fast. Clips may repeat."""
        finished = [True] * len(captions) if finished is None else finished
        sentences = [
            tokenize(caption) + (self._ending if ended else [])
            for _, caption, ended in zip(clip_ids, captions, finished, strict=True)
        ]
        clips = np.array([self._numbers[clip] for clip in clip_ids], dtype=np.int64)
        return self._vectors.similarity(Counts(sentences), clips)


def check_references(references: References) -> None:
    """Refuse what would otherwise give a wrong score without a word."""
    for clip, captions in references.items():
        if isinstance(captions, str) or len(captions) == 0:
            raise UsageError(f"clip {clip!r} needs a list of one or more reference captions")


def count_references(references: References, ending: Sequence[str] = ()) -> ReferenceCounts:
    check_references(references)
    return ReferenceCounts(
        [[[*tokenize(text), *ending] for text in texts] for texts in references.values()]
    )


class TfIdfVectors:
    """The references as TF-IDF vectors, one for each sentence and length of n-gram."""

    def __init__(self, references: ReferenceCounts, corpus: ReferenceCounts) -> None:
        if len(corpus.sizes) < 2:
            raise UsageError(ONE_CLIP)
        self._references = references
        self._corpus_grams = corpus.grams
        # The last weight is for n-grams outside the corpus, which count as seen once.
        frequencies = np.append(corpus.document_frequencies(), 1)
        self._weights = np.log(len(corpus.sizes) / frequencies)
        idf = self._weights if corpus is references else self._idf(references.grams)
        self._norms = _norms(references, idf)

    def _idf(self, grams: Grams) -> Floats:
        places, known = find(self._corpus_grams, grams)
        return self._weights[np.where(known, places, -1)]

    def similarity(self, captions: Counts, clips: Integers) -> Floats:
        """The CIDEr-D of caption i against clip number `clips[i]`."""
        references = self._references
        idf = self._idf(captions.grams)
        matches = references.match(captions, clips)
        ours, theirs = matches.in_caption, matches.in_reference
        caption, reference = captions.sentence[ours], references.sentence[theirs]
        order = captions.order[ours]

        # Clipping at the reference's count is what stops a repeated word from paying.
        clipped = np.minimum(captions.count[ours], references.count[theirs])
        products = clipped * references.count[theirs] * idf[captions.gram[ours]] ** 2
        norms = _norms(captions, idf)[caption, order] * self._norms[reference, order]
        gap = captions.lengths[caption] - references.lengths[reference]
        cosines = products / norms * np.exp(-(gap**2) / (2 * _LENGTH_SIGMA**2))
        sums = np.bincount(caption, cosines, len(clips))
        return 10 * sums / (ORDERS * references.sizes[clips])


def _norms(counts: Counts, idf: Floats) -> Floats:
    """(sentences, ORDERS) lengths of the vectors; 1 for a zero vector, which matches nothing."""
    norms = np.sqrt(counts.total((counts.count * idf[counts.gram]) ** 2))
    return np.where(norms > 0, norms, 1.0)
