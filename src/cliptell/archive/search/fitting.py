"""Which segments fit a query, as against being only the nearest.

First the archive as a whole must seem to have what was asked for, and then each segment must be
close enough to the best. `benchmarks/nothing_fits.py` measures the constants, which were chosen on
validation clips.
"""

import math

import numpy as np

from cliptell.archive.search.matches import Mask, Scores, WordMatches

ALIKE = 0.72
"""The cosine between two pictures of much the same thing."""
SHOWN = 0.05
"""The least cosine between a word and a picture that shows it."""
NEARLY_ALL_WORDS = 0.8
"""A share of the query that fits whatever the picture shows."""
MOST_WORDS = 0.4
"""A share of the query that fits where there is no picture to ask."""

_PARTLY_SHOWN = 0.03
"""The least for a sentence, of which a picture seldom shows every word."""
_KNOWN_WORDS = 0.06
_BEHIND_THE_BEST = 0.06
_ONE_WORD, _SENTENCE = (0.0, 0.022), (-0.059, 0.0445)
"""The mean and deviation of a picture's score for something that it does not show. A sentence says
more that can be right or wrong by chance."""
_COUNTS = 30, 1000
"""With fewer pictures the bar would let a mere setting in, and with more it would pass the score of
a true match. It was measured up to 243, and is extrapolated beyond."""


def by_pictures(cosines: Scores, scores: Scores, words: WordMatches) -> Mask:
    """`cosines` are with the query as it is, and `scores` are those that rank the pictures. Both
    are NaN for a segment that is not in question."""
    if not (count := int((~np.isnan(cosines)).sum())):
        return np.zeros(len(cosines), bool)
    # A vague sentence scores as low on its own clip as an absent subject does on a likely setting.
    # What tells them apart is that the archive's captions use the words of the first.
    sentence = len(words.known) > 1
    evidence = cosines + (_KNOWN_WORDS * np.mean(words.known) if sentence else 0)
    mean, deviation = _SENTENCE if sentence else _ONE_WORD
    by_chance = mean + deviation * math.sqrt(2 * math.log(np.clip(count, *_COUNTS)))
    close = cosines >= (_PARTLY_SHOWN if sentence else SHOWN)
    close &= scores >= np.nanmax(scores) - _BEHIND_THE_BEST
    return close & (np.nanmax(evidence) >= by_chance)


def by_words(words: WordMatches, allowed: Mask) -> Mask:
    """Two descriptions of one scene share few words. So part of a query will do, as long as its
    first word, which is mostly its subject, occurs somewhere."""
    best = words.anywhere.max(initial=0, where=allowed)
    answered = best >= MOST_WORDS or (best > 0 and words.known[0])
    return (words.anywhere >= best / 2) & answered
