import json
import shutil
import tempfile

import numpy as np
import pytest

from tests import clips
from tests.fakes import COLOURS, caption_of, write_colours
from tests.server.service import PATIENCE, serving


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
    monkeypatch.setenv("CLIPTELL_CACHE", str(tmp_path / "cache"))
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
    (home / "results.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return home / "results.jsonl"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if program is None:
        pytest.skip("chromium is not on PATH")
    playwright.expect.set_options(timeout=1000 * PATIENCE)
    with playwright.sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic"]
        with driver.chromium.launch(executable_path=program, args=flags) as browser:
            yield browser


@pytest.fixture
def page(browser):
    """A page that must raise no error, and load from nowhere but its service."""
    with browser.new_context(viewport={"width": 1000, "height": 760}) as context:
        page = context.new_page()
        page.set_default_timeout(1000 * PATIENCE)
        errors, urls = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda log: "Content Security" in log.text and errors.append(log.text))
        page.on("request", lambda request: urls.append(request.url))
        yield page
    assert errors == []
    assert all(url.startswith(("http://127.0.0.1:", "blob:", "data:")) for url in urls)
