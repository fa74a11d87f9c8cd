import io
import logging
import os
import sys
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import pytest

from cliptell import cli
from cliptell.archive import run
from cliptell.describers import loading
from cliptell.onnx import text
from cliptell.tracks import TRACKS
from cliptell.video import pool
from tests.archive.command import write_variant
from tests.archive.pretend import film
from tests.fakes import FakeTextEncoder, caption_of, load_fake, write_colours

COLOURS = ("red", "green", "blue", "yellow")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    return {colour: write_colours(folder / f"{colour}.mp4", colour) for colour in COLOURS}


@pytest.fixture
def archive(originals, tmp_path, monkeypatch):
    """Makes `count` different clips under ./clips, and returns their captions."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "clips").mkdir()

    def make(count):
        files = {f"clips/{n:02}.mp4": colour for n, colour in zip(range(count), cycle(COLOURS))}
        for file, colour in files.items():
            write_variant(file, originals[colour], file)
        return {file: caption_of(colour) for file, colour in files.items()}

    return make


@pytest.fixture(scope="module")
def warm_decoders():
    decoders = pool.Decoders(width=1)
    end, decoders.close = decoders.close, lambda: None
    yield decoders
    end()


@pytest.fixture
def cliptell(warm_decoders, tmp_path, monkeypatch, capsys):
    """Runs the command in this process with the fake model, sharing one decoder for speed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(loading, "load_describer", load_fake)
    monkeypatch.setattr(loading, "expected_sampling", lambda options: None)
    monkeypatch.setattr(
        run,
        "Decoders",
        lambda timeout, width: pool.Decoders(timeout, width) if timeout else warm_decoders,
    )
    logger = logging.getLogger("cliptell")
    level = logger.level

    def call(*arguments, stdin=b""):
        with monkeypatch.context() as patch:
            patch.setattr(logger, "handlers", [])
            patch.setattr(logger, "propagate", logger.propagate)
            patch.setattr(sys, "argv", ["cliptell", *map(str, arguments)])
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
            with pytest.raises(SystemExit) as ending:
                cli.main()
        return Outcome(ending.value.code or 0, *capsys.readouterr())

    yield call
    logger.setLevel(level)


@pytest.fixture
def three(tmp_path, monkeypatch):
    """Three pretend videos under v/ in the current folder, and a text encoder for them."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setitem(TRACKS, "recorded", replace(TRACKS["recorded"], reader=None))
    monkeypatch.setattr(text, "load_text_encoder", lambda name, revision: FakeTextEncoder())
    for name, shots in {"a": "red", "b": "green blue", "c": "cyan white grey"}.items():
        film(f"v/{name}.mp4", shots)


@pytest.fixture(params=["r.jsonl", "r.csv"])
def out(request, three):
    return Path(request.param)
