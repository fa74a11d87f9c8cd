"""`caption --speech`, with subtitles standing in for what Whisper hears."""

import json
from pathlib import Path

import pytest

from cliptell.archive.archive import Archive
from cliptell.describers import loading
from tests.archive.pretend import edit, load
from tests.fakes import write_colours


@pytest.fixture(params=["r.jsonl", "r.csv"])
def talk(request, cliptell):
    """A video in which one phrase is said, and a silent one."""
    write_colours(Path("v/a.mp4"), "red", "blue", seconds=3)
    write_colours(Path("v/b.mp4"), "green")
    Path("v/a.srt").write_text("1\n00:00:04,000 --> 00:00:05,000\nAardvarks, mostly.\n")
    return "caption", "v", "--timeline", "-o", request.param


def spoken(results):
    return [[p.text for p in video.result.speech] for video in Archive(results).videos()]


def test_speech_is_added_to_a_finished_archive_without_the_model(talk, cliptell, monkeypatch):
    cliptell(*talk)
    edit(talk[-1], 0, caption="Mine")
    before = load(talk[-1])
    monkeypatch.setattr(loading, "load_describer", pytest.fail)
    status, _, err = cliptell(*talk, "--speech")
    assert status == 0 and "2 given speech" in err
    added = {"speech": "", "checksum": ""}
    assert [r | added for r in load(talk[-1])] == [r | added for r in before]
    assert spoken(talk[-1]) == [["Aardvarks, mostly."], []]
    assert "2 already done" in cliptell(*talk, "--speech").err

    (hit,) = json.loads(cliptell("search", "aardvark", talk[-1], "--json").out)
    assert (hit["matched"], hit["time"], hit["start"]) == ("speech", 4, 3)
    line = cliptell("search", "aardvark", talk[-1]).out
    assert line == "v/a.mp4  00:00:04.000  Speech: Aardvarks, mostly.\n"


@pytest.mark.parametrize("flags", [("--speech", "--timeline"), ()])
def test_corrected_speech_survives_captioning_again(talk, cliptell, flags):
    cliptell(*talk, "--speech")
    out = Path(talk[-1])
    out.write_text(out.read_text().replace("Aardvarks", "Armadillos"))
    assert cliptell("caption", "v", "-o", out, "--overwrite", *flags).status == 0
    assert spoken(out) == [["Armadillos, mostly."], []]
