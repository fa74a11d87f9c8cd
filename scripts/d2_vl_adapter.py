"""Trains the adapter of the bundled d2-vl, and adds it to a model folder.

    python scripts/d2_vl_adapter.py DATA CACHE MODEL

`d2_vl_adapter.jsonl` has model-labelled captions of 1,080 training pictures, by their blind grade.
The adapter learns to write the good ones, and to prefer them to the others, most of which are the
prior's own. It begins at the prompt's last token, so each picture is read once, into CACHE.
"""

import json
import random
import sys
import tarfile
from pathlib import Path

import numpy as np
import torch
import transformers
from safetensors.numpy import save_file

from cliptell.describers.options import ModelOptions
from cliptell.describers.prior import Prior
from cliptell.models.adapter import adapted
from cliptell.models.pretrained import load_model
from cliptell.storage.model_folder import CONFIG, SYNTAX_WEIGHTS
from cliptell.training.presets import preset
from cliptell.video.clip import Sampling
from cliptell.video.reader import read_clip

RECIPE = preset("d2-vl")
RANK, SCALE, RATE, BATCH, WARM_UP = 16, 8, 1.5e-3, 6, 8
PREFERENCE = 0.3
"""The weight of the choice between whole captions, against the mean loss of a token."""


def read_pictures(rows, data, cache, prior):
    """Keep the keys and values of each picture's prompt."""
    for row in rows:
        if row["cached"].exists():
            continue
        path = data / row["picture"]
        if not path.exists():
            with tarfile.open(data / "photos/coco.tar") as photos:
                path = cache / path.name
                path.write_bytes(photos.extractfile(f"coco/{path.name}").read())
        (frame,) = read_clip(path, Sampling(1, RECIPE.prior.size)).frames
        reading = prior.read(prior.prompt(prior.see(frame), RECIPE.prior.question), room=0)
        np.save(row["cached"], reading.context.cache[:, 0, :, :-1].astype(np.float16))


def log_probabilities(network, rows, start):
    """Of each row's captions, in one pass. Captions that begin alike share those tokens."""
    paths = [(n, start, *tokens) for n, row in enumerate(rows) for tokens in row["tokens"]]
    nodes = list(dict.fromkeys(path[:end] for path in paths for end in range(2, len(path))))
    place = {node: index for index, node in enumerate(nodes)}

    held = torch.from_numpy(np.concatenate([np.load(row["cached"]) for row in rows], 2)).float()
    cache, length = transformers.DynamicCache(), held.shape[2] // len(rows)
    for layer, (keys, values) in enumerate(held.unflatten(0, (-1, 2))):
        cache.update(keys[None], values[None], layer)
    sees = torch.zeros(len(nodes), held.shape[2] + len(nodes), dtype=torch.bool)
    for seen, node in zip(sees, nodes, strict=True):
        seen[node[0] * length : (node[0] + 1) * length] = True
        seen[[held.shape[2] + place[node[:end]] for end in range(2, len(node) + 1)]] = True

    tokens = torch.tensor([[node[-1] for node in nodes]])
    positions = torch.tensor([[length + len(node) - 2 for node in nodes]])
    states = network.model.text_model(tokens, sees[None, None], positions, cache).last_hidden_state
    steps = network.lm_head(states[0]).log_softmax(-1)
    totals = [
        steps[[place[path[:end]] for end in range(2, len(path))], list(path[2:])].sum()
        for path in paths
    ]
    return torch.stack(totals).split([len(row["tokens"]) for row in rows])


def loss_of(row, totals):
    good = totals[: len(row["good"])]
    writing = -good.sum() / sum(map(len, row["tokens"][: len(good)]))
    return writing + PREFERENCE * (totals.logsumexp(0) - good.logsumexp(0))


def train(rows, start):
    torch.manual_seed(0)
    name, revision = RECIPE.prior.source
    network = load_model(transformers.AutoModelForImageTextToText, name, revision or "main")
    language = network.requires_grad_(False).model.text_model
    shape = len(language.layers), RANK, language.config.hidden_size
    down = (torch.randn(shape) / shape[2] ** 0.5).requires_grad_()
    up = torch.zeros(shape, requires_grad=True)

    shuffled = random.Random(0).sample(rows, len(rows))
    batches = [shuffled[first : first + BATCH] for first in range(0, len(shuffled), BATCH)]
    adam = torch.optim.Adam([down, up], RATE)
    for step, batch in enumerate(batches):
        with adapted(language, torch.stack([down, SCALE * up], 1)):
            loss = sum(map(loss_of, batch, log_probabilities(network, batch, start))) / len(batch)
        adam.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_([down, up], 1.0)
        adam.param_groups[0]["lr"] = RATE * min((step + 1) / WARM_UP, 1 - step / len(batches))
        adam.step()
        print(f"step {step + 1} of {len(batches)}: loss {loss.item():.2f}", file=sys.stderr)
    return torch.stack([down, SCALE * up], 1).detach().half().numpy()


def main(data: Path, cache: Path, model: Path) -> None:
    prior = Prior(RECIPE.prior.source, ModelOptions(), RECIPE.best.key_merge)
    rows = list(map(json.loads, Path(__file__).with_suffix(".jsonl").read_text().splitlines()))
    for row in rows:
        row["cached"] = cache / f"{Path(row['picture']).stem}.npy"
        row["tokens"] = [prior.encode(f" {text}") for text in (*row["good"], *row["other"])]
    cache.mkdir(parents=True, exist_ok=True)
    read_pictures(rows, data, cache, prior)
    adapter = train(rows, start=prior.encode("Assistant:")[-1])

    save_file({"adapter": adapter}, model / SYNTAX_WEIGHTS)
    manifest = json.loads((model / CONFIG).read_text())
    manifest["tensors"][SYNTAX_WEIGHTS] = {"adapter": adapter.shape}
    (model / CONFIG).write_text(json.dumps(manifest, indent=1) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
