import subprocess
import sys

import pytest

from cliptell.errors import InputError
from cliptell.storage.cache import cached


def write(folder):
    (folder / "data").write_bytes(b"weights" * 100)


def never(folder):
    pytest.fail("built again")


def test_an_entry_is_built_once_for_each_key():
    first = cached("things", ["a", 1], write)
    assert cached("things", ["a", 1], never) == first
    assert cached("things", ["a", 2], write) != first


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: (entry / "data").write_bytes(b"weights"),
        lambda entry: (entry / "data").write_bytes(b"weighty" * 100),
        lambda entry: (entry / "data").unlink(),
        lambda entry: (entry / "checksums.json").write_bytes(b"\xff{"),
    ],
    ids=["truncated", "altered", "missing", "checksums"],
)
def test_a_damaged_entry_is_rebuilt(damage, caplog):
    damage(cached("things", "a", write))
    assert (cached("things", "a", write) / "data").read_bytes() == b"weights" * 100
    assert "damaged" in caplog.text


def test_an_interrupted_build_leaves_nothing(cache):
    def interrupted(folder):
        write(folder)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("things", "a", interrupted)
    assert not list(cache.rglob("data"))


BUILDER = """
import os, sys, time
from cliptell.storage.cache import cached

def build(folder):
    print("built", flush=True)
    (folder / "data").write_text("half")
    if sys.argv[1:]:
        os._exit(1)
    time.sleep(0.5)
    (folder / "data").write_text("whole")

print((cached("things", "a", build) / "data").read_text())
"""


def test_processes_share_one_build_and_clear_away_a_killed_one(cache):
    command = [sys.executable, "-c", BUILDER]
    assert subprocess.run([*command, "die"], capture_output=True).returncode == 1
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    said = sorted(process.communicate()[0].split() for process in processes)
    assert said == [["built", "whole"], ["whole"]]
    assert len(list(cache.rglob("data"))) == 1


def test_an_unwritable_cache_says_how_to_move_it(cache):
    cache.write_text("a file in the way")
    with pytest.raises(InputError, match="CLIPTELL_CACHE"):
        cached("things", "a", write)
