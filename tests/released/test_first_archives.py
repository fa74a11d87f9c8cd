"""An archive of release 0.1.0 opens whole: no fingerprints, a state file, and its embeddings."""

import json
import shutil
from pathlib import Path

import pytest

from cliptell import Result
from cliptell.annotations import read_annotations, read_predictions
from tests.released.record import EVERY_HIT, LEARNED, holds
from tests.released.record import read_rows as rows
from tests.tiny import cliptell

CAPTION = ["caption", "clips", "--model", "d2-tiny", "--timeline"]
both_formats = pytest.mark.parametrize("results", ["results.jsonl", "results.csv"])


@pytest.fixture
def release():
    return "0.1.0"


def test_result_rows_read_and_write_back_whole():
    old = rows("results.jsonl")
    assert holds([Result.from_row(row).to_row() for row in old], old)


@both_formats
def test_results_can_be_scored(results):
    predictions = read_predictions(results, read_annotations("dataset.jsonl"))
    assert [predictions[f"clip{number}"] for number in range(3)] == LEARNED


@both_formats
def test_a_run_carries_on_and_captions_only_the_new_file(results):
    old = rows(results)
    Path("clips/new.mp4").write_bytes(Path("clips/clip0.mp4").read_bytes() + b"\0\0\0\x08free")
    Path("clips/clip1.mp4").unlink()
    done = cliptell(*CAPTION, "--output", results)
    *kept, new = rows(results)
    assert holds(kept, old) and "warning" not in done.err
    assert (Path(new["file"]).name, new["caption"]) == ("new.mp4", LEARNED[0])


@both_formats
def test_the_hidden_state_still_tells_a_replaced_clip(results):
    old = rows(results)
    shutil.copy("clips/clip2.mp4", "clips/clip0.mp4")
    cliptell(*CAPTION, "--output", results)
    *kept, new = rows(results)
    assert holds(kept, old) and (new["file"], new["caption"]) == ("clips/clip0.mp4", LEARNED[2])


@both_formats
def test_embeddings_still_find_what_no_caption_says(results):
    shutil.rmtree("clips")
    hits = json.loads(cliptell("search", "red car", results, "--json", *EVERY_HIT).out)
    old = json.loads(Path("hits.json").read_bytes())
    assert not any("red" in hit["caption"] or "car" in hit["caption"] for hit in old)
    assert {(hit["file"], hit["time"]) for hit in hits} == {(h["file"], h["time"]) for h in old}
    assert hits[0].keys() >= old[0].keys()
