"""Scores segments by their pictures and words together, and says which of them fit the query."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cliptell.archive.search import fitting
from cliptell.archive.search.catalog import Catalog
from cliptell.archive.search.embeddings import Embeddings
from cliptell.archive.search.encoder import Floats, QueryEncoder, query_prior, shifted
from cliptell.archive.search.matches import Holders, Mask, WordMatches, dated, words_of
from cliptell.archive.search.query import Query
from cliptell.archive.search.words import count_terms, phrase

# What each of these is worth, in cosines between a text and a picture.
CAPTION_WEIGHT = 0.02
NAME_WEIGHT = 0.04
DATE_WEIGHT = 0.05
QUOTE_WEIGHT = 0.2
"""That every word of the query is in a track, a name, or a caption that a person wrote."""
QUOTE_POWER = 12
"""A description shares a word or two with much that is said, so part of a quote is worth little."""
SCATTERED_POWER = 4
"""The same where there are no pictures, for words that are anywhere in a segment."""
LIKENESS_WEIGHT = 0.2
"""The cosine between two pictures, which ranges five times as widely."""


class Reason(NamedTuple):
    """Why a segment was found. A `time` of NaN stands for its start."""

    matched: str | None = None
    time: float = np.nan
    words: str | None = None
    until: float | None = None


class Ranking:
    """For every segment: its `scores`, whether it `fits`, and whether it is `near` enough to be
    listed as a weak hit. With an `encoder`, the pictures are compared with the words."""

    def __init__(
        self,
        catalogs: Sequence[Catalog],
        query: Query,
        allowed: Mask,
        embeddings: Embeddings,
        encoder: QueryEncoder | None = None,
        like: Floats | None = None,
    ) -> None:
        self._catalogs, self._query, self._embeddings = catalogs, query, embeddings
        self._words = words = WordMatches(catalogs, query)
        self._times = np.full(len(allowed), np.nan)
        self._seen, self._dated = np.zeros((2, len(allowed)), bool)
        allowed = allowed & ~self._excluded(encoder)
        in_time = self._in_time() if query.periods else allowed
        eligible = allowed & in_time & words.has_phrases

        self.scores = np.maximum(words.likeness, words.anywhere**SCATTERED_POWER)
        self.scores += CAPTION_WEIGHT * np.maximum(words.likeness, words.verbatim**SCATTERED_POWER)
        self.fits, self.near = fitting.by_words(words, self.scores, eligible), words.anywhere > 0
        if not query.description:
            self.fits, self.near = in_time.copy(), in_time.copy()
        elif encoder and not query.is_file_name:
            self._look(encoder, allowed, eligible)
        if like is not None:
            self._compare(like, allowed)
        self.scores += DATE_WEIGHT * self._dated
        self.fits &= eligible
        self.near &= allowed & ~self.fits

    def reason(self, segment: int) -> Reason:
        words, enough = self._words, 0.5 if self._seen[segment] else 0
        track, caption, name = words.track[segment], words.caption[segment], words.name[segment]
        by_date = self._dated[segment] and not self._query.description and not self._seen[segment]
        if by_date or words.day[segment] > max(enough, track, caption, name):
            return Reason("recorded")
        if track > enough and track >= max(caption, name):
            span = words.best_spans[segment]
            text, start, end = words_of(self._catalogs[span.source], span, words.expression)
            return Reason(span.track, start, text, end)
        time = float(self._times[segment])
        if max(caption, name) > enough:
            return Reason("caption" if caption >= name else "name", time)
        return Reason("picture" if self._seen[segment] else None, time)

    def nearer(self, *wordings: str) -> str:
        """Of a segment's two wordings, the one that has more of the query."""
        return max(wordings, key=lambda text: count_terms(text, self._query.terms))

    def _excluded(self, encoder: QueryEncoder | None) -> Mask:
        excluded = np.zeros(len(self._seen), bool)
        for exclusion in self._query.exclusions:
            excluded |= Holders(self._catalogs, exclusion.words).anywhere
            if encoder:
                excluded |= self._embeddings.estimate(encoder.embed(exclusion.text)) > fitting.SHOWN
        return excluded

    def _in_time(self) -> Mask:
        """A date may be when a video was recorded, or among its words, as in a folder's name."""
        self._dated, undated = dated(self._catalogs, self._query)
        in_time = self._dated | (undated & bool(self._query.description))
        for period in (period for period in self._query.periods if period.text):
            mentioned = Holders(self._catalogs, phrase(period.text)).anywhere
            self._dated = self._dated | (mentioned & bool(self._query.description))
            in_time |= mentioned
        return in_time

    def _look(self, encoder: QueryEncoder, allowed: Mask, eligible: Mask) -> None:
        words, embeddings = self._words, self._embeddings
        text = encoder.embed(self._query.description)
        prior = query_prior(encoder.name, len(text))
        bonus = CAPTION_WEIGHT * words.likeness + NAME_WEIGHT * words.name
        bonus += QUOTE_WEIGHT * words.verbatim**QUOTE_POWER + DATE_WEIGHT * (words.day > 0)
        bias = bonus - embeddings.hubness()
        scores, self._times = embeddings.look(shifted(text, prior), allowed, bias)
        self._seen = seen = ~np.isnan(scores)
        if not seen.any():
            return
        # A segment without frames counts as an ordinary picture, and stands on its words.
        self.scores = np.where(seen, scores, np.median((scores - bonus)[seen]) + bonus)
        self.near |= seen
        shown = seen
        if prior:
            cosines, _ = embeddings.look(text, eligible)
            cosines, plain = np.where(eligible, [cosines, scores - bonus], np.nan)
            shown = fitting.by_pictures(cosines, plain, words.known, encoder.is_rare)
        enough = np.where(seen, fitting.NEARLY_ALL_WORDS, fitting.MOST_WORDS)
        self.fits = fitting.with_better(shown | (words.anywhere >= enough), self.scores, eligible)

    def _compare(self, like: Floats, allowed: Mask) -> None:
        cosines, self._times = self._embeddings.look(like, allowed)
        self._seen = ~np.isnan(cosines)
        self.scores += LIKENESS_WEIGHT * np.nan_to_num(cosines)
        self.fits &= cosines >= fitting.ALIKE
        self.near &= self._seen
