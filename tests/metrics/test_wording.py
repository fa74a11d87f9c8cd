import pytest

from cliptell.metrics import claims_sound, dangling


@pytest.mark.parametrize(
    "caption",
    [
        "a man rides a bike on a",
        "A man rides a bike on a.",
        "a woman cooks with",
        "A dog runs and.",
        "a man in a green shirt is",
        "a man is talking about",
        "a man rides a bike on",
        "a girl is sitting in",
    ],
)
def test_dangling(caption):
    assert dangling(caption)


@pytest.mark.parametrize(
    "caption",
    [
        "a man rides a bike",
        "a boy jumps in",
        "cars are passing by",
        "she turns the light on",
        "a man with a hat on",
        "a child writes the letter A",
        "a man hugs her",
        "toys are being played with",
        "",
    ],
)
def test_not_dangling(caption):
    assert not dangling(caption)


@pytest.mark.parametrize(
    "caption",
    [
        "A man is talking about a boat.",
        "a woman talks to the camera about her day",
        "a chef explains how to cook rice",
        "two men are discussing politics",
        "a girl sings about love",
        "cars race while music plays",
        "people dance to loud music",
        "a narrator describes the scene",
        "a voice is heard",
        "a man speaks in Spanish",
        "a man says hello",
    ],
)
def test_claims_sound(caption):
    assert claims_sound(caption)


@pytest.mark.parametrize(
    "caption",
    [
        "a man is talking",
        "a man is talking to a woman",
        "a girl is singing on stage",
        "a band plays music",
        "a man plays the guitar",
        "a music video with dancers",
        "a sign says stop",
        "a man gives a speech on a stage",
        "a man is about to jump",
        "a man talks to a girl who is about to jump",
        "",
    ],
)
def test_claims_only_what_can_be_seen(caption):
    assert not claims_sound(caption)
