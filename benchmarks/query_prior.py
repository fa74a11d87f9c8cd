"""Makes what `cliptell search` knows of ordinary queries, from MSR-VTT's training split.

- The mean and main axes of their embeddings, which correct hubness.
- A linear shift that moves a description towards the frames of its own clip.
"""

import argparse
import random
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file
from torch.nn.functional import cross_entropy

from cliptell.annotations import read_annotations
from cliptell.archive.search.encoder import PRIOR, hubness
from cliptell.config import PINNED
from cliptell.onnx.text import load_text_encoder
from cliptell.storage.features import FeatureFile
from cliptell.vectors import unit

ENCODER = "google/siglip-base-patch16-224"
ORDINARY, AXES = 512, 32
# Chosen on the validation clips.
CAPTIONS_A_CLIP, EPOCHS, LEARNING_RATE, SHARPNESS, RANK = 3, 6, 1e-4, 70, 128


def statistics(examples):
    rng = random.Random(0)
    captions = [rng.choice(example.captions) for example in rng.sample(examples, ORDINARY)]
    queries = unit(load_text_encoder(ENCODER, PINNED[ENCODER]).embed(captions))
    mean = queries.mean(axis=0)
    _, lengths, directions = np.linalg.svd(queries - mean, full_matrices=False)
    return mean, (directions * lengths[:, None] / np.sqrt(len(queries)))[:AXES]


def learn_shift(examples, features, mean, axes):
    """Two factors of the matrix by which a caption best picks its clip out of all of them."""
    rng = random.Random(0)
    captions = [text for each in examples for text in rng.sample(each.captions, CAPTIONS_A_CLIP)]
    queries = unit(load_text_encoder(ENCODER, PINNED[ENCODER], quantised=True).embed(captions))
    clips = unit(np.array([unit(features[each.id]).mean(axis=0) for each in examples]))
    arrays = queries, queries - mean, clips, hubness(clips, mean, axes)
    queries, centred, clips, penalties = map(torch.from_numpy, arrays)

    torch.manual_seed(0)
    shift = torch.zeros(len(mean), len(mean), requires_grad=True)
    optimizer = torch.optim.Adam([shift], LEARNING_RATE)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(queries)).split(256):
            scores = (queries[batch] + centred[batch] @ shift) @ clips.T - penalties
            optimizer.zero_grad()
            cross_entropy(SHARPNESS * scores, batch // CAPTIONS_A_CLIP).backward()
            optimizer.step()
    left, lengths, right = np.linalg.svd(shift.detach().numpy())
    return left[:, :RANK] * lengths[:RANK], right[:RANK]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--out", type=Path, default=PRIOR)
    args = parser.parse_args()

    dataset = read_annotations(args.data / "msrvtt/train_val_videodatainfo.json.gz")
    features = FeatureFile(args.data / "msrvtt/siglip_features.safetensors")
    examples = dataset.split("train").examples
    mean, axes = statistics(examples)
    down, up = learn_shift([each for each in examples if each.id in features], features, mean, axes)
    tensors = {"mean": mean, "axes": axes, "down": down, "up": up}
    tensors = {name: tensor.astype(np.float16, order="C") for name, tensor in tensors.items()}
    save_file(tensors, args.out, {"version": "2", "encoder": ENCODER})


if __name__ == "__main__":
    main()
