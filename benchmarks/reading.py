"""The cost of reading 12 frames from a 720p clip, relative to decoding all of it."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import av
from footage import join, loop

from cliptell.video.clip import Sampling
from cliptell.video.reader import read_clip

TARGET = 0.12


def decode_all(path):
    """With one thread, like the reader, and without converting or resizing anything."""
    with av.open(str(path)) as container:
        container.streams.video[0].thread_count = 1
        for _ in container.decode(video=0):
            pass


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        piece = Path(folder, "piece.mp4")
        # The samples are 10 s apart, so a piece of 6 s has them fall in each of its GOPs.
        join([args.data / "originals/video0.mp4"], piece, (1280, 720), 30, seconds=6)
        video = loop(piece, Path(folder, "video.mp4"), args.seconds)
        runs = [
            (
                cpu_seconds(lambda: decode_all(video)),
                cpu_seconds(lambda: read_clip(video, Sampling())),
            )
            for _ in range(args.runs)
        ]
    full, sampled = map(statistics.median, zip(*runs, strict=True))
    verdict = "met" if sampled / full <= TARGET else "MISSED"
    print(f"{args.seconds:g} s of 720p H.264, a keyframe every 2 s; median of {args.runs} runs\n")
    print("| Work | CPU seconds | Relative | Target |\n|---|---|---|---|")
    print(f"| Decoding every frame | {full:.2f} | 1 | |")
    print(
        f"| 12 frames: open, index, decode, resize | {sampled:.2f} | {sampled / full:.3f} "
        f"| at most {TARGET}: {verdict} |"
    )


if __name__ == "__main__":
    main()
