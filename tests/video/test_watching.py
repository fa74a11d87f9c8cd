import os
import time
from contextlib import closing
from functools import partial

import pytest

from cliptell import Captioner
from cliptell.results import Span
from cliptell.video.pool import Decoders, decoding_task
from tests.clips import number_of, numbered, write_video
from tests.fakes import FakeDescriber


class Counter:
    """Notes the number and shape of each frame that it is shown."""

    def __init__(self, rate, delay=0):
        self.rate, self.delay, self.seen = rate, delay, []

    def see(self, frame):
        time.sleep(self.delay)
        self.seen.append((frame.time, number_of(frame.pixels(999)), frame.pixels(48).shape))

    def spans(self, end):
        return [
            Span(start, end, str(number), {"shape": shape}) for start, number, shape in self.seen
        ]


class Broken(Counter):
    def see(self, frame):
        raise ValueError("no words")


class Stuck(Counter):
    def see(self, frame):
        time.sleep(600)


class Fatal(Counter):
    def spans(self, end):
        os._exit(1)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("watched") / "a.mp4", numbered(30), rate=10)


@pytest.fixture(scope="module")
def decoders():
    with closing(Decoders(width=1)) as decoders:
        yield decoders


@pytest.fixture(scope="module")
def impatient():
    with Captioner(FakeDescriber(), Decoders(timeout=1, width=1)) as captioner:
        yield captioner


def numbers(spans):
    return [int(span.text) for span in spans]


@pytest.mark.parametrize("timeline", [False, True])
def test_each_watcher_gets_frames_at_its_own_rate(video, decoders, timeline):
    watchers = {"slow": partial(Counter, 1), "quick": partial(Counter, 2)}
    captioner = Captioner(FakeDescriber(), decoders)
    (result,) = captioner.caption_many([video], timeline=timeline, watchers=watchers)
    assert numbers(result.tracks["quick"]) == [0, 5, 10, 15, 20, 25]
    assert result.tracks["slow"][1] == Span(1, 3, "10", {"shape": (32, 48, 3)})
    assert result.segments == captioner.caption(video, timeline=timeline).segments


def test_a_watcher_that_fails_costs_only_its_own_track(video, decoders):
    watchers = {"broken": partial(Broken, 1), "whole": partial(Counter, 1)}
    result = Captioner(FakeDescriber(), decoders).caption(video, watchers=watchers)
    assert result.caption
    assert list(result.tracks) == ["whole"]
    assert result.track_errors == {"broken": "ValueError: no words"}


def test_tracks_can_be_made_without_captions(video, decoders):
    task = decoding_task(str(video), None, None, watchers={"count": partial(Counter, 1)})
    (watched,) = (part for _, worker in decoders.run([task]) for part in worker.collect())
    assert numbers(watched.tracks["count"]) == [0, 10, 20]


def test_a_slow_watcher_is_not_taken_for_a_stalled_decoder(video, impatient):
    result = impatient.caption(video, watchers={"slow": partial(Counter, 10, 0.05)})
    assert len(result.tracks["slow"]) == 30


@pytest.mark.parametrize(("kind", "timeline"), [(Stuck, False), (Fatal, True)])
def test_a_watcher_that_hangs_or_crashes_leaves_the_caption(video, impatient, kind, timeline):
    watchers = {"bad": partial(kind, 1)}
    (result,) = impatient.caption_many([video], timeline=timeline, watchers=watchers)
    assert result.segments == impatient.caption(video, timeline=timeline).segments
    assert result.track_errors == {"bad": "reading it timed out or crashed"}
