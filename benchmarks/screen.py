"""What `--text` finds on screens and slides, and what it costs on footage without text."""

import argparse
import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from cliptell import Archive

TARGET_FOUND, TARGET_COST = 0.9, 0.25
# Both lists are model-labelled.
TITLES = [
    "Fast and scalable learning of generative models for chaotic dynamical systems and neural data",
    "Motivation",
    "Inferring Generative Models from Data",
    "Piece-wise Linear Recurrent Neural Network",
    "Increasing Computational Capacity",
    "Basis Expansion",
    "Variational Inference",
    "Benchmark Dynamical Systems",
    "Results - Lorenz System",
    "Results - Lorenz-96 System",
    "Summary",
    "Global vs. Local Metrics",
]
WITHOUT_TEXT = {
    "clips": [
        *(f"everyday/{name}.mp4" for name in ("cctv-4", "dashcam-2", "factory-3", "tabletop-1")),
        *(f"everyday/web-{number:02}.mp4" for number in (2, 3, 5, 9, 16, 18, 19)),
        "originals/4PcL6-mjRNk_11_18.avi",
    ],
    "a fixed camera's timeline": ["everyday/cctv-2.mp4"],
}


def caption(files, results, *flags):
    """The seconds of the command and its decoding processes."""
    start, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "cliptell", "caption", *files, "-o", results, *flags]
    subprocess.run(command, check=True, capture_output=True)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return SimpleNamespace(wall=time.perf_counter() - start, cpu=cpu)


def verdict(met):
    return "met" if met else "MISSED"


def phrases(data, folder):
    with (data / "screens/screens.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    wanted = [(row["name"], phrase) for row in rows for phrase in row["label"].split(" | ")]
    seconds = caption([data / "screens"], results := folder / "screens.jsonl", "--text")
    with Archive(results) as archive:
        missed = [
            phrase
            for name, phrase in wanted
            if not any(
                hit.matched == "screen" and Path(hit.file).name == name
                for hit in archive.search(f'"{phrase}"')
            )
        ]
    found = len(wanted) - len(missed)
    print(f"Phrases: {found} of {len(wanted)}, {verdict(found >= TARGET_FOUND * len(wanted))}")
    print(f"  missed: {missed}; {seconds.cpu:.0f} CPU seconds", flush=True)


def titles(data, folder):
    caption([data / "everyday/slides-1.mp4"], results := folder / "slides.jsonl", "--text")
    spans = json.loads(results.read_text(encoding="utf-8"))["tracks"]["screen"]
    found = {span["title"] for span in spans if "title" in span}
    print(f"Titles: {len(found & set(TITLES))} of {len(TITLES)}, letter for letter")
    print(f"  missed: {set(TITLES) - found}; wrong: {found - set(TITLES)}", flush=True)


def cost(data, folder):
    caption([data / "everyday/cctv-4.mp4"], folder / "warm.jsonl", "--text")  # Fills the caches.
    for number, (name, files) in enumerate(WITHOUT_TEXT.items()):
        files = [data / file for file in files]
        plain = caption(files, folder / f"{number}-plain.jsonl")
        text = caption(files, folder / f"{number}-text.jsonl", "--text")
        wall, cpu = text.wall / plain.wall - 1, text.cpu / plain.cpu - 1
        print(f"On {name}: {wall:+.0%} of {plain.wall:.0f} s, {verdict(wall <= TARGET_COST)}")
        print(f"  {cpu:+.0%} of {plain.cpu:.0f} CPU s", flush=True)


def main():
    parts = {part.__name__: part for part in (phrases, titles, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--only", choices=parts)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in [args.only] if args.only else parts:
            parts[name](args.data.resolve(), Path(folder))


if __name__ == "__main__":
    main()
