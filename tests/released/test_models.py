"""The model folders, checkpoints, features and data sets of each release open whole."""

from pathlib import Path

import pytest

from cliptell import Captioner
from cliptell.annotations import read_annotations
from cliptell.training.presets import PRESETS
from tests.released.record import FINE_TUNE, LEARNED, TRAIN, TRAIN_D2_VL, holds, read_rows
from tests.tiny import cliptell

MODELS = [("0.1.0", "d2-tiny"), ("0.1.0", "vadd-tiny")]
MODELS += [("0.2.0", name) for name in ("d2-tiny", "vadd-tiny", "d2-vl-tiny", "tuned")]
each_release = pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])


def captions(model, **options):
    with Captioner.from_pretrained(model, threads=1, **options) as captioner:
        results = captioner.caption_many(f"clips/clip{number}.mp4" for number in range(3))
        return [result.caption for result in results]


def validated_steps(model):
    return [row["step"] for row in read_rows(Path(model, "run/log.jsonl")) if "CIDEr" in row]


@pytest.mark.parametrize("runtime", ["onnx", "torch"])
@pytest.mark.parametrize(("release", "model"), MODELS)
def test_a_model_folder_writes_what_it_learned(model, runtime):
    assert captions(model, runtime=runtime) == LEARNED


@pytest.mark.parametrize(
    ("release", "family"), [("0.1.0", "vadd"), ("0.2.0", "vadd"), ("0.2.0", "d2")]
)
def test_a_checkpoint_resumes(family):
    done = cliptell(*TRAIN, "--preset", family, "--out", f"{family}-tiny", "--resume", "--epochs=2")
    assert "resuming from step 80" in done.err
    assert validated_steps(f"{family}-tiny") == [80, 160]


@pytest.mark.parametrize("release", ["0.1.0"])
def test_a_checkpoint_resumes_again_and_again_though_its_preset_has_changed(monkeypatch):
    changes = {"train.weight_decay": 0.5, "train.monitor": "perplexity"}
    monkeypatch.setitem(PRESETS, "vadd", PRESETS["vadd"] | changes)
    resume = [*TRAIN, "--preset", "vadd", "--out", "vadd-tiny", "--resume"]
    assert "keeps the settings" in cliptell(*resume).err
    assert "resuming from step 80" in cliptell(*resume).err
    refused = cliptell(*resume, "--set", "train.weight_decay=0.3", status=2)
    assert "train.weight_decay was 0.1, not 0.3" in refused.err


@pytest.mark.parametrize("release", ["0.2.0"])
def test_a_fine_tune_resumes():
    assert "resuming from step 4" in cliptell(*FINE_TUNE, "--resume", "--epochs=2").err
    assert validated_steps("tuned") == [4, 8]
    assert captions("tuned") == LEARNED


@pytest.mark.parametrize("release", ["0.2.0"])
def test_a_run_of_d2_vl_resumes():
    cliptell(*TRAIN_D2_VL, "--preset", "d2-vl", "--out", "d2-vl-tiny", "--resume")
    assert captions("d2-vl-tiny") == LEARNED


@each_release
def test_a_feature_file_stands_in_for_its_videos():
    flags = ["--features", "features.safetensors", "--split", "train", "--no-meteor"]
    cliptell("evaluate", "dataset.jsonl", "--model", "d2-tiny", *flags, "--output", "said.jsonl")
    assert [row["caption"] for row in read_rows("said.jsonl")] == LEARNED


@each_release
def test_a_dataset_reads_and_writes_back_whole():
    dataset = read_annotations("dataset.jsonl")
    assert [example.split for example in dataset] == ["train"] * 3 + ["val"]
    dataset.write_jsonl("again.jsonl")
    assert holds(read_rows("again.jsonl"), read_rows("dataset.jsonl"))
