import csv
import json

import pytest
from pyarrow import parquet

from cliptell import Archive
from cliptell.archive.identity import fingerprint_of
from cliptell.errors import InputError, MissingExtraError, UsageError
from cliptell.results import Result
from cliptell.rows.row import Row
from tests.archive.export.rows import AWKWARD, AWKWARD_NAME, CAPTIONS, archive_of, row
from tests.clips import write_video


def captions(path):
    with Archive(path) as archive:
        return [hit.caption for hit in archive.search(top=None)]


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
    first = json.loads(results.read_text().splitlines()[0])
    results.write_text(json.dumps(first | {"licence": "CC0", "lat": -33.86}) + "\n")
    with Archive(results) as archive:
        archive.export(tmp_path / f"again.{format}", query="swims")
    text = (tmp_path / f"again.{format}").read_text()
    assert "CC0" in text
    assert (",-33.86" if format == "csv" else '"lat": -33.86') in text


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_an_export_elsewhere_has_its_corrections_tracks_and_videos(tmp_path, format):
    path = write_video(tmp_path / "v/a.mp4")
    tracks = {"screen": [{"start": 0, "end": 2, "text": "Budget\n-3%", "title": "Budget"}]}
    speech = [{"start": 0.9, "end": 1.9, "text": "Across the cut.", "speaker": "Ann"}]
    segments = (0, 1, "A dog."), (1, 2, "A cat.")
    result = Result.from_row(row(path, *segments, file="v/a.mp4", tracks=tracks, speech=speech))
    archive = archive_of(tmp_path, Row.of(result, fingerprint_of(str(path))).data)
    archive.correct(archive.search()[1].id, "Anna skis.")

    archive.export(out := tmp_path / f"far/away/all.{format}")
    again = Archive(out)
    assert [hit.caption for hit in again.search(min_confidence=0.9)] == ["Anna skis."]
    assert [v.result for v in again.videos()] == [v.result for v in archive.videos()]
    assert again.media(again.search()[0].id) == path

    for query, corrected, spoken in [("dog", False, 0), ("skis", True, 1)]:
        archive.export(out, query=query, prefix="ohwx", overwrite=True)
        (hit,), (video,) = Archive(out).search(), Archive(out).videos()
        assert (hit.caption.split()[0], hit.corrected) == ("ohwx", corrected)
        assert (len(video.result.speech), len(video.result.tracks["screen"])) == (spoken, 1)


def test_a_chosen_segment_that_has_been_emptied_is_left_out(archive, tmp_path):
    first, second = archive.search(top=2)
    archive.export(tmp_path / "a.csv", hits=[archive.correct(first.id, ""), second])
    assert (tmp_path / "a.csv").read_text().count("film.mov") == 1


def test_parquet_has_a_typed_record_for_each_segment(archive, tmp_path):
    archive.correct(archive.search()[0].id, "A fox runs.")
    archive.export(tmp_path / "a.parquet")
    table = parquet.read_table(tmp_path / "a.parquet").to_pydict()
    assert table["caption"] == ["A fox runs.", *CAPTIONS[1:], None]
    assert table["start"] == [0, 1.235, 4.037, 0, None]
    assert table["speech"][:2] == [[], [{"start": 2, "end": 3, "text": "Wake up."}]]
    assert (table["path"][3], table["error"][4]) == (str(tmp_path / "media" / AWKWARD_NAME), "bad")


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
    with pytest.raises(InputError, match="nothing fits"):
        archive.export(tmp_path / "out", "clips", query="zebra")
    monkeypatch.setattr("cliptell.errors.find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"\[export\]"):
        archive.export(tmp_path / "out", "parquet")
    assert not (tmp_path / "out").exists()


def test_the_command_reports_what_it_did(results, tmp_path, cliptell):
    out = tmp_path / "out"
    arguments = "export", results, "--format", "clips", "--out", out, "--min-confidence", "0.5"
    (tmp_path / "media" / AWKWARD_NAME).unlink()
    status, _, said = cliptell(*arguments, "--query", "dog", "--folder", tmp_path / "media")
    hint, summary = said.splitlines()
    assert (status, summary) == (0, f"Exported 2 segments to the folder {out}.")
    assert "--keep-embeddings" in hint
    status, _, said = cliptell(*arguments)
    assert status == 1
    assert said.splitlines()[-2:] == [
        f"error: {tmp_path / 'media' / AWKWARD_NAME}: no such file",
        f"Exported 2 segments to the folder {out}; 2 already done; 1 file failed.",
    ]
