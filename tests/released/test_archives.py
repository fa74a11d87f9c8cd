"""An archive of release 0.2.0 opens whole: its rows, index, sidecars and exports."""

import json
import shutil
from pathlib import Path

import pytest

from cliptell import Archive, Result
from tests.released.record import ARCHIVES, CAPTION, EVERY_HIT, LEARNED, OWN, holds, read_rows
from tests.tiny import cliptell

BIKE, ONION, DOGS = LEARNED
SHOTS = [
    ("café.mp4", 0, "Zoë waves, at last.", True),
    ("gone.mp4", 0, "Our old tractor.", True),
    ("large.mp4", 0, BIKE, False),
    ("talk.mp4", 0, BIKE, False),
    ("talk.mp4", 3, "Grandmother's onions.", True),
    ("talk.mp4", 6, DOGS, False),
]
SPOKEN = ["Welcome to the quarterly budget.", "There is an elephant in the garden."]
each_archive = pytest.mark.parametrize("results", ARCHIVES)
each_timeline = pytest.mark.parametrize("results", ["shots.jsonl", "shots.csv"])


@pytest.fixture
def release():
    return "0.2.0"


def caption(results, *flags):
    """The command that made `results`. Its status is 1, for the broken file."""
    return cliptell(*CAPTION, *["--timeline"] * ARCHIVES[results], "-o", results, *flags, status=1)


def listed(results):
    with Archive(results) as archive:
        hits = archive.search(top=None)
    return sorted((hit.path.name, hit.start, hit.caption, hit.corrected) for hit in hits)


def spoken(results):
    with Archive(results) as archive:
        return [said.text for video in archive.videos() for said in video.result.speech or ()]


def search(query, results):
    return json.loads(cliptell("search", query, results, "--json", *EVERY_HIT).out)


def has_own_columns(results):
    rows = read_rows(results)
    return all(str(row[name]) == str(value) for row in rows for name, value in OWN.items())


def correct(results, name, text):
    with Archive(results) as archive:
        hit = next(hit for hit in archive.search(top=None) if hit.path.name == name)
        archive.correct(hit.id, text)


@each_timeline
def test_it_knows_each_caption_and_who_wrote_it(results):
    before = Path(results).read_bytes()
    assert listed(results) == SHOTS
    assert spoken(results) == SPOKEN
    assert Path(results).read_bytes() == before


@pytest.mark.parametrize("results", ["exported.jsonl", "exported.csv"])
def test_an_exported_table_opens_as_an_archive(results):
    assert [shot[:3] for shot in listed(results)] == [shot[:3] for shot in SHOTS]
    assert spoken(results) == SPOKEN


def test_a_row_reads_and_writes_back_whole():
    (old,) = [row for row in read_rows("shots.jsonl") if row["file"].endswith("talk.mp4")]
    for name in ("fingerprint", "checksum", *OWN):
        del old[name]
    assert holds(Result.from_row(old).to_row(), old)


@each_archive
def test_a_run_carries_on_and_captions_only_the_new_file(results):
    old, shots = read_rows(results), listed(results)
    Path("footage/new.mp4").write_bytes(Path("clips/clip2.mp4").read_bytes() + b"\0\0\0\x08free")
    caption(results)
    assert holds(read_rows(results)[:-1], old)
    assert listed(results) == sorted([*shots, ("new.mp4", 0, DOGS, False)])


@each_timeline
@pytest.mark.parametrize("indexed", [True, False])
def test_moved_videos_are_known_by_their_fingerprints(results, indexed):
    if not indexed:
        Path(f"{results}.index").unlink()
    Path("footage/2019").mkdir()
    for name in ("café.mp4", "large.mp4", "talk.mp4"):
        Path("footage", name).rename(f"footage/2019/{name}")
    caption(results)
    assert listed(results) == SHOTS and has_own_columns(results)
    assert sum("2019" in row["file"] for row in read_rows(results)) == (
        3 if "json" in results else 5
    )


@each_timeline
def test_captioning_again_replaces_only_the_models_words(results):
    caption(results, "--recaption", "--model=vadd-tiny")
    assert listed(results) == SHOTS
    assert spoken(results) == SPOKEN and has_own_columns(results)
    assert {row["model"] for row in read_rows(results) if "large" in row["file"]} == {"vadd-tiny"}


@each_timeline
def test_a_correction_leaves_the_rest_as_it_was(results):
    others = [row for row in read_rows(results) if "large" not in row["file"]]
    correct(results, "large.mp4", "My brother.")
    assert listed(results) == [*SHOTS[:2], ("large.mp4", 0, "My brother.", True), *SHOTS[3:]]
    assert holds([row for row in read_rows(results) if "large" not in row["file"]], others)
    assert has_own_columns(results)


@each_archive
@pytest.mark.parametrize("after_a_run", [False, True])
def test_embeddings_still_find_what_no_caption_says(results, after_a_run):
    if after_a_run:
        caption(results)
    shutil.rmtree("footage")
    old = json.loads(Path(f"{results}.hits.json").read_bytes())
    found = {(hit["file"], hit["start"], hit["time"]) for hit in search("red car", results)}
    assert found == {(hit["file"], hit["start"], hit["time"]) for hit in old}


@each_archive
def test_speech_and_corrections_are_found(results):
    Path(f"{results}.index").unlink()  # or the random encoder would outvote the words
    said = search("elephant in the garden", results)[0]
    assert (said["file"], said["matched"], said["speech"]) == (
        "footage/talk.mp4",
        "speech",
        SPOKEN[1],
    )
    assert search("our old tractor", results)[0]["file"] == "footage/gone.mp4"


def test_only_sidecars_that_nobody_edited_follow_the_rows():
    for name in ("large.mp4", "café.mp4"):
        correct("whole.jsonl", name, "My brother.")
    caption("whole.jsonl", "--sidecar")
    assert Path("footage/large.txt").read_text() == "My brother.\n"
    assert Path("footage/café.txt").read_text() == "Edited by hand.\n"


def test_a_subtitle_output_is_replaced_unless_it_was_edited():
    command = ["caption", "clips/clip1.mp4", "--model=d2-tiny", "--output=one.vtt"]
    text = Path("one.vtt").read_text()
    Path("one.vtt").write_text(text + "NOTE Mine.\n")
    assert "one.vtt" in cliptell(*command, status=2).error
    Path("one.vtt").write_text(text)
    cliptell(*command)
    assert ONION in Path("one.vtt").read_text()


def test_only_exported_subtitles_that_nobody_edited_are_replaced():
    correct("shots.jsonl", "large.mp4", "My brother.")
    with Archive("shots.jsonl") as archive:
        exported = archive.export("subtitles", "vtt")
    assert "My brother." in Path("subtitles/large.vtt").read_text()
    assert "Edited by hand." in Path("subtitles/café.vtt").read_text()
    assert [path.name for path in exported.kept] == ["café.vtt"]


@pytest.mark.parametrize(
    "file", ["videofolder/metadata.jsonl", "webdataset/shard-000000.tar"], ids=lambda name: name[:5]
)
def test_an_exported_data_set_is_still_known_for_cliptells_own(file):
    correct("whole.jsonl", "café.mp4", "My sister.")
    format = Path(file).parent
    cliptell(
        "export", "whole.jsonl", "--format", format, "--out", format, "--query=sister", "--top=1"
    )
    assert b"My sister." in Path(file).read_bytes()
