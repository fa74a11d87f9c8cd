import numpy as np
import pytest

from cliptell.describers.naming import Names
from cliptell.describers.protocols import Description
from cliptell.video.clip import Clip
from cliptell.video.motion import Box, Motion, Movement, Subject
from cliptell.video.shots import Shot


def shot(left=None, *kinds, cut=False):
    """Before a fixed camera, with a person at `left`, or else with nobody to follow."""
    movements = tuple(Movement(0, 1, kind) for kind in kinds)
    subjects = (Subject((Box(0, left, 0.2, left + 0.1, 0.9),), movements, 1, 0, 3),) if left else ()
    motion = Motion((), 0.1, still=False, fixed=True, subjects=subjects)
    return Shot(Clip(0, 1, (0,), np.zeros((1, 2, 2, 3), np.uint8), 1, motion=motion), cut=cut)


def second(first_text, first_shot, text, second_shot):
    names = Names()
    names.keep(Description(first_text), first_shot)
    return names.keep(Description(text), second_shot).text


def test_a_subject_that_is_followed_keeps_its_name_but_not_its_load():
    first = "A woman in red carrying a box is walking."
    assert second(first, shot(0.3), "A man is waiting.", shot(0.35)) == "A woman in red is waiting."


def test_without_a_subject_only_names_that_agree_are_joined():
    assert second("A man is talking.", shot(), "A person is eating.", shot()) == "A man is eating."
    assert second("A man is talking.", shot(), "A girl is eating.", shot()) == "A girl is eating."


@pytest.mark.parametrize(
    ("before", "text", "after"),
    [
        (shot(0.3), "A man is waiting.", shot(0.3, cut=True)),
        (shot(0.3), "A man is waiting.", shot(0.3, "enters")),
        (shot(0.3, "leaves"), "A man is waiting.", shot(0.3)),
        (shot(0.1), "A man is waiting.", shot(0.8)),
        (shot(0.3), "A man is tying his shoe.", shot(0.3)),
        (shot(0.3), "A dog is waiting.", shot(0.3)),
    ],
)
def test_another_subject_keeps_its_own_name(before, text, after):
    assert second("A woman is walking.", before, text, after) == text
