import re

import numpy as np
import pytest
from PIL import Image

from cliptell.evaluation.explanation import draw_explanation
from cliptell.results import Segment, Word
from tests import tiny
from tests.clips import solid, write_video
from tests.tiny import cliptell, no_curves, own_cache  # noqa: F401


@pytest.mark.parametrize(("name", "lean"), [("d2", r"video +\d+% +"), ("vadd", "")])
def test_each_word_gets_a_line_and_the_picture_is_written(tmp_path, name, lean):
    video, picture = tiny.videos() / "clip3.mp4", tmp_path / "new/why.png"
    done = cliptell("explain", video, "--model", tiny.trained(name), "-o", picture)
    caption, *lines = done.out.splitlines()
    assert caption == "A baby laughs."
    for word, line in zip(["a", "baby", "laughs"], lines, strict=True):
        assert re.fullmatch(rf"  {word} +{lean}mostly at [01]\.\d s", line)
    assert Image.open(picture).width > 4 * 96


def test_the_picture_shades_the_frame_that_a_word_looked_at():
    word = Word("dog", (0.0, 1.0, 0.0), None)
    segment = Segment(0, 3, "Dog.", None, (0.5, 1.5, 2.5), (word,))
    pixels = np.asarray(draw_explanation(segment, solid("black", 3)), int)
    blue = np.flatnonzero((pixels[..., 2] - pixels[..., 0] > 100).any(0))
    thumbnails = np.flatnonzero((pixels.sum(2) == 0).sum(0) >= 64).reshape(3, -1)
    assert blue.tolist() == thumbnails[1].tolist()


def test_a_black_screen_has_no_words_to_explain(tmp_path):
    video, picture = write_video(tmp_path / "black.mp4", solid("black", 5)), tmp_path / "why.png"
    done = cliptell("explain", video, "--model", tiny.trained("vadd"), "-o", picture)
    assert len(done.out.splitlines()) == 1 and picture.exists()


def test_mistakes_get_one_line(tmp_path):
    Image.new("RGB", (8, 8)).save(image := tmp_path / "a.png")
    explain = ["explain", "--model", tiny.trained("vadd")]
    assert "other than the input" in cliptell(*explain, image, "-o", image, status=2).error
    assert "must be a .png" in cliptell(*explain, image, "-o", "a.txt", status=2).error
    assert "b.mp4" in cliptell(*explain, tmp_path / "b.mp4", status=1).error
    other = cliptell("explain", image, "--model", tiny.resnet(), status=2)
    assert "not a cliptell model" in other.error
