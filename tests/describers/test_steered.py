import shutil
from dataclasses import replace

import numpy as np
import pytest

from cliptell import Captioner
from cliptell.describers import loading
from cliptell.describers.key_frames import key_frame, parts
from cliptell.describers.loading import expected_sampling, load_describer
from cliptell.describers.options import ModelOptions
from cliptell.errors import UsageError
from cliptell.storage.hub import DownloadError
from cliptell.video.reader import read_clip
from tests import tiny, tiny_prior
from tests.onnx.test_encoders import frames
from tests.tiny import no_curves, own_cache  # noqa: F401

SENTENCES = [f"{caption.capitalize()}." for caption in tiny.CAPTIONS]


def describer_and_clips(**settings):
    options = ModelOptions(str(tiny_prior.trained()), **settings)
    describer = load_describer(options)
    assert expected_sampling(options) == describer.sampling
    return describer, [
        read_clip(tiny.videos() / f"clip{n}.mp4", describer.sampling) for n in range(7)
    ]


def test_the_steering_makes_the_prior_say_what_it_was_taught():
    describer, clips = describer_and_clips()
    said = describer.describe(clips, candidates=2)
    assert [each.text for each in said] == SENTENCES[:7]
    assert all(0 < each.confidence < 1 and each.candidates[0] == each.text for each in said)


def test_a_caption_depends_on_neither_its_batch_nor_the_threads():
    (one, clips), (three, _) = describer_and_clips(threads=1), describer_and_clips(threads=3)
    alone = [one.describe([clip])[0] for clip in clips]
    for ours, theirs in zip(three.describe(clips), alone, strict=True):
        assert ours.text == theirs.text
        assert ours.confidence == pytest.approx(theirs.confidence, abs=1e-3)


def test_the_torch_runtime_agrees():
    describer, clips = describer_and_clips(runtime="torch", threads=1)
    assert [each.text for each in describer.describe(clips[:3])] == SENTENCES[:3]


@pytest.mark.parametrize("count", [1, 4, 9])
def test_each_word_is_explained_over_the_clips_own_frames(count):
    describer, clips = describer_and_clips(frames=count)
    (said,) = describer.describe(clips[:1], explain=True)
    assert [word.text for word in said.words] == [word.strip(".,") for word in said.text.split()]
    for word in said.words:
        assert len(word.frames) == count
        assert sum(word.frames) == pytest.approx(1, abs=1e-3)


def test_a_long_caption_follows_the_clip():
    describer, clips = describer_and_clips(detail="long")
    joined = np.concatenate([clips[1].frames[::2], clips[4].frames[::2]])
    (said,) = describer.describe([replace(clips[0], frames=joined)])
    assert said.text.startswith("At first, ")
    assert len(said.embeddings) == len(joined)


@pytest.mark.parametrize("detail", ["short", "long"])
def test_a_prompt_is_answered_by_the_prior_alone(detail):
    (first, clips), (second, _) = (
        describer_and_clips(prompt=text, detail=detail) for text in ("Who?", "Where is it?")
    )
    answers = {each.describe(clips[:1])[0].text for each in (first, second)}
    assert len(answers) == 2 and not answers & set(SENTENCES)
    assert first.fingerprint != second.fingerprint


def test_a_still_is_captioned(tmp_path):
    from PIL import Image

    Image.fromarray(
        read_clip(tiny.videos() / "clip2.mp4", describer_and_clips()[0].sampling).frames[1]
    ).save(tmp_path / "still.png")
    with Captioner.from_pretrained(tiny_prior.trained()) as captioner:
        (segment,) = captioner.caption(tmp_path / "still.png").segments
    assert segment.text.endswith(".") and segment.confidence is not None


def test_the_key_frame_is_no_title_card_and_parts_are_cut_between_scenes():
    title, first, second = np.eye(3, dtype=np.float32)
    features = np.array([title, first, first, first, first, second, second])
    assert 1 <= key_frame(features, frames(7)) <= 4
    assert parts(features) == [slice(0, 1), slice(1, 5), slice(5, 7)]
    assert parts(features[1:5]) == [slice(0, 4)]


@pytest.mark.parametrize(
    ("settings", "model"),
    [
        ({}, "d2-vl"),
        ({"profile": "fast"}, "d2"),
        ({"profile": "fast", "detail": "long"}, "d2-vl"),
        ({"profile": "fast", "prompt": "Who?"}, "d2-vl"),
        ({"profile": "fast", "model": "d2-vl"}, "d2-vl"),
        ({"model": "vadd"}, "vadd"),
    ],
)
def test_the_default_model(settings, model):
    assert ModelOptions(**settings).model_name == model


def test_stored_features_go_to_the_small_model(tmp_path, monkeypatch):
    shutil.copytree(tiny.trained("vadd"), tmp_path / "d2")
    monkeypatch.setattr(loading.model_folder, "BUNDLED", tmp_path)
    assert load_describer(ModelOptions(), from_video=False).name == "d2"
    with pytest.raises(UsageError, match="needs the videos"):
        load_describer(ModelOptions(str(tiny_prior.trained())), from_video=False)


def test_offline_the_default_falls_back_on_the_small_model_and_says_so(
    tmp_path, monkeypatch, caplog
):
    shutil.copytree(tiny.trained("vadd"), tmp_path / "d2")
    config = shutil.copytree(tiny_prior.trained(), tmp_path / "d2-vl") / "config.json"
    config.write_text(config.read_text().replace(str(tiny_prior.smolvlm()), "someone/absent"))
    monkeypatch.setattr(loading.model_folder, "BUNDLED", tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    caplog.clear()

    assert load_describer(ModelOptions()).name == "d2"
    (notice,) = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert "d2-vl could not be downloaded" in notice
    for insisting in (ModelOptions("d2-vl"), ModelOptions(detail="long")):
        with pytest.raises(DownloadError, match="someone/absent"):
            load_describer(insisting)


def test_the_key_frame_of_a_fixed_camera_is_the_one_in_which_something_passes():
    pictures, features = frames(1).repeat(4, axis=0) // 2, np.eye(2, dtype=np.float32)[[0, 0, 1, 0]]
    pictures[2, 8:20, 8:14] = 255
    assert key_frame(features, pictures) == 2
    pictures[2] = 255  # a flash
    assert key_frame(features, pictures) != 2
