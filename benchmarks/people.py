"""Fits the regression by which the small models tell whether anybody is in view.

A COCO photo shows somebody if at least two of its captions name a person, and nobody if none does.
"""

import argparse
import json
import re
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from cliptell.config import EncoderConfig
from cliptell.describers.frames import load_frame_encoder, sampling_for
from cliptell.describers.options import ModelOptions
from cliptell.generation.people import COEFFICIENTS, ENCODER
from cliptell.video.reader import read_clip

PERSON = re.compile(
    r"\b(man|men|woman|women|persons?|people|someone|guys?|lady|ladies|girls?|boys?|child|children"
    r"|kids?|chef|players?|skiers?|surfers?|skateboarders?|snowboarders?|baby|hands?|crowd|batter"
    r"|pitcher|family|riders?|toddler|male|female|adults?)\b",
    re.IGNORECASE,
)
RIDGE = 0.05


def labelled(folder):
    """Each photo's feature, and whether it shows somebody."""
    config = EncoderConfig(name=ENCODER)
    encoder = load_frame_encoder(config, ModelOptions())
    with tarfile.open(folder / "coco.tar") as photos, tempfile.TemporaryDirectory() as scratch:
        for row in map(json.loads, (folder / "coco.jsonl").read_text().splitlines()):
            if (votes := sum(bool(PERSON.search(text)) for text in row["captions"])) != 1:
                photo = Path(scratch, row["file"])
                photo.write_bytes(photos.extractfile(f"coco/{photo.name}").read())
                yield encoder.embed([read_clip(photo, sampling_for(config, 1))])[0][0], votes > 0


def fit(features, labels):
    """Logistic regression, by Newton's method."""
    units = features / np.linalg.norm(features, axis=1, keepdims=True)
    centre = units.mean(axis=0)
    rows = np.c_[units - centre, np.ones(len(units))]
    weights = np.zeros(rows.shape[1])
    for _ in range(8):
        predicted = 1 / (1 + np.exp(-rows @ weights))
        curvature = (rows.T * predicted * (1 - predicted)) @ rows + RIDGE * np.eye(len(weights))
        weights -= np.linalg.solve(curvature, rows.T @ (predicted - labels) + RIDGE * weights)
    weights[-1] -= centre @ weights[:-1]
    return weights.astype(np.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--out", type=Path, default=COEFFICIENTS)
    args = parser.parse_args()
    features, labels = map(np.array, zip(*labelled(args.data / "photos"), strict=True))
    np.save(args.out, fit(features, labels))
    print(f"Fitted to {len(labels):,} photos, {labels.mean():.0%} with somebody: {args.out}")


if __name__ == "__main__":
    main()
