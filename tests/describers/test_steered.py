import shutil
from dataclasses import replace

import numpy as np
import pytest

from cliptell import Captioner
from cliptell.describers import loading
from cliptell.describers.answers import answer
from cliptell.describers.key_frames import close_up, key_frame, parts, sharpness, two_views
from cliptell.describers.loading import expected_sampling, load_describer
from cliptell.describers.options import ModelOptions
from cliptell.errors import UsageError
from cliptell.video.clip import Clip
from cliptell.video.motion import Box, Motion, Movement, Subject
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
        describer_and_clips(prompt=text, detail=detail) for text in ("Who?", "Is it a dog?")
    )
    (who,), (whether,) = (each.describe(clips[:1]) for each in (first, second))
    assert who.text not in SENTENCES and who.form == "answer"
    assert whether.text in ("Yes.", "No.") and 0.5 <= whether.confidence <= 1
    assert first.fingerprint != second.fingerprint


def test_a_yes_at_any_moment_is_a_yes(monkeypatch):
    describer, clips = describer_and_clips()
    prior, features = describer.consensus.prior, np.eye(4, dtype=np.float32)
    for chances, expected in [([0.1, 0.2, 0.9, 0.1], ("Yes.", 0.9)), ([0.25] * 4, ("No.", 0.75))]:
        monkeypatch.setattr(
            "cliptell.describers.answers._chance_of_yes", lambda *_, left=chances: left.pop()
        )
        said = answer(prior, "Is there a person?", clips[0], features, 1, 1)
        assert (said.text, said.confidence) == expected


@pytest.mark.parametrize(
    ("question", "measured"),
    [
        ("How does the camera move?", True),
        ("Is the camera moving?", True),
        ("Describe the camera movement.", True),
        ("Is the man in front of the camera moving?", False),
        ("Who looks at the camera?", False),
    ],
)
def test_the_cameras_movement_is_measured_and_not_asked(question, measured):
    describer, clips = describer_and_clips(prompt=question)
    clip = replace(clips[0], motion=Motion((Movement(0, 1, "pan left"),), 0.5, still=False))
    assert (describer.describe([clip])[0].text == "The camera pans left.") == measured


def test_an_answer_that_loops_is_an_error(monkeypatch):
    describer, clips = describer_and_clips(prompt="Who?")
    language = describer.consensus.prior.language
    logits = language.logits
    monkeypatch.setattr(language, "logits", lambda states: logits(states * 0 + 1))
    (said,) = describer.describe(clips[:1])
    assert not said.text and "only repeats itself" in said.error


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


def test_the_key_frame_of_a_fixed_camera_is_the_one_in_which_something_passes():
    pictures, features = frames(1).repeat(4, axis=0) // 2, np.eye(2, dtype=np.float32)[[0, 0, 1, 0]]
    pictures[2, 8:20, 8:14] = 255
    assert key_frame(features, pictures) == 2
    pictures[2] = 255  # a flash
    assert key_frame(features, pictures) != 2


def test_the_second_view_is_another_frame_or_else_the_centre():
    pictures, (same, other) = frames(3), np.eye(2, dtype=np.float32)
    first, second = two_views(np.array([same, same, other]), pictures)
    assert (first == pictures[0]).all() and (second == pictures[2]).all()
    pictures[:] = 0
    pictures[:, 2:-2, 3:-3] = 255  # with a black border, which the centre lacks
    _, centre = two_views(np.array([same] * 3), pictures)
    assert centre.shape == pictures[0].shape and centre.min() > 200


@pytest.mark.parametrize(
    ("side", "fixed", "shown"), [(0.1, True, True), (0.5, True, False), (0.1, False, False)]
)
def test_a_small_subject_before_a_fixed_camera_gets_a_close_up(side, fixed, shown):
    pictures = np.zeros((2, 100, 100, 3), np.uint8)
    pictures[1, 90:, :10] = 255
    subject = Subject((Box(5.0, 0, 1 - side, side, 1),), travel=2)
    motion = Motion((), 0.1, still=False, fixed=fixed, subjects=(subject,))
    picture = close_up(Clip(0, 6, (1.0, 5.0), pictures, 6, motion=motion))
    assert (picture is not None) == shown
    assert not shown or picture.mean() > 8 * pictures[1].mean()


def test_blur_and_darkness_lower_the_sharpness():
    sharp = frames(2)
    blurred = sharp[:, ::8, ::8].repeat(8, axis=1).repeat(8, axis=2) // 4 + 96
    assert sharpness(sharp) > 2 * max(sharpness(blurred), sharpness(sharp // 8))
