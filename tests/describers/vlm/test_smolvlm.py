import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from transformers.models.smolvlm import processing_smolvlm

from cliptell.describers.options import ModelOptions
from cliptell.describers.prior import AFTER_IMAGE, BEFORE_IMAGE
from cliptell.describers.vlm import load_vlm
from cliptell.describers.vlm.smolvlm import SmolVlmDescriber, as_video, in_words
from cliptell.errors import InputError, UsageError
from cliptell.video.clip import Clip, Sampling
from tests.describers.vlm.clips import make_clip
from tests.tiny import own_cache  # noqa: F401
from tests.tiny_prior import smolvlm


def options(**others):
    return ModelOptions(str(smolvlm()), **others)


@pytest.mark.parametrize("runtime", ["onnx", "torch"])
def test_it_looks_and_a_caption_does_not_depend_on_its_batch(runtime):
    describer = SmolVlmDescriber(options(runtime=runtime, threads=1), max_tokens=8)
    first = make_clip()
    second = replace(first, frames=255 - first.frames)
    together = [said.text for said in describer.describe([first, second])]
    assert all(together)
    assert together[0] != together[1]
    assert describer.describe([second])[0].text == together[1]


def test_sampling_is_the_models_own_unless_frames_are_given():
    own, given = load_vlm(options()), load_vlm(options(frames=3))
    assert own.sampling == Sampling(frames=6, size=32, keep_aspect=True, rate=2)
    assert given.sampling == Sampling(frames=3, size=32, keep_aspect=True)
    assert own.fingerprint != given.fingerprint


def test_it_is_told_what_its_own_processor_would_tell_it(monkeypatch):
    monkeypatch.setattr(processing_smolvlm, "num2words", {2: "two"}.get)
    processor = SimpleNamespace(
        image_seq_len=1,
        image_token="<image>",
        fake_image_token="<fake_token_around_image>",
        global_image_token="<global-img>",
    )
    metadata = SimpleNamespace(fps=3, timestamps=[0.5, 61.9], duration=75.5)
    theirs = processing_smolvlm.SmolVLMProcessor.replace_video_token(
        processor, {"video_metadata": [metadata]}, 0
    )
    frame = f"{BEFORE_IMAGE}<image>{AFTER_IMAGE}"
    assert "".join(as_video([(0.5, frame), (61.9, frame)], 75.5)) == f" {theirs}"


def test_counts_in_words():
    spelt = ", ".join(map(in_words, (1, 13, 40, 64, 101)))
    assert spelt == "one, thirteen, forty, sixty-four, one hundred and one"


def test_more_frames_than_the_context_holds_fail_that_clip():
    (said,) = load_vlm(options(frames=40)).describe([make_clip(range(40), end=40)])
    assert "reads 600; lower --frames" in said.error


def test_a_prompt_cannot_hold_the_models_own_tokens():
    with pytest.raises(UsageError, match="leave <image> out"):
        load_vlm(options(prompt="<image> Who?"))


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
def test_a_damaged_file_is_named(tmp_path, name):
    folder = shutil.copytree(smolvlm(), tmp_path / "model")
    (folder / name).write_bytes(b"\x10\0\0\0\0\0\0\0{")
    with pytest.raises(InputError, match=name):
        load_vlm(ModelOptions(str(folder)))


@pytest.mark.hub
def test_the_real_smolvlm2_sees_a_red_circle(monkeypatch):
    monkeypatch.undo()  # the user's cache, where the bundled model's tests find the same graphs
    name, prompt = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct", "What colour is the circle?"
    describer = SmolVlmDescriber(ModelOptions(name, prompt=prompt), max_tokens=12)
    assert describer.sampling == Sampling(frames=64, size=512, keep_aspect=True, rate=1)
    image = Image.new("RGB", (320, 240), "white")
    ImageDraw.Draw(image).circle((160, 120), 80, fill="red")
    (said,) = describer.describe([Clip(0, 1, (0.5,), np.array(image)[None], 1)])
    assert "red" in said.text.lower()
