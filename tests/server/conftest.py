import json
import shutil
import tempfile
from contextlib import closing
from functools import cache
from types import SimpleNamespace

import av
import numpy as np
import pytest

from cliptell.video.pool import Decoders
from tests import clips
from tests.fakes import COLOURS, FakeTextEncoder, caption_of, write_colours
from tests.server import browsers
from tests.server.pages import DESKTOP, Page
from tests.server.service import serving


def write_shots(path, colours, **options):
    """Three seconds of each colour, each with a pattern of its own so that the cuts are plain."""
    frames = []
    for seed, colour in enumerate(colours):
        squares = np.random.default_rng(seed).choice([-30, 30], (6, 8, 1)) * (colour != "black")
        pixels = (squares.repeat(8, 0).repeat(8, 1) + COLOURS[colour]).clip(0, 255)
        frames += [pixels.astype(np.uint8)] * 15
    return clips.write_video(path, frames, rate=5, **options)


def with_sound(video, path, codecs, delay=0):
    """A copy with a sound track from 0 s for each codec, the last one the default.

    The picture starts after `delay` seconds.
    """
    with av.open(video) as source, av.open(path, "w") as target:
        picture = target.add_stream_from_template(source.streams.video[0])
        coder = {"aac_coder": "fast"}  # FFmpeg 9.1's others can loop for ever
        sounds = [target.add_stream(codec, 32000, dict(coder), layout="mono") for codec in codecs]
        for sound in sounds:
            sound.disposition = av.stream.Disposition.default * (sound is sounds[-1])
        for sound in sounds:
            hum = np.sin(np.arange(32000 * (12 + delay), dtype=np.float32)[None] / 20) / 9
            frame = av.AudioFrame.from_ndarray(hum, "fltp", "mono")
            frame.sample_rate, frame.pts = 32000, 0
            target.mux(sound.encode(frame) + sound.encode())
        for packet in source.demux():
            if packet.size:
                shift = int(delay / packet.time_base)
                packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                packet.stream = picture
                target.mux(packet)
    return path


@pytest.fixture
def quick_scans(monkeypatch):
    monkeypatch.setattr("cliptell.server.folder._SCAN_SECONDS", 0.1)
    monkeypatch.setattr("cliptell.server.folder._SETTLE_SECONDS", 0.1)


@pytest.fixture(scope="package", autouse=True)
def warm_decoders():
    """The services share their decoding processes, which are slow to start."""
    with closing(Decoders(width=1)) as decoders, pytest.MonkeyPatch.context() as patch:
        shared = SimpleNamespace(run=decoders.run, close=lambda: None)
        for module in ("folder", "jobs", "media"):
            patch.setattr(f"cliptell.server.{module}.Decoders", lambda *_, **__: shared)
        yield


@pytest.fixture(scope="package")
def service():
    with serving() as client:
        yield client


@pytest.fixture(autouse=True)
def uploads(tmp_path, monkeypatch):
    """Lists the temporary files of the services that this test uses."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("CLIPTELL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("cliptell.onnx.text.load_text_encoder", lambda *_: FakeTextEncoder())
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


def row_of(file, colours, confidences, **fields):
    segments = [
        {"start": 3 * n, "end": 3 * n + 3, "text": caption_of(colour), "confidence": confidence}
        for n, (colour, confidence) in enumerate(zip(colours, confidences, strict=True))
    ]
    row = {"file": file, "duration": 3 * len(colours), "caption": segments[0]["text"]}
    return row | {"segments": segments, "model": "fake", "warnings": [], "error": None} | fields


def write_rows(results, *rows):
    with results.open("a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return results


@pytest.fixture
def results(tmp_path, shots, unplayable):
    """An archive of `shots` in the folder "new", and `unplayable` in "old"."""
    home = tmp_path / "archive"
    for video, folder in [(shots, "new"), (unplayable, "old")]:
        (home / folder).mkdir(parents=True)
        shutil.copy2(video, home / folder)
    speech = [{"start": 10, "end": 11, "text": "Happy birthday!"}]
    rows = [
        row_of("new/shots.mp4", ["red", "green", "black", "blue"], [0.9, 0.2, None, 0.6]),
        row_of("old/old.avi", ["red", "green"], [0.1, 0.8]),
    ]
    rows[0]["speech"] = speech
    return write_rows(home / "results.jsonl", *rows)


@pytest.fixture
def library(results):
    with serving(source=results) as client:
        yield client


@pytest.fixture(scope="package", params=[browsers.chromium, browsers.firefox])
def browser(request, tmp_path_factory):
    """Its tabs by number or name. They are slow to open, so they last from test to test."""
    with request.param(tmp_path_factory.mktemp("browser")) as new_tab:
        yield cache(lambda number: Page(new_tab()))


@pytest.fixture
def new_page(browser):
    """Gives tabs that share their storage."""
    used = []

    def next_page(name=None):
        used.append(browser(name or len(used)))
        used[-1].resize(*DESKTOP)
        return used[-1]

    yield next_page
    assert [fault for page in used for fault in page.leave()] == []


@pytest.fixture
def page(new_page):
    return new_page()
