import csv
import json
import os
import shutil
from pathlib import Path

import pytest
import srt
import webvtt

from cliptell.archive.index import Index
from tests.archive.command import read_jsonl, start
from tests.fakes import write_colours


def captions(path):
    rows = read_jsonl(path)
    assert len({row["file"] for row in rows}) == len(rows)
    return {row["file"]: row["caption"] for row in rows}


def test_one_file_prints_just_the_sentence(cliptell, archive):
    archive(1)
    assert cliptell("caption", "clips/00.mp4") == (0, "A red scene.\n", "")


def test_several_files_are_named_and_summed_up(cliptell, archive):
    archive(2)
    status, out, err = cliptell("caption", "clips")
    assert (status, out) == (0, "clips/00.mp4: A red scene.\nclips/01.mp4: A green scene.\n")
    assert err.startswith("Captioned 2 files in ")
    assert err.count("\n") == 1


def test_a_row_has_exactly_the_promised_keys(cliptell, archive):
    archive(1)
    row = json.loads(cliptell("caption", "clips/00.mp4", "--format", "jsonl").out)
    assert list(row)[7:] == ["width", "height", "frame_rate"]
    assert dict(list(row.items())[:7]) == {
        "file": "clips/00.mp4",
        "duration": 1.0,
        "caption": "A red scene.",
        "segments": [{"start": 0.0, "end": 1.0, "text": "A red scene.", "confidence": 0.75}],
        "model": "d2-vl",
        "warnings": [],
        "error": None,
    }


