"""A probe in which only the order of frames tells the right caption.

Each generated clip shows a shape that grows or multiplies. Its reversal has the very same frames,
and the opposite caption. A model that is blind to order gets exactly one of the two right.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from cliptell.annotations import Dataset, Example
from cliptell.config import EncoderConfig
from cliptell.describers.frames import load_frame_encoder
from cliptell.describers.loading import load_describer
from cliptell.describers.options import ModelOptions
from cliptell.storage.features import provenance, write_features
from cliptell.training.material import Inputs
from cliptell.training.presets import preset
from cliptell.training.run import train

FRAMES, SIZE = 3, 224
SPLITS = {"train": 60, "val": 10, "test": 30}
COLOURS = ("red", "green", "blue", "yellow")
VERBS = {"grows": "shrinks", "multiplies": "dwindles"}
SETTINGS = {"encoder.frames": FRAMES, "train.min_epoch_steps": 40, "train.epochs": 4}
SETTINGS |= {"train.clips_per_batch": 24, "train.keep": "last", "language.epochs": 0}
TARGET = 0.9


def generate(rng):
    """(frames, size, size, 3) pixels, and the verb that describes them."""
    colour, shape, verb = (rng.choice(each) for each in (COLOURS, ("circle", "square"), [*VERBS]))
    background = (int(rng.integers(150, 256)),) * 3
    centre, first, last = rng.uniform(0.4, 0.6, 2), rng.uniform(0.04, 0.1), rng.uniform(0.28, 0.4)
    cells = rng.permutation([(x, y) for x in (0.2, 0.5, 0.8) for y in (0.2, 0.5, 0.8)])
    frames = []
    for time in np.linspace(0, 1, FRAMES):
        image = Image.new("RGB", (SIZE, SIZE), background)
        draw = getattr(ImageDraw.Draw(image), "ellipse" if shape == "circle" else "rectangle")
        if verb == "grows":
            centres, radius = [centre], first + time * (last - first)
        else:
            centres, radius = cells[: round(1 + 7 * time)], first + 0.03
        for each in centres:
            draw((SIZE * np.r_[each - radius, each + radius]).tolist(), fill=colour)
        frames.append(np.asarray(image))
    return np.stack(frames), verb


def probe(folder, embed, metadata, recipes):
    """Train each recipe, and yield the share of new clips whose verb it gets right."""
    rng, examples, features = np.random.default_rng(0), [], {}
    for split, count in SPLITS.items():
        for number in range(count):
            frames, verb = generate(rng)
            forward = np.float32(embed(frames))
            for said, rows in ((verb, forward), (VERBS[verb], forward[::-1])):
                features[clip := f"{split}{number}-{said}"] = rows
                examples.append(Example(clip, clip, (f"it {said}",), split))
    inputs = Inputs(folder / "clips.jsonl", features=folder / "features.safetensors")
    Dataset(tuple(examples)).write_jsonl(inputs.annotations)
    write_features(inputs.features, features.items(), metadata)

    new = [example for example in examples if example.split == "test"]
    for number, recipe in enumerate(recipes):
        train(inputs, recipe, out := folder / f"model-{number}")
        describer = load_describer(ModelOptions(str(out), runtime="torch"), from_video=False)
        said = describer.describe_features([features[example.id] for example in new])
        verbs = [example.captions[0].split()[-1] for example in new]
        yield np.mean([verb in each.text for verb, each in zip(verbs, said, strict=True)])


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    encoder, names = EncoderConfig(), ("d2-baseline", "d2-full")
    embed = load_frame_encoder(encoder, ModelOptions()).appearance
    recipes = [preset(name).changed(SETTINGS) for name in names]
    with tempfile.TemporaryDirectory() as scratch:
        shares = list(probe(Path(scratch), embed, provenance(encoder), recipes))
    for name, share in zip(names, shares, strict=True):
        print(f"{name}: {share:.0%} of {2 * SPLITS['test']} new clips")
    print(f"Full D² at {TARGET:.0%} or more: {'met' if shares[1] >= TARGET else 'MISSED'}.")


if __name__ == "__main__":
    main()
