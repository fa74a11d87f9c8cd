"""POST /v1/captions."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from cliptell.archive.outputs import Renderer
from cliptell.captioner import Captioner
from cliptell.describers.protocols import Description
from cliptell.server.schemas import MEDIA_TYPES
from cliptell.storage import writers
from cliptell.video.pool import decoding_task
from cliptell.video.workers import Task
from tests.fakes import FakeDescriber, caption_of, write_colours
from tests.server.service import serving


@pytest.fixture(scope="module")
def captioner():
    with Captioner(FakeDescriber()) as captioner:
        yield captioner


@pytest.mark.parametrize("timeline", [False, True])
def test_the_row_is_the_captioners(service, captioner, shots, timeline, uploads):
    expected = replace(captioner.caption(shots, timeline=timeline), file="shots.mp4")
    assert service.upload(shots, timeline=timeline).json() == expected.to_row()
    assert len(expected.segments) == (4 if timeline else 1)
    assert uploads() == []


@pytest.mark.parametrize(("fields", "segments"), [({}, 2), ({"timeline": False}, 1)])
def test_a_long_video_gets_a_timeline_unless_the_request_says_no(
    service, shots, tmp_path, fields, segments
):
    long = write_colours(tmp_path / "long.mp4", "red", "blue", seconds=31, rate=2)
    *_, (_, job) = service.events(service.start(long, **fields))
    assert len(job["result"]["segments"]) == segments
    assert len(service.upload(long, **fields).json()["segments"]) == segments
    assert len(service.upload(shots, **fields).json()["segments"]) == 1


@pytest.mark.parametrize("format", writers.FORMATS)
def test_every_format_is_the_writers(service, captioner, shots, format):
    result = replace(captioner.caption(shots, timeline=True), file="=a<b>.mp4")
    render = Renderer(format)
    answer = service.upload(shots, name="=a<b>.mp4", timeline="true", format=format)
    assert answer.text == render.header + render(result)
    assert answer.headers["content-type"].startswith(MEDIA_TYPES[format])


def test_fields_may_be_in_the_query(service, shots):
    assert service.upload(shots, "/v1/captions?timeline=1&format=srt").text.count("-->") == 4


def test_a_bad_file_is_named_with_its_cause(service, tmp_path, uploads):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.mp4").write_text("Buy milk.\n")
    for name, cause in [("empty.mp4", "empty"), ("notes.mp4", "text")]:
        answer = service.upload(tmp_path / name)
        assert answer.status_code == 422
        assert list(answer.json()) == ["error"]
        label, _, reason = answer.json()["error"].partition(": ")
        assert label == name
        assert cause in reason
    assert uploads() == []


def test_a_playlist_does_not_open_the_file_that_it_names(service, red, tmp_path):
    playlist = tmp_path / "list.mp4"
    playlist.write_text(f"ffconcat version 1.0\nfile '{red}'\n")
    assert service.upload(playlist).status_code == 422


def test_concurrent_answers_are_neither_lost_nor_swapped(service, tmp_path, uploads):
    colours = ["red", "green", "blue", "yellow"]
    videos = [write_colours(tmp_path / f"{colour}.mp4", colour) for colour in colours]
    (tmp_path / "bad.mp4").write_text("no video")
    videos.append(tmp_path / "bad.mp4")
    with ThreadPoolExecutor(16) as clients:
        answers = clients.map(lambda n: service.upload(videos[n % 5], name=f"{n}.mp4"), range(50))
    for n, answer in enumerate(answers):
        row = answer.json()
        if n % 5 == 4:
            assert (answer.status_code, row["error"].split(":")[0]) == (422, f"{n}.mp4")
        else:
            assert (row["file"], row["caption"]) == (f"{n}.mp4", caption_of(colours[n % 5]))
    assert uploads() == []


def crash(path):
    os._exit(9)


def stall(path):
    time.sleep(600)


@pytest.mark.parametrize(("fault", "cause"), [(crash, "crashed"), (stall, "timed out")])
def test_a_failing_decoder_costs_one_request(fault, cause, red, monkeypatch, uploads):
    def task(path, *arguments):
        return Task(fault, path) if Path(path).suffix == ".bad" else decoding_task(path, *arguments)

    monkeypatch.setattr("cliptell.captioner.decoding_task", task)
    monkeypatch.setattr(
        "cliptell.video.workers._default_timeout",
        lambda path: 0.5 if fault is stall and path.endswith(".bad") else 120,
    )
    with serving(concurrency=1) as service:
        answer = service.upload(red, name="a.bad")
        assert answer.status_code == 422
        assert answer.json()["error"].startswith(f"a.bad: the decoder {cause}")
        assert service.upload(red).json()["caption"] == caption_of("red")
    assert uploads() == []


def test_a_failing_model_is_not_blamed_on_the_file(red, uploads):
    class Moody(FakeDescriber):
        def describe(self, clips, **options):
            answer = super().describe(clips)
            if len(self.batches) == 1:
                raise RuntimeError("a private detail")
            return [Description("", error="it timed out")] if len(self.batches) == 2 else answer

    with serving(Moody()) as service:
        answers = [service.upload(red) for _ in range(3)]
    assert [answer.status_code for answer in answers] == [500, 502, 200]
    assert "private" not in answers[0].json()["error"]
    assert answers[1].json() == {"error": "red.mp4: the model failed: it timed out"}
    assert uploads() == []
