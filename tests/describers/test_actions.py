import numpy as np
import pytest

from cliptell.describers.actions import before_and_after, with_action
from cliptell.video.clip import Clip
from cliptell.video.motion import Movement

STANDS, LIES = "A woman is standing in a kitchen.", "A woman is lying on the floor."


@pytest.mark.parametrize(
    ("kind", "before", "after", "expected"),
    [
        ("falls", STANDS, LIES, "A woman falls to the floor in a kitchen."),
        ("falls", "A man is skating.", "An ice rink.", "A man falls down."),
        ("falls", "A tower of blocks.", "Blocks on a table.", None),
        ("falls", "A dog is standing.", "A dog is lying on the floor.", None),
        ("lowers", STANDS, "A woman is sitting on a stool.", "A woman sits down on a stool."),
        ("lowers", STANDS, "A woman is lying down on a sofa.", "A woman lies down on a sofa."),
        ("lowers", STANDS, "A woman is cleaning an oven.", None),
        ("rises", LIES, STANDS, "A woman gets up in a kitchen."),
        ("rises", "A woman is cleaning an oven.", STANDS, None),
        ("jumps", "A dog is running in a park.", "A lawn.", "A dog jumps in a park."),
        ("jumps", "A dog is leaping over a log.", "A lawn.", None),
    ],
)
def test_a_measured_movement_is_named_only_of_one_who_can_make_it(kind, before, after, expected):
    assert with_action([before, after], [after], Movement(1, 2, kind)) == expected


def test_the_views_lie_on_either_side_of_the_movement():
    clip = Clip(0, 8, (1.0, 3.0, 5.0, 7.0), np.arange(4), 8)
    assert before_and_after(clip, Movement(3.5, 4.5, "falls")) == [1, 3]
    assert before_and_after(clip, Movement(7.2, 7.9, "falls")) is None
