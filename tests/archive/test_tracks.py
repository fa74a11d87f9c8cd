"""A track is a line of the table: the run, the row and the command need know no more."""

from pathlib import Path

import pytest

from cliptell.archive import tracking
from cliptell.archive.archive import Archive
from cliptell.errors import InputError
from cliptell.results import Segment, Span
from cliptell.tracks import TRACKS, Track
from tests.archive.pretend import Model, caption, edit


class Reader:
    def __init__(self, options): ...

    def read(self, path, captions):
        if Path(f"{path}.bad").exists():
            raise InputError(path, "is smudged")
        return [Span(0, 1, Path(path).stem.upper(), {"size": 12})]

    def close(self): ...


def retitle(segments, spans):
    return [Segment(part.start, part.end, f"Slide {spans[0].text}", None) for part in segments]


@pytest.fixture(autouse=True)
def slides(monkeypatch):
    monkeypatch.setattr(tracking, "load", globals().get)
    track = Track("slides", "Slide", 1, "slides", reader="Reader", revise="retitle")
    monkeypatch.setitem(TRACKS, "slides", track)


def test_a_track_is_added_without_the_model_and_never_over_a_person(out):
    caption(out)
    edit(out, 1, caption="Mine")
    assert caption(out, tracks=["slides"]) == []
    results = [video.result for video in Archive(out).videos()]
    assert [result.caption for result in results] == ["Slide A", "Mine", "Slide C"]
    assert results[1].tracks == {"slides": (Span(0, 1, "B", {"size": 12}),)}
    caption(out, model=Model("new"), recaption=True)
    hit = Archive(out).search()[0]
    assert (hit.caption, hit.model, hit.corrected) == ("Slide A", "new", False)
    caption(out, model=Model(prompt="A helmet?"), recaption=True)
    assert Archive(out).search()[0].caption == "red by d2"


def test_a_track_that_fails_leaves_the_caption_says_why_and_is_tried_again(out):
    Path("v/a.mp4.bad").touch()
    caption(out, model=(model := Model()), tracks=["slides"])
    first = next(Archive(out).videos()).result
    assert (first.caption, first.warnings) == ("red by d2", ("no slides track: is smudged",))
    assert model.tally.faults == 1
    Path("v/a.mp4.bad").unlink()
    assert caption(out, model=model, tracks=["slides"]) == []
    first = next(Archive(out).videos()).result
    assert (first.warnings, list(first.tracks), model.tally.completed) == ((), ["slides"], 1)
