"""The CPU time and memory of a timeline without the model: decoding, shots and sampling."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from footage import join, loop
from still_footage import fixed_camera, lecture

TARGET_GROWTH = 0.15
MEASURE = """
import sys, time
from pathlib import Path
from cliptell.video.clip import Sampling
from cliptell.video.shots import read_shots

start = time.process_time()
for _ in read_shots(sys.argv[1], Sampling()):
    pass
seconds = time.process_time() - start
print(seconds, Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


def measure(video):
    """CPU seconds and peak megabytes, in a process of its own. Linux only."""
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", MEASURE, video]
    seconds, kilobytes = map(float, subprocess.check_output(command, env=env).split())
    return seconds, kilobytes / 1000


def write_pieces(data, folder):
    """Thirty seconds of each kind of footage, at 640 by 360 and 30 frames a second."""
    pieces = {name: folder / f"{name}.mp4" for name in ("edited", "lecture", "fixed_camera")}
    if not pieces["edited"].exists():
        clips = sorted((data / "originals").iterdir())
        join(clips, pieces["edited"], (640, 360), 30, preset="veryfast", seconds=30)
    for make, seed in ((lecture, 1003), (fixed_camera, 1002)):  # the first at this size
        if not pieces[make.__name__].exists():
            recording = make(seed, sorted((data / "everyday").glob("*.mp4")))
            recording.rate = 30
            recording.write(pieces[make.__name__], seconds=30)
    return pieces


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--runs", type=int, default=3, help="of which the quickest counts")
    parser.add_argument("--keep", type=Path, help="a folder in which footage stays for next time")
    args = parser.parse_args()

    print("| A minute of | CPU seconds |\n|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        pieces = write_pieces(args.data, args.keep or Path(folder))
        for name, piece in pieces.items():
            video = loop(piece, Path(folder, "short.mp4"), 60)
            runs = [measure(video) for _ in range(args.runs)]
            seconds, peak = map(min, zip(*runs, strict=True))
            print(f"| {name} | {seconds:.2f} |", flush=True)
        _, long_peak = measure(loop(piece, Path(folder, "long.mp4"), 600))
    verdict = "met" if long_peak / peak - 1 <= TARGET_GROWTH else "MISSED"
    print(f"\n{name}: {peak:.0f} MB for one minute and {long_peak:.0f} MB for ten: {verdict}")


if __name__ == "__main__":
    main()
