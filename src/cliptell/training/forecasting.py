"""Trains the forecaster, once the decoder and the frame encoder are final.

It takes about a minute and follows from the seed alone, so it has no checkpoint: a resumed run
does it again, and so does every process.
"""

import math

import numpy as np
import torch
from torch.nn import functional as F

from cliptell.training import Track
from cliptell.training.batches import Group, to_tensor
from cliptell.training.corpus import Bag
from cliptell.training.setup import Setup


def train_forecaster(setup: Setup, track: Track) -> None:
    network, data, bags, vocabulary = setup.network, setup.data, setup.bags, setup.vocabulary
    model, config, seed = network.eval().model, data.recipe.forecast, data.recipe.train.seed
    clips = np.flatnonzero([bool(bag) for bag in bags])
    if model.forecaster is None or not len(clips):
        return
    forecaster, device = model.forecaster, model.output.weight.device
    content = to_tensor(vocabulary.content, device)
    size = min(config.clips_per_batch, len(clips))
    steps = max(config.min_steps, config.epochs * math.ceil(len(clips) / size))
    rng = np.random.default_rng([seed, 3])
    order = np.concatenate([rng.permutation(clips) for _ in range(steps * size // len(clips) + 1)])

    torch.manual_seed(seed)
    forecaster.train().requires_grad_(True)
    adam = torch.optim.AdamW(forecaster.parameters(), weight_decay=0.1, fused=True)
    for step in track(range(steps), "Training the forecaster"):
        batch = order[step * size : (step + 1) * size].tolist()
        count = data.frame_count(rng)
        frames = [network.embed(data.frames(Group(c), count, (seed, step, 3))) for c in batch]
        gists = model.gist(to_tensor(np.stack(frames), device))
        targets = to_tensor(_shares([bags[clip] for clip in batch], len(vocabulary)), device)
        # Real clips cut between scenes, which a blend of two clips and their words imitates.
        other = config.blend * torch.rand(size, 1, device=device)
        gists, targets = (each.lerp(each.roll(1, 0), other) for each in (gists, targets))
        logits = forecaster(F.normalize(gists, dim=-1), model.hints)
        loss = F.cross_entropy(logits[:, content], targets[:, content])
        if setup.replay:
            loss = loss + setup.replay.forecaster_loss(model, config.clips_per_batch, content, step)
        loss.backward()
        adam.param_groups[0]["lr"] = config.learning_rate * (1 - step / steps)
        adam.step()
        adam.zero_grad()
    forecaster.eval().requires_grad_(False)


def _shares(bags: list[Bag], vocabulary_size: int) -> np.ndarray:
    counts = np.zeros((len(bags), vocabulary_size), np.float32)
    for row, bag in zip(counts, bags, strict=True):
        row[list(bag)] = list(bag.values())
    return counts / counts.sum(axis=1, keepdims=True)
