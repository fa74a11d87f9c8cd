"""Each ends, after a rerun where needed, with exactly one right row for each file."""

import os
import random
import resource
import signal
import time
from pathlib import Path

import psutil
import pytest

from cliptell.archive.index import Index
from cliptell.video import pool
from tests.archive.command import read_jsonl, start, wait_until, write_variant

COMMAND = ("caption", "clips", "--output", "r.jsonl", "--workers", "1")
decode = pool._decode


def rows():
    return sorted((row["file"], row["caption"]) for row in read_jsonl("r.jsonl"))


def lines():
    return Path("r.jsonl").read_bytes().count(b"\n") if Path("r.jsonl").exists() else -1


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_kills_at_random_points(cliptell, archive):
    expected = archive(60)
    rng = random.Random(0)
    for _ in range(4):
        goal = lines() + rng.randrange(1, 6)
        with start(*COMMAND, "--sidecar") as process:
            wait_until(lambda goal=goal: lines() >= goal)
            children = psutil.Process(process.pid).children()
            time.sleep(rng.uniform(0, 0.15))
            process.kill()
        wait_until(lambda children=children: all(map(has_ended, children)))
    done = lines()
    assert 0 < done < 60
    assert f"{done} already done" in cliptell(*COMMAND, "--sidecar").err
    assert rows() == list(expected.items())
    assert {f: Path(f).with_suffix(".txt").read_text().strip() for f in expected} == expected
    contents = {row["fingerprint"] for row in read_jsonl("r.jsonl")}
    assert Index(Path("r.jsonl.index")).embedded() == contents


def test_a_second_run_is_refused_and_ctrl_c_is_quiet(cliptell, archive):
    expected = archive(60)
    with start(*COMMAND, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as first:
        wait_until(lambda: lines() > 0)
        first.send_signal(signal.SIGSTOP)
        second = cliptell(*COMMAND, "--overwrite")
        first.send_signal(signal.SIGINT)
        first.send_signal(signal.SIGCONT)
        assert "Traceback" not in first.communicate()[1]
    assert first.returncode == 130
    assert second == (2, "", "error: r.jsonl: another run is writing to it\n")
    assert cliptell(*COMMAND).status == 0
    assert rows() == list(expected.items())


@pytest.mark.parametrize("options", [("--no-keep-embeddings",), ()])
def test_a_disk_that_fills(cliptell, archive, options):
    """Either the results or the index outgrow it first."""
    expected = archive(12 if options else 45)
    cliptell("caption", "clips/00.mp4", "--output", "r.jsonl", *options)
    room = Path("r.jsonl.index").stat().st_size + (0 if options else 8192)
    if options:
        Path("r.jsonl").write_text(" " * (room - 1500) + Path("r.jsonl").read_text())

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    with start(*COMMAND, *options, preexec_fn=limit) as process:
        _, err = process.communicate()
    assert (process.returncode, err.count("\n")) == (1, 1)
    assert err.startswith("error: r.jsonl")
    assert 1 < len(rows()) < len(expected)
    assert cliptell(*COMMAND, *options).status == 0
    assert rows() == list(expected.items())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_standard_output(archive):
    archive(1)
    with Path("/dev/full").open("w") as full, start("caption", "clips", stdout=full) as process:
        _, err = process.communicate()
    assert process.returncode == 1
    assert err == "error: standard output: cannot be written: No space left on device\n"


def troubled(path, *arguments):
    """Stands in for the decoder, inside the worker."""
    if "stall" in path:
        time.sleep(600)
    if "crash" in path:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.kill(os.getpid(), signal.SIGSEGV)
    return decode(path, *arguments)


def test_a_stall_and_a_crash_cost_one_row_each(cliptell, archive, monkeypatch):
    expected = archive(20)
    for name in ("clips/05-stall.mp4", "clips/11-crash.mp4"):
        write_variant(name, "clips/00.mp4", name)
        expected[name] = "A red scene."
    with monkeypatch.context() as patch:
        patch.setattr(pool, "_decode", troubled)
        assert cliptell(*COMMAND, "--timeout", "3").status == 1
    errors = [row["error"] for row in read_jsonl("r.jsonl") if row["error"]]
    assert errors[0] == "clips/05-stall.mp4: the decoder timed out after 3 s"
    assert errors[1].startswith("clips/11-crash.mp4: the decoder crashed (Segmentation fault")
    assert (len(errors), lines()) == (2, 22)
    assert "Captioned 2 files" in cliptell(*COMMAND, "--retry-failed").err
    assert rows() == sorted(expected.items())
