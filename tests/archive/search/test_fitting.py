"""When pictures fit, with cosines of the size that SigLIP gives."""

import numpy as np
import pytest

from cliptell.archive.search.fitting import by_pictures, with_better


def fitting(best, others, **known):
    cosines = np.array([*best, np.nan, *[0.0] * others])
    return np.flatnonzero(by_pictures(cosines, cosines, known, "giraffe".__eq__)).tolist()


@pytest.mark.parametrize(("others", "expected"), [(10, [0, 1]), (500, [])])
def test_more_pictures_need_a_better_best(others, expected):
    assert fitting([0.055, 0.045, 0.02], others, grass=False) == expected


def test_a_clear_hit_fits_in_any_archive_and_leaves_the_rest_weak():
    assert fitting([0.13, 0.08, 0.06], 10**5, giraffe=False) == [0, 1]


def test_a_faint_hit_fits_if_the_archive_uses_the_querys_words():
    assert fitting([0.045], 300, dog=True, eats=True, grass=True) == [0]
    assert fitting([0.045], 300, dog=False, eats=False, grass=True) == []


def test_a_name_that_is_found_lets_no_faint_picture_in():
    assert fitting([0.06, 0.04], 10, lisbon=True) == [0]


def test_a_rare_subject_that_nothing_names_needs_a_clearer_picture():
    assert fitting([0.055], 300, giraffe=False, eats=True, grass=True) == []
    assert fitting([0.055], 300, dog=False, eats=True, grass=True) == [0]
    assert fitting([0.055], 300, giraffe=True, eats=False, grass=True) == [0]


def test_a_segment_that_ranks_above_most_hits_fits_too():
    scores, allowed = np.array([0.9, 0.8, 0.5, 0.4, 0.3]), np.ones(5, bool)
    fits = np.array([False, True, False, True, False])
    assert with_better(fits, scores, allowed).tolist() == [True, True, False, True, False]
    assert not with_better(~allowed, scores, allowed).any()
