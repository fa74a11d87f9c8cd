import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from cliptell.describers.loading import load_trained
from cliptell.errors import UsageError
from cliptell.storage.model_folder import CONFIG, WEIGHTS, read_manifest
from cliptell.training.base_model import FORMER, base_as_begun
from cliptell.training.checkpoint import save_checkpoint
from cliptell.training.presets import fine_tuning
from cliptell.training.resuming import starting_point
from tests.released.record import FINE_TUNE, HERE, lay_out_inputs
from tests.tiny import cliptell

OLD = HERE / "0.1.0"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_fine_tune_carries_on_as_it_began_though_its_base_has_been_retrained(tmp_path):
    shutil.copytree(HERE / "0.2.0", tmp_path, dirs_exist_ok=True)
    lay_out_inputs(tmp_path)
    retrained = Path("tuned").rename("retrained")
    cliptell(*FINE_TUNE, "--epochs=1")
    shutil.copytree("tuned", "undisturbed")
    cliptell(*FINE_TUNE, "--epochs=2", "--resume", "--out=undisturbed")

    shutil.copy(retrained / WEIGHTS, "d2-tiny")
    assert "its own copy" in cliptell(*FINE_TUNE, "--epochs=2", "--resume").err
    assert load_trained("tuned").digest == load_trained("undisturbed").digest
    assert "--from was" in cliptell(*FINE_TUNE, "--resume", "--from=retrained", status=2).error


@pytest.mark.parametrize(
    ("name", "recorded"), [("d2", "491a2ae0e7c28e9c"), ("vadd", "4c33b1748b6d2abc")]
)
def test_a_fine_tune_of_0_1_0_outlives_the_bundled_model_that_it_began_from(name, recorded):
    material = SimpleNamespace(training=[], validation=[], without_video=[])
    today, run = load_trained(name), Path("tuned")
    shapes = read_manifest(FORMER / name).tensors[WEIGHTS]
    (known,) = shapes["output.bias"]
    _, base_ids = base_as_begun(today, run)
    checkpoint, recipe = starting_point(run, fine_tuning(today.config), material, base_ids)
    save_checkpoint(run / "checkpoint.safetensors", checkpoint)
    assert base_as_begun(today, run) == (today, base_ids)

    checkpoint.identity["--from"] = recorded
    checkpoint.tensors["current"] = current = {}
    for key, (rows, *rest) in shapes.items():
        current[f"model.{key}"] = torch.rand(rows + 3 * (rows == known), *rest)
    first = current["model.output.bias"][:known].tolist()
    for _ in range(2):
        save_checkpoint(run / "checkpoint.safetensors", checkpoint)
        base, base_ids = base_as_begun(today, run)
        assert base.vocabulary.tokens != today.vocabulary.tokens
        assert base.weights["output.bias"].tolist() == first
        assert base.syntax_weights.keys() == today.syntax_weights.keys()
        checkpoint, _ = starting_point(run, recipe, material, base_ids)
        checkpoint.tensors["current"]["model.output.bias"] += 1
    with pytest.raises(UsageError, match=f"--from was {recorded}"):
        starting_point(
            run, recipe, material, base_as_begun(load_trained(str(OLD / "d2-tiny")), run)[1]
        )


def test_a_fine_tune_of_0_1_0_resumes_again_after_its_base_models_search_is_edited():
    material = SimpleNamespace(training=[], validation=[], without_video=[])
    base, run = load_trained(str(shutil.copytree(OLD / "d2-tiny", "mine"))), Path("tuned")
    checkpoint, recipe = starting_point(run, fine_tuning(base.config), material, [base.digest])
    for beam in (7, 8):
        save_checkpoint(run / "checkpoint.safetensors", checkpoint)
        _, base_ids = base_as_begun(load_trained("mine"), run)
        checkpoint, _ = starting_point(run, recipe, material, base_ids)
        assert checkpoint.identity["--from"] == base.weights_digest

        config = json.loads((base.folder / CONFIG).read_bytes())
        config["model"]["best"]["beam"] = beam
        (base.folder / CONFIG).write_text(json.dumps(config), encoding="utf-8")
