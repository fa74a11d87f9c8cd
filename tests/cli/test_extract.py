import os
import shutil
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

from cliptell.describers.options import ModelOptions
from cliptell.describers.trained import TrainedDescriber
from cliptell.storage.features import FeatureFile
from cliptell.storage.model_folder import load_bundle
from cliptell.training.footage import Extractor
from cliptell.video.reader import read_clip
from tests import tiny
from tests.clips import scene, write_video
from tests.tiny import cliptell, no_curves, own_cache  # noqa: F401


def extract(*arguments, changes=(), status=0):
    return cliptell("extract", *arguments, *tiny.flags(dict(changes)), status=status)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "features.safetensors"


@pytest.mark.parametrize(("name", "stored"), [("d2", 4), ("vadd", 12)])
def test_a_clip_gets_the_same_caption_from_its_file_and_from_features(tmp_path, out, name, stored):
    short = write_video(tmp_path / "short.mp4", scene(3, 2, speed=20), rate=1)
    videos = [*sorted(tiny.videos().iterdir()), short]
    assert "9 of 9 files" in extract(tiny.videos(), short, "--out", out, "--frames", stored).err
    features = FeatureFile(out)
    assert features["clip0"].shape == (stored, 32) and features["short"].shape == (2, 32)

    describer = TrainedDescriber(load_bundle(tiny.trained(name)), ModelOptions(name))
    from_files = describer.describe([read_clip(video, describer.sampling) for video in videos])
    from_features = describer.describe_features([features[video.stem] for video in videos])
    assert [(d.text, d.confidence) for d in from_files] == [
        (d.text, d.confidence) for d in from_features
    ]
    assert len({said.text for said in from_files}) >= 7


def test_training_on_extracted_features_equals_training_on_the_videos(tmp_path, out):
    extract(tiny.videos(), "--out", out)
    train = ["train", tiny.annotate(tmp_path / "own.jsonl"), "--preset", "vadd", *tiny.flags()]
    cliptell(*train, "--features", out, "--out", tmp_path / "a")
    cliptell(*train, "--videos", tiny.videos(), "--out", tmp_path / "b")
    assert load_bundle(tmp_path / "a").digest == load_bundle(tmp_path / "b").digest

    other = [*train, "--features", out, "--out", tmp_path / "c", "--set"]
    assert "its encoder is" in cliptell(*other, "encoder.name=a/b", status=1).error
    assert "frame size is 32" in cliptell(*other, "encoder.size=64", status=1).error
    assert "motion model is none" in cliptell(*other, "encoder.motion.name=a/b", status=1).error


def test_the_cache_goes_by_content(tmp_path, out, monkeypatch):
    extract(tiny.videos(), "--out", out)
    expected, video = load_file(out), tmp_path / "mine.mp4"
    monkeypatch.delattr(Extractor, "_encoder")
    for clip in ("clip1", "clip2"):
        shutil.copy2(tiny.videos() / f"{clip}.mp4", video)
        os.utime(video, (0, 0))  # as some archives and copiers leave every file
        extract(video, "--out", tmp_path / "mine.safetensors")
        assert np.array_equal(load_file(tmp_path / "mine.safetensors")["mine"], expected[clip])


def test_a_bad_file_is_reported_and_the_rest_are_kept(tmp_path, out):
    (bad := tmp_path / "bad.mp4").write_text("not a video")
    done = extract(bad, tmp_path / "absent.mp4", tiny.videos(), "--out", out, status=1)
    assert "bad.mp4: " in done.err and "absent.mp4: no such file" in done.err
    assert len(load_file(out)) == 8
    extract(tmp_path / "absent.mp4", "--out", out, "--overwrite", status=1)
    assert len(load_file(out)) == 8


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_does_not_spoil_the_file(tmp_path, out):
    shutil.copy(tiny.videos() / "clip0.mp4", tmp_path / os.fsdecode(b"caf\xe9.mp4"))
    extract(tmp_path, "--out", out)
    assert list(load_file(out)) == ["caf\ufffd"]


def test_nothing_is_lost_to_a_clash(tmp_path, out):
    first = tiny.videos() / "clip0.mp4"
    twin = shutil.copy(first, tmp_path / "clip0.mov")
    assert "same id" in extract(first, twin, "--out", out, status=1).error
    assert "--overwrite" in extract(first, "--out", twin, status=2).error
    assert "is a folder" in extract(first, "--out", tmp_path, "--overwrite", status=2).error
    assert twin.read_bytes() == first.read_bytes()

    extract(first, "--out", out)
    extract(tiny.videos(), "--out", out)
    assert "--overwrite" in extract(first, "--out", out, status=2).error
    assert len(load_file(out)) == 8
