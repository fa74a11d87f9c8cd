import re

import numpy as np
import pytest
import torch

from cliptell.annotations import Dataset, Example
from cliptell.describers.trained import TrainedDescriber
from cliptell.models.assembly import load_caption_model
from cliptell.onnx.decoder import OnnxRuntime
from cliptell.storage.model_folder import load_bundle
from cliptell.text.vocabulary import START
from cliptell.training import ablations
from cliptell.training.journal import read_log
from cliptell.training.presets import ablation
from cliptell.training.recipe import flatten
from tests import tiny
from tests.clips import scene, write_video
from tests.models import literal
from tests.tiny import cliptell, no_curves, own_cache  # noqa: F401
from tests.training import runs

CHANGE = r"[+-]\d+\.\d \([+-]\d+\.\d to [+-]\d+\.\d\)"


def ablate(out, *more, status=0):
    annotations, features = tiny.dataset()
    # Each variant decides for itself whether it has a self-critical stage.
    pairs = zip(*[iter(tiny.flags(tiny.IMPORTED))] * 2, strict=True)
    flags = [part for pair in pairs if not pair[1].startswith("scst.epochs") for part in pair]
    where = [annotations, "--features", features, "--out", out]
    return cliptell("ablate", *where, *flags, "--set=train.max_steps=2", *more, status=status)


def cells(table):
    rows = [line.split("|")[1:-1] for line in table.splitlines()[2:] if line.startswith("|")]
    return {label.strip(" †"): [cell.strip() for cell in rest] for label, *rest in rows}


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("table", [name for name in ablations.TABLES if name != "gamma"])
def test_each_row_is_one_switch_from_its_neighbour_and_has_no_additions(table, paper):
    rows = {row.label: row for row in ablations.TABLES[table]}
    recipes = {label: ablation(row.preset, paper=paper) for label, row in rows.items()}
    for label, recipe in recipes.items():
        data = recipe.data
        assert (data.caption_share, data.consensus_power, data.feature_dropout) == (1, 0, 0)
        assert not (recipe.hint_width or recipe.best.samples or recipe.best.length_reward)
        assert not (data.vary_frames or recipe.encoder.standardise)
        if neighbour := rows[label].neighbour:
            ours, theirs = (flatten(each.model_dump()) for each in (recipe, recipes[neighbour]))
            assert len(ours.items() - theirs.items()) == 1


def test_the_tables_are_trained_scored_and_kept(tmp_path, monkeypatch):
    tables = ["--table=d2", "--table=scst", "--table=frames", "--seeds=1", "--set=scst.patience=1"]
    printed = ablate(tmp_path, *tables).out
    table = (tmp_path / "d2.md").read_text(encoding="utf-8")
    assert table in printed
    assert list(cells(table)) == [row.label for row in ablations.TABLES["d2"]]
    *_, neighbour, baseline, published, verdict = cells(table)["Full"]
    assert re.fullmatch(rf"{CHANGE} on \+ RATB", neighbour) and re.fullmatch(CHANGE, baseline)
    assert (published, verdict) == ("+4.2", "not converged")
    assert {r["stage"] for r in read_log(tmp_path / "d2-full-scst/run")} == {"self-critical"}
    plain, aware = (load_bundle(tmp_path / name).weights for name in ("d2-baseline", "d2-sad"))
    assert {name.split(".")[0] for name in aware.keys() ^ plain.keys()} == {"syntax_projection"}

    monkeypatch.delattr(ablations, "train")
    assert ablate(tmp_path, *tables).out == printed
    assert "other settings" in ablate(tmp_path, "--set", "train.seed=1", status=2).error


def test_more_frames_than_training_clips_have_are_beyond_the_data(tmp_path):
    annotations, features = tiny.dataset()
    where = [annotations, "--features", features, "--out", tmp_path, "--table", "frames"]
    assert "no training clip has more than 6 frames" in cliptell("ablate", *where).out


def test_each_seed_is_trained_and_each_gamma_runs_the_literal_mixture(tmp_path):
    table = cells(ablate(tmp_path, "--table", "gamma", "--seeds", 2).out.partition("\n\n")[2])
    assert all(len(row[3].split(", ")) == 2 for row in table.values())
    bundles = [load_bundle(tmp_path / name) for name in ("vadd-full", "vadd-full-seed-1")]
    assert bundles[0].digest != bundles[1].digest

    clip = np.float32(tiny.clip_features(1)["clip0"][None])
    model, start = load_caption_model(bundles[0]), torch.tensor([[START]])
    teacher, own = (p[0].detach() for p in literal.vadd_streams(model, torch.tensor(clip), start))
    for gamma in (1, 0.7, 0):
        (folder,) = (tmp_path / "vadd-full/run").glob(f"gamma-{gamma}-*")
        assert list(folder.glob("run/captions-*.json"))
        stepper = OnnxRuntime(load_bundle(folder)).begin(clip, 1)
        actual = np.exp(stepper.advance(np.array([START]), np.array([0])))
        np.testing.assert_allclose(actual, gamma * teacher + (1 - gamma) * own, atol=1e-5)


