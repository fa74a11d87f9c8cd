"""How long resuming and searching a large archive take, beside release 0.1.0.

    python benchmarks/large_archive.py resume --baseline 'OLD/bin/cliptell'
    python benchmarks/large_archive.py search --baseline 'OLD/bin/cliptell'

The archives are made up, and are written as 0.1.0 wrote them so that both releases open the same
rows. With `--folder` they are kept between runs, and `--prepare` only makes them.
"""

import argparse
import json
import os
import random
import shlex
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, closing
from pathlib import Path

import numpy as np

from cliptell.archive.identity import fingerprint_of
from cliptell.archive.library import Archive
from cliptell.config import PINNED
from cliptell.storage.rows import checksum

ENCODER = "google/siglip-base-patch16-224"
CLIPTELL = [sys.executable, "-m", "cliptell"]
QUERIES = ["a dog in the snow", "someone slicing an onion", "a red car at night", "fireworks"]
WORDS = [
    "young old tall small smiling tired red blue white dark",
    "man woman child dog cat chef player singer driver horse crowd robot",
    "holding slicing chasing watching painting carrying throwing washing fixing pushing",
    "onion ball car box guitar door phone boat ladder cake kite camera",
    "kitchen park street snow studio field garage beach office forest",
]


def made_up_rows(count):
    rng, choices = random.Random(0), [words.split() for words in WORDS]
    for number in range(count):
        text = "A {} {} is {} a {} in the {}.".format(*map(rng.choice, choices))
        segment = {"start": 0.0, "end": 12.0, "text": text, "confidence": round(rng.random(), 3)}
        file = f"videos/{number // 1000:03}/{number:06}.mp4"
        row = {"file": file, "duration": 12.0, "caption": text, "segments": [segment]}
        yield row | {"model": "d2", "warnings": [], "error": None}


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_archive(path, segments, frames=12):
    """A row for each segment, with embeddings of SigLIP's width."""
    rows = list(made_up_rows(segments))
    write_rows(path, rows)
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((frames, 768), np.float32)
    times = (np.arange(frames) + 0.5).astype("<f8").tobytes()
    with closing(sqlite3.connect(f"{path}.embeddings")) as database, database:
        database.executescript(
            f"PRAGMA application_id = {int.from_bytes(b'CLTL')}; PRAGMA user_version = 1;"
            "CREATE TABLE encoder (name, revision);"
            "CREATE TABLE segments (file TEXT, position, ends_at, times, vectors,"
            " PRIMARY KEY (file, position));"
        )
        database.execute("INSERT INTO encoder VALUES (?, ?)", (ENCODER, PINNED[ENCODER]))
        for row in rows:
            vectors = noise + 2 * rng.standard_normal(768, np.float32)
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
            values = row["file"], times, vectors.astype("<f2").tobytes()
            database.execute("INSERT INTO segments VALUES (?, 0, 12.0, ?, ?)", values)


def write_finished(count):
    """Files that stand in for videos, and their rows in the old form and in today's."""
    rows = list(made_up_rows(count))
    for row in rows:
        Path(row["file"]).parent.mkdir(parents=True, exist_ok=True)
        Path(row["file"]).write_text(row["file"])
    write_rows(Path("old.jsonl"), rows)
    for row in rows:
        row |= {"width": 1920, "height": 1080, "frame_rate": 25.0}
        row["fingerprint"] = fingerprint_of(row["file"])
        row["checksum"] = checksum(0, 12, row["caption"])
    write_rows(Path("new.jsonl"), rows)


def timed(command, expected):
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    seconds = time.perf_counter() - start
    assert expected in done.stdout + done.stderr, done.stderr
    return seconds


def resume(args):
    def carry_on(cliptell, output):
        command = [*cliptell, "caption", "videos", "--model", "d2", "--output", output]
        return timed(command, f"0 files; {count:,} already done")

    table = {}
    for count in (args.size // 10, args.size):
        (folder := args.folder / f"resume-{count}").mkdir(exist_ok=True)
        with chdir(folder):
            if not Path("new.jsonl").exists():
                write_finished(count)
                carry_on(CLIPTELL, "new.jsonl")  # These runs record where each file is.
                if args.baseline:
                    carry_on(args.baseline, "old.jsonl")
            if args.prepare:
                continue
            runs = {"Now": (CLIPTELL, "new.jsonl"), "0.1.0": (args.baseline, "old.jsonl")}
            runs = {name: run for name, run in runs.items() if run[0]}
            rounds = [[carry_on(*run) for run in runs.values()] for _ in range(args.repeats)]
            table[count] = dict(zip(runs, np.median(rounds, axis=0), strict=True))
            if args.baseline:
                Path("upgraded.jsonl.index").unlink(missing_ok=True)
                for name in ("{}.jsonl", ".{}.jsonl.cliptell"):
                    Path(name.format("upgraded")).write_bytes(Path(name.format("old")).read_bytes())
                table[count]["The first run after 0.1.0"] = carry_on(CLIPTELL, "upgraded.jsonl")
    if table:
        few, many = table.values()
        print(f"| Seconds to resume | {' rows | '.join(f'{n:,}' for n in table)} rows | Ratio |")
        print("|---|---|---|---|")
        for name in few:
            print(f"| {name} | {few[name]:.2f} | {many[name]:.2f} | {many[name] / few[name]:.1f} |")


def search(args):
    path = args.folder / "results.jsonl"
    if not path.exists():
        write_archive(path, args.size)
    start = time.perf_counter()
    archive = Archive(path)  # The first time, this copies the embeddings into the index.
    archive.warm()
    archive.close()
    print(f"Opening took {time.perf_counter() - start:.1f} s.")
    if args.prepare:
        return

    def command(cliptell, repeats):
        runs = ([*cliptell, "search", query, path] for query in QUERIES[:repeats])
        return statistics.median(timed(run, ".mp4") for run in runs)

    def call(function, *arguments):
        start = time.perf_counter()
        function(*arguments)
        return time.perf_counter() - start

    table = (
        {"`cliptell search`, 0.1.0": command(args.baseline, args.repeats)} if args.baseline else {}
    )
    table["`cliptell search`"] = command(CLIPTELL, args.repeats)
    table["`Archive.search`"] = statistics.median(call(archive.search, q) for q in QUERIES)
    hits = archive.search(top=args.repeats)
    table["`Archive.correct`"] = statistics.median(
        call(archive.correct, hit.id, hit.caption) for hit in hits
    )
    os.utime(path)
    table["`cliptell search`, first after an edit"] = command(CLIPTELL, 1)
    print(f"| {args.size:,} segments | Seconds |\n|---|---|")
    for name, seconds in table.items():
        print(f"| {name} | {seconds:.2f} |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=("resume", "search"))
    parser.add_argument("--baseline", type=shlex.split, help="the command of release 0.1.0")
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--prepare", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        args.folder = (args.folder or Path(scratch)).absolute()
        args.folder.mkdir(parents=True, exist_ok=True)
        (resume if args.what == "resume" else search)(args)


if __name__ == "__main__":
    main()
