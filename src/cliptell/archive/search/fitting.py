"""Which segments fit a query, as against being only the nearest.

First the archive as a whole must seem to have what was asked for, and then each segment must be
close enough to the best. `benchmarks/nothing_fits.py` measures the constants, which were chosen on
validation clips and photos.
"""

from collections.abc import Callable, Mapping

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
"""The least cosine of any hit. A picture seldom shows every word, or shows it large."""
_BEHIND_THE_BEST = 0.06

# A logistic regression of whether an archive has what was asked for, in cosines.
_BY_CHANCE, _PER_LOG_PICTURES = 0.01, 0.0088
_KNOWN_WORDS, _RARE_SUBJECT = 0.04, -0.029
_SUBJECT_WORDS = 3
_PICTURES = 20, 1000
"""With fewer the bar would let a mere setting in, and with more it would pass the score of a true
match. It was fitted on 5 to 495."""


def by_pictures(
    cosines: Scores, scores: Scores, known: Mapping[str, bool], is_rare: Callable[[str], bool]
) -> Mask:
    """`cosines` are with the query as it is, and `scores` are those that rank the pictures. Both
    are NaN for a segment that is not in question. `known` is as in `WordMatches`."""
    if not (count := int((~np.isnan(cosines)).sum())):
        return np.zeros(len(cosines), bool)
    # A vague sentence scores as low on its own clip as an absent subject does on a likely setting.
    # But the archive uses the words of the first, and the second mostly has a rare one up front.
    opening = list(known)[:_SUBJECT_WORDS]
    evidence = np.nanmax(cosines) + _KNOWN_WORDS * np.mean(list(known.values()))
    evidence += _RARE_SUBJECT * any(not known[word] and is_rare(word) for word in opening)
    by_chance = _BY_CHANCE + _PER_LOG_PICTURES * np.log(np.clip(count, *_PICTURES))
    # One word that the archive has needs no benefit of the doubt: it may be a place or a name.
    least = SHOWN if list(known.values()) == [True] else _PARTLY_SHOWN
    close = (cosines >= least) & (scores >= np.nanmax(scores) - _BEHIND_THE_BEST)
    return close & (evidence >= by_chance)


def by_words(words: WordMatches, scores: Scores, allowed: Mask) -> Mask:
    """Two descriptions of one scene share few words. So part of a query will do, as long as its
    first word, which is mostly its subject, occurs somewhere."""
    best = words.anywhere.max(initial=0, where=allowed)
    answered = best >= MOST_WORDS or (best > 0 and next(iter(words.known.values())))
    return (scores >= scores.max(initial=0, where=allowed) / 2) & answered


def with_better(fits: Mask, scores: Scores, allowed: Mask) -> Mask:
    """A segment that ranks above most of those that fit is no weak hit."""
    fitting = scores[fits & allowed]
    return fits | (scores > np.median(fitting)) if len(fitting) else fits
