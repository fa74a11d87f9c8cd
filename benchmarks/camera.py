"""How often the camera's movement is named rightly, and what measuring motion costs.

Generated movements are filmed from a frame of each clip in a folder. Some have bars, a logo, a
hand's tremor, or a subject that moves on its own. `--labels` adds real clips: a TSV file of `name`
and `label`, with the clips beside it.
"""

import argparse
import csv
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from still_footage import Recording

from cliptell.video.clip import Sampling
from cliptell.video.reader import read_clip

SIZE = (320, 180)
MOVES = {
    "static": (0, 0, 0),
    "shaky": (0, 0, 0),
    "pan left": (-1, 0, 0),
    "pan right": (1, 0, 0),
    "tilt up": (0, -1, 0),
    "tilt down": (0, 1, 0),
    "zoom in": (0, 0, 1),
    "zoom out": (0, 0, -1),
}


def middle_frame(path):
    return Image.fromarray(read_clip(path, Sampling(1, 960, keep_aspect=True)).frames[0])


def generate(kind, scene, other, path, rng):
    """2 to 5 s in which the camera covers 12% to 60% of its own picture."""
    seconds, rate = rng.randint(2, 5), rng.choice([4, 10, 24, 30])
    move = np.multiply(MOVES[kind], rng.uniform(0.12, 0.6))
    tremor = rng.uniform(0.008, 0.02) if kind == "shaky" else rng.choice([0, 0, 0.001])
    scene = ImageOps.fit(scene, (640, 360))
    share = rng.choice([0, 0.2, 0.4, 0.6])
    subject = ImageOps.fit(
        other, (1 + round(0.8 * share * SIZE[0]), 1 + round(1.4 * share * SIZE[1]))
    )
    outline = Image.new("L", subject.size)
    ImageDraw.Draw(outline).ellipse((0, 0, *subject.size), fill=255)
    drift, bars, logo = rng.uniform(-0.5, 0.5), rng.random() < 0.25, rng.random() < 0.3

    def draw(moment):
        progress = moment / seconds - 0.5
        across, down, zoom = move * progress + [rng.gauss(0, tremor), rng.gauss(0, tremor), 0]
        centre, half = (
            np.array([320 + 320 * across, 180 + 180 * down]),
            np.divide(SIZE, 2 + 2 * zoom),
        )
        image = scene.resize(SIZE, Image.Resampling.BILINEAR, (*centre - half, *centre + half))
        left = (0.5 + drift * progress) * SIZE[0] - subject.width / 2
        image.paste(subject, (round(left), SIZE[1] - subject.height - 8), outline)
        if logo:
            ImageDraw.Draw(image).text(
                (8, 150), "CHANNEL 9 NEWS", "white", font_size=20, stroke_width=1
            )
        return ImageOps.expand(image, (0, 30)) if bars else image

    Recording(draw, [], rate, rng.choice([0, 2, 5]), rng.randint(22, 32)).write(path, seconds)
    return path


def report(title, labelled):
    mistakes, costs = Counter(), []
    for path, label in labelled:
        started = time.process_time()
        read_clip(path, Sampling())
        between = time.process_time()
        motion = read_clip(path, Sampling(motion=True)).motion
        costs.append(time.process_time() - 2 * between + started)
        spans = motion.camera if motion else ()
        said = max(spans, key=lambda span: span.end - span.start).kind if spans else "nothing"
        mistakes[f"{label} as {said}"] += said != label
    right = len(costs) - mistakes.total()
    print(f"{title}: {right} of {len(costs)} right ({right / len(costs):.0%})")
    print(f"  {np.mean(costs):.3f} CPU seconds a clip more than reading 12 frames")
    for mistake, count in (+mistakes).most_common():
        print(f"  {count} {mistake}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder of videos to take scenes from")
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--count", type=int, default=48)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if args.labels:
        with args.labels.open(newline="") as file:
            rows = list(csv.DictReader(file, delimiter="\t"))
        report("Real", [(args.labels.parent / row["name"], row["label"]) for row in rows])

    rng, sources = random.Random(args.seed), sorted(args.clips.glob("*.[ma][pv][4i]"))

    def generated(folder):
        for number in range(args.count):
            kind = list(MOVES)[number % len(MOVES)]
            scene, other = map(middle_frame, rng.sample(sources, 2))
            yield generate(kind, scene, other, Path(folder, f"{number}.mp4"), rng), kind

    if args.count:
        with tempfile.TemporaryDirectory() as folder:
            report("Generated", generated(folder))


if __name__ == "__main__":
    main()
