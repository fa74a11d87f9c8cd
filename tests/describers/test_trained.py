import numpy as np
import pytest
import torch

from cliptell import Captioner
from cliptell.describers.options import ModelOptions
from cliptell.describers.trained import TrainedDescriber
from cliptell.errors import InputError, UsageError
from cliptell.storage.model_folder import load_bundle
from cliptell.video.reader import read_clip
from tests import tiny
from tests.clips import scene, write_video
from tests.tiny import no_curves, own_cache  # noqa: F401

both_models = pytest.mark.parametrize("name", ["d2", "vadd"])
both_runtimes = pytest.mark.parametrize("runtime", ["onnx", "torch"])


def load(name, **options):
    return TrainedDescriber(load_bundle(tiny.trained(name)), ModelOptions(name, **options))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Videos from one frame to ten minutes long."""
    folder = tmp_path_factory.mktemp("mixed")
    shapes = [(1, 25), (2, 1), (3, 25), (16, 8), (30, 1), (60, 0.5), (75, 0.125)]
    return [
        write_video(folder / f"{n}.mp4", scene(n, count, speed=4), rate=rate)
        for n, (count, rate) in enumerate(shapes)
    ]


@both_models
@both_runtimes
def test_a_batch_of_one_and_a_batch_of_seven_give_the_same_captions(mixed, name, runtime):
    describer = load(name, runtime=runtime)
    clips = [read_clip(video, describer.sampling) for video in mixed]
    assert clips[-1].duration == pytest.approx(600)
    together, apart = describer.describe(clips), [describer.describe([c])[0] for c in clips]
    assert [said.text for said in together] == [said.text for said in apart]
    assert [s.confidence for s in together] == pytest.approx(
        [s.confidence for s in apart], abs=1e-3
    )
    assert len({said.text for said in together}) > 3 and describer.describe([]) == []


@both_models
@both_runtimes
def test_a_model_writes_the_sentences_that_it_learned_and_says_where_it_looked(name, runtime):
    describer = load(name, runtime=runtime)
    clips = [read_clip(tiny.videos() / f"clip{n}.mp4", describer.sampling) for n in range(7)]
    for said, caption in zip(describer.describe(clips, explain=True), tiny.CAPTIONS, strict=False):
        assert said.text == f"{caption.capitalize()}." and 0 < said.confidence < 1
        assert [word.text for word in said.words] == caption.split()
        for word in said.words:
            assert len(word.frames) == 4 and sum(word.frames) == pytest.approx(1, abs=1e-5)
            assert 0 <= word.syntax <= 1 if name == "d2" else word.syntax is None


def test_the_api_explains_a_file():
    with Captioner.from_pretrained(tiny.trained("d2"), frames=7) as captioner:
        (segment,) = captioner.caption(tiny.videos() / "clip3.mp4", explain=True).segments
    assert {len(word.frames) for word in segment.words} == {len(segment.frame_times)} == {7}


def test_profile_frames_and_beam_change_the_fingerprint():
    options = [{}, {"profile": "fast"}, {"frames": 1}, {"beam": 7}]
    describers = [load("vadd", **each) for each in options]
    assert [describer.sampling.frames for describer in describers] == [4, 2, 1, 4]
    assert len({describer.fingerprint for describer in describers}) == 4


def test_features_of_another_width_are_refused():
    with pytest.raises(InputError, match="32 wide, not 5"):
        load("vadd").describe_features([np.ones((3, 5), np.float32)])


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_an_absent_device_is_named():
    with pytest.raises(UsageError, match="--device cuda"):
        load("vadd", device="cuda")
