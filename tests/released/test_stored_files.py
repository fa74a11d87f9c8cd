"""What release 0.1.0 stored still opens whole. `record.py` made the files with that release."""

import csv
import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from cliptell import Captioner, Result
from cliptell.annotations import read_annotations, read_predictions
from cliptell.describers.loading import load_trained
from cliptell.errors import UsageError
from cliptell.storage.model_folder import CONFIG, WEIGHTS, read_manifest
from cliptell.training.checkpoint import save_checkpoint
from cliptell.training.former_base import FORMER, base_as_begun
from cliptell.training.presets import PRESETS, fine_tuning
from cliptell.training.resuming import starting_point
from tests.released.record import CAPTION, MODIFIED, TRAIN
from tests.tiny import CAPTIONS, cliptell, no_curves, own_cache  # noqa: F401

LEARNED = [f"{caption.capitalize()}." for caption in CAPTIONS[:3]]
both_formats = pytest.mark.parametrize("results", ["results.jsonl", "results.csv"])


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "0.1.0", tmp_path / "stored"))
    for clip in Path("clips").iterdir():
        os.utime(clip, (MODIFIED, MODIFIED))


def rows(results):
    with Path(results).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream) if results.endswith("csv") else map(json.loads, stream))


def holds(new, old):
    """Whether `new` has all that `old` had. A row may gain fields."""
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("runtime", ["onnx", "torch"])
@pytest.mark.parametrize("model", ["d2-tiny", "vadd-tiny"])
def test_a_model_folder_writes_what_it_learned(model, runtime):
    with Captioner.from_pretrained(model, runtime=runtime) as captioner:
        results = captioner.caption_many(f"clips/clip{number}.mp4" for number in range(3))
        assert [result.caption for result in results] == LEARNED


def test_a_checkpoint_resumes():
    done = cliptell(*TRAIN, "--preset", "vadd", "--out", "vadd-tiny", "--resume", "--epochs", 2)
    assert "resuming from step 80" in done.err
    assert [row["step"] for row in rows("vadd-tiny/run/log.jsonl") if "CIDEr" in row] == [80, 160]


def test_a_checkpoint_resumes_again_and_again_though_its_preset_has_changed(monkeypatch):
    changes = {"train.weight_decay": 0.5, "train.monitor": "perplexity"}
    monkeypatch.setitem(PRESETS, "vadd", PRESETS["vadd"] | changes)
    resume = [*TRAIN, "--preset", "vadd", "--out", "vadd-tiny", "--resume"]
    assert "keeps the settings" in cliptell(*resume).err
    assert "resuming from step 80" in cliptell(*resume).err
    refused = cliptell(*resume, "--set", "train.weight_decay=0.3", status=2)
    assert "train.weight_decay was 0.1, not 0.3" in refused.err


@pytest.mark.parametrize(
    ("name", "recorded"), [("d2", "491a2ae0e7c28e9c"), ("vadd", "4c33b1748b6d2abc")]
)
def test_a_fine_tune_outlives_the_bundled_model_that_it_began_from(name, recorded):
    material = SimpleNamespace(training=[], validation=[], without_video=[])
    today, run = load_trained(name), Path("tuned")
    shapes = read_manifest(FORMER / name).tensors[WEIGHTS]
    (known,) = shapes["output.bias"]
    _, base_ids = base_as_begun(today, run)
    checkpoint, recipe = starting_point(run, fine_tuning(today.config), material, base_ids)
    save_checkpoint(run / "checkpoint.safetensors", checkpoint)
    assert base_as_begun(today, run) == (today, base_ids)

    checkpoint.identity["--from"] = recorded
    checkpoint.tensors["current"] = current = {}
    for key, (rows, *rest) in shapes.items():
        current[f"model.{key}"] = torch.rand(rows + 3 * (rows == known), *rest)
    first = current["model.output.bias"][:known].tolist()
    for _ in range(2):
        save_checkpoint(run / "checkpoint.safetensors", checkpoint)
        base, base_ids = base_as_begun(today, run)
        assert base.vocabulary.tokens != today.vocabulary.tokens
        assert base.weights["output.bias"].tolist() == first
        assert base.syntax_weights.keys() == today.syntax_weights.keys()
        checkpoint, _ = starting_point(run, recipe, material, base_ids)
        checkpoint.tensors["current"]["model.output.bias"] += 1
    with pytest.raises(UsageError, match=f"--from was {recorded}"):
        starting_point(run, recipe, material, base_as_begun(load_trained("d2-tiny"), run)[1])


