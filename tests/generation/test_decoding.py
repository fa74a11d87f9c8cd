"""Search over a network whose probabilities are a table. Real networks are in models/."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cliptell.errors import CliptellError
from cliptell.generation.decoding import (
    NEVER_WRITTEN,
    SearchOptions,
    beam_search,
    sample,
    trace_attention,
)
from cliptell.text.vocabulary import END, PAD, START, UNKNOWN

WORDS = (4, 5, 6)


class Tables:
    """The next token depends on the clip and on the last two tokens, which are the row's state."""

    def __init__(self, seeds, copies):
        self.clips, self.copies = len(seeds), copies
        odds = [np.random.default_rng(seed).dirichlet(np.ones(7), (7, 7)) for seed in seeds]
        self.tables = np.log(odds).astype(np.float32)
        self.last = np.full(self.clips * copies, START)

    def advance(self, tokens, parents):
        clips = np.arange(len(tokens)) // self.copies
        assert (parents // self.copies == clips).all()
        step, self.last = self.tables[clips, self.last[parents], tokens], tokens
        return np.where((tokens == PAD)[:, None], np.float32(np.nan), step)

    def attention(self):
        return self.last[:, None]

    def score(self, tokens):
        padded = (START, START, *tokens)
        return sum(float(self.tables[0][padded[n : n + 3]]) for n in range(len(tokens)))


@given(st.integers(0, 999), st.sampled_from([0, 1.5, -1]))
def test_a_wide_beam_is_exhaustive_under_any_length_reward(seed, reward):
    stepper = Tables([seed], 64)
    every = [(*words, END) for n in (1, 2, 3) for words in itertools.product(WORDS, repeat=n)]
    (beam,) = beam_search(stepper, SearchOptions(4, reward))
    assert sorted(each.tokens for each in beam) == sorted(every)
    merits = [stepper.score(each.tokens) + reward * len(each.tokens) for each in beam]
    assert (np.diff(merits) < 1e-5).all()
    for each in beam:
        assert each.log_probability == pytest.approx(stepper.score(each.tokens), abs=1e-5)


@given(st.lists(st.integers(0, 99), min_size=1, max_size=7), st.integers(1, 5), st.integers(2, 9))
def test_captions_are_whole_and_independent_of_their_batch(seeds, width, limit):
    options = SearchOptions(limit)
    beams = beam_search(Tables(seeds, width), options)
    assert beams == [beam_search(Tables([seed], width), options)[0] for seed in seeds]
    for each in itertools.chain(*beams):
        assert each.finished and 1 < len(each.tokens) <= limit
        assert set(each.tokens[:-1]) <= set(WORDS)


def test_probabilities_that_are_not_numbers_give_a_message():
    stepper = Tables([0, 1], 3)
    stepper.tables[1] = np.nan
    with pytest.raises(CliptellError, match="not numbers"):
        beam_search(stepper, SearchOptions(5))


def test_samples_follow_the_probabilities_without_the_markers():
    stepper = Tables([3], 4000)
    (drawn,) = sample(stepper, np.random.default_rng(0).random((4000, 3)))
    expected = np.exp(stepper.tables[0, START, START])
    expected[NEVER_WRITTEN] = 0
    counts = Counter(each.tokens[0] for each in drawn)
    np.testing.assert_allclose(
        [counts[token] / 4000 for token in range(7)], expected / expected.sum(), atol=0.025
    )
    assert {each.finished for each in drawn} == {True, False}
    for each in set(drawn):
        assert END not in each.tokens[:-1] and UNKNOWN not in each.tokens
        assert each.log_probability == pytest.approx(stepper.score(each.tokens), abs=1e-5)


@given(st.integers(0, 999))
def test_spread_samples_share_out_the_first_token_to_within_one(seed):
    stepper = Tables([seed], 16)
    (drawn,) = sample(stepper, np.random.default_rng(seed).random((16, 3)), spread=True)
    expected = np.exp(stepper.tables[0, START, START])
    expected[NEVER_WRITTEN] = 0
    counts = np.bincount([each.tokens[0] for each in drawn], minlength=7)
    assert np.abs(counts - 16 * expected / expected.sum()).max() < 1.001


@given(st.lists(st.integers(0, 99), min_size=1, max_size=4))
def test_a_clip_stops_sampling_once_enough_of_its_rows_have_ended(seeds):
    draws = np.tile(np.random.default_rng(0).random((8, 30)), (len(seeds), 1))
    whole, short = (sample(Tables(seeds, 8), draws, enough=enough) for enough in (1, 0.5))
    for all_of, part_of in zip(whole, short, strict=True):
        stop = sorted(len(each.tokens) for each in all_of)[3]
        assert [each.tokens for each in part_of] == [each.tokens[:stop] for each in all_of]


@pytest.mark.parametrize(("draw", "tokens"), [(0, (END,)), (1 - 1e-16, (6, 6))])
def test_the_extreme_draws_give_real_tokens(draw, tokens):
    assert sample(Tables([0], 1), np.full((1, 2), draw))[0][0].tokens == tokens


def test_a_tokens_attention_is_that_of_the_step_that_chose_it():
    traces = trace_attention(Tables([0, 1], 1), [(4, 5, END), (6, END)])
    assert [trace[:, 0].tolist() for trace in traces] == [[START, 4, 5], [START, 6]]


@given(st.integers(0, 999))
def test_a_reward_orders_the_beam_and_leaves_its_probabilities_alone(seed):
    stepper, rng = Tables([seed], 64), np.random.default_rng(seed)
    first_use, later_use = rng.random(7, np.float32) * 3, rng.random(7, np.float32) * -3

    def reward(step, clips, written):
        return step + [np.where(np.isin(range(7), row), later_use, first_use) for row in written]

    (beam,) = beam_search(stepper, SearchOptions(4), reward)
    merits = []
    for each in beam:
        assert each.log_probability == pytest.approx(stepper.score(each.tokens), abs=1e-5)
        rewards = [
            later_use[token] if token in each.tokens[:n] else first_use[token]
            for n, token in enumerate(each.tokens)
        ]
        merits.append(each.log_probability + sum(rewards))
    assert len(merits) == 3 + 9 + 27 and (np.diff(merits) < 1e-5).all()
