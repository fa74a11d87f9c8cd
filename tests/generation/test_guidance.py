import numpy as np
import pytest

from cliptell.generation.guidance import Guidance

THE, BOAT, SHIP, SUNSET = range(4)


def paid(written, step=(-1, -1, -1, -1)):
    guidance = Guidance(np.arange(1, 4), np.array([[1, 0, 0], [0.7, 0.7, 0], [0, 0, 1]]))
    step = np.array([step], np.float32)
    return (guidance.reward(np.ones((1, 3)), step, np.array([0]), [written]) - step)[0].tolist()


@pytest.mark.parametrize(
    ("written", "rewards"),
    [
        ((), [0, 0, 0, 0]),
        ((THE,), [0, 1, 1, 1]),
        ((THE, BOAT, THE), [0, -1, 0, 1]),
        ((THE, BOAT), [0, -1, 0, 0.3]),
    ],
)
def test_a_word_is_paid_for_saying_something_new_in_a_sentence(written, rewards):
    assert paid(written) == pytest.approx(rewards, abs=1e-5)


def test_a_word_that_the_prior_would_never_say_here_is_not_paid():
    assert paid((THE,), step=(-1, -4, -9, -1))[BOAT : SHIP + 1] == pytest.approx([1, 0], abs=1e-5)
