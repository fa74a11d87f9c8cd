"""Makes the statistics of ordinary queries that `cliptell search` corrects hubness with.

They are the mean and main axes of the embeddings of captions of MSR-VTT's training split.
"""

import argparse
import random
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from cliptell.annotations import read_annotations
from cliptell.archive.search.frame_scores import PRIOR, unit
from cliptell.config import PINNED
from cliptell.onnx.text import load_text_encoder

ENCODER = "google/siglip-base-patch16-224"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--captions", type=int, default=512)
    parser.add_argument("--axes", type=int, default=32)
    parser.add_argument("--out", type=Path, default=PRIOR)
    args = parser.parse_args()

    dataset = read_annotations(args.data / "msrvtt/train_val_videodatainfo.json.gz")
    rng = random.Random(0)
    examples = rng.sample(dataset.split("train").examples, args.captions)
    encoder = load_text_encoder(ENCODER, PINNED[ENCODER])
    queries = unit(encoder.embed([rng.choice(example.captions) for example in examples]))

    mean = queries.mean(axis=0)
    _, lengths, directions = np.linalg.svd(queries - mean, full_matrices=False)
    axes = (directions * lengths[:, None] / np.sqrt(len(queries)))[: args.axes]
    tensors = {"mean": mean.astype(np.float16), "axes": axes.astype(np.float16, order="C")}
    save_file(tensors, args.out, {"version": "1", "encoder": ENCODER})


if __name__ == "__main__":
    main()
