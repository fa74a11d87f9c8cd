"""What a pipeline hands to a captioner, and what it can ask for besides a caption."""

import io
import tempfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from cliptell import Captioner
from cliptell.errors import InputError, UsageError
from tests.fakes import COLOURS, FakeDescriber, write_colours


class Hesitant(FakeDescriber):
    def describe(self, clips, *, explain=False, candidates=0):
        return [
            replace(said, candidates=(said.text, "A wall.", "A flag.")[:candidates])
            for said in super().describe(clips, explain=explain)
        ]


@pytest.fixture(scope="module")
def captioner():
    with Captioner(Hesitant()) as captioner:
        yield captioner


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    path = tmp_path_factory.mktemp("film") / "film.mp4"
    return write_colours(path, "red", "black", "blue", "blue", seconds=2)


def frames(colour, count=5):
    stripes = np.where(np.arange(64) // 8 % 2, 30, -30)[:, None]
    return (np.full((count, 48, 64, 3), COLOURS[colour]) + stripes).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    "form",
    [
        lambda array: array,
        lambda array: array[0],
        list,
        lambda array: Image.fromarray(array[0]),
        lambda array: [Image.fromarray(frame).convert("RGBA") for frame in array],
    ],
)
def test_frames_in_memory(captioner, form):
    result = captioner.caption(form(frames("green")))
    assert (result.file, result.caption) == ("<frames>", "A green scene.")
    assert (result.width, result.height, result.frame_rate) == (64, 48, None)


def test_frames_are_timed_at_their_rate(captioner):
    both = np.concatenate([frames("red"), frames("blue")])
    result = captioner.caption(both, frame_rate=5, span=(1, 2))
    assert (result.caption, result.duration, result.frame_rate) == ("A blue scene.", 2, 5)


def test_blank_frames_never_reach_the_model(captioner):
    assert captioner.caption(np.zeros((2, 48, 64, 3), np.uint8)).caption == "A black screen."


@pytest.mark.parametrize("timeline", [False, True])
def test_a_file_object_gives_what_its_path_does(captioner, film, timeline, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    expected = captioner.caption(film, timeline=timeline)
    assert (expected.width, expected.height, expected.frame_rate) == (64, 48, 5)
    with film.open("rb") as file:
        assert captioner.caption(file, timeline=timeline) == expected
    just_filled = io.BytesIO()
    just_filled.write(film.read_bytes())
    for video in (just_filled, film.read_bytes()):
        assert captioner.caption(video, timeline=timeline) == replace(expected, file="<file>")
    assert not list(tmp_path.iterdir())


def test_many_takes_every_kind_in_order(captioner, film):
    videos = [frames("cyan"), frames("green"), film, io.BytesIO(b"words"), frames("red")]
    results = list(captioner.caption_many(videos))
    assert [result.error or result.caption for result in results] == [
        "A cyan scene.",
        "A green scene.",
        "A blue scene.",
        "<file>: is a text file, not a video",
        "A red scene.",
    ]


def test_mistakes_are_explained(captioner, film):
    with pytest.raises(UsageError, match="uint8"):
        captioner.caption(frames("red") / 255)
    with pytest.raises(UsageError, match="timeline needs a video file"):
        captioner.caption(frames("red"), timeline=True)
    with pytest.raises(UsageError, match="for one, use caption"):
        next(captioner.caption_many(frames("red")))
    with pytest.raises(UsageError, match="from 0 to 64"):
        captioner.caption(film, candidates=-1)
    with film.open() as file, pytest.raises(UsageError, match="'rb'"):
        captioner.caption(file)
    with pytest.raises(InputError, match=r"film\.mp4: cannot be read"):
        captioner.caption(file)


def test_candidates_start_with_the_caption(captioner, film):
    assert captioner.caption(film).segments[0].candidates == ()
    (result,) = captioner.caption_many([film], candidates=3)
    assert result.segments[0].candidates == ("A blue scene.", "A wall.", "A flag.")
    timeline = captioner.caption(film, timeline=True, candidates=2)
    assert [segment.candidates for segment in timeline.segments] == [
        ("A red scene.", "A wall."),
        ("A black screen.",),
        ("A blue scene.", "A wall."),
    ]
