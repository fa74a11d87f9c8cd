import pytest

from cliptell.errors import InputError, UsageError
from cliptell.training.ablations import TABLES
from cliptell.training.presets import PRESETS, preset
from cliptell.training.recipe import flatten, parse_assignments, read_settings


def changed(*assignments, name="d2"):
    return flatten(preset(name).changed(parse_assignments(assignments)).model_dump())


@pytest.mark.parametrize(
    ("assignment", "value"),
    [
        ("train.learning_rate=3e-4", 3e-4),
        ("train.learning_rate = .5", 0.5),
        ("train.seed=1_000", 1000),
        ("d2.syntax_aware=false", False),
        ("d2.syntax_aware=False", False),
        ("d2.syntax_aware=no", False),
        ("train.end_to_end=1", True),
        ("train.mixed_precision=no", "no"),
        ("train.schedule=thirds", "thirds"),
        ('train.schedule="thirds"', "thirds"),
        ("encoder.name=my/model=2", "my/model=2"),
        ("encoder.name=", ""),
        ("text.vocabulary_limit=none", None),
        ("syntax.tuning=none", "none"),
    ],
)
def test_spellings_of_set(assignment, value):
    assert changed(assignment)[assignment.partition("=")[0].strip()] == value


def test_a_section_can_be_cleared_made_or_changed_in_part():
    assert changed("encoder.motion=none", name="vadd-paper")["encoder.motion"] is None
    assert changed("encoder.motion.name=a/b")["encoder.motion.name"] == "a/b"
    assert (
        changed("best={beam=2}") == changed("best.beam=2") == changed("best.beam=9", "best.beam=2")
    )


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("train.lr=1", "unknown key train.lr"),
        ("trian.epochs=1", "unknown key trian"),
        ("train.epochs.most=1", "train.epochs"),
        ("train=3", "train"),
        ("train.epochs=many", "train.epochs"),
        ("train.epochs=none", "train.epochs"),
        ("train.epochs=-1", "train.epochs"),
        ("train.learning_rate=nan", "train.learning_rate"),
        ("d2.syntax_aware=perhaps", "d2.syntax_aware"),
        ("d2.heads=7", "not a multiple of 7 heads"),
        ("train.epochs", "KEY=VALUE"),
    ],
)
def test_a_wrong_setting_gets_one_line_that_names_it(assignment, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        changed(assignment)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_toml_as_editors_save_it(tmp_path, encoding):
    (path := tmp_path / "a.toml").write_bytes("# é\r\n[train]\r\nepochs = 7\r\n".encode(encoding))
    assert preset("d2").changed(read_settings(path)).train.epochs == 7


@pytest.mark.parametrize("content", [None, b"[train", b"\x80", b"a=" + b"[" * 9999, b"#" * 2**21])
def test_a_file_that_is_not_toml_is_named(tmp_path, content):
    if content:
        (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.toml"):
        read_settings(tmp_path / "a.toml")


def test_epochs_caps_each_stage():
    recipe = preset("d2-paper").with_epochs(2)
    assert (recipe.language.epochs, recipe.train.epochs, recipe.scst.epochs) == (2, 2, 2)
    assert preset("vadd-paper").with_epochs(2).scst.epochs == 0


def test_the_paper_presets_are_the_published_recipes():
    d2 = {"encoder.size": 256, "encoder.frames": 12, "d2.width": 512, "text.max_words": 30}
    d2 |= {"train.clips_per_batch": 48, "train.learning_rate": 1e-4, "train.patience": 5}
    d2 |= {"train.end_to_end": True, "train.encoder_rate_share": 0.1, "syntax.tuning": "whole"}
    d2 |= {"scst.learning_rate": 5e-6, "scst.samples": 5, "best.beam": 5, "hint_width": 0}
    assert changed(name="d2-paper").items() >= d2.items()
    vadd = {"encoder.frames": 50, "vadd.hidden": 1024, "vadd.self_forcing_weight": 0.8}
    vadd |= {"text.max_words": 18, "text.min_count": 2, "best.beam": 4, "scst.epochs": 0}
    assert changed(name="vadd-paper").items() >= vadd.items()


def test_every_preset_is_valid_and_a_table_has_one_width_and_length():
    recipes = {name: preset(name) for name in PRESETS}
    for rows in TABLES.values():
        chosen = [recipes[row.preset] for row in rows]
        assert len({(r.d2.width, r.vadd.hidden, r.train.epochs, r.data) for r in chosen}) == 1
    with pytest.raises(UsageError, match="choose from d2-vl, d2, vadd"):
        preset("d3")
