"""Invariant 13: a run that is stopped and resumed equals an unbroken one. So do failures."""

import errno
import os
import signal
from functools import cache
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import save_file

from cliptell.errors import CliptellError, InputError, Interrupted, UsageError
from cliptell.storage.model_folder import load_bundle
from cliptell.training import checkpoint as checkpoints
from cliptell.training.objectives import CrossEntropy
from tests import tiny
from tests.training.runs import BOTH_STAGES, assert_same_run, before_step, checkpoint, log, train

EVERY_STEP = {"train.checkpoint_minutes": 0}
PATIENT = BOTH_STAGES | {"train.epochs": 4, "train.patience": 2, "train.warmup_steps": 3}
PATIENT |= {"train.average_steps": 4}


class Killed(BaseException):
    """Nothing handles it, so nothing is saved on the way out."""


def kill():
    raise Killed


@cache
def unbroken(preset):
    train(out := tiny.home(f"unbroken-{preset}"), preset, PATIENT)
    return out


@pytest.mark.parametrize(
    ("preset", "epoch", "position", "saving"),
    [
        pytest.param("d2", "Cross-entropy, epoch 3", 1, EVERY_STEP, id="d2-mid-epoch"),
        pytest.param("vadd", "Cross-entropy, epoch 2", 1, {}, id="vadd-after-unsaved-steps"),
        pytest.param("d2", "Self-critical, epoch 1", 0, {}, id="d2-at-the-switch-to-scst"),
        pytest.param("vadd", "Self-critical, epoch 1", 1, EVERY_STEP, id="vadd-after-the-switch"),
    ],
)
def test_a_killed_run_resumes_exactly(tmp_path, preset, epoch, position, saving):
    with pytest.raises(Killed):
        train(tmp_path, preset, PATIENT, saving, track=before_step(epoch, position, kill))
    assert checkpoint(tmp_path).progress.position == (position if saving else 0)
    train(tmp_path, preset, PATIENT, resume=True)
    assert_same_run(tmp_path, unbroken(preset))


@pytest.mark.parametrize(("number", "position"), [(signal.SIGINT, 0), (signal.SIGTERM, 1)])
def test_ctrl_c_saves_a_checkpoint_to_resume_from(tmp_path, number, position):
    handler = signal.getsignal(number)
    track = before_step("Cross-entropy, epoch 2", position, lambda: signal.raise_signal(number))
    with pytest.raises(Interrupted, match=f"step {3 + position}; carry on with --resume"):
        train(tmp_path, "vadd", PATIENT, track=track)
    assert signal.getsignal(number) == handler
    train(tmp_path, "vadd", PATIENT, resume=True)
    assert_same_run(tmp_path, unbroken("vadd"))


def test_a_second_ctrl_c_stops_at_once(tmp_path):
    def twice():
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, "vadd", PATIENT, track=before_step("Cross-entropy, epoch 2", 1, twice))
    assert checkpoint(tmp_path).progress.steps == 2


def test_a_full_disk_stops_with_a_message_and_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    def fill_up(tensors, path, metadata):
        Path(path).write_bytes(b"half of a file")
        raise SafetensorError("Error while serializing: I/O error: No space left on device")

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        fill = lambda: patch.setattr(checkpoints, "save_file", fill_up)  # noqa: E731
        train(tmp_path, "vadd", PATIENT, track=before_step("Cross-entropy, epoch 2", 0, fill))
    assert checkpoint(tmp_path).progress.steps == 2
    assert not list(tmp_path.rglob("*.partial"))
    train(tmp_path, "vadd", PATIENT, resume=True)
    assert_same_run(tmp_path, unbroken("vadd"))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_log_that_meets_a_full_disk_says_so(tmp_path):
    def fill():
        (tmp_path / "run/log.jsonl").unlink()
        (tmp_path / "run/log.jsonl").symlink_to("/dev/full")

    with pytest.raises(InputError, match=rf"log\.jsonl: .*{os.strerror(errno.ENOSPC)}"):
        train(tmp_path, "vadd", PATIENT, track=before_step("Cross-entropy, epoch 2", 0, fill))
    assert checkpoint(tmp_path).progress.steps == 2


