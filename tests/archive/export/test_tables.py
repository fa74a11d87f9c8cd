import csv
import json
import subprocess
import sys

import pytest
import srt
import webvtt
from pyarrow import parquet

from cliptell import Archive
from cliptell.errors import InputError, MissingExtraError, UsageError
from tests.archive.export.rows import AWKWARD, AWKWARD_NAME, CAPTIONS


def captions(path):
    with Archive(path) as archive:
        return [hit.caption for hit in archive.search(top=None)]


def command(*arguments):
    line = [sys.executable, "-m", "cliptell", "export", *arguments]
    done = subprocess.run(line, capture_output=True, text=True)
    return done.returncode, done.stderr


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_converted_results_are_an_archive_again(archive, tmp_path, format):
    archive.export(tmp_path / f"again.{format}")
    with Archive(tmp_path / f"again.{format}") as again:
        assert [v.result for v in again.videos()] == [v.result for v in archive.videos()]


@pytest.mark.parametrize("format", ["jsonl", "csv"])
@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        ({"min_duration": 1.99}, [1, 3]),
        ({"max_duration": 1.5}, [0]),
        ({"min_confidence": 0.55}, [0, 2]),
        ({"query": "dog", "min_duration": 1.5, "top": 1}, [2]),
    ],
)
def test_filters_choose_the_segments(archive, tmp_path, format, filters, kept):
    archive.export(tmp_path / f"some.{format}", **filters)
    assert captions(tmp_path / f"some.{format}") == [CAPTIONS[number] for number in kept]


def test_a_spreadsheet_gets_no_formula(archive, tmp_path):
    archive.export(tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as stream:
        assert list(csv.DictReader(stream))[3]["caption"] == f"'{AWKWARD}"


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_the_users_own_fields_are_kept(results, tmp_path, format):
    row = json.loads(results.read_text().splitlines()[0])
    results.write_text(json.dumps(row | {"licence": "CC0"}) + "\n")
    with Archive(results) as archive:
        archive.export(tmp_path / f"again.{format}", query="swims")
    assert "CC0" in (tmp_path / f"again.{format}").read_text()


def test_parquet_has_a_typed_record_for_each_segment(archive, tmp_path):
    archive.correct(archive.search()[0].id, "A fox runs.")
    archive.export(tmp_path / "a.parquet")
    table = parquet.read_table(tmp_path / "a.parquet").to_pydict()
    assert table["caption"] == ["A fox runs.", *CAPTIONS[1:], None]
    assert table["start"] == [0, 1.235, 4.037, 0, None]
    assert table["speech"][:2] == [[], [{"start": 2, "end": 3, "text": "Wake up."}]]
    assert (table["path"][3], table["error"][4]) == (str(tmp_path / "media" / AWKWARD_NAME), "bad")


def test_subtitles_are_a_file_for_each_video(archive, tmp_path):
    with pytest.raises(UsageError, match="give --out a folder"):
        archive.export(tmp_path / "all.srt")
    archive.export(tmp_path / "dogs.srt", query="dog")
    assert [cue.content for cue in srt.parse((tmp_path / "dogs.srt").read_text())] == CAPTIONS[:3:2]
    archive.export(tmp_path / "subtitles", "vtt")
    assert [cue.text for cue in webvtt.read(tmp_path / "subtitles/film.vtt")] == CAPTIONS[:3]
    other = (tmp_path / "subtitles" / AWKWARD_NAME).with_suffix(".vtt")
    assert "&lt;script&gt;" in other.read_text(encoding="utf-8")


@pytest.mark.parametrize("format", ["csv", "parquet", "edl", "html"])
def test_an_existing_file_is_replaced_only_on_request(archive, tmp_path, format):
    out = tmp_path / f"mine.{format}"
    out.write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        archive.export(out)
    assert out.read_text() == "mine"
    archive.export(out, overwrite=True)
    assert out.read_bytes() != b"mine"


@pytest.mark.parametrize("name", ["results.jsonl", "media/film.mov"])
def test_the_archive_itself_is_never_replaced(archive, tmp_path, name):
    before = (tmp_path / name).read_bytes()
    with pytest.raises(InputError, match="part of the archive"):
        archive.export(tmp_path / name, "jsonl", top=1, overwrite=True)
    assert (tmp_path / name).read_bytes() == before


def test_requests_that_cannot_be_met_write_nothing(archive, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="give --format"):
        archive.export(tmp_path / "out")
    with pytest.raises(UsageError, match="standard output"):
        archive.export("-", "csv")
    with pytest.raises(InputError, match="no segment matches"):
        archive.export(tmp_path / "out", "clips", query="zebra")
    monkeypatch.setattr("cliptell.errors.find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"\[export\]"):
        archive.export(tmp_path / "out", "parquet")
    assert not (tmp_path / "out").exists()


def test_the_command_reports_what_it_did(results, tmp_path):
    out = tmp_path / "out"
    arguments = results, "--format", "clips", "--out", out, "--min-confidence", "0.5"
    (tmp_path / "media" / AWKWARD_NAME).unlink()
    status, said = command(*arguments, "--query", "dog", "--folder", tmp_path / "media")
    hint, summary = said.splitlines()
    assert (status, summary) == (0, f"Exported 2 segments to the folder {out}.")
    assert "--keep-embeddings" in hint
    status, said = command(*arguments)
    assert status == 1
    assert said.splitlines()[-2:] == [
        f"error: {tmp_path / 'media' / AWKWARD_NAME}: no such file",
        f"Exported 2 segments to the folder {out}; 2 already done; 1 file failed.",
    ]
