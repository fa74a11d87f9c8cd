"""One row, in either layout."""

import codecs
import csv
import json
from pathlib import Path

import pytest

from cliptell.results import Result, Segment, Span
from cliptell.rows.file import ResultFile, read_rows, write_rows
from cliptell.rows.merge import correct, merge
from cliptell.rows.row import Row

TRACKS = {"speech": [Span(0.9, 1.9, "Hello")], "camera": [Span(0.0, 3.0, "static")]}


def made(*texts, model="d2", tracks=None, warnings=(), **errors):
    segments = tuple(Segment(float(n), n + 1.0, text, 0.5) for n, text in enumerate(texts))
    about = "a.mp4", float(len(texts)), texts[0] if texts else None, segments, model, warnings
    return Row.of(Result(*about, track_errors=errors).with_tracks(tracks or {}), "v01")


def said(row):
    return [(caption.text, caption.corrected) for caption in row.captions]


@pytest.fixture(params=["jsonl", "csv"])
def saved(request, tmp_path):
    """Takes a row through a file, in which a person may replace some text."""

    def through(row, *replacements):
        write_rows([row], path := tmp_path / f"r.{request.param}", request.param)
        text = path.read_text()
        for old, new in replacements:
            old, new = (t.replace('"', '""') if request.param == "csv" else t for t in (old, new))
            assert old in text
            text = text.replace(old, new)
        path.write_text(text)
        (row,) = read_rows(path)
        return row

    return through


def test_a_row_is_the_same_in_either_layout(saved):
    row = made("A", "=B", "C", tracks=TRACKS, warnings=("cut short; badly",))
    row = correct(row, row.captions[2], "Zürich", 2, 3).updated(lat=-33.86)
    again = saved(saved(row))
    assert again.result() == row.result()
    assert said(again) == [("A", False), ("=B", False), ("Zürich", True)]
    assert (again.key, again.facts, float(again.extra["lat"])) == (row.key, row.facts, -33.86)


def test_a_corrected_main_caption_is_the_persons_everywhere(saved):
    row = made("A", "B", "A").updated(caption="Mine")
    for each in (row, saved(row), saved(merge(row, made("X", "Y", "Z")))):
        assert (said(each)[::2], each.summary) == ([("Mine", True)] * 2, "Mine")


def test_a_segment_that_is_corrected_and_retimed_wins_over_its_stale_caption():
    data = json.loads(json.dumps(made("A").data))
    data["segments"][0] |= {"text": "Mine", "end": 0.5}
    assert (said(Row(data)), Row(data).summary) == ([("Mine", True)], "Mine")


def test_what_a_person_adds_to_tracks_and_warnings_outlives_new_work(saved):
    row = saved(
        made("A", tracks=TRACKS, warnings=("damaged",)),
        ('"text": "Hello"', '"text": "Hello", "speaker": "Ann"'),
        ('"start": 0.9', '"start": "0:01"'),
        ("damaged", "damaged; ask Bo"),
    )
    heard = {"speech": [Span(0, 1, "Yellow")], "camera": [Span(0.0, 3.0, "pan left")]}
    row = saved(merge(row, made("X", "Y", "Z", model="new", tracks=heard)))
    assert row.tracks["speech"] == (Span(1.0, 1.9, "Hello", {"speaker": "Ann"}),)
    assert row.data["speech"][0]["start"] == "0:01"
    assert (row.tracks["camera"][0].text, row.warnings) == ("pan left", ("ask Bo",))
    assert (len(row.captions), row.model) == (3, "new")


def test_a_track_that_failed_says_why_until_it_is_read(saved):
    row = saved(merge(made("A", warnings=("damaged",)), made(speech="no; sound")))
    assert "; ".join(row.warnings) == "damaged; no speech track: no, sound"
    assert merge(row, made(speech="no; sound")) is row
    row = merge(row, made(tracks={"speech": []}))
    assert (row.warnings, row.tracks, said(row)) == (("damaged",), {"speech": ()}, [("A", False)])


def test_a_users_own_field_named_tracks_is_left_alone(saved):
    row = saved(merge(made("A").updated(tracks="two"), made(tracks=TRACKS)))
    assert (row.extra, list(row.tracks)) == ({"tracks": "two"}, ["speech", "camera"])


def test_a_hidden_caption_can_be_put_back(saved):
    row = made("A", "B")
    row = saved(correct(row, row.captions[1], "", 1, 2))
    assert (row.captions[1].text, row.captions[1].hidden) == ("", "B")
    assert said(saved(correct(row, row.captions[1], "B", 1, 2))) == [("A", False), ("B", False)]


def test_a_phrase_across_a_cut_has_one_segment(tmp_path):
    row = made("A", "B", "C", tracks=TRACKS)
    write_rows([row], path := tmp_path / "r.csv", "csv")
    assert path.read_bytes().startswith(codecs.BOM_UTF8)
    records = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    assert ["Hello" in record["speech"] for record in records] == [False, True, False]
    parts = [row.only([caption]).tracks for caption in row.captions]
    assert [len(part["speech"]) for part in parts] == [0, 1, 0]
    assert all(part["camera"] for part in parts)


def test_lines_that_a_spreadsheet_saved_as_one_cell_are_read(tmp_path):
    write_rows([made("Uphill, then down.")], path := tmp_path / "r.csv", "csv")
    header, line = path.read_text().splitlines()
    path.write_text(f'{header}\r\n"{line.replace(chr(34), chr(34) * 2)}"\r\n')
    assert [said(row) for row in read_rows(path)] == [[("Uphill, then down.", False)]]


def test_a_total_is_kept_and_not_counted(tmp_path):
    write_rows([made("A")], path := tmp_path / "r.csv", "csv")
    path.write_text(path.read_text() + "Total,,=SUM(C2),1,0.5,1.0,,,,,,,,,,1\n")
    file = ResultFile(path)
    file.append(made("B").updated(file="b.mp4"))
    assert [row.file for row in read_rows(path)] == [k[0] for k in file.rows] == ["a.mp4", "b.mp4"]
    assert "Total,,=SUM(C2)" in path.read_text()


def test_a_change_leaves_other_cells_as_they_were_typed(tmp_path):
    lines = "file;start;end;caption;model;text\n", "a.mp4;1;2,5;B;d2;=A1\n", "a.mp4;0;1;A;d2;x\n"
    (path := Path(tmp_path, "r.csv")).write_text("".join(lines))
    file = ResultFile(path)
    (row,) = file.finished
    file.change(lambda: [(row, row.updated(file="b.mp4"))])
    assert path.read_text() == "".join(lines).replace("a.mp4", "b.mp4")
