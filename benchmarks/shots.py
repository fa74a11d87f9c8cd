"""How many of the joins between MSVD and MSR-VTT clips are found as shot boundaries.

PySceneDetect is measured beside cliptell if it is installed: pip install scenedetect
"""

import argparse
import random
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from footage import join

from cliptell.video.clip import Sampling
from cliptell.video.cuts import SHORTEST_SHOT
from cliptell.video.shots import read_shots

TOLERANCE = 0.25
TARGET = 0.95


def cliptell_cuts(video):
    """The boundaries that a timeline always keeps; the splits of long shots do not count."""
    shots = list(read_shots(video, Sampling(frames=1, size=16)))
    return [shot.clip.start for shot in shots[1:] if not shot.continues]


def scenedetect_cuts(video, rate):
    """At its default thresholds, and with the same shortest shot."""
    import scenedetect

    for detector in (scenedetect.ContentDetector, scenedetect.AdaptiveDetector):
        scenes = scenedetect.detect(str(video), detector(min_scene_len=round(SHORTEST_SHOT * rate)))
        name = f"PySceneDetect {scenedetect.__version__}, {detector.__name__}"
        yield name, [start.seconds for start, _ in scenes[1:]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--clips", type=int, default=100, help="half from each data set")
    parser.add_argument("--rate", type=int, default=4, help="frames a second of the joined video")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    rng = random.Random(args.seed)
    clips = [
        clip
        for folder in ("msvd/clips", "msrvtt/test")
        for clip in rng.sample(sorted((args.data / folder).glob("*.mp4")), args.clips // 2)
    ]
    rng.shuffle(clips)
    with tempfile.TemporaryDirectory() as folder:
        video = Path(folder, "joined.mp4")
        joins = np.array(join(clips, video, (320, 180), args.rate, preset="superfast")[1:])
        found = {"cliptell": cliptell_cuts(video)}
        if find_spec("scenedetect"):
            found.update(scenedetect_cuts(video, args.rate))

    print(f"{len(clips)} clips, {len(joins)} joins, {args.rate} frames a second\n")
    print(f"| Detector | Joins within {TOLERANCE} s | All cuts found | At least {TARGET:.0%} |")
    print("|---|---|---|---|")
    for name, cuts in found.items():
        hits = (np.abs(joins[:, None] - cuts) <= TOLERANCE + 1e-6).any(axis=1)
        verdict = "met" if hits.mean() >= TARGET else "missed"
        print(f"| {name} | {hits.sum()} ({hits.mean():.1%}) | {len(cuts)} | {verdict} |")


if __name__ == "__main__":
    main()
