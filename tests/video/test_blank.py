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


def test_stars_too_small_for_a_thumbnail_are_not_blank(tmp_path):
    sky = np.full((720, 1280, 3), 6, np.uint8)
    for y, x in np.random.default_rng(0).integers(0, 700, (100, 2)):
        sky[y : y + 2, x : x + 2] = 230
    assert kind_of(sky) is None
    (shot,) = read_shots(write_video(tmp_path / "a.mp4", [sky] * 2), Sampling(2))
    assert shot.blank is None


@pytest.mark.parametrize("size", [224, 512])
def test_the_coarse_snow_of_a_tape_is_static(size):
    snow = Image.fromarray(grainy(128, 70, (80, 60))).resize((640, 480))
    assert kind_of(snow, size=size) == "noise"


def test_real_footage_at_a_tenth_of_its_brightness_is_not_blank(shared):
    for path in sorted((shared / "data/everyday").glob("[!w]*.mp4")):
        (frame,) = read_clip(path, Sampling(1)).frames
        assert kind_of(frame // 10 + grainy(4, 3, (224, 224))) is None, path.name


def test_a_clip_is_blank_only_if_all_its_frames_are():
    assert kind_of(grainy(0, 0), scene(1, 1)[0]) is None


def test_lost_signal_is_one_cue_of_a_timeline(tmp_path):
    static = [grainy(128, 60, (96, 64), seed) for seed in range(10)]
    dark = [grainy(10, 5, (96, 64), seed) for seed in range(10)]
    path = write_video(tmp_path / "a.mp4", scene(1, 10) + static + dark, rate=5)
    shots = [(shot.clip.start, shot.blank) for shot in read_shots(path, Sampling(4, 224))]
    assert shots == [(0, None), (2, "noise"), (4, "black")]
    assert blank_kind(read_clip(path, Sampling(), (2, 4))) == "noise"
