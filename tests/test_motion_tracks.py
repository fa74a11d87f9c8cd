"""The camera and events tracks, and a timeline's wording, from generated videos."""

from contextlib import closing
from dataclasses import dataclass, field
from itertools import cycle

import pytest

from cliptell import Captioner
from cliptell.describers.protocols import Description
from cliptell.results import Span
from cliptell.video.clip import Sampling
from cliptell.video.pool import Decoders
from tests.clips import filmed, staged, write_video
from tests.fakes import FakeDescriber

OUT_LEFT, MIDDLE, OUT_RIGHT = ((x, 0.3, x + 0.12, 0.9) for x in (-0.13, 0.45, 1.01))


@dataclass
class Fickle(FakeDescriber):
    """Gives the dark figure another name each time that it sees it."""

    sampling: Sampling = field(default_factory=lambda: Sampling(4, 32, motion=True))
    names: cycle = field(default_factory=lambda: cycle(["A woman", "A man in black", "A girl"]))

    def describe(self, clips, **_):
        seen = [(clip.frames.max(axis=3) < 58).any() for clip in clips]
        return [
            Description(f"{next(self.names)} is standing in a hall." if figure else "A hall.", 0.5)
            for figure in seen
        ]


@pytest.fixture(scope="module")
def decoders():
    with closing(Decoders(width=1)) as decoders:
        yield decoders


def visit(start, stay):
    times = start, start + 2, start + 2 + stay, start + 4 + stay
    return [(t, *box) for t, box in zip(times, (OUT_LEFT, MIDDLE, MIDDLE, OUT_RIGHT), strict=True)]


def test_a_visitor_enters_and_leaves_under_one_name(tmp_path, decoders):
    frames = staged((0, *OUT_LEFT), *visit(10, 25), (48, *OUT_RIGHT), rate=4)
    path = write_video(tmp_path / "door.mp4", frames, rate=4)
    result = Captioner(Fickle(), decoders).caption(path, timeline=True)
    texts = [segment.text for segment in result.segments if segment.text != "A hall."]
    assert texts[0].startswith("A woman enters from the left and")
    assert texts[-1] == "A woman stands in a hall, then leaves to the right."
    assert all(text.startswith("A woman") for text in texts)
    assert [(e.text, e.values, round(e.start)) for e in result.tracks["events"]] == [
        ("A woman enters from the left.", {"kind": "enters", "side": "left"}, 10),
        ("A woman leaves to the right.", {"kind": "leaves", "side": "right"}, 38),
    ]
    assert result.tracks["camera"] == (Span(0, 48, "static"),)


def test_a_fixed_camera_before_which_nothing_happens_has_an_empty_track(tmp_path, decoders):
    path = write_video(tmp_path / "empty.mp4", filmed([(0, 0, 1)]) * 30, rate=2)
    assert Captioner(Fickle(), decoders).caption(path, timeline=True).tracks["events"] == ()


@pytest.mark.parametrize("timeline", [False, True])
def test_a_moving_camera_has_a_camera_track_and_no_events(tmp_path, decoders, timeline):
    path = write_video(tmp_path / "pan.mp4", filmed([(n / 50, 0, 1) for n in range(24)]), rate=8)
    result = Captioner(Fickle(), decoders).caption(path, timeline=timeline)
    assert result.tracks == {"camera": (Span(0, 3, "pan right"),)}
    assert Captioner(FakeDescriber(), decoders).caption(path, timeline=timeline).tracks == {}


def test_frames_in_memory_are_reworded_too():
    frames = staged((0, *OUT_LEFT), (1, *OUT_LEFT), (2, *MIDDLE), (6, *MIDDLE))
    result = Captioner(Fickle()).caption(frames, frame_rate=8)
    assert result.caption == "A woman enters from the left and stands in a hall."
