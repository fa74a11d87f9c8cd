import re

import pytest
from pydantic import ValidationError

from cliptell.config import EncoderConfig, ModelConfig, SyntaxConfig, first_problem


@pytest.mark.parametrize(
    ("settings", "line"),
    [
        ({"d2": {"widht": 8}}, "unknown key d2.widht"),
        ({"d2": {"width": 10, "heads": 4}}, "d2: width 10 is not a multiple of 4 heads"),
        ({"vadd": {"teacher_share": 1.5}}, "vadd.teacher_share: Input should be less"),
        ({"best": {"length_reward": float("inf")}}, "best.length_reward: Input should be a finite"),
        ({"hint_width": 8, "encoder": {"standardise": False}}, "hint_width needs"),
    ],
)
def test_a_mistake_is_one_line_that_names_the_key(settings, line):
    with pytest.raises(ValidationError) as raised:
        ModelConfig(**settings)
    assert first_problem(raised.value).startswith(line)


def test_the_default_networks_are_pinned_and_others_follow_main():
    for default in (EncoderConfig(), SyntaxConfig()):
        assert re.fullmatch("[0-9a-f]{40}", default.source[1])
    assert EncoderConfig(name="a/b").source == ("a/b", "main")
    assert EncoderConfig(revision="v2").source[1] == "v2"


def test_settings_are_frozen_and_survive_json():
    config = ModelConfig(architecture="vadd", encoder={"motion": {"name": "a/b"}})
    assert ModelConfig.model_validate_json(config.model_dump_json()) == config
    assert not config.uses_syntax
    with pytest.raises(ValidationError):
        config.vadd.hidden = 3
