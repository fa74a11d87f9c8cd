"""Where a query's words are in captions, tracks and names, and how much of it each segment has."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cliptell.archive.search.catalog import Catalog, each_segment, numbered
from cliptell.archive.search.query import Query
from cliptell.results import SPEECH
from cliptell.tracks import TRACKS

Scores = NDArray[np.float64]
Mask = NDArray[np.bool_]

_USUAL_LENGTH = 6
"""Words in a caption. A longer one is about more than the words that match."""

_CAPTIONS = "SELECT rowid FROM catalog_caption_words(?)"
_NAMES = "SELECT first, stop FROM catalog_name_words(?) w JOIN catalog_videos ON id = w.rowid"
_SPANS = (
    "SELECT id, segment, track, joined FROM catalog_span_words(?) w"
    " JOIN catalog_spans ON id = w.rowid"
)
_ABOUT_CAPTIONS = (
    "SELECT id, length(caption) - length(replace(caption, ' ', '')), corrected"
    " FROM catalog_caption_words(?) w JOIN catalog_segments ON id = w.rowid"
)


class SpanId(NamedTuple):
    segment: int
    track: str
    joined: bool
    source: int
    """Which of the catalogs has it."""
    id: int


class Holders:
    """The segments and spans that match one FTS5 expression."""

    def __init__(self, catalogs: Sequence[Catalog], expression: str) -> None:
        count = sum(map(len, catalogs))
        self.captions, edges = np.zeros(count, bool), np.zeros(count + 1, np.int32)
        self.spans: list[SpanId] = []
        for source, (first, catalog) in enumerate(numbered(catalogs)):
            self.captions[first + catalog.array(_CAPTIONS, expression)] = True
            starts, stops = first + catalog.array(_NAMES, expression)
            np.add.at(edges, starts, 1)
            np.add.at(edges, stops, -1)
            for id, segment, track, joined in catalog.select(_SPANS, expression):
                self.spans.append(SpanId(first + segment, track, joined, source, id))
        self.names = edges.cumsum()[:-1] > 0
        self.anywhere = self.captions | self.names
        self.anywhere[[span.segment for span in _own(dict.fromkeys(self.spans, 1.0))]] = True


class WordMatches:
    """Each array has, for every segment, a share of the query from 0 to 1.

    A term counts for more the fewer segments have it. FTS5's own `bm25` is not used, because its
    scores are not comparable between results files, and do not say how much of a query was found.
    """

    def __init__(self, catalogs: Sequence[Catalog], query: Query) -> None:
        count = sum(map(len, catalogs))
        self.expression = " OR ".join(query.terms)
        self.caption, self.name, self.track, self.day, self.anywhere = np.zeros((5, count))
        self.has_phrases = np.ones(count, bool)
        self.known: dict[str, bool] = {}
        """For each word or phrase of the query in turn, whether any segment has it."""
        spans, total = defaultdict[SpanId, float](float), 0.0
        for term in query.terms:
            holders = Holders(catalogs, term)
            on_the_day = np.zeros(count, bool)
            if days := query.holidays.get(term):
                holders.anywhere |= (on_the_day := each_segment(catalogs, days) > 0)
            total += (weight := np.log1p(count / (1 + holders.anywhere.sum())) ** 2)
            self.day[on_the_day] += weight
            self.known[term.split('"')[1]] = bool(holders.anywhere.any())
            self.caption[holders.captions] += weight
            self.name[holders.names] += weight
            self.anywhere[holders.anywhere] += weight
            for span in holders.spans:
                spans[span] += weight
            if term in query.phrases:
                self.has_phrases &= holders.anywhere
        for shares in (self.caption, self.name, self.day, self.anywhere):
            shares /= total or 1

        self.best_spans: dict[int, SpanId] = {}
        for span, held in _own(spans).items():
            share = held / total * TRACKS[span.track].weight * (0.99 if span.joined else 1)
            if share > self.track[span.segment]:
                self.track[span.segment], self.best_spans[span.segment] = share, span
        np.maximum(self.anywhere, self.track, out=self.anywhere)

        self.likeness = self.caption.copy()
        """The caption's share, less for a long caption."""
        self.verbatim = np.maximum(self.track, self.name)
        """The best share of a text that is no model's guess."""
        for first, catalog in numbered(catalogs) if query.terms else ():
            ids, lengths, corrected = catalog.array(_ABOUT_CAPTIONS, self.expression)
            self.likeness[first + ids] *= (1 + lengths / _USUAL_LENGTH) ** -0.25
            own = first + ids[corrected > 0]
            self.verbatim[own] = np.maximum(self.verbatim[own], self.caption[own])


def dated(catalogs: Sequence[Catalog], query: Query) -> tuple[Mask, Mask]:
    """The segments that were recorded when the query says, and those that have no date."""
    condition = " OR ".join(period.condition for period in query.periods)
    return each_segment(catalogs, condition) > 0, each_segment(catalogs, "recorded IS NULL") > 0


def words_of(catalog: Catalog, span: SpanId, expression: str) -> tuple[str, float, float]:
    """A span's text, and the times between which to play the words that match."""
    query = """SELECT text, start, end, highlight(catalog_span_words, 0, char(1), '')
        FROM catalog_span_words(?) w JOIN catalog_spans ON id = w.rowid WHERE w.rowid = ?"""
    text, start, end, marked = catalog.select(query, expression, span.id).fetchone()
    if span.track == SPEECH:  # A second early, so that playing from there misses nothing.
        start = max(start, start + (end - start) * marked.find("\1") / len(marked) - 1)
    return text, start, end


def _own(spans: dict[SpanId, float]) -> dict[SpanId, float]:
    """Without the pairs of phrases that hold no more than one of the two does alone."""
    held = {(span.source, span.id): weight for span, weight in spans.items()}
    return {
        span: weight
        for span, weight in spans.items()
        if not span.joined or all(weight > held.get((span.source, span.id + n), 0) for n in (-1, 1))
    }
