import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from cliptell.metrics import score
from cliptell.results import Result, Segment
from cliptell.rows.file import write_rows
from cliptell.rows.row import Row
from tests.metrics.corpus import CAPTIONS, REFERENCES

SPLITS = {"bike": "test", "cafe": "test", "dog": "test", "onion": "train", "piano": "val"}


def save(name, value):
    Path(name).write_text(json.dumps(value))
    return name


def only(mapping, *clips):
    return {clip: mapping[clip] for clip in clips}


@pytest.fixture(autouse=True)
def files(cliptell):
    rows = [{"video": c, "captions": texts, "split": SPLITS[c]} for c, texts in REFERENCES.items()]
    save("refs.json", rows)
    save("all.json", [{"image_id": clip, "caption": text} for clip, text in CAPTIONS.items()])


def test_json_has_the_promised_keys_and_one_line_says_how_to_get_meteor(cliptell):
    status, out, err = cliptell("score", "all.json", "refs.json", "--json")
    summary = json.loads(out)
    assert status == 0
    assert list(summary)[:8] == [
        *("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "METEOR", "ROUGE-L", "CIDEr", "clips")
    ]
    assert (summary["METEOR"], summary["clips"]) == (None, 5)
    assert summary["CIDEr"] == score(CAPTIONS, REFERENCES, meteor=False)["CIDEr"]
    assert len(err.splitlines()) == 1
    assert "Java" in err


def test_text_has_a_line_for_each_score_and_the_signature(cliptell):
    _, out, err = cliptell("score", "all.json", "refs.json", "--no-meteor", "--split", "test")
    expected = score(only(CAPTIONS, "bike", "cafe", "dog"), REFERENCES, meteor=False, split="test")
    assert ["CIDEr", f"{expected['CIDEr']:.2f}"] in [line.split()[:2] for line in out.splitlines()]
    assert out.splitlines()[-1] == expected.signature
    assert not err


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_result_rows_bring_their_confidences_and_failures(cliptell, format):
    sureness = {"bike": 0.9, "dog": 0.7, "cafe": 0.3, "onion": 0.2}
    results = [
        Result(f"in/{c}.mp4", 1.0, CAPTIONS[c], (Segment(0.0, 1.0, CAPTIONS[c], sure),), "d2")
        for c, sure in sureness.items()
    ]
    results.append(Result.failed("in/piano.mp4", "d2", "broken"))
    write_rows([Row.of(result) for result in results], Path(f"rows.{format}"), format)
    _, out, err = cliptell("score", f"rows.{format}", "refs.json", "--json")
    expected = score(CAPTIONS | {"piano": ""}, REFERENCES, confidences=sureness, meteor=False)
    summary = json.loads(out)
    assert (summary["clips"], summary["empty"]) == (5, 1)
    assert summary["confidence"] == expected.to_dict()["confidence"] is not None
    assert "1 failed file" in err


def test_clips_on_one_side_only_are_counted(cliptell):
    save("some.json", only(CAPTIONS, "bike", "dog") | {"cat": "a cat"})
    _, out, err = cliptell("score", "some.json", "refs.json", "--json")
    assert json.loads(out)["clips"] == 2
    assert "skipped 1 prediction (cat)" in err
    assert "scoring 2 of the 3 test clips" in err


@pytest.mark.parametrize(
    ("scored", "flags", "corpus"),
    [
        (["dog"], [], ["bike", "cafe", "dog"]),
        (["dog"], ["--idf-split", "all"], list(REFERENCES)),
        (["onion", "piano"], [], list(REFERENCES)),
        (["onion"], [], list(REFERENCES)),
    ],
)
def test_idf_from_takes_the_held_out_split_of_the_scored_clips(cliptell, scored, flags, corpus):
    captions = only(CAPTIONS, *scored)
    arguments = save("some.json", captions), "refs.json", "--idf-from", "refs.json", "--json"
    summary = json.loads(cliptell("score", *arguments, *flags).out)
    expected = score(captions, REFERENCES, idf_from=only(REFERENCES, *corpus), meteor=False)
    assert summary["CIDEr"] == expected["CIDEr"] > 0
    assert f"idf:{len(corpus)}-" in summary["signature"]


def test_the_yardstick_on_part_of_the_test_split(cliptell, shared):
    data = shared / "data"
    present = {path.stem for path in (data / "msrvtt/test").iterdir()}
    rows = json.loads((data / "metrics/msrvtt_saat.predictions.json").read_text())
    save("saat.json", [row for row in rows if row["image_id"] in present])
    references = data / "msrvtt/test_videodatainfo.json.gz"
    outcome = cliptell("score", "saat.json", references, "--idf-from", references, "--json")
    summary = json.loads(outcome.out)
    assert [round(summary[name], 1) for name in ("clips", "CIDEr", "identified")] == [
        495,
        47.2,
        8.3,
    ]


def test_one_clip_is_explained(cliptell):
    status, out, err = cliptell("score", save("one.json", {"dog": "a dog"}), "refs.json", "--json")
    assert (status, json.loads(out)["CIDEr"]) == (0, None)
    assert "--idf-from" in err


def test_against_compares_on_the_clips_in_both(cliptell):
    arguments = "all.json", "refs.json", "--against", save("b.json", {"bike": "a", "dog": "a"})
    _, out, err = cliptell("score", *arguments, "--json")
    summary = json.loads(out)
    gain = summary["CIDEr"] - summary["baseline"]["CIDEr"]
    assert summary["differences"]["CIDEr"]["value"] == pytest.approx(gain)
    assert "comparing the 2 in both" in err
    assert f"{gain:+.2f}" in cliptell("score", *arguments).out


def test_per_clip_tables_keep_text_as_text(cliptell):
    save("odd.json", CAPTIONS | {"piano": "=1+1"})
    for name in ("each.csv", "each.jsonl"):
        cliptell("score", "odd.json", "refs.json", "--per-clip", name)
    with Path("each.csv").open(encoding="utf-8", newline="") as stream:
        table = list(csv.DictReader(stream))
    rows = [json.loads(line) for line in Path("each.jsonl").read_text().splitlines()]
    assert (table[-1]["caption"], rows[-1]["caption"]) == ("'=1+1", "=1+1")
    assert (table[0]["id"], float(table[0]["ROUGE-L"]), rows[0]["ROUGE-L"]) == ("bike", 100, 100)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("absent.json refs.json", 1, "absent.json: cannot be read"),
        ("cat.json refs.json", 1, "cat.json: none of its 1 clip (cat)"),
        ("refs.json all.json", 1, "are these the references?"),
        ("all.json refs.json --idf-from cat.json", 1, "two or more clips"),
        ("all.json refs.json --split tset", 2, "unknown split"),
        ("all.json refs.json --idf-split all", 2, "needs --idf-from"),
        ("all.json refs.json --per-clip x.txt", 2, ".jsonl or .csv"),
        ("all.json x.csv --per-clip x.csv", 2, "uses that file already"),
        ("all.json refs.json --per-clip cat.json/x.csv", 1, "not a writable folder"),
    ],
)
def test_mistakes_get_one_line(cliptell, arguments, status, message):
    save("cat.json", {"cat": "a cat"})
    outcome = cliptell("score", *arguments.split())
    assert (outcome.status, outcome.out, len(outcome.err.splitlines())) == (status, "", 1)
    assert message in outcome.err


def test_scoring_imports_no_model_library():
    command = [sys.executable, "-X", "importtime", "-m", "cliptell", "score"]
    done = subprocess.run([*command, "all.json", "refs.json"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "numpy" in imported
    assert not imported & {"torch", "transformers", "onnxruntime", "av"}
