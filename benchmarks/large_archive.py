"""What searching, exporting and resuming a large archive cost, beside another checkout.

    python benchmarks/large_archive.py scale --baseline ../cliptell-0.2.0
    python benchmarks/large_archive.py search --baseline ../cliptell-0.2.0

`scale` has no embeddings, takes each step at two sizes, and says which targets are met. `search`
has 12 frames a segment; with `--folder` its archive is kept, and `--prepare` only makes it. The
rows are made up, and are written as release 0.2.0 wrote them, so that both open the same file.
"""

import argparse
import itertools
import json
import math
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import memory
import numpy as np
import psutil

from cliptell import Archive
from cliptell.archive.identity import fingerprint_of
from cliptell.archive.index import Frames, Index, index_path
from cliptell.config import EncoderConfig

QUERIES = ["a dog in the snow", "someone slicing an onion", "a red car", "a chef in a kitchen"]
WORDS = [
    "young old tall small smiling tired red blue white dark",
    "man woman child dog cat chef player singer driver horse crowd robot",
    "holding slicing chasing watching painting carrying throwing washing fixing pushing",
    "onion ball car box guitar door phone boat ladder cake kite camera",
    "kitchen park street snow studio field garage beach office forest",
]


TARGETS = {
    "First search": {"share": 1 / 3, "megabytes": 1500},
    "A later search": {"megabytes": 500},
    "CSV export": {"share": 1 / 5},
}
"""At the larger size: the most of the baseline's time that a step may take, and its memory."""
MOST_GROWTH = 12
"""In time, for ten times the rows."""


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float
    """The peak over all of the command's processes together."""
    finished: bool = True

    def __str__(self):
        if not self.finished:
            return f"stopped after {self.cpu:.0f} CPU s"
        return f"{self.seconds:.1f} s, {self.cpu:.1f} CPU s, {self.megabytes:,.0f} MB"


def run(checkout, folder, *arguments, expected, patience=math.inf):
    """The command is stopped once it has used `patience` CPU seconds."""
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    command, start = [sys.executable, "-m", "cliptell", *arguments], time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        child = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        peak, finished = 0, True
        for tick in itertools.count():
            ended, status, usage = os.wait4(child.pid, os.WNOHANG)
            if ended:
                break
            with suppress(psutil.Error):
                if tick % 20 == 0:
                    peak = max(peak, memory.megabytes(child.pid))
                    if not (finished := child.cpu_times().user < patience):
                        child.kill()
            time.sleep(0.01)
        seconds = time.perf_counter() - start
        log.seek(0)
        output = log.read()
    assert not finished or (status == 0 and expected in output), output[-2000:]
    peak = max(peak, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak, finished)


def write_rows(path, videos):
    """A row for each file and fingerprint."""
    rng, choices = random.Random(0), [words.split() for words in WORDS]
    with path.open("w") as stream:
        for file, fingerprint in videos:
            text = "A {} {} is {} a {} in the {}.".format(*map(rng.choice, choices))
            part = {"start": 0.0, "end": 12.0, "text": text, "confidence": round(rng.random(), 3)}
            row = {"file": file, "duration": 12.0, "caption": text, "segments": [part]}
            row |= {"model": "d2", "warnings": [], "error": None}
            row |= {"width": 1920, "height": 1080, "frame_rate": 25.0, "fingerprint": fingerprint}
            row["checksum"] = f"m{zlib.crc32(f'0.000 12.000 {text}'.encode()):08x}"
            stream.write(json.dumps(row) + "\n")


def made_up(count):
    return ((f"videos/{n // 1000:03}/{n:06}.mp4", f"v{n:020x}") for n in range(count))


