import itertools

import numpy as np
import pytest

from cliptell.generation.continuation import log_softmax, loops, search

END, SIZE = 0, 40


def probabilities(prompt, tokens):
    """Three tokens are possible, and the end grows likelier."""
    logits = np.full(SIZE, -50, np.float32)
    logits[:3] = np.random.default_rng([prompt, len(tokens), *tokens]).normal(size=3)
    logits[END] += 3 * len(tokens) - 4
    return log_softmax(logits)


def run(prompts, width, max_tokens=6):
    rows = []

    def writer(owners, parents, written):
        assert not rows or [rows[parent] for parent in parents] == [
            (o, w[:-1]) for o, w in zip(owners, written, strict=True)
        ]
        rows[:] = zip(owners, written, strict=True)
        return np.array([probabilities(prompts[owner], tokens) for owner, tokens in rows])

    return search(writer, len(prompts), width, max_tokens, lambda tokens: tokens[-1] == END)


def likelihood(prompt, tokens):
    return sum(probabilities(prompt, tokens[:i])[token] for i, token in enumerate(tokens))


@pytest.mark.parametrize("prompt", range(5))
def test_a_wide_beam_finds_the_likeliest_sentence(prompt):
    sentences = [(*words, END) for n in range(5) for words in itertools.product((1, 2), repeat=n)]
    ((best, *_),) = run([prompt], 16)
    assert best.tokens == max(sentences, key=lambda tokens: likelihood(prompt, tokens))
    assert best.log_probability == pytest.approx(likelihood(prompt, best.tokens), abs=1e-4)


def test_a_width_of_one_is_greedy():
    ((answer,),) = run([3], 1)
    assert all(
        token == probabilities(3, answer.tokens[:i]).argmax()
        for i, token in enumerate(answer.tokens)
    )


@pytest.mark.parametrize("width", [1, 3])
def test_an_answer_does_not_depend_on_the_other_prompts(width):
    assert run(range(6), width) == [run([prompt], width)[0] for prompt in range(6)]


def test_an_answer_that_meets_the_limit_says_so():
    ((answer,),) = run([0], 1, max_tokens=1)
    assert (len(answer.tokens), answer.finished) == (1, False)


@pytest.mark.parametrize(
    ("tokens", "looping"),
    [
        ((9, *(1, 2, 3, 4, 5) * 3), True),
        ((1,) * 12, True),
        ((1, 2) * 3, False),
        ((1, 2, 3, 4, 5, 6, 7) * 2, False),
        ((1, 2, 3, 7, 1, 2, 3, 8, 1, 2, 3, 9), False),
    ],
)
def test_a_loop_is_a_long_run_of_exact_repeats(tokens, looping):
    assert loops(tokens) == looping