@pytest.mark.parametrize("name", ["absent.mp4", "talk [2019].mp4", "empty", "*.mp4", "x" * 300])
def test_a_bad_input_gets_one_line(cliptell, name):
    Path("empty").mkdir()
    status, out, err = cliptell("caption", name)
    assert (status, out) == (1, "")
    assert err.startswith(f"error: {name}: ")
    assert err.count("\n") == 1


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ("--format xml", "jsonl"),
        ("--format vtt", "--sidecar"),
        ("--output results.xlsx", "--format"),
        ("--output clips", "folder"),
        ("--output clips/00.mp4 --format text --overwrite", "named like a video"),
        ("--shard 3/2", "I/N"),
        ("--retry-failed", "--output"),
        ("--keep-embeddings", "--output"),
        ("--prune", "--output"),
        ("--recaption", "--output"),
        ("--output r.csv --discard-edits", "--overwrite"),
        ("--speech-language en", "--speech"),
        ("--timeout nan", "seconds"),
    ],
)
def test_wrong_usage_gets_one_line(cliptell, archive, options, word):
    archive(2)
    status, out, err = cliptell("caption", "clips", *options.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert word in err


def test_files_that_a_folder_hides_are_reported(cliptell, archive):
    archive(1)
    Path("clips/@eaDir").mkdir()
    shutil.copy("clips/00.mp4", "clips/@eaDir/thumbnail.mp4")
    assert "skipped 1 folder" in cliptell("caption", "clips").err


def test_a_long_video_gets_a_timeline_and_an_archive_its_embeddings_unless_refused(cliptell):
    write_colours(Path("v/long.mp4"), "red", "blue", seconds=40, rate=1)
    write_colours(Path("v/short.mp4"), "red", "blue", seconds=3)
    cliptell("caption", "v", "-o", "r.jsonl")
    cliptell("caption", "v", "-o", "plain.jsonl", "--no-timeline", "--no-keep-embeddings")
    for name, segments, embedded in ("r.jsonl", [2, 1], 2), ("plain.jsonl", [1, 1], 0):
        assert [len(row["segments"]) for row in read_jsonl(name)] == segments
        assert len(Index(Path(f"{name}.index")).embedded()) == embedded
    assert "2 already done" in cliptell("caption", "v", "-o", "plain.jsonl").err


def test_independent_parsers_read_a_timeline(cliptell):
    write_colours(Path("film.mp4"), "red", "black", "blue", seconds=3)
    for format in ("vtt", "srt", "csv"):
        assert cliptell("caption", "film.mp4", "--timeline", "-o", f"film.{format}").status == 0
    expected = [(0, 3, "A red scene."), (3, 6, "A black screen."), (6, 9, "A blue scene.")]
    cues = webvtt.read("film.vtt")
    assert [(cue.start_in_seconds, cue.end_in_seconds, cue.text) for cue in cues] == expected
    cues = srt.parse(Path("film.srt").read_text())
    assert [(cue.start.seconds, cue.end.seconds, cue.content) for cue in cues] == expected
    rows = csv.DictReader(Path("film.csv").read_text().splitlines())
    assert [(float(row["start"]), float(row["end"]), row["caption"]) for row in rows] == expected


def test_subtitles_are_replaced_only_while_they_are_ours(cliptell, archive):
    archive(1)
    command = ("caption", "clips/00.mp4", "-o", "a.vtt")
    assert [cliptell(*command).status, cliptell(*command, "--timeline").status] == [0, 0]
    assert cliptell("caption", "absent.mp4", "-o", "a.vtt").status == 1
    assert "A red scene." in Path("a.vtt").read_text()
    Path("a.vtt").write_text("WEBVTT\n\nNOTE mine\n")
    assert [cliptell(*command).status, cliptell(*command, "--overwrite").status] == [2, 2]
    assert "mine" in Path("a.vtt").read_text()
    assert cliptell(*command, "--overwrite", "--discard-edits").status == 0
    assert "mine" not in Path("a.vtt").read_text()
    assert "mine" in Path("a.vtt.backup-1").read_text()


def test_text_never_replaces_a_results_file(cliptell, archive):
    archive(1)
    cliptell("caption", "clips", "-o", "r.csv")
    before = Path("r.csv").read_bytes()
    for format in ("text", "vtt", "jsonl"):
        assert cliptell("caption", "clips", "-o", "r.csv", "-f", format, "--overwrite").status == 2
    assert Path("r.csv").read_bytes() == before


def test_paths_come_from_standard_input(cliptell, archive):
    expected = archive(2)
    assert cliptell("caption", "-", "-o", "r.jsonl", stdin="\n".join(expected).encode()).status == 0
    assert captions("r.jsonl") == expected


def test_failures_are_listed_again_and_retried_on_request(cliptell, archive):
    expected = archive(3)
    real = Path("clips/01.mp4").rename("elsewhere.mp4")
    command = ("caption", *expected, "-o", "r.jsonl")
    for _ in range(2):
        status, _, err = cliptell(*command)
        assert status == 1
        assert "error: clips/01.mp4: " in err
        assert "--retry-failed" in err
    assert "Captioned 0 files; 2 already done; 1 failed before." in err
    assert "2 already done; 1 failed." in cliptell(*command, "--retry-failed").err
    real.rename("clips/01.mp4")
    assert cliptell(*command).status == 0
    assert captions("r.jsonl") == expected
    assert sorted(os.listdir()) == ["clips", "r.jsonl", "r.jsonl.index"]  # noqa: PTH208


@pytest.mark.parametrize("first", [0, 1])
def test_shards_share_the_files_out(cliptell, archive, first):
    expected, found = archive(12), []
    for index in range(first, first + 3):
        output = f"r{index}.jsonl"
        assert cliptell("caption", "clips", "--shard", f"{index}/3", "-o", output).status == 0
        assert len(captions(output)) < 12
        found += captions(output).items()
    assert sorted(found) == list(expected.items())


def test_sidecars_keep_edits_and_tell_namesakes_apart(cliptell, originals):
    for name, colour in {"a.mov": "red", "a.mp4": "green", "a.v2.mp4": "blue"}.items():
        shutil.copy(originals[colour], name)
    Path("broken.mp4").write_text("not a video")
    status, _, err = cliptell("caption", ".", "--sidecar")
    assert status == 1
    assert err.count("error") == 1
    texts = {path.name: path.read_text() for path in Path().glob("*.txt")}
    assert texts == {
        "a.txt": "A red scene.\n",
        "a.mp4.txt": "A green scene.\n",
        "a.v2.txt": "A blue scene.\n",
    }

    Path("a.v2.txt").write_text("My own words.\n")
    assert "1 already done" in cliptell("caption", "a.v2.mp4", "--sidecar").err
    assert "kept a.v2.txt" in cliptell("caption", "a.v2.mp4", "--sidecar", "-o", "r.csv").err
    assert Path("a.v2.txt").read_text() == "My own words.\n"
    shutil.copy(originals["yellow"], "a.mov")
    assert "kept a.v2.txt" in cliptell("caption", ".", "--sidecar", "--overwrite").err
    assert Path("a.txt").read_text() == "A yellow scene.\n"
    assert Path("a.v2.txt").read_text() == "My own words.\n"
    cliptell("caption", "a.v2.mp4", "--sidecar", "--overwrite", "--discard-edits")
    assert Path("a.v2.txt.backup-1").read_text() == "My own words.\n"
    assert Path("a.v2.txt").read_text() == "A blue scene.\n"


def test_sidecars_follow_the_rows(cliptell, archive, originals):
    archive(2)
    cliptell("caption", "clips", "-o", "r.jsonl")
    assert "2 already done" in cliptell("caption", "clips", "-o", "r.jsonl", "--sidecar").err
    assert Path("clips/00.txt").read_text() == "A red scene.\n"
    Path("clips/01.txt").write_text("Edited.\n")
    for file in ("clips/00.mp4", "clips/01.mp4"):
        write_colours(Path(file), "blue", seconds=2)
    cliptell("caption", "clips", "-o", "r.jsonl", "--sidecar")
    assert Path("clips/00.txt").read_text() == "A blue scene.\n"
    assert Path("clips/01.txt").read_text() == "Edited.\n"


def test_subtitles_go_beside_each_video(cliptell, archive):
    archive(2)
    assert cliptell("caption", "clips", "--sidecar", "--format", "vtt").status == 0
    assert [cue.text for cue in webvtt.read("clips/01.vtt")] == ["A green scene."]


def test_files_are_utf8_in_any_locale(originals, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    shutil.copy(originals["red"], "café.mp4")
    process = start("caption", "café.mp4", "--sidecar", "--format", "jsonl", encoding="utf-8")
    out, err = process.communicate()
    assert (process.returncode, err) == (0, "")
    assert json.loads(out)["file"] == "café.mp4"
    assert Path("café.txt").read_bytes() == b"A red scene.\n"


@pytest.mark.parametrize("output", ["r.jsonl", "r.csv"])
def test_awkward_names_are_done_once(cliptell, originals, output):
    names = ["=1+1.mp4", "'=.mp4", 'two\nlines, "quoted".mp4', os.fsdecode(b"caf\xe9.mp4")]
    for name in names:
        shutil.copy(originals["red"], name)
    assert cliptell("caption", ".", "-o", output).status == 0
    assert "0 files; 4 already done" in cliptell("caption", ".", "-o", output).err


def test_a_video_has_first_claim_on_its_sidecar(cliptell, originals):
    for name, colour in {"a.jpg": "green", "a.webm": "red", "b.txt": "blue"}.items():
        shutil.copy(originals[colour], name)
    Path("a.txt").touch()
    cliptell("caption", "a.jpg", "a.txt", "a.webm", "b.txt", "--sidecar", "--overwrite")
    assert Path("a.txt").read_text() == "A red scene.\n"
    assert Path("a.jpg.txt").read_text() == "A green scene.\n"
    assert Path("b.txt").read_bytes() == originals["blue"].read_bytes()


@pytest.mark.parametrize(
    ("output", "status", "cause"),
    [("new/", 2, "is a folder"), ("x" * 300 + ".jsonl", 1, "cannot be written")],
    ids=["folder", "unreachable"],
)
def test_an_impossible_output_gets_one_line(cliptell, originals, output, status, cause):
    outcome = cliptell("caption", originals["red"], "--output", output)
    assert outcome.status == status
    assert cause in outcome.err
    assert not list(Path().iterdir())