def stand_in(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    return fingerprint_of(str(path))


def searching(folder, count):
    write_rows(folder / "rows.jsonl", made_up(count))

    def measure(checkout):
        for step, query in zip(("First search", "A later search"), QUERIES, strict=False):
            yield step, run(checkout, folder, "search", query, "r.jsonl", expected=".mp4")

    return measure


def exporting(folder, count):
    write_rows(folder / "rows.jsonl", made_up(count))

    def measure(checkout):
        cost = run(checkout, folder, "export", "r.jsonl", "--out", "r.csv", expected="")
        assert (folder / "r.csv").read_bytes().count(b"\n") == count + 1
        yield "CSV export", cost

    return measure


def resuming(folder, count):
    videos = ((file, stand_in(folder / file, file)) for file, _ in made_up(count))
    write_rows(folder / "rows.jsonl", videos)

    def measure(checkout):
        for step in ("Resuming without an index", "Resuming"):
            yield step, carry_on(checkout, folder)

    return measure


def moving(folder, count):
    """One file, such as a logo, in every project's folder; and then the top folder is renamed."""
    names = (f"{number}/logo.mp4" for number in range(count))
    videos = ((f"old/{name}", stand_in(folder / "videos" / name, "logo")) for name in names)
    write_rows(folder / "rows.jsonl", videos)
    # In 0.2.0 this grows with the square of the count.
    return lambda checkout: [
        ("Following moved copies", carry_on(checkout, folder, count / 1000 + 5))
    ]


def carry_on(checkout, folder, patience=math.inf):
    arguments = "caption", "videos", "--model", "d2", "--output", "r.jsonl", "--no-keep-embeddings"
    old = not (checkout / "src/cliptell/rows").exists()  # It kept none by default.
    arguments, patience = (arguments[:-1], patience) if old else (arguments, math.inf)
    return run(checkout, folder, *arguments, expected="already done", patience=patience)


def scale(args, checkouts):
    print(f"| Step | Rows | {' | '.join(checkouts)} |\n|{'---|' * (2 + len(checkouts))}")
    for checkout in checkouts.values():  # So that neither is timed with its files unread.
        run(checkout, args.folder, "search", "--help", expected="")
    results = {}
    shares = {searching: 1, exporting: 10, resuming: 20, moving: 20}
    for prepare, share in shares.items():
        for count in (args.size // share // 10, args.size // share):
            with tempfile.TemporaryDirectory(dir=args.folder) as name:
                measure, costs = prepare(folder := Path(name), count), {}
                for checkout in checkouts.values():
                    for path in folder.glob("*r.[jc]*"):
                        path.unlink()
                    shutil.copyfile(folder / "rows.jsonl", folder / "r.jsonl")
                    for step, cost in measure(checkout):
                        costs.setdefault(step, []).append(cost)
            for step, each in costs.items():
                print(f"| {step} | {count:,} | {' | '.join(map(str, each))} |", flush=True)
                results.setdefault(step, []).append(each)
    judge(results)


def judge(results):
    print("\n| At the larger size | Measured | At most | Target |\n|---|---|---|---|")

    def line(what, value, most, note=""):
        verdict = "met" if value <= most else "MISSED"
        print(f"| {what} | {value:,.2f}{note} | {most:,.2f} | {verdict} |")

    def ratio(what, one, other, most):
        line(what, one.seconds / other.seconds, most, f" ({one.cpu / other.cpu:.2f} in CPU time)")

    for step, ((few, *_), (many, *baseline)) in results.items():
        target = TARGETS.get(step, {})
        if baseline and "share" in target:
            ratio(f"{step}: time, over the baseline's", many, baseline[0], target["share"])
        if "megabytes" in target:
            line(f"{step}: MB", many.megabytes, target["megabytes"])
        ratio(f"{step}: time, over that of a tenth of the rows", many, few, MOST_GROWTH)


def write_embeddings(path, count, frames=12):
    rng = np.random.default_rng(0)
    noise, times = rng.standard_normal((frames, 768), np.float32), np.arange(frames) + 0.5

    def segment():
        vectors = noise + 2 * rng.standard_normal(768, np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return Frames(12.0, times, vectors.astype(np.float16))

    index = Index(index_path(path))
    index.set_space(EncoderConfig().source)
    index.put_frames((fingerprint, [segment()]) for _, fingerprint in made_up(count))


def search(args, checkouts):
    path, count = args.folder / "results.jsonl", args.size // 10
    if not path.exists():
        write_rows(path, made_up(count))
        write_embeddings(path, count)
    if args.prepare:
        return
    print(f"| On {count:,} segments of 12 frames | Cost |\n|---|---|")
    for name, checkout in reversed(checkouts.items()):
        commands = (("search", query, path.name) for query in QUERIES)
        first, *later = (run(checkout, args.folder, *own, expected=".mp4") for own in commands)
        print(f"| `cliptell search`, first: {name} | {first} |")
        print(f"| `cliptell search`, later: {name} | {sorted(later)[1]} |")

    def seconds(function, *arguments):
        start = time.perf_counter()
        function(*arguments)
        return time.perf_counter() - start

    archive = Archive(path)
    archive.warm()
    searches = [seconds(archive.search, query) for query in QUERIES]
    corrections = [seconds(archive.correct, hit.id, hit.caption) for hit in archive.search(top=3)]
    print(f"| `Archive.search` | {statistics.median(searches):.2f} s |")
    print(f"| `Archive.correct` | {statistics.median(corrections):.2f} s |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=("scale", "search"))
    parser.add_argument("--baseline", type=Path, help="the folder of another checkout")
    parser.add_argument("--size", type=int, default=1_000_000, help="other steps take a share")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--prepare", action="store_true")
    args = parser.parse_args()
    checkouts = {"Now": Path(__file__).absolute().parents[1]}
    checkouts |= {"Baseline": args.baseline.absolute()} if args.baseline else {}
    with tempfile.TemporaryDirectory() as scratch:
        args.folder = (args.folder or Path(scratch)).absolute()
        args.folder.mkdir(parents=True, exist_ok=True)
        (scale if args.what == "scale" else search)(args, checkouts)


if __name__ == "__main__":
    main()
