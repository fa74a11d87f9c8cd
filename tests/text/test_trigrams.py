import numpy as np

from cliptell.text.trigrams import Trigrams
from cliptell.text.vocabulary import END, START


def random_captions(seed, tokens):
    rng = np.random.default_rng(seed)
    return [(START, *rng.choice(tokens, rng.integers(6)).tolist(), END) for _ in range(40)]


def test_a_token_is_seen_only_after_the_same_two():
    trigrams = Trigrams.of([(START, 4, 5, 6, END), (START, 7, 5, 8, END)])
    assert trigrams.after([START]).tolist() == [4, 7]
    assert trigrams.after([START, 9, 4, 5]).tolist() == [6]
    assert trigrams.after([START, 5]).tolist() == []
    assert trigrams.unseen((START, 4, 5, 6, END)) == 0
    assert trigrams.unseen((START, 4, 5, 8, END)) == 1
    assert trigrams.unseen((START, 4, 5, END)) == 1
    assert Trigrams.of([]).unseen((START, 4, END)) == 2


def test_captions_added_later_give_the_same_as_all_at_once():
    first, second = (random_captions(seed, [4, 5, 300, 70_000]) for seed in (0, 1))
    both = Trigrams.of(second, Trigrams.of(first))
    np.testing.assert_equal(both.rows, Trigrams.of(first + second).rows)
    assert not any(map(Trigrams(both.rows[::-1]).unseen, first + second))
    assert any(map(Trigrams.of(first).unseen, second))
