"""Whatever the model, it is not asked about a picture that shows nothing."""

import json

import numpy as np
import pytest

from cliptell import Captioner
from tests.archive import command
from tests.clips import SIZE, scene, solid, write_video
from tests.fakes import FakeDescriber, caption_of
from tests.server.service import serving

EXPECTED = {
    "black.mp4": ("A black screen.", None),
    "night.mp4": (caption_of("black"), 0.75),
    "static.mp4": ("Static noise, with no picture.", None),
    "white.mp4": ("A blank white screen.", None),
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blank")
    night = [frame // 6 for frame in scene(1, 5)]
    static = np.random.default_rng(0).integers(0, 256, (5, SIZE[1], SIZE[0], 3), np.uint8)
    footage = solid("black", 5), night, static, solid("white", 5)
    return [write_video(folder / name, f) for name, f in zip(EXPECTED, footage, strict=True)]


def assert_expected(rows):
    said = [(row["caption"], row["segments"][0]["confidence"]) for row in rows]
    assert said == list(EXPECTED.values())


def test_in_python(videos):
    with Captioner(FakeDescriber()) as captioner:
        for timeline in (False, True):
            assert_expected(r.to_row() for r in captioner.caption_many(videos, timeline=timeline))
        assert captioner.describer.batches == [1, 1]


def test_in_the_server(videos):
    with serving() as service:
        for timeline in (False, True):
            assert_expected(service.upload(video, timeline=timeline).json() for video in videos)


def test_in_the_command(videos):
    out, _ = command.start("caption", *videos, "--format", "jsonl").communicate()
    assert_expected(map(json.loads, out.splitlines()))
