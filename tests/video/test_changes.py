"""Timelines of footage with no cuts: lectures and fixed cameras."""

import math

import numpy as np
import pytest
from PIL import Image, ImageDraw

from cliptell.video.clip import Sampling
from cliptell.video.shots import read_shots
from tests.clips import scene, write_video

RATE = 4
SIZE = (320, 180)
ROOM = scene(1, 1, size=SIZE)[0]


@pytest.fixture
def film(tmp_path):
    """The shots of a video whose frame at each time is `draw(image, time)` on a background."""

    def shots(background, seconds, *layers):
        frames = []
        for number in range(seconds * RATE):
            image = Image.fromarray(background).copy()
            for layer in layers:
                image = layer(image, number / RATE) or image
            frames.append(np.asarray(image))
        path = write_video(tmp_path / "a.mp4", frames, rate=RATE, options={"preset": "ultrafast"})
        return list(read_shots(path, Sampling(4, 320, keep_aspect=True)))

    return shots


def cues(shots):
    """Where the model is asked for a new caption."""
    return [shot.clip.start for shot in shots[1:] if not shot.repeats]


def slides(seconds_each, fade=0.0):
    def slide(background, number):
        image = background.copy()
        lines = "Growing tomatoes", ["Sow in March", "Water at the root"][number % 2]
        ImageDraw.Draw(image).text((20, 20), "\n".join(lines), "navy", font_size=14, spacing=12)
        return image

    def draw(image, time):
        number, since = divmod(time, seconds_each)
        share = min(1, since / fade) if fade and number else 1
        return Image.blend(slide(image, int(number) - 1), slide(image, int(number)), share)

    return draw


def pointer(image, time):
    moving = time // 3 + min(time % 3, 1)  # for one second in three
    x, y = 160 + 120 * math.sin(2 * moving), 110 + 40 * math.cos(3 * moving)
    ImageDraw.Draw(image).polygon([(x, y), (x, y + 10), (x + 7, y + 7)], "white", "black")


def inset(image, time):
    image.paste(Image.fromarray(scene(2, int(time * RATE) + 1, size=(64, 44))[-1]), (250, 130))


def clock(image, time):
    minutes, seconds = divmod(35_985 + int(time), 60)
    text = f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    ImageDraw.Draw(image).text((6, 4), text, "white", font_size=12, stroke_width=1, stroke_fill=0)


def gust(image, time):
    sway = 4 * math.sin(3 * time) * (10 < time < 22)
    for x, y in np.random.default_rng(0).integers(0, 50, (25, 2)):
        ImageDraw.Draw(image).ellipse((250 + x + sway, y, 258 + x + sway, y + 4), "darkgreen")


def dusk(image, time):
    return image.point(lambda level: level * (1 - time / 80))


def noise(image, time):
    grain = np.random.default_rng(int(time * RATE)).integers(-12, 13, (SIZE[1], SIZE[0], 1))
    return Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8))


def visitor(start, end, pause=(0, 0)):
    """0.3% of the picture."""

    def draw(image, time):
        if start <= time < end:
            x = 30 + 24 * (time - start - np.clip(time - pause[0], 0, pause[1] - pause[0]))
            ImageDraw.Draw(image).rectangle((x, 120, x + 8, 138), "white")

    return draw


@pytest.mark.parametrize(
    "paper", [np.full_like(ROOM, 255), ROOM // 4 + 190], ids=["white", "photo"]
)
def test_a_new_line_on_a_slide_starts_a_cue_but_a_pointer_or_an_inset_does_not(film, paper):
    assert cues(film(paper, 28, slides(9), pointer, inset)) == [9, 18, 27]


def test_slides_that_fade_into_each_other(film):
    shots = film(np.full_like(ROOM, 255), 15, slides(5, fade=0.75))
    assert cues(shots) == pytest.approx([5.4, 10.4], abs=0.3)


@pytest.mark.parametrize("nuisances", [(clock, dusk), (gust, noise)])
def test_only_what_enters_a_scene_gets_a_cue_and_its_frames_show_it(film, nuisances):
    shots = film(ROOM, 36, visitor(27, 28.5), *nuisances)
    assert cues(shots) == [27, 28.5]
    (event,) = (shot.clip for shot in shots if shot.clip.start == 27)
    assert (event.frames[:, 125:135].min(axis=3).max(axis=(1, 2)) > 150).all()


def test_a_visitor_who_stands_still_for_a_while_is_one_event(film):
    assert cues(film(ROOM, 18, visitor(4, 13, pause=(5, 11)))) == [4, 13]


def test_a_flash_or_a_single_glint_is_no_event(film):
    def flash(image, time):
        return image.point(lambda level: level + 120 * (time == 4))

    assert cues(film(ROOM, 11, flash, visitor(8, 8.25))) == []


def test_an_hour_of_nothing_is_described_once(tmp_path):
    times = range(0, 3600, 20)
    path = write_video(tmp_path / "a.mkv", scene(1, 1) * len(times), times=times)
    assert cues(list(read_shots(path, Sampling(4, 32)))) == []
