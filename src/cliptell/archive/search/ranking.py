"""Orders segments for a query by picture, caption and speech together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cliptell.archive.search.catalog import Catalog
from cliptell.archive.search.frame_scores import Floats, Pictures
from cliptell.archive.search.word_scores import Scores, first_match, terms

CAPTION_WEIGHT = 0.02
"""What a perfect match of words in a caption is worth, in cosines of the picture."""
QUOTE_WEIGHT = 0.2
"""What it is worth that every word of the query is spoken, or in a caption that a person wrote."""
QUOTE_POWER = 12
"""A description shares a word or two with much that is said, so part of a quote is worth little."""
SHORTLIST = 1000
"""How many segments are scored on all of their frames."""


class Embedded(NamedTuple):
    """The embeddings of one results file, and the catalog's segments that they cover."""

    pictures: Pictures
    segments: NDArray[np.intp]
    places: NDArray[np.intp]


class Reason(NamedTuple):
    """Why a segment was found."""

    score: float
    matched: str | None
    time: float
    speech: str | None


@dataclass
class Ranking:
    """`order` holds the segments that there is a reason to list, best first."""

    catalog: Catalog
    query: str
    allowed: NDArray[np.bool_]
    embedded: Sequence[Embedded] = ()
    vector: Floats | None = None
    """The query's embedding, from `as_query`."""

    def __post_init__(self) -> None:
        catalog, count = self.catalog, len(self.catalog.segments)
        cosines, self._written = catalog.caption_words.match(self.query)
        speakers = catalog.segments["video"][catalog.phrases["segment"]]
        follows = np.append(speakers[1:] == speakers[:-1], False)[: len(speakers)]
        self._phrases = catalog.speech_words.match(self.query, follows)[1]
        self._spoken, heard = np.zeros(count), np.flatnonzero(self._phrases)
        np.maximum.at(self._spoken, catalog.phrases["segment"][heard], self._phrases[heard])
        quoted = np.maximum(self._spoken, self._written * catalog.segments["corrected"])

        self._times = np.full(count, np.nan)
        pictures = np.full(count, np.nan)
        if self.vector is not None:
            for part in self.embedded:
                pictures[part.segments] = part.pictures.estimate(self.vector)[part.places]
        self._seen = ~np.isnan(pictures)
        if self._seen.any():
            # A segment without frames counts as an ordinary picture, and stands on its words.
            self.scores: Scores = np.where(self._seen, pictures, np.median(pictures[self._seen]))
            self.scores += CAPTION_WEIGHT * cosines + QUOTE_WEIGHT * quoted**QUOTE_POWER
        else:
            self.scores = np.maximum(cosines, quoted**2) + CAPTION_WEIGHT * cosines
        listed = np.flatnonzero(self.allowed & (self._seen | (cosines > 0) | (self._spoken > 0)))
        self.order = listed[np.argsort(-self.scores[listed], kind="stable")]
        if self._seen.any() and len(self.order):
            self._refine(pictures)

    def reason(self, segment: int) -> Reason:
        start, end = (float(self.catalog.segments[segment][name]) for name in ("start", "end"))
        score, written, spoken = self.scores[segment], self._written[segment], self._spoken[segment]
        enough = 0.5 if self._seen[segment] else 0
        if spoken > enough and spoken >= written:
            return Reason(float(score), "speech", *self._phrase(segment))
        time = start if np.isnan(self._times[segment]) else float(self._times[segment])
        matched = "caption" if written > enough else "picture"
        return Reason(float(score), matched, min(max(time, start), end), None)

    def _refine(self, estimates: Scores) -> None:
        assert self.vector is not None
        best, rest = self.order[:SHORTLIST], self.order[SHORTLIST:]
        for pictures, segments, places in self.embedded:
            chosen = np.isin(segments, best)
            scores, self._times[segments[chosen]] = pictures.match(self.vector, places[chosen])
            self.scores[segments[chosen]] += np.nan_to_num(scores - estimates[segments[chosen]])
        best = np.sort(best)
        best = best[np.argsort(-self.scores[best], kind="stable")]
        if len(rest):  # So that scores keep falling down the list.
            self.scores[rest] -= max(0, self.scores[rest[0]] - self.scores[best[-1]])
        self.order = np.concatenate([best, rest])

    def _phrase(self, segment: int) -> tuple[float, str]:
        phrases = self.catalog.phrases
        own = np.flatnonzero(phrases["segment"] == segment)
        best = int(own[self._phrases[own].argmax()])
        text, (_, start, end) = self.catalog.texts["speech"][best], phrases[best].item()
        # A second early, so that playing from there misses nothing.
        return max(start, start + (end - start) * first_match(text, terms(self.query)) - 1), text
