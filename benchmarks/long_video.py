"""Time and peak memory of `cliptell caption --timeline --profile fast` on long 360p videos.

The footage is five real clips at 30 frames a second, looped: a cut every 5 s or so, and nothing
still or blank for the timeline to pass over.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from footage import join, loop

TARGET_MINUTES = 15  # for an hour of video
TARGET_GROWTH = 0.15


def resident_bytes(process):
    total = 0
    with suppress(psutil.NoSuchProcess):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += member.memory_info().rss
    return total


def caption(video, model):
    """Wall seconds, the peak resident bytes of all its processes together, and the cues."""
    output = video.with_suffix(".jsonl")
    command = [sys.executable, "-m", "cliptell", "caption", video, "--timeline"]
    command += ["--profile", "fast", "--model", model, "--output", output]
    start, peak = time.perf_counter(), 0
    with psutil.Popen(command) as process:
        while process.poll() is None:
            peak = max(peak, resident_bytes(process))
            with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                process.wait(0.25)
    seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(f"cliptell failed with status {process.returncode}")
    return seconds, peak, len(json.loads(output.read_text(encoding="utf-8"))["segments"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument(
        "--minutes", type=float, nargs=2, default=(6, 60), metavar=("SHORT", "LONG")
    )
    parser.add_argument("--model", default="d2")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        piece = Path(folder, "piece.mp4")
        clips = sorted((args.data / "originals").iterdir())
        join(clips, piece, (640, 360), 30, preset="veryfast")
        # A first run may download and convert the model, which is not what is being measured.
        caption(loop(piece, Path(folder, "warm.mp4"), 2), args.model)
        runs = [
            caption(loop(piece, Path(folder, f"{name}.mp4"), 60 * minutes), args.model)
            for name, minutes in zip(("short", "long"), args.minutes, strict=True)
        ]

    print("| Minutes of video | Cues | Minutes taken | Peak memory, MB |\n|---|---|---|---|")
    for minutes, (seconds, peak, cues) in zip(args.minutes, runs, strict=True):
        print(f"| {minutes:g} | {cues} | {seconds / 60:.1f} | {peak / 1e6:.0f} |")
    (_, short_peak, _), (seconds, long_peak, _) = runs
    per_hour, growth = seconds / args.minutes[1], long_peak / short_peak - 1
    verdicts = {True: "met", False: "MISSED"}
    print(
        f"\n{per_hour:.1f} minutes for an hour (at most {TARGET_MINUTES}): "
        f"{verdicts[per_hour <= TARGET_MINUTES]}. Memory grew by {growth:+.1%} "
        f"(at most {TARGET_GROWTH:.0%}): {verdicts[growth <= TARGET_GROWTH]}."
    )


if __name__ == "__main__":
    main()
