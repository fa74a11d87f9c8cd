"""How many slide changes and fixed-camera events start a cue, and how many cues are needless.

PySceneDetect is measured beside cliptell if it is installed: pip install scenedetect
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from importlib.util import find_spec
from itertools import count
from pathlib import Path

from still_footage import SECONDS, fixed_camera, lecture

from cliptell.describers.protocols import Description
from cliptell.timeline import Timeline
from cliptell.video.clip import Sampling
from cliptell.video.cuts import SHORTEST_SHOT
from cliptell.video.shots import read_shots

TOLERANCE = 0.5
TARGET_FOUND, TARGET_NEEDLESS = 0.95, 1


class NeverTheSame:
    """The worst model for a timeline: no two captions agree, so no cues are merged."""

    numbers = count()

    def describe(self, clips, **_):
        return [Description(str(next(self.numbers))) for _ in clips]


def cliptell_cues(video):
    segments = Timeline(NeverTheSame()).segments(read_shots(video, Sampling(frames=1, size=16)))
    return [segment.start for segment in segments][1:]


def scenedetect_cues(video, rate):
    """At its defaults, and at a range of lower thresholds, with the same shortest shot."""
    import cv2
    from scenedetect import AdaptiveDetector, ContentDetector, open_video

    shortest = {"min_scene_len": round(SHORTEST_SHOT * rate)}
    detectors = {
        f"ContentDetector, threshold {level}": ContentDetector(level, **shortest)
        for level in (27, 3, 1)
    } | {
        f"AdaptiveDetector, min_content_val {level}": AdaptiveDetector(
            min_content_val=level, **shortest
        )
        for level in (15, 2, 1, 0.3)
    }
    cuts = {name: [] for name in detectors}
    stream = open_video(str(video))
    while (frame := stream.read()) is not False:
        small = cv2.resize(frame, (256, 256 * frame.shape[0] // frame.shape[1]))  # as it does
        for name, detector in detectors.items():
            cuts[name] += [cut.seconds for cut in detector.process_frame(stream.position, small)]
    return {f"PySceneDetect {name}": times for name, times in cuts.items()}


def score(truth, cues):
    """Each true time may claim one cue. An event is found only if both of its ends are."""
    tally, spare = Counter(), list(cues)
    for times in truth:
        hits = []
        for time in times:
            near = [cue for cue in spare if abs(cue - time) <= TOLERANCE]
            hits.append(bool(near))
            if near:
                spare.remove(min(near, key=lambda cue: abs(cue - time)))
        kind = "slides" if len(times) == 1 else "events"
        tally.update({kind: 1, f"{kind} found": all(hits), "starts": len(times) == 2 and hits[0]})
    tally["needless"] = len(spare)
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=Path, default=Path("../shared/data/everyday"))
    parser.add_argument("--seed", type=int, default=1000, help="the first; those below 1000 tuned")
    parser.add_argument("--recordings", type=int, default=15, help="of each kind")
    parser.add_argument("--keep", type=Path, help="a folder in which recordings stay for next time")
    args = parser.parse_args()

    clips = sorted(args.clips.glob("*.mp4"))
    totals = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(args.seed, args.seed + args.recordings):
            for make in (lecture, fixed_camera):
                recording = make(seed, clips)
                video = Path(args.keep or folder, f"{make.__name__}-{seed}.mp4")
                if not video.exists():
                    recording.write(video)
                found = {"cliptell": cliptell_cues(video)}
                if find_spec("scenedetect"):
                    found |= scenedetect_cues(video, recording.rate)
                for name, cues in found.items():
                    totals[name].update(score(recording.truth, cues))

    minutes, own = 2 * args.recordings * SECONDS / 60, totals["cliptell"]
    print(f"{minutes:g} minutes, {own['slides']} slide changes, {own['events']} events\n")
    print("| Detector | Slides | Event starts | Whole events | Found | Needless in 5 min | |")
    print("|---|---|---|---|---|---|---|")
    for name, tally in totals.items():
        share = (tally["slides found"] + tally["events found"]) / (own["slides"] + own["events"])
        needless = 5 * tally["needless"] / minutes
        verdict = "met" if share >= TARGET_FOUND and needless <= TARGET_NEEDLESS else "missed"
        counts = f"{tally['slides found']} | {tally['starts']} | {tally['events found']}"
        print(f"| {name} | {counts} | {share:.1%} | {needless:.2f} | {verdict} |")


if __name__ == "__main__":
    main()
