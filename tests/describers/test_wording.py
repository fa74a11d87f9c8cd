import pytest

from cliptell.describers.protocols import Description
from cliptell.describers.wording import as_measured, reword
from cliptell.results import Word
from cliptell.video.motion import Motion, Movement, Subject

ENTERS, LEAVES = Movement(0, 1, "enters", "left"), Movement(3, 4, "leaves", "right")
PERSON, CAR = 2.5, 0.5


def seen(tallness, *movements, rest=0, fixed=True, travel=3):
    return Motion((), 0.1, False, fixed, (Subject((), movements, travel, rest, tallness),))


def filmed(*kinds):
    camera = tuple(Movement(n, n + 1, kind) for n, kind in enumerate(kinds))
    return Motion(camera, 0.1, still=False)


STILL = Motion((Movement(0, 1, "static"),), 0, still=True, fixed=True)
AT_TABLE = "A woman in a grey coat is standing at a table."


@pytest.mark.parametrize(
    ("written", "motion", "expected"),
    [
        (
            AT_TABLE,
            seen(PERSON, ENTERS, rest=5),
            "A woman in a grey coat enters from the left and stands at a table.",
        ),
        (
            AT_TABLE,
            seen(PERSON, LEAVES, rest=5),
            "A woman in a grey coat stands at a table, then leaves to the right.",
        ),
        (AT_TABLE, seen(PERSON), "A woman in a grey coat is walking past a table."),
        (
            "A man standing in a hall.",
            seen(PERSON, ENTERS, LEAVES),
            "A man enters from the left, walks in a hall, then leaves to the right.",
        ),
        (
            "A man is carrying a box.",
            seen(PERSON, Movement(0, 1, "enters", "bottom")),
            "A man enters, carrying a box.",
        ),
        (
            "A man is mopping a floor.",
            seen(PERSON, LEAVES),
            "A man is mopping a floor, then leaves to the right.",
        ),
        (
            "A man is talking while a dog sleeps.",
            seen(PERSON, LEAVES),
            "A man is talking while a dog sleeps. The man leaves to the right.",
        ),
        (
            "A dog is running on a beach.",
            seen(CAR, Movement(0, 1, "crosses", "left")),
            "A dog is running on a beach, from right to left.",
        ),
        ("A white car is parked in a lot.", seen(CAR), "A white car is driving in a lot."),
        ("A parked SUV on a street.", seen(CAR), "An SUV on a street."),
        (
            "A car is parked in a drive.",
            seen(CAR, ENTERS, rest=5),
            "A car enters from the left and parks in a drive.",
        ),
        (
            "A car is parked in a drive.",
            seen(CAR, LEAVES, rest=5),
            "A car is parked in a drive, then leaves to the right.",
        ),
        ("A car is parked on a road.", filmed("pan left"), "A car is on a road."),
        (
            "A man is running on a beach.",
            STILL,
            "A still picture in which a man is running on a beach.",
        ),
        ("A man running on a beach.", STILL, "A still picture of a man running on a beach."),
    ],
)
def test_a_caption_follows_the_motion(written, motion, expected):
    assert as_measured(written, motion) == expected


@pytest.mark.parametrize(
    ("written", "motion"),
    [
        ("A car is parked in a lot.", seen(PERSON, ENTERS)),  # a pedestrian passes it
        (AT_TABLE, seen(CAR, ENTERS)),  # and a car her
        (AT_TABLE, seen(PERSON, travel=0.1)),
        (AT_TABLE, seen(PERSON, rest=5)),
        (AT_TABLE, STILL),
        ("A car is parked and a man waves.", filmed("pan left")),
        ("A man is standing on a skateboard.", seen(PERSON)),
        ("A man enters a shop.", seen(PERSON, ENTERS)),
        ("Two men are standing in a hall.", seen(PERSON, ENTERS)),
        ("A man and a woman are standing in a hall.", seen(PERSON, ENTERS)),
        ("A dog bowl is sitting on a floor.", seen(CAR, ENTERS)),
        ("A table in a hall.", seen(PERSON, ENTERS)),
        ("A slide with a blue background.", STILL),
    ],
)
def test_what_the_motion_does_not_contradict_stays(written, motion):
    assert as_measured(written, motion) == written


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        (["static"], " The camera does not move."),
        (["zoom in"], " The camera zooms in."),
        (["static", "pan left", "shaky"], " The camera holds still, pans left, then shakes."),
        ([], ""),
    ],
)
def test_a_paragraph_ends_with_the_camera(kinds, expected):
    said = Description("A lake. It is calm.", form="paragraph")
    assert reword(said, filmed(*kinds)).text == said.text + expected


def test_an_answer_to_a_prompt_is_left_alone():
    answer = Description("A car is parked in a lot.", form="answer")
    assert reword(answer, seen(CAR)) is answer


def test_candidates_and_explained_words_follow_the_caption():
    texts = "A car is parked.", "A car is driving.", "A van is parked."
    words = tuple(Word(word, (1.0, 0.0), 0.2) for word in ("A", "car", "is", "parked"))
    said = reword(Description(texts[0], words=words, candidates=texts), seen(CAR))
    assert said.candidates == ("A car is driving.", "A van is driving.")
    assert said.words == (*words[:3], Word("driving", (0.5, 0.5), None))
