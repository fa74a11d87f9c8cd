"""Peak memory and open files of `cliptell caption --profile fast` on few clips and on many.

Each clip holds one picture, so that the model is cheap and what grows with the count shows.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import av
import memory
import numpy as np

TARGET_GROWTH = 0.15


def write_clips(folder, count):
    folder.mkdir()
    rng = np.random.default_rng(0)
    for number in range(count):
        with av.open(folder / f"{number:06}.mp4", "w") as container:
            stream = container.add_stream("libx264", rate=1, options={"preset": "ultrafast"})
            stream.width, stream.height = 160, 90
            tiles = rng.integers(0, 256, (9, 16, 3), np.uint8).repeat(10, 0).repeat(10, 1)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(tiles)) + stream.encode())


def caption(folder, count, model):
    """Wall seconds, peak resident megabytes and peak open files for `count` clips."""
    write_clips(folder, count)
    output = folder.with_suffix(".jsonl")
    command = [sys.executable, "-m", "cliptell", "caption", folder, "--output", output]
    command += ["--profile", "fast", "--model", model, "--keep-embeddings"]
    start, peak = time.perf_counter(), (0, 0)
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            peak = np.maximum(peak, (memory.megabytes(process.pid), memory.open_files(process.pid)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
    if process.returncode or output.read_bytes().count(b"\n") != count:
        sys.exit(f"cliptell did not caption all {count} clips")
    return time.perf_counter() - start, *peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, nargs=2, default=(200, 2000), metavar=("FEW", "MANY"))
    parser.add_argument("--model", default="d2")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        # A first run may download and convert the model, which is not what is being measured.
        caption(Path(folder, "warm"), 1, args.model)
        runs = [
            caption(Path(folder, name), count, args.model)
            for name, count in zip(("few", "many"), args.clips, strict=True)
        ]

    print("| Clips | Seconds | Peak memory, MB | Peak open files |\n|---|---|---|---|")
    for count, (seconds, megabytes, files) in zip(args.clips, runs, strict=True):
        print(f"| {count:,} | {seconds:.0f} | {megabytes:.0f} | {files:.0f} |")
    growth = runs[1][1] / runs[0][1] - 1
    verdict = "met" if growth <= TARGET_GROWTH else "MISSED"
    print(f"\nMemory grew by {growth:+.1%} (at most {TARGET_GROWTH:.0%}): {verdict}.")


if __name__ == "__main__":
    main()
