"""Pretrained models and datasets that are small enough to train on in a test, made offline.

Each is made once for the whole session, so treat them as read-only.
"""

import contextlib
import io
import json
import logging
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from cliptell import cli
from cliptell.training.presets import preset
from tests.clips import scene, write_video

CAPTIONS = [
    "a man rides a bike",
    "a woman slices an onion",
    "two dogs run in the snow",
    "a baby laughs",
    "a red car drives down the road",
    "a girl plays the piano",
    "people dance on the stage",
    "a cat drinks milk",
]
WIDTH = 32

SMALL = {
    "encoder.size": 32,
    "encoder.frames": 4,
    "fast.frames": 2,
    "best.beam": 2,
    "fast.beam": 1,
    "best.samples": 4,
    "fast.samples": 0,
    "best.length_reward": 0,
    "fast.length_reward": 0,
    "hint_width": 0,
    "forecast_width": 16,
    "forecast.min_steps": 20,
    "text.max_words": 8,
    "d2.width": 32,
    "d2.heads": 2,
    "d2.feedforward": 32,
    "d2.temporal_layers": 1,
    "d2.decoder_layers": 1,
    "vadd.hidden": 16,
    "vadd.embedding": 16,
    "vadd.attention": 8,
    "language.epochs": 1,
    "train.epochs": 1,
    "train.min_epoch_steps": 0,
    "train.warmup_steps": 0,
    "train.clips_per_batch": 4,
    "train.learning_rate": 0.01,
    "train.validation_beam": 1,
    "train.sweep_teacher_share": False,
    "scst.epochs": 0,
    "scst.clips_per_batch": 4,
    "scst.samples": 3,
}
IMPORTED = {"encoder.name": ""}


@cache
def _temporary():
    return tempfile.TemporaryDirectory(prefix="cliptell-tests-")


def home(name):
    return Path(_temporary().name, name)


@pytest.fixture(autouse=True)
def own_cache(monkeypatch):
    """Importing this keeps a module's tests out of the user's cache."""
    monkeypatch.setenv("CLIPTELL_CACHE", str(home("cache")))


@pytest.fixture(autouse=True)
def no_curves(monkeypatch):
    """Drawing the curves takes longer than a tiny epoch."""
    monkeypatch.setattr("cliptell.training.journal.Journal.draw", lambda self: None)


@cache
def gpt():
    """A GPT-2 with the real one's number of tokens, and a byte-level BPE of its own."""
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(n_embd=8, n_layer=2, n_head=2, n_positions=128))
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder := home("gpt"))
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator([f" {caption}" for caption in CAPTIONS], trainer)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


@cache
def encoder(kind="SiglipModel"):
    from tests.onnx.test_encoders import save_model

    save_model(folder := home(kind), kind)
    return str(folder)


@cache
def resnet():
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}
    return _pretrained("ResNetForImageClassification", sizes, "ConvNextImageProcessor")


@cache
def motion(family):
    """A random model of a real architecture: VideoMAE, Timesformer or Vivit."""
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 16, "image_size": 16, "num_frames": 4}
    sizes |= {"tubelet_size": [2, 8, 8]} if family == "Vivit" else {"patch_size": 8}
    processor = "VivitImageProcessor" if family == "Vivit" else "VideoMAEImageProcessor"
    return _pretrained(f"{family}ForVideoClassification", sizes, processor)


def _pretrained(name, sizes, processor):
    import transformers

    torch.manual_seed(0)
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**sizes))
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder := home(name))
    settings = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.25]}
    settings["image_processor_type"] = processor
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return str(folder)


@cache
def videos():
    """A folder of clip0.mp4 to clip7.mp4, which `CAPTIONS` describe."""
    for number in range(len(CAPTIONS)):
        write_video(home("videos") / f"clip{number}.mp4", scene(number, 16, speed=4), rate=8)
    return home("videos")


def annotate(path, captions=CAPTIONS, splits=None):
    """A row for each clipN, whose captions are a string or a list."""
    rows = [{"video": f"clip{n}", "captions": each} for n, each in enumerate(captions)]
    if splits:
        rows = [row | {"split": split} for row, split in zip(rows, splits, strict=True)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return path


def clip_features(count, frames=6):
    """Clips with the same caption look alike."""
    rng = np.random.default_rng(0)
    looks = rng.standard_normal((len(CAPTIONS), WIDTH))
    return {
        f"clip{n}": np.float16(looks[n % len(looks)] + 0.2 * rng.standard_normal((frames, WIDTH)))
        for n in range(count)
    }


@cache
def dataset():
    """Annotations and features of 8 training, 5 validation and 3 test clips."""
    captions = [[text, f"{text} today", f"there {text}"] for text in CAPTIONS * 2]
    splits = ["train"] * 8 + ["val"] * 5 + ["test"] * 3
    annotations = annotate(home("dataset.jsonl"), captions, splits)
    save_file(clip_features(16), features := home("features.safetensors"))
    return annotations, features


def settings(*changes):
    """What shrinks any preset, with `changes` laid over it."""
    merged = SMALL | {"encoder.name": encoder(), "syntax.name": gpt()}
    for change in changes:
        merged |= change
    return merged


def recipe(name, *changes):
    return preset(name).changed(settings(*changes))


def flags(*changes):
    """`settings` as command-line arguments."""
    pairs = settings(*changes).items()
    return [part for key, value in pairs for part in ("--set", f"{key}={json.dumps(value)}")]


class Exit(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def error(self):
        """The one line that says why the command failed."""
        (line,) = [line for line in self.err.splitlines() if line.startswith("error: ")]
        return line


def cliptell(*arguments, status=0):
    """Run the command in this process, and check its exit status."""
    logger, out, err = logging.getLogger("cliptell"), io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["cliptell", *map(str, arguments)]),
        mock.patch.multiple(logger, handlers=[], propagate=True, level=logger.level),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        cli.main()
    logger.setLevel(logger.level)  # loggers remember which levels were enabled
    assert ended.value.code == status, err.getvalue()
    return Exit(status, out.getvalue(), err.getvalue())


@cache
def trained(name):
    """The folder of a model that knows `videos` by heart, from the preset d2 or vadd."""
    annotations = annotate(home("own.jsonl"), CAPTIONS, ["train"] * 7 + ["val"])
    changes = {"train.min_epoch_steps": 100, "train.clips_per_batch": 7, "hint_width": 8}
    changes |= {"forecast.min_steps": 200, "forecast.learning_rate": 0.03}
    # This GPT-2 and this text tower are random, so what they favour is noise.
    changes |= {"best.fluency": 0, "best.specificity": 0.5}
    changes |= {"data.feature_dropout": 0, "d2.dropout": 0, "vadd.dropout": 0}
    changes |= {"train.learning_rate": 0.01 if name == "d2" else 0.05}
    where = ["--videos", videos(), "--out", out := home(f"trained-{name}")]
    cliptell("train", annotations, *where, "--preset", name, *flags(changes))
    return out
