import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState
from torch.testing import assert_close

from cliptell.annotations import read_annotations
from cliptell.models.assembly import load_caption_model
from cliptell.models.base import Captions
from cliptell.storage.features import FeatureFile, pick_frames
from cliptell.storage.model_folder import load_bundle
from cliptell.training.corpus import Tokeniser
from cliptell.training.loop import learning_rate
from cliptell.training.presets import fine_tuning, preset
from cliptell.training.recipe import Stage
from cliptell.training.validation import Validator
from tests import tiny
from tests.training.runs import (
    BOTH_STAGES,
    NO_DROPOUT,
    checkpoint,
    log,
    script_validation,
    train,
)


def moments(out):
    """Adam's mean gradients. Its weights would magnify the rounding of one that is nearly zero."""
    state = checkpoint(out).tensors["optimizer"]
    return {name: tensor for name, tensor in state.items() if name.endswith("exp_avg")}


def assert_exported(out, snapshot):
    for name, tensor in load_bundle(out).weights.items():
        np.testing.assert_array_equal(tensor, snapshot[f"model.{name}"].half(), name)


@pytest.mark.parametrize("name", ["d2", "vadd"])
@pytest.mark.parametrize("stages", [{}, {"train.epochs": 0, "scst.epochs": 1}], ids=["xe", "scst"])
def test_accumulation_equals_one_batch(tmp_path, name, stages):
    uneven = {"train.captions_per_clip": 2, "train.clips_per_batch": 7, "train.max_steps": 1}
    for parts in ("1", "5"):
        train(tmp_path / parts, name, NO_DROPOUT, uneven, stages, {"train.accumulation": parts})
        assert_close(moments(tmp_path / parts), moments(tmp_path / "1"), atol=1e-6, rtol=1e-4)
        losses = [log(tmp_path / each, "loss")[0]["loss"] for each in (parts, "1")]
        assert losses[0] == pytest.approx(losses[1], abs=1e-4)
    assert any(tensor.any() for tensor in moments(tmp_path / "1").values())


def test_patience_ends_each_stage_and_the_best_epoch_is_kept(tmp_path, monkeypatch):
    seen = script_validation(monkeypatch, [10, 9, 30, 30, 29, 20, 31, 5, 6])
    patience = {"train.epochs": 50, "train.patience": 2, "scst.epochs": 50, "scst.patience": 2}
    train(tmp_path, "vadd", patience)
    stages = [record["stage"] for record in log(tmp_path, "CIDEr")]
    assert stages == ["cross-entropy"] * 5 + ["self-critical"] * 4
    assert_exported(tmp_path, seen[6])


def test_perplexity_ends_cross_entropy_once_it_levels_off_and_cider_judges_scst(
    tmp_path, monkeypatch
):
    seen = script_validation(monkeypatch, [30, 20, 10, 15, 5], [40.0, 30.0, 29.9, 50.0, 10.0])
    settings = {"train.monitor": "perplexity", "train.min_gain": 0.01, "scst.learning_rate": 1e-9}
    settings |= {"train.epochs": 50, "train.patience": 1, "scst.epochs": 50, "scst.patience": 1}
    train(tmp_path, "vadd", settings)
    stages = [record["stage"] for record in log(tmp_path, "CIDEr")]
    assert stages == ["cross-entropy"] * 3 + ["self-critical"] * 2
    assert_close(seen[3], seen[2])
    assert checkpoint(tmp_path).progress.best["CIDEr"] == 15


def test_perplexity_is_that_of_the_validation_captions_under_the_saved_model(tmp_path):
    train(tmp_path, "d2", {"train.monitor": "perplexity"})
    bundle, (annotations, features) = load_bundle(tmp_path), tiny.dataset()
    model, clips = load_caption_model(bundle).eval(), read_annotations(annotations)
    tokeniser, surprises = Tokeniser(bundle.config, clips.split("train").examples), []
    for example in clips.split("val"):
        frames = pick_frames(FeatureFile(features)[example.id], bundle.config.encoder.frames)
        memory = model.encode(torch.tensor(frames[None]))
        for tokens in map(tokeniser.encode, example.captions):
            steps = model(memory, Captions(torch.tensor([[tokens]]), torch.ones(1, 1)))
            surprises += [-steps[n, token].item() for n, token in enumerate(tokens[1:])]
    logged = log(tmp_path, "perplexity")[-1]["perplexity"]
    assert logged == pytest.approx(np.exp(np.mean(surprises)), rel=0.01)


def test_the_moving_average_is_kept_and_training_goes_on_from_the_last_step(tmp_path):
    settings = {"train.epochs": 2, "train.keep": "last"}
    train(tmp_path / "plain", "vadd", settings)
    train(tmp_path / "averaged", "vadd", settings, {"train.average_steps": 10})
    plain, averaged = (checkpoint(tmp_path / name).tensors for name in ("plain", "averaged"))
    assert_close(averaged["current"], plain["current"], rtol=0, atol=0)
    assert not torch.equal(*(averaged[k]["model.output.weight"] for k in ("average", "current")))
    assert_exported(tmp_path / "averaged", averaged["average"])


