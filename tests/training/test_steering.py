import shutil

import pytest

from cliptell import Captioner
from cliptell.describers.loading import load_trained
from cliptell.describers.prior import Prior
from cliptell.training.steering.hints import hinted_tokens
from tests import tiny, tiny_prior


def test_a_hint_goes_to_a_word_in_either_case_or_else_to_a_long_first_piece():
    pieces = {" dog": (1,), " Dog": (2,), " doggy": (1, 3), " minecraft": (4, 5), " zebu": (6, 7)}
    names = {1: " dog", 2: " Dog", 4: " mine", 6: " z", 9: " "}
    words = ["doggy", "minecraft", "zebu", "dog"]
    owners = hinted_tokens(words, lambda text: pieces.get(text, (9, 9)), lambda t: names[t[0]])
    assert owners == {1: 3, 2: 3, 4: 1}


def test_a_fine_tune_learns_new_words_and_says_so(tmp_path):
    captions = ["A Zorblax glides", *tiny.CAPTIONS[1:]]
    annotations = tiny.annotate(tmp_path / "my.jsonl", captions, ["train"] * 7 + ["val"])
    base = tiny_prior.with_adapter(tmp_path / "base", tiny_prior.adapter() / 3)
    where = ["--videos", tiny.videos(), "--out", tmp_path / "mine", "--from", base]
    settings = ["--set", "train.learning_rate=0.01", "--set", "train.min_epoch_steps=50"]
    done = tiny.cliptell("train", annotations, *where, *settings, "--set", "train.parent_clips=1")
    assert "before:" in done.out and "Learned: glides, zorblax" in done.out
    with Captioner.from_pretrained(tmp_path / "mine") as captioner:
        said = [captioner.caption(tiny.videos() / f"clip{n}.mp4").caption for n in range(2)]
    assert said == ["A Zorblax glides.", "A woman slices an onion."]
    ours, theirs = (folder / "syntax.safetensors" for folder in (tmp_path / "mine", base))
    assert ours.read_bytes() == theirs.read_bytes()


def test_a_resumed_run_needs_the_prior_no_more_and_gives_the_same_model(tmp_path, monkeypatch):
    annotations = tiny.annotate(tmp_path / "my.jsonl", splits=["train"] * 7 + ["val"])
    command = ["train", annotations, "--videos", tiny.videos(), "--out", out := tmp_path / "model"]
    settings = {"train.schedule": "constant", "train.min_epoch_steps": 3, "d2.dropout": 0.2}
    command += ["--preset", "d2-vl", *tiny_prior.flags(settings)]
    tiny.cliptell(*command)
    assert "add --resume" in tiny.cliptell(*command, status=2).error
    monkeypatch.delattr(Prior, "states")
    resumed = tiny.cliptell(*command, "--resume", "--epochs=2").err
    assert "resuming from step 3" in resumed and "epoch 1:" not in resumed
    tiny.cliptell(*command, "--epochs=2", "--out", unbroken := tmp_path / "unbroken")
    assert load_trained(str(out)).digest == load_trained(str(unbroken)).digest


def test_it_spares_the_run_of_another_model(tmp_path):
    out = shutil.copytree(tiny.trained("vadd"), tmp_path / "model")
    command = [
        "train",
        tiny.annotate(tmp_path / "my.jsonl"),
        "--videos",
        tiny.videos(),
        "--out",
        out,
    ]
    refusal = tiny.cliptell(
        *command, "--preset", "d2-vl", *tiny_prior.flags(), "--resume", status=2
    )
    assert "another kind of model" in refusal.error
    assert load_trained(str(out)).config.architecture == "vadd"


@pytest.mark.parametrize(
    ("change", "message"),
    [({"hint_width": 0}, "concept hints"), ({"scst.epochs": 1}, "self-critical")],
)
def test_settings_that_it_cannot_follow_are_refused(tmp_path, change, message):
    command = ["train", tiny.annotate(tmp_path / "my.jsonl"), "--videos", tiny.videos()]
    command += ["--out", tmp_path / "model", "--preset", "d2-vl", *tiny_prior.flags(change)]
    assert message in tiny.cliptell(*command, status=2).error


def test_features_alone_are_not_enough(tmp_path):
    annotations, features = tiny.dataset()
    command = ["train", annotations, "--features", features, "--out", tmp_path, "--preset", "d2-vl"]
    assert "needs --videos" in tiny.cliptell(*command, status=2).error
