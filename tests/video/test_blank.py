import numpy as np
import pytest
from PIL import Image, ImageDraw

from cliptell.timeline import blank_caption
from cliptell.video.blank import blank_kind
from cliptell.video.clip import Sampling
from cliptell.video.reader import clip_from_frames, read_clip
from cliptell.video.shots import read_shots
from tests.clips import scene, write_video


def grainy(colour, sigma, size=(320, 240), seed=0):
    grain = np.random.default_rng(seed).normal(0, sigma, (size[1], size[0], 1))
    return (np.add(colour, grain) * np.ones(3)).clip(0, 255).astype(np.uint8)


def kind_of(*frames, size=224):
    return blank_kind(clip_from_frames(frames, Sampling(2, size)))


@pytest.mark.parametrize("size", [224, 512])
@pytest.mark.parametrize("sigma", [0, 4, 12])
@pytest.mark.parametrize(
    ("colour", "name"), [(8, "black"), (250, "white"), (120, "grey"), ((20, 30, 200), "blue")]
)
def test_one_colour_is_blank_with_or_without_sensor_noise(colour, name, sigma, size):
    assert kind_of(grainy(colour, sigma), size=size) == name


@pytest.mark.parametrize("size", [(96, 64), (640, 480), (1920, 1080)])
def test_static_is_named_at_any_size(size):
    static = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    assert blank_caption(kind_of(static)) == "Static noise, with no picture."


def test_a_dark_scene_a_word_and_a_fine_pattern_are_not_blank():
    night = scene(1, 1, size=(320, 240))[0] // 8 + grainy(4, 3)
    slide = Image.new("RGB", (1280, 720), "white")
    ImageDraw.Draw(slide).text((600, 340), "Q&A", "grey", font_size=24)
    checks = (np.indices((240, 320)) // 6).sum(axis=0) % 2 * 255
    for picture in (night, slide, Image.fromarray(checks.astype(np.uint8))):
        assert kind_of(picture) is None


def test_a_clip_is_blank_only_if_all_its_frames_are():
    assert kind_of(grainy(0, 0), scene(1, 1)[0]) is None


def test_lost_signal_is_one_cue_of_a_timeline(tmp_path):
    static = [grainy(128, 60, (96, 64), seed) for seed in range(10)]
    dark = [grainy(10, 5, (96, 64), seed) for seed in range(10)]
    path = write_video(tmp_path / "a.mp4", scene(1, 10) + static + dark, rate=5)
    shots = [(shot.clip.start, shot.blank) for shot in read_shots(path, Sampling(4, 224))]
    assert shots == [(0, None), (2, "noise"), (4, "black")]
    assert blank_kind(read_clip(path, Sampling(), (2, 4))) == "noise"
