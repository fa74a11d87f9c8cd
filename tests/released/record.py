"""Records what a release stores, for the tests beside this file. Run it once for each release:

    PYTHONPATH=CHECKOUT/src:CHECKOUT python tests/released/record.py

It works on the files in `inputs`, whose pretrained models are tiny and random. The tests use only
the commands and the documented names, so that they hold whatever becomes of the code.
"""

import contextlib
import csv
import json
import os
import shutil
import tempfile
from pathlib import Path

import cliptell

HERE = Path(__file__).parent
MODIFIED = 1_700_000_000
"""Of every video, since results remember it and git does not."""
TRAIN = ["train", "dataset.jsonl", "--config", "tiny.toml", "--features", "features.safetensors"]
TRAIN_D2_VL = ["train", "dataset.jsonl", "--config", "tiny-vl.toml", "--videos", "clips"]
FINE_TUNE = ["train", "dataset.jsonl", "--features", "features.safetensors", "--from", "d2-tiny"]
FINE_TUNE += ["--set", "train.min_epoch_steps=4", "--out", "tuned"]
LEARNED = ["A man rides a bike.", "A woman slices an onion.", "Two dogs run in the snow."]
"""What every stored model says of the first three clips."""
CAPTION = ["caption", "footage", "--model", "d2-tiny"]
ARCHIVES = {"shots.jsonl": True, "shots.csv": True, "whole.jsonl": False}
"""Each results file, and whether it has timelines."""
CORRECTIONS = {"footage/café.mp4": "Zoë waves, at last.", "footage/gone.mp4": "Our old tractor."}
EVERY_HIT = ["--top=100"]
"""The stored encoder is random, so none of its matches is a strong one."""
OWN = {"project": "north; field", "latitude": -33.86}


def lay_out_inputs(folder):
    """What no release wrote: pretrained models, settings and videos."""
    shutil.copytree(HERE / "inputs", folder, dirs_exist_ok=True)
    footage, clips = folder / "footage", folder / "clips"
    shutil.copy(clips / "clip1.mp4", footage / "café.mp4")
    # Too large to be hashed whole, so that a fingerprint must sample it as it did then.
    padding = bytes(range(251)) * 2000
    box = (len(padding) + 8).to_bytes(4) + b"free" + padding
    (footage / "large.mp4").write_bytes((clips / "clip0.mp4").read_bytes() + box)
    for video in [*clips.iterdir(), *footage.iterdir()]:
        os.utime(video, (MODIFIED, MODIFIED))


def read_rows(results):
    with Path(results).open(encoding="utf-8-sig", newline="") as stream:
        is_csv = str(results).endswith("csv")
        return list(csv.DictReader(stream) if is_csv else map(json.loads, stream))


def holds(new, old):
    """Whether `new` has all that `old` had. A row may gain fields."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def _write_rows(results, rows):
    with Path(results).open("w", encoding="utf-8", newline="") as stream:
        if results.endswith("csv"):
            writer = csv.DictWriter(stream, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        else:
            stream.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _record_models(run):
    from cliptell.annotations import read_annotations

    read_annotations(HERE / "0.1.0/dataset.jsonl").write_jsonl("dataset.jsonl")
    encoder = ["--set=encoder.name=siglip", "--set=encoder.size=32", "--set=encoder.frames=4"]
    run("extract", "clips", "--out", "features.safetensors", *encoder)
    for family in ("d2", "vadd"):
        run(*TRAIN, "--preset", family, "--out", f"{family}-tiny")
    run(*TRAIN_D2_VL, "--preset", "d2-vl", "--out", "d2-vl-tiny")
    run(*FINE_TUNE, "--epochs", 1)
    for file in list(Path().glob("*/run/*")):
        if file.is_file() and file.suffix not in (".safetensors", ".jsonl"):
            file.unlink()


def _record_archive(run, results, timeline):
    shutil.copy("clips/clip2.mp4", "footage/gone.mp4")
    flags = ["--timeline"] * timeline + ["--keep-embeddings", "--speech", "--output", results]
    run(*CAPTION, *flags, status=1)  # one file is broken
    Path("footage/gone.mp4").unlink()

    rows = read_rows(results)  # as in an editor or a spreadsheet
    for row in rows:
        row |= OWN | {"caption": CORRECTIONS.get(row["file"], row["caption"])}
    _write_rows(results, rows)
    if timeline:
        with cliptell.Archive(results) as archive:  # as in the page
            shots = [hit for hit in archive.search(top=None) if hit.file == "footage/talk.mp4"]
            archive.correct(shots[1].id, "Grandmother's onions.")
    hits = run("search", "red car", results, "--json", *EVERY_HIT).out
    kept = [{key: hit[key] for key in ("file", "start", "time")} for hit in json.loads(hits)]
    Path(f"{results}.hits.json").write_text(json.dumps(kept) + "\n")


def _record_outputs(run):
    run(*CAPTION, "--sidecar", status=1)
    Path("footage/café.txt").write_text("Edited by hand.\n")
    run("caption", "clips/clip0.mp4", "--model", "d2-tiny", "--output", "one.vtt")
    for out in ("exported.jsonl", "exported.csv"):
        run("export", "shots.jsonl", "--out", out)
    run("export", "shots.jsonl", "--format", "vtt", "--out", "subtitles")
    Path("subtitles/café.vtt").write_text("WEBVTT\n\nNOTE Edited by hand.\n")
    for format in ("videofolder", "webdataset"):
        run("export", "whole.jsonl", "--format", format, "--out", format, "--query=Zoë", "--top=1")


def main():
    from tests import tiny

    # Stored files name their own folder, so that is one which says nothing of this machine.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["CLIPTELL_CACHE"] = str(tiny.home("cache"))
        lay_out_inputs(Path())
        inputs = [path for path in Path().rglob("*") if path.is_file()]
        _record_models(tiny.cliptell)
        for results, timeline in ARCHIVES.items():
            _record_archive(tiny.cliptell, results, timeline)
        _record_outputs(tiny.cliptell)
        for path in [*inputs, *Path().rglob("*.lock")]:
            path.unlink()
        shutil.copytree(scratch, HERE / cliptell.__version__)


if __name__ == "__main__":
    main()