def test_a_fine_tune_resumes_again_after_its_base_models_search_is_edited():
    material = SimpleNamespace(training=[], validation=[], without_video=[])
    base, run = load_trained("d2-tiny"), Path("tuned")
    checkpoint, recipe = starting_point(run, fine_tuning(base.config), material, [base.digest])
    for beam in (7, 8):
        save_checkpoint(run / "checkpoint.safetensors", checkpoint)
        _, base_ids = base_as_begun(load_trained("d2-tiny"), run)
        checkpoint, _ = starting_point(run, recipe, material, base_ids)
        assert checkpoint.identity["--from"] == base.weights_digest

        config = json.loads((base.folder / CONFIG).read_bytes())
        config["model"]["best"]["beam"] = beam
        (base.folder / CONFIG).write_text(json.dumps(config), encoding="utf-8")


def test_a_feature_file_stands_in_for_its_videos():
    flags = ["--features", "features.safetensors", "--split", "train", "--no-meteor"]
    cliptell("evaluate", "dataset.jsonl", "--model", "d2-tiny", *flags, "--output", "said.jsonl")
    assert [row["caption"] for row in rows("said.jsonl")] == LEARNED


def test_a_dataset_reads_and_writes_back_whole():
    dataset = read_annotations("dataset.jsonl")
    assert [example.split for example in dataset] == ["train"] * 3 + ["val"]
    dataset.write_jsonl("again.jsonl")
    assert holds(rows("again.jsonl"), rows("dataset.jsonl"))


def test_result_rows_read_and_write_back_whole():
    old = rows("results.jsonl")
    assert holds([Result.from_row(row).to_row() for row in old], old)


@both_formats
def test_results_can_be_scored(results):
    predictions = read_predictions(results, read_annotations("dataset.jsonl"))
    assert [predictions[f"clip{number}"] for number in range(3)] == LEARNED


@both_formats
def test_a_run_carries_on_and_captions_only_the_new_file(results):
    old = rows(results)
    Path("clips/new.mp4").write_bytes(Path("clips/clip0.mp4").read_bytes() + b"\0\0\0\x08free")
    Path("clips/clip1.mp4").unlink()
    done = cliptell(*CAPTION, "--output", results)
    *kept, new = rows(results)
    assert holds(kept, old) and "warning" not in done.err
    assert (Path(new["file"]).name, new["caption"]) == ("new.mp4", LEARNED[0])


@both_formats
def test_the_hidden_state_still_tells_the_options_and_a_replaced_clip(results):
    old = rows(results)
    whole = [flag for flag in CAPTION if flag != "--timeline"]
    assert "with --timeline" in cliptell(*whole, "--output", results, status=2).error
    shutil.copy("clips/clip2.mp4", "clips/clip0.mp4")
    cliptell(*CAPTION, "--output", results)
    *kept, new = rows(results)
    assert holds(kept, old) and (new["file"], new["caption"]) == ("clips/clip0.mp4", LEARNED[2])


@both_formats
def test_embeddings_still_find_what_no_caption_says(results):
    shutil.rmtree("clips")
    hits = json.loads(cliptell("search", "red car", results, "--json").out)
    old = json.loads(Path("hits.json").read_bytes())
    assert not any("red" in hit["caption"] or "car" in hit["caption"] for hit in old)
    assert {(hit["file"], hit["time"]) for hit in hits} == {(h["file"], h["time"]) for h in old}
    assert hits[0].keys() >= old[0].keys()
