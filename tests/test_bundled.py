"""The models that ship, with their real weights."""

import json
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cliptell import Captioner
from cliptell.annotations import read_annotations
from cliptell.metrics import CiderD
from cliptell.storage.features import FeatureFile, pick_frames
from cliptell.storage.model_folder import BUNDLED, load_bundle
from tests.clips import write_video

SENTENCE = re.compile(r"[A-Z0-9][a-z0-9' ]+\.")


@pytest.fixture(scope="module", params=["d2", "vadd"])
def captioner(request):
    with Captioner.from_pretrained(request.param, profile="fast") as loaded:
        yield loaded


@pytest.fixture(scope="module")
def features(shared):
    return FeatureFile(shared / "data/msrvtt/siglip_features.safetensors")


@pytest.mark.parametrize(("name", "megabytes"), [("d2-vl", 30), ("d2", 40), ("vadd", 20)])
def test_a_bundled_model_is_small_whole_and_pinned(name, megabytes):
    bundle = load_bundle(BUNDLED / name)
    assert sum(file.stat().st_size for file in bundle.folder.iterdir()) <= megabytes * 1e6
    assert bundle.config.architecture == name
    assert bundle.config.uses_syntax == (name == "d2")
    for network in (bundle.config.encoder, bundle.config.syntax, bundle.config.prior):
        assert re.fullmatch("[0-9a-f]{40}", network.source[1])
    assert "research" in (bundle.folder / "README.md").read_text(encoding="utf-8")


@pytest.mark.hub
def test_it_says_what_is_in_real_clips(captioner, shared):
    clips = {"4PcL6-mjRNk_11_18.avi": "dog", "video0.mp4": "car"}
    results = captioner.caption_many(shared / "data/originals" / name for name in clips)
    for result, subject in zip(results, clips.values(), strict=True):
        assert SENTENCE.fullmatch(result.caption)
        assert subject in result.caption
        assert 0 < result.segments[0].confidence < 1


@pytest.mark.hub
def test_the_default_model_writes_a_sentence_or_a_paragraph_of_the_sample():
    sample = Path(__file__).parents[1] / "samples/cat.mp4"
    with Captioner.from_pretrained() as captioner:
        short = captioner.caption(sample)
    assert short.model == "d2-vl"
    assert "cat" in short.caption and short.caption.count(".") == 1
    assert short.segments[0].confidence > 0.5
    with Captioner.from_pretrained(detail="long", frames=2) as captioner:
        long = captioner.caption(sample).caption
    assert "cat" in long and long.count(".") > 1 and " The camera " in long


@pytest.mark.hub
def test_shuffling_the_clips_collapses_cider(captioner, shared, features):
    annotations = read_annotations(shared / "data/msrvtt/train_val_videodatainfo.json.gz")
    references = annotations.split("val").references()
    # Neighbours in the file share a topic, so the order must be random for a shift to shuffle.
    clips = random.Random(0).sample([clip for clip in references if clip in features], 48)
    said = captioner.describer.describe_features([features[clip] for clip in clips])
    captions, cider = [description.text for description in said], CiderD(references)
    assert cider.score_many(clips, captions).mean() > 0.35
    assert cider.score_many(clips, captions[1:] + captions[:1]).mean() < 0.12


@pytest.mark.hub
@pytest.mark.parametrize(("profile", "cosine"), [("best", 0.995), ("fast", 0.97)])
def test_extraction_agrees_with_the_reference_features(shared, features, profile, cosine):
    with Captioner.from_pretrained("vadd", profile=profile, frames=4) as captioner:
        for clip in ("video1", "video1000"):
            (segment,) = captioner.caption(shared / f"data/msrvtt/train/{clip}.mp4").segments
            ours, theirs = segment.embeddings, pick_frames(features[clip], 4)
            norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
            assert ((ours * theirs).sum(axis=1) / norms).mean() >= cosine


@pytest.mark.hub
def test_captioning_and_scoring_never_import_torch(tmp_path):
    write_video(tmp_path / "clip.mp4")
    (tmp_path / "references.csv").write_text("video,caption\nclip,colours drift\nother,a dog\n")
    script = """
import sys
from cliptell.cli import app
for words in (
    "caption clip.mp4 --frames 1 --output rows.jsonl",
    "score rows.jsonl references.csv --idf-from references.csv --no-meteor --json",
):
    app(words.split(), standalone_mode=False)
assert not {"torch", "transformers"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["clips"] == 1


def test_help_imports_nothing_heavy():
    script = """
import sys
from cliptell.cli import app
app(["--help"], standalone_mode=False)
assert not {"numpy", "av", "onnxruntime", "pydantic", "torch"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "caption" in done.stdout