def test_a_higher_cap_on_epochs_carries_a_study_on_and_redoes_scst(tmp_path):
    once = ["--table", "scst", "--seeds", 1, "--set=train.max_steps=none", "--set=scst.patience=1"]
    ablate(tmp_path, *once)
    steps = read_log(tmp_path / "d2-full/run")[-1]["step"]
    said = ablate(tmp_path, *once, "--set=train.epochs=2").err
    assert re.findall(r"resuming from step (\d+)", said) == [str(steps), str(2 * steps)]


def test_test_clips_are_thinned_to_the_frames_that_training_clips_have():
    clips = Dataset(tuple(Example(str(n), str(n), ("a",)) for n in range(40)))
    assert set(ablations.matched_counts(clips, [2, 2, 6, 36]).values()) == {2, 6, 36}


@pytest.mark.parametrize(
    ("means", "noise", "claim", "expected"),
    [
        ((3, 4, 5), 10, 4.2, "confirmed"),
        ((-3, -4, -5), 10, -2.9, "confirmed"),
        ((-1, 0, 1), 10, 4.2, "not confirmed"),
        ((0, 1, 2), 50, 1.1, "beyond this data"),
        ((-1, 5, 8), 10, 4.2, "beyond this data"),
    ],
)
def test_a_verdict_needs_the_interval_and_every_seed(means, noise, claim, expected):
    clips = np.tile([-noise, noise], 200)
    assert ablations.verdict(np.add.outer(means, clips), claim) == expected


def test_the_backbones_table_runs_from_videos(tmp_path, monkeypatch):
    monkeypatch.setitem(ablations.TABLES, "backbones", ablations.TABLES["backbones"][::2])
    own = tiny.annotate(tmp_path / "own.jsonl", splits=["train"] * 5 + ["val"] + ["test"] * 2)
    where = [own, "--videos", tiny.videos(), "--out", tmp_path / "out", "--table", "backbones"]
    where += ["--seeds", 1]
    printed = cliptell("ablate", *where, *tiny.flags({"encoder.name": tiny.resnet()})).out
    assert re.search(rf"\| ResNet .* {CHANGE} on SigLIP", printed)
    assert (tmp_path / "out/d2-resnet-50").is_dir()


def test_the_encoder_tables_rows_differ_only_in_whether_the_last_blocks_learn(tmp_path):
    own = tiny.annotate(tmp_path / "own.jsonl", splits=["train"] * 5 + ["val"] + ["test"] * 2)
    where = [own, "--videos", tiny.videos(), "--out", tmp_path, "--table", "encoder"]
    printed = cliptell("ablate", *where, "--seeds", 1, *tiny.flags()).out
    assert re.search(rf"\| Trained .* {CHANGE} on Frozen", printed)
    assert load_bundle(tmp_path / "d2-last-blocks").manifest.tuned_encoder

    rows = tmp_path / "d2-frozen", tmp_path / "d2-last-blocks"
    frozen, trained = (runs.checkpoint(row).identity for row in rows)
    assert frozen["--from"] == load_bundle(tmp_path / "d2-full").weights_digest
    differences = {key for key in trained if trained[key] != frozen[key]}
    assert differences == {"train.end_to_end", "train.encoder_blocks"}
    frozen, trained = (runs.log(row, "perplexity")[0] for row in rows)
    assert frozen["step"] == trained["step"] == 0
    assert frozen["perplexity"] == pytest.approx(trained["perplexity"], rel=0.02)


def test_test_videos_are_thinned_like_stored_features(tmp_path, monkeypatch):
    for number, frames in enumerate([2, 3, 2, 3, 2, 3, 16, 16]):
        write_video(tmp_path / f"videos/clip{number}.mp4", scene(number, frames, speed=9), rate=2)
    (tmp_path / "videos/clip0.mp4").write_bytes(b"damaged")
    (tmp_path / "videos/clip7.mp4").write_bytes(b"damaged")
    seen, describe = [], TrainedDescriber.describe_features

    def watched(describer, clips):
        seen.extend(clips)
        return describe(describer, clips)

    monkeypatch.setattr(TrainedDescriber, "describe_features", watched)
    monkeypatch.setitem(ablations.TABLES, "backbones", ablations.TABLES["backbones"][:1])
    splits = ["train", "val", "train", "val", "train", "val", "test", "test"]
    where = [tiny.annotate(tmp_path / "own.jsonl", splits=splits), "--videos", tmp_path / "videos"]
    where += ["--out", tmp_path / "out", "--table", "backbones", "--seeds", 1]
    done = cliptell("ablate", *where, *tiny.flags({"encoder.name": tiny.resnet()}))
    assert load_bundle(tmp_path / "out/d2-baseline").config.encoder.frames == 2
    assert len(seen[-1]) == 2 and "clip7.mp4" in done.err


def test_mistakes_get_one_line_before_any_training(tmp_path, monkeypatch):
    out, own = tmp_path / "out", tiny.annotate(tmp_path / "own.jsonl")
    assert "choose from" in ablate(out, "--table", "d2", "--table", "d3", status=2).error
    assert "only --videos" in ablate(out, "--table", "backbones", status=2).error
    assert "needs --videos" in ablate(out, "--table", "encoder", status=2).error
    assert "unknown key" in ablate(out, "--set", "d2.wdith=8", status=2).error
    assert "no test split" in ablate(out, "--test", own, status=1).error
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "one process" in ablate(out, status=2).error
    assert not out.exists()