def test_a_nan_loss_stops_with_a_message_and_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    loss = CrossEntropy.loss
    with monkeypatch.context() as patch, pytest.raises(CliptellError, match="number at step 4"):

        def spoil():
            patch.setattr(CrossEntropy, "loss", lambda *a, **k: loss(*a, **k) * torch.nan)

        track = before_step("Cross-entropy, epoch 2", 1, spoil)
        train(tmp_path, "vadd", PATIENT, EVERY_STEP, track=track)
    assert checkpoint(tmp_path).progress.steps == 3
    train(tmp_path, "vadd", PATIENT, resume=True)
    assert_same_run(tmp_path, unbroken("vadd"))


@pytest.mark.parametrize("steps", [1, 2])
def test_a_rate_that_diverges_gives_a_message_and_no_model(tmp_path, steps):
    with pytest.raises(CliptellError, match="lower learning rate"):
        train(tmp_path, "d2", {"train.learning_rate": 1e30, "train.max_steps": steps})
    assert not (tmp_path / "config.json").exists()


def test_weights_too_large_to_store_give_a_message_and_no_model(tmp_path):
    with pytest.raises(CliptellError, match="lower learning rate"):
        train(tmp_path, "vadd", {"train.learning_rate": 1e6, "train.max_steps": 1})
    assert not (tmp_path / "config.json").exists()


def test_what_a_kill_tore_is_cleared_away(tmp_path):
    with pytest.raises(Killed):
        train(tmp_path, "vadd", PATIENT, track=before_step("Cross-entropy, epoch 2", 1, kill))
    with (tmp_path / "run/log.jsonl").open("a") as stream:
        stream.write('{"stage": "cross-en')
    (tmp_path / "run/.0123456789ab.partial").write_text("half of a checkpoint")
    train(tmp_path, "vadd", PATIENT, resume=True)
    assert_same_run(tmp_path, unbroken("vadd"))
    assert not list(tmp_path.rglob("*.partial"))


def test_a_finished_run_resumes_to_the_same_model_or_goes_on_to_scst(tmp_path):
    train(tmp_path, "vadd", PATIENT, {"scst.epochs": 0, "scst.learning_rate": 1.0})
    for _ in range(2):
        train(tmp_path, "vadd", PATIENT, resume=True)
        assert_same_run(tmp_path, unbroken("vadd"))
    assert log(tmp_path)[-1]["stage"] == "self-critical"


def test_a_run_is_not_overwritten_or_resumed_as_another(tmp_path):
    train(tmp_path, "vadd")
    digest = load_bundle(tmp_path).digest
    with pytest.raises(UsageError, match="add --resume"):
        train(tmp_path, "vadd")
    with pytest.raises(UsageError, match=r"vadd\.hidden was 16, not 8"):
        train(tmp_path, "vadd", {"vadd.hidden": 8}, resume=True)
    with FileLock(tmp_path / "run/.lock"), pytest.raises(InputError, match="another run"):
        train(tmp_path, "vadd", resume=True)
    assert load_bundle(tmp_path).digest == digest


def test_a_damaged_or_newer_checkpoint_is_refused(tmp_path):
    train(tmp_path, "vadd")
    file = tmp_path / "run/checkpoint.safetensors"
    file.write_bytes(file.read_bytes()[:-10])
    with pytest.raises(InputError, match="not a whole cliptell checkpoint"):
        train(tmp_path, "vadd", resume=True)
    save_file({}, file, {"cliptell_checkpoint": "2"})
    with pytest.raises(InputError, match="format 2 is newer"):
        train(tmp_path, "vadd", resume=True)