def test_scst_starts_from_the_best_weights_with_a_fresh_optimizer(tmp_path, monkeypatch):
    seen = script_validation(monkeypatch, [30, 10, 0])
    train(tmp_path, "vadd", {"train.epochs": 2, "scst.epochs": 1, "scst.learning_rate": 1e-9})
    assert_close(seen[2], seen[0])
    assert not torch.allclose(*(each["model.output.weight"] for each in seen[:2]))
    assert checkpoint(tmp_path).tensors["optimizer"]["0.step"] == 2


@pytest.mark.parametrize("name", ["d2", "vadd"])
def test_scst_that_only_harms_leaves_the_best_cross_entropy_weights(tmp_path, monkeypatch, name):
    seen = script_validation(monkeypatch, [10, 30, 29, 5])
    train(tmp_path, name, BOTH_STAGES)
    assert not torch.equal(seen[3]["model.embedding.weight"], seen[1]["model.embedding.weight"])
    assert_exported(tmp_path, seen[1])


def test_scst_alone_must_beat_the_model_that_it_starts_from(tmp_path, monkeypatch):
    train(tmp_path / "parent", "vadd")
    parent = load_bundle(tmp_path / "parent")
    script_validation(monkeypatch, [30, 29, 5])
    train(tmp_path / "child", "vadd", BOTH_STAGES, {"train.epochs": 0}, parent=parent)
    np.testing.assert_equal(dict(load_bundle(tmp_path / "child").weights), dict(parent.weights))


def test_without_keep_start_the_best_epoch_is_kept_though_it_is_worse(tmp_path, monkeypatch):
    train(tmp_path / "parent", "vadd")
    settings = {"train.keep_start": False, "train.epochs": 50, "train.patience": 3}
    seen = script_validation(monkeypatch, [30, 20, 25, 10, 10, 10])
    train(tmp_path / "child", "vadd", settings, parent=load_bundle(tmp_path / "parent"))
    assert len(seen) == 6
    assert_exported(tmp_path / "child", seen[2])


@pytest.fixture
def any_precision(monkeypatch):
    """Accelerate fixes a process's precision at its first run."""
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # it needs a recent processor
    AcceleratorState._reset_state(reset_partial_state=True)
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.parametrize("name", ["d2", "vadd"])
def test_mixed_precision_gives_every_weight_a_gradient_in_scst(tmp_path, name, any_precision):
    stages = {"scst.epochs": 1, "data.vary_frames": False, "train.mixed_precision": "bf16"}
    train(tmp_path, name, stages)
    saved = checkpoint(tmp_path).tensors
    weights = [name for name in saved["current"] if "standardise" not in name]
    assert len(moments(tmp_path)) == len(weights)
    assert all(tensor.any() for tensor in moments(tmp_path).values())


def test_schedules():
    vadd = preset("vadd-paper").train
    rates = [learning_rate(vadd, 1000, epochs) for epochs in (0, 4.99, 5, 10)]
    assert rates == pytest.approx([1e-4, 1e-4, 1e-4 / 3, 1e-4 / 9])
    linear = Stage(epochs=4, learning_rate=1, schedule="linear", warmup_steps=3)
    assert [learning_rate(linear, *at) for at in ((0, 0), (3, 1), (9, 3))] == [0.25, 0.75, 0.25]


@pytest.mark.parametrize("tuning", ["whole", "adapter", "none"])
def test_each_way_of_tuning_gpt_is_stored_with_the_model(tmp_path, tuning):
    train(tmp_path, "d2", {"syntax.tuning": tuning})
    stored = load_bundle(tmp_path).syntax_weights
    assert ("wte.weight" in stored) == (tuning == "whole")
    assert ("h.0.attn.c_attn.weight.up" in stored) == (tuning == "adapter")
    assert bool(stored) == (tuning != "none")


def test_gamma_is_chosen_with_the_beam_that_will_be_used(tmp_path, monkeypatch):
    run = Validator.run

    def best_at_a_gamma_for_each_beam(self, network, vocabulary, profile):
        outcome = run(self, network, vocabulary, profile)
        outcome.scores["CIDEr"] = -abs(network.model.teacher_share - profile.beam / 10)
        return outcome

    monkeypatch.setattr(Validator, "run", best_at_a_gamma_for_each_beam)
    settings = {"train.sweep_teacher_share": True, "train.validation_beam": 1, "best.beam": 3}
    train(tmp_path, "vadd", settings)
    assert load_bundle(tmp_path).config.vadd.teacher_share == 0.3


def test_the_hints_are_scaled_once_when_training_ends(tmp_path):
    annotations = tiny.annotate(tmp_path / "own.jsonl", tiny.CAPTIONS, ["train"] * 7 + ["val"])

    def hints(name, scale, *more):
        hinted = {"hint_width": 4, "train.hint_scale": scale}
        where = ["--videos", tiny.videos(), "--out", tmp_path / name, *more]
        tiny.cliptell("train", annotations, *where, "--preset", "vadd", *tiny.flags(hinted))
        model = load_caption_model(load_bundle(tmp_path / name))
        return model.encode(torch.ones(1, 2, len(model.hints.basis))).hints.values

    halved = hints("whole", 1.0) / 2
    assert halved.any()
    assert_close(hints("half", 0.5), halved)
    assert_close(hints("half", 0.5, "--resume"), halved)
    assert fine_tuning(preset("vadd").model).train.hint_scale == 1
