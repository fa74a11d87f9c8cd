"""Training runs on the tiny dataset, and what they leave behind."""

from dataclasses import asdict

from torch.testing import assert_close

from cliptell.training import run
from cliptell.training.checkpoint import load_checkpoint
from cliptell.training.journal import read_log
from cliptell.training.loop import CHECKPOINT, Loop
from cliptell.training.material import Inputs
from tests import tiny

NO_DROPOUT = {"d2.dropout": 0, "vadd.dropout": 0, "data.feature_dropout": 0}
BOTH_STAGES = {"train.epochs": 2, "scst.epochs": 2, "scst.learning_rate": 0.003}


def train(out, preset, *changes, **options):
    """An epoch of either stage has two steps."""
    annotations, features = tiny.dataset()
    recipe = tiny.recipe(preset, tiny.IMPORTED, *changes)
    return run.train(Inputs(annotations, features=features), recipe, out, **options)


def checkpoint(out):
    return load_checkpoint(out / run.RUN_FOLDER / CHECKPOINT)


def log(out, holding=None):
    """The records, without their times."""
    records = read_log(out / run.RUN_FOLDER)
    records = [record for record in records if holding is None or holding in record]
    return [{key: value for key, value in record.items() if key != "time"} for record in records]


def assert_same_run(one, other):
    """To the bit: weights, best weights, moments, best score, patience, rates and the model."""
    assert asdict(checkpoint(one).progress) == asdict(checkpoint(other).progress)
    assert_close(checkpoint(one).tensors, checkpoint(other).tensors, rtol=0, atol=0)
    assert log(one) == log(other)
    for name in ("weights.safetensors", "config.json"):
        assert (one / name).read_bytes() == (other / name).read_bytes()


def before_step(description, position, action):
    """A progress tracker that calls `action` before one step of one epoch."""

    def track(items, title):
        for item in items:
            if title == description and item == position:
                action()
            yield item

    return track


def script_validation(monkeypatch, ciders, perplexities=None):
    """Make the validations score `ciders` in turn. Returns the weights that each one saw."""
    seen = []

    def loop(network, data, validate, *rest):
        def scripted():
            seen.append(network.snapshot())
            scores = {"CIDEr": float(ciders[len(seen) - 1]), "identified": 0.0}
            return scores | ({"perplexity": perplexities[len(seen) - 1]} if perplexities else {})

        return Loop(network, data, scripted, *rest)

    monkeypatch.setattr(run, "Loop", loop)
    return seen
