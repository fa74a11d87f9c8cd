"""How many spoilt clips the filters of `cliptell export` drop, and how many good ones.

    python benchmarks/filters.py ../shared/data/everyday ../shared/data/motion

Each clip's first seconds are frozen, blurred, overlaid with text and encoded again, each to a
random degree. The thresholds were chosen on `../shared/data/msvd/clips`.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from cliptell import Archive

RATE, SECONDS = 4, 5
WORDS = "the new best summer day at our river home watch more live news part two subscribe now"

HAVE_OVERLAYS = {"doorbell-2", "screen-3", "slides-1"} | {
    f"web-{n:02}" for n in (6, 10, 11, 13, 14, 15, 20, 23, 25, 26, 28, 35, 36, 46, 49, 51, 63, 70)
}
"""Originals with a title, a channel's logo or a program's text of their own; model-labelled."""

Frames = list[Image.Image]


def frozen(frames: Frames, rng: random.Random) -> Frames:
    """Half have grain, as a still that a camera films does."""
    still, grain = np.asarray(rng.choice(frames)), rng.choice([0, 3])
    noise = np.random.default_rng(0).normal(0, grain, (len(frames), *still.shape[:2], 1))
    return [Image.fromarray((still + each).clip(0, 255).astype(np.uint8)) for each in noise]


def blurred(frames: Frames, rng: random.Random) -> Frames:
    """By 2 to 8 pixels in 512."""
    blur = ImageFilter.GaussianBlur(rng.uniform(2, 8) * max(frames[0].size) / 512)
    return [frame.filter(blur) for frame in frames]


def overlaid(frames: Frames, rng: random.Random) -> Frames:
    """A subtitle, a title or a line in a corner, for all of the clip or for half."""
    width, height = frames[0].size
    text = " ".join(rng.sample(WORDS.split(), rng.randint(2, 4))).capitalize()
    font = ImageFont.load_default(max(min(width, height) * rng.uniform(0.05, 0.1), 12))
    x, y, anchor = rng.choice([(0.5, 0.95, "md"), (0.5, 0.5, "mm"), (0.03, 0.04, "la")])
    style = {"fill": rng.choice(["white", "yellow"]), "stroke_width": 1, "stroke_fill": "black"}
    copies = [frame.copy() for frame in frames]
    for frame in copies[rng.choice([0, 0, len(frames) // 2]) :]:
        ImageDraw.Draw(frame).text((x * width, y * height), text, font=font, anchor=anchor, **style)
    return copies


def smaller(frames: Frames, rng: random.Random) -> Frames:
    scale = rng.choice([1, 1, 0.75, 0.5])
    return [frame.resize((int(frame.width * scale), int(frame.height * scale))) for frame in frames]


FAULTS: dict[str, tuple[Callable[[Frames, random.Random], Frames], dict[str, float]]] = {
    "frozen": (frozen, {"min_motion": 0.001}),
    "blurred": (blurred, {"min_sharpness": 0.4}),
    "overlaid": (overlaid, {"without_text": True}),
    "re-encoded": (smaller, {"distinct": True}),
}


def read(path: Path) -> Frames:
    with av.open(path) as video:
        step = max(round(float(video.streams.video[0].average_rate or RATE) / RATE), 1)
        frames = islice(video.decode(video=0), 0, step * RATE * SECONDS, step)
        return [frame.to_image() for frame in frames]


def write(path: Path, frames: Frames, quality: int) -> None:
    with av.open(path, "w") as video:
        options = {"crf": str(quality), "preset": "veryfast", "g": "8"}
        stream = video.add_stream("libx264", RATE, options)
        stream.width, stream.height = (side // 2 * 2 for side in frames[0].size)
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_image(frame)))
        video.mux(stream.encode())


def make(clips: list[Path], folder: Path, faults: list[str]) -> None:
    for clip in clips:
        if not all((folder / f"{clip.stem}.{fault}.mp4").exists() for fault in faults):
            frames, rng = read(clip), random.Random(clip.name)
            write(folder / f"{clip.stem}.original.mp4", frames, 20)
            for fault, (spoil, _) in FAULTS.items():
                quality = rng.randint(26, 36) if fault == "re-encoded" else 23
                spoilt = spoil(frames, rng)  # Even if unwanted, so that the others stay the same.
                if fault in faults:
                    write(folder / f"{clip.stem}.{fault}.mp4", spoilt, quality)


def dropped(files: list[Path], folder: Path, **filters: float) -> set[Path]:
    """The files that an export with these filters leaves out."""
    row = {"caption": "A clip.", "duration": SECONDS, "model": "none"}
    rows = ({"file": str(file)} | row for file in files)
    results, out = folder / "results.jsonl", folder / "kept.jsonl"
    results.write_text("".join(json.dumps(row) + "\n" for row in rows))
    with Archive(results) as archive:
        assert not archive.export(out, overwrite=True, **filters).failures
    kept = {Path(json.loads(line)["file"]) for line in out.read_text().splitlines()}
    return set(files) - kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--work", type=Path, help="a folder that keeps the clips for the next run")
    parser.add_argument("--faults", nargs="*", choices=FAULTS, default=FAULTS)
    arguments = parser.parse_args()
    clips = sorted(clip for folder in arguments.folders for clip in folder.glob("*.mp4"))
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (arguments.work or Path(scratch)).resolve()).mkdir(exist_ok=True)
        make(clips, folder, arguments.faults)
        originals = [folder / f"{clip.stem}.original.mp4" for clip in clips]
        for fault in arguments.faults:
            spoilt = [folder / f"{clip.stem}.{fault}.mp4" for clip in clips]
            files = random.Random(0).sample(originals + spoilt, 2 * len(clips))
            gone = dropped(files, folder, **FAULTS[fault][1])
            caught, lost = gone.intersection(spoilt), gone.intersection(originals)
            print(f"{fault}: dropped {len(caught)} of {len(clips)}, and {len(lost)} originals")
            names = {file.name.partition(".")[0] for file in lost}
            rightly = names & HAVE_OVERLAYS if fault == "overlaid" else set()
            print(f"  {len(rightly)} of those rightly; lost:", *sorted(names - rightly))
            print("  missed:", *sorted(file.name.partition(".")[0] for file in {*spoilt} - caught))


if __name__ == "__main__":
    main()
