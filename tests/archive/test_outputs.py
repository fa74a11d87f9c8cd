import csv
import html
import io
import json
from dataclasses import replace

import pytest
import srt
import webvtt
from hypothesis import example, given
from hypothesis import strategies as st

from cliptell.archive.outputs import Renderer
from cliptell.results import Result, Segment, Speech
from cliptell.storage.writers import from_cell, one_line, timestamp, to_cell

HOSTILE = "=cmd & <b>bold</b> {\\an8}\n\n2\n00:00:01.000 --> 00:00:02.000\u2028é"
texts = st.text(st.sampled_from("a é\n\r\t\u2028\x85\x1b'\",;=+-@<>&"), min_size=1)


def result(text="A cat.", file="a.mp4"):
    segments = (Segment(0, 1.5, text, 0.5), Segment(1.5, 3661.0004, "A dog.", None))
    return Result(file, 3661.0004, "A dog.", segments, "d2")


def written(format, *results):
    render = Renderer(format, named=len(results) > 1)
    return render.header + "".join(map(render, results))


def test_text():
    clip = Result("a\n.mp4", 1, "A cat.", (Segment(0, 1, "A cat.", None),), "d2")
    assert written("text", clip) == "A cat.\n"
    assert written("text", clip, Result.failed("b.mp4", "d2", "bad")) == "a\\n.mp4: A cat.\n"
    assert written("text", result()).splitlines()[1] == "[00:00:01.500 --> 01:01:01.000] A dog."


@given(texts)
def test_a_jsonl_row_is_one_line_to_any_reader(text):
    (line,) = written("jsonl", result(text, file=text)).splitlines()
    assert json.loads(line) == result(text, file=text).to_row()


@given(texts)
@example(HOSTILE)
def test_a_spreadsheet_sees_text(text):
    first, _ = csv.DictReader(io.StringIO(written("csv", result(text, file=text)), newline=""))
    assert first["file"] == first["caption"] == to_cell(text)
    assert not first["caption"].lstrip().startswith(("=", "+", "-", "@"))
    assert from_cell(first["caption"]) == text


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_separator_lays_a_formula_bare(delimiter):
    line = written("csv", result('b;"@SUM(1)\t=2; -3', file="a;=1+1;.mp4")).splitlines()[1]
    cells = next(csv.reader([line], delimiter=delimiter))
    assert not any(cell.lstrip().startswith(("=", "+", "-", "@")) for cell in cells)


def test_each_csv_record_holds_the_speech_of_its_segment():
    spoken = replace(result(), speech=(Speech(0, 1, "Hello"), Speech(2, 3, "Bye")))
    records = csv.DictReader(io.StringIO(written("csv", spoken, result())))
    assert [record["speech"] for record in records] == [
        '[{"start": 0.0, "end": 1.0, "text": "Hello"}]',
        '[{"start": 2.0, "end": 3.0, "text": "Bye"}]',
        "",
        "",
    ]
    assert Result.from_row(json.loads(written("jsonl", spoken))).speech == spoken.speech


@given(texts.filter(one_line))
@example(HOSTILE)
def test_webvtt_gives_the_text_back(text):
    first, second = webvtt.from_string(written("vtt", result(text)))
    assert html.unescape(first.text) == one_line(text)
    assert (second.start, second.end) == ("00:00:01.500", "01:01:01.000")


def test_srt_holds_no_markup():
    first, second = srt.parse(written("srt", result(HOSTILE)))
    assert first.content.startswith("=cmd & ")
    assert not any(mark in first.content for mark in ("<", "{\\", "-->", "\n"))
    assert (second.index, second.start.total_seconds()) == (2, 1.5)


def test_times_carry():
    assert timestamp(59.9996) == "00:01:00.000"
    assert timestamp(360_000, ",") == "100:00:00,000"
