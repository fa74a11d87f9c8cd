"""The same command on one, two and three real processes."""

import multiprocessing
import os
import socket
import subprocess
import sys
from functools import cache

import pytest
from torch.testing import assert_close

from cliptell.storage.model_folder import load_bundle
from tests import tiny
from tests.training import ranks
from tests.training.runs import NO_DROPOUT, checkpoint, log

# The wide beam makes three batches of the 5 validation clips. The last training batch has one clip.
SETTINGS = {"train.epochs": 2, "train.warmup_steps": 5, "train.clips_per_batch": 7}
SETTINGS |= {"train.validation_beam": 64, "best.beam": 64, "scst.epochs": 1, "train.keep": "last"}
SETTINGS |= NO_DROPOUT | tiny.IMPORTED


def command(out, *more):
    annotations, features = tiny.dataset()
    where = [annotations, "--features", features, "--out", out, "--device", "cpu"]
    return ["train", *where, "--preset", "vadd", *tiny.flags(SETTINGS), *more]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def together(count, folder, arguments):
    """Each process's exit status and output. They fork from one that has imported PyTorch."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["cliptell.training.run", "torch._dynamo"])
    shared = count, free_port(), folder, arguments
    processes = [context.Process(target=ranks.run, args=(rank, *shared)) for rank in range(count)]
    try:
        for process in processes:
            process.start()
        for process in processes:
            process.join(180)
        return [(p.exitcode, (folder / f"{n}.txt").read_text()) for n, p in enumerate(processes)]
    finally:
        for process in processes:
            process.kill()


@cache
def alone():
    out = tiny.home("one-process")
    return out, tiny.cliptell(*command(out)).out.splitlines()[:-1]


def assert_same_as_alone(out, printed):
    expected, lines = alone()
    assert all(printed.count(line) == 1 for line in lines) and "5 held-out clips" in printed
    assert log(out, "CIDEr") == log(expected, "CIDEr")
    assert [(r["step"], r["rate"]) for r in log(out, "rate")] == [
        (r["step"], r["rate"]) for r in log(expected, "rate")
    ]
    assert checkpoint(out).progress == checkpoint(expected).progress
    assert_close(checkpoint(out).tensors, checkpoint(expected).tensors, atol=2e-4, rtol=1e-3)
    assert load_bundle(out).vocabulary == load_bundle(expected).vocabulary


def test_two_processes_through_accelerate_launch_train_what_one_does(tmp_path):
    # Without MPI, --multi_gpu is what starts several processes, even where there is no GPU.
    launch = [sys.executable, "-m", "accelerate.commands.accelerate_cli", "launch", "--multi_gpu"]
    launch += ["--num_processes", 2, "--main_process_port", free_port(), "-m", "cliptell"]
    done = subprocess.run(
        [str(part) for part in (*launch, *command(tmp_path / "out"))],
        env=os.environ | {"OMP_NUM_THREADS": "1", "HF_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert_same_as_alone(tmp_path / "out", done.stdout)


def test_three_processes_train_and_score_what_one_does(tmp_path):
    (status, printed), *others = together(3, tmp_path, command(tmp_path / "out"))
    assert (status, others) == (0, [(0, ""), (0, "")]), printed
    assert_same_as_alone(tmp_path / "out", printed)


def test_five_clips_score_the_same_on_one_two_and_three_ranks(tmp_path):
    longer = {"train.min_epoch_steps": 20, "train.learning_rate": 0.05, "scst.epochs": 0}
    arguments = command(out := tmp_path / "out", "--resume", *tiny.flags(SETTINGS, longer))
    expected = tiny.cliptell(*arguments).out
    assert log(out, "CIDEr")[-1]["distinct"] > 50  # or a mix-up of the clips would not show
    files = {name: (out / name).read_text() for name in ("config.json", "README.md")}
    for count in (2, 3):
        (status, printed), *_ = together(count, tmp_path, arguments)
        assert status == 0 and printed.endswith(expected), printed
        assert files == {name: (out / name).read_text() for name in files}


@pytest.mark.parametrize(
    ("more", "status", "cause"),
    [
        (["--out", "{folder}"], 2, "is not empty"),
        (["--features", "{folder}/absent"], 1, "absent: No such file"),
        (["--features", "{folder}/features{rank}"], 1, "features1: No such file"),
        (["--set", "train.learning_rate=3e38"], 1, "lower learning rate"),
    ],
    ids=["refusal", "first-fails", "second-fails", "divergence"],
)
def test_a_failure_ends_every_process_with_its_message(tmp_path, more, status, cause):
    (tmp_path / "features0").symlink_to(tiny.dataset()[1])
    more = [part.replace("{folder}", str(tmp_path)) for part in more]
    for code, printed in together(2, tmp_path, command(tmp_path / "out", *more)):
        assert code == status and cause in printed and "Traceback" not in printed, printed


def test_a_first_process_that_cannot_write_ends_the_others_too(tmp_path):
    (tmp_path / "out/run/events.out.tfevents.cliptell").mkdir(parents=True)
    for code, printed in together(2, tmp_path, command(tmp_path / "out")):
        assert code == 1 and "cannot be written" in printed and "Traceback" not in printed, printed


def test_machines_that_see_different_runs_do_not_resume(tmp_path):
    tiny.cliptell(*command(tmp_path / "out0", "--set", "scst.epochs=0"))
    for code, printed in together(2, tmp_path, command(tmp_path / "out{rank}", "--resume")):
        assert code == 1 and "every machine needs the same run" in printed, printed
