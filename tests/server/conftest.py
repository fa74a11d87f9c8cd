import tempfile

import numpy as np
import pytest

from tests import clips
from tests.fakes import COLOURS, write_colours
from tests.server.service import serving


def write_shots(path, colours, **options):
    """Three seconds of each colour, each with a pattern of its own so that the cuts are plain."""
    frames = []
    for seed, colour in enumerate(colours):
        squares = np.random.default_rng(seed).choice([-30, 30], (6, 8, 1)) * (colour != "black")
        pixels = (squares.repeat(8, 0).repeat(8, 1) + COLOURS[colour]).clip(0, 255)
        frames += [pixels.astype(np.uint8)] * 15
    return clips.write_video(path, frames, rate=5, **options)


@pytest.fixture(scope="package")
def service():
    with serving() as client:
        yield client


@pytest.fixture(autouse=True)
def uploads(tmp_path, monkeypatch):
    """Lists the temporary files of the services that this test uses."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return lambda: sorted(folder.iterdir())


@pytest.fixture(scope="session")
def red(tmp_path_factory):
    return write_colours(tmp_path_factory.mktemp("videos") / "red.mp4", "red")


@pytest.fixture(scope="session")
def shots(tmp_path_factory):
    """Red, green, black and blue, for three seconds each."""
    path = tmp_path_factory.mktemp("videos") / "shots.mp4"
    return write_shots(path, ["red", "green", "black", "blue"])


@pytest.fixture(scope="session")
def many_shots(tmp_path_factory):
    """Twelve shots: more than the model is asked about at once."""
    path = tmp_path_factory.mktemp("videos") / "many.mp4"
    return write_shots(path, ["red", "green", "blue"] * 4)


@pytest.fixture(scope="session")
def unplayable(tmp_path_factory):
    """Red and green, in a format that no browser plays."""
    path = tmp_path_factory.mktemp("videos") / "old.avi"
    return write_shots(path, ["red", "green"], codec="mpeg4")
