"""Locked indexes, odd dates, mounts without modes or locks, and what a kill leaves behind."""

import errno
import fcntl
import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cliptell.archive import index
from cliptell.errors import InputError
from cliptell.storage.atomic import replacing
from tests.archive.pretend import Killed, Model, caption, captions


@pytest.fixture
def held(three):
    caption("r.jsonl", "v/a.mp4")
    with closing(sqlite3.connect("r.jsonl.index", isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        yield


def test_a_locked_index_says_so_and_names_the_cure(held, monkeypatch, caplog):
    monkeypatch.setattr(index, "_QUIET_WAIT", 0)
    monkeypatch.setattr(index, "_LONGEST_WAIT", 2)
    with pytest.raises(InputError, match=r"r\.jsonl\.index: is still locked.*nobrl"):
        caption("r.jsonl")
    assert caplog.text.count("is locked, so cliptell is waiting") == 1


def test_the_wait_for_an_index_heeds_a_signal(held):
    def interrupt(*_):
        raise Killed

    usual = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        with pytest.raises(Killed):
            caption("r.jsonl")
    finally:
        signal.signal(signal.SIGALRM, usual)


@pytest.mark.parametrize("year", [1601, 2300])
def test_an_odd_date_stops_nothing(out, year, monkeypatch):
    stat, time = os.stat, (year - 1970) * 31_556_952 * 10**9

    def dated(path, **options):  # Not every file system can store it.
        status = stat(path, **options)
        times = {"st_mtime_ns": time, "st_ctime_ns": time}
        return os.stat_result(status, times) if str(path).endswith("a.mp4") else status

    monkeypatch.setattr(os, "stat", dated)
    assert (len(caption(out)), caption(out)) == (3, [])


def test_a_mount_without_modes_or_locks_stops_nothing(out, monkeypatch):
    def refuse(number):
        def call(*arguments, **options):
            raise OSError(number, os.strerror(number))

        return call

    monkeypatch.setattr(os, "chmod", refuse(errno.EPERM))
    monkeypatch.setattr(fcntl, "flock", refuse(errno.ENOLCK))
    caption(out)
    caption(out, model=Model("new"), overwrite=True, discard_edits=True)
    assert captions(out)[0] == ("v/a.mp4", "red by new")
    assert Path(f"{out}.backup-1").exists() and not list(Path().glob(".*"))


def test_the_next_run_removes_what_a_killed_one_was_writing(out):
    caption(out)
    writers = [replacing(path) for path in (out, Path("other.jsonl"))]
    ours, others = (writer.__enter__() for writer in writers)
    for scratch in (ours, others):
        scratch.write_text("half")
    caption(out)
    assert (ours.exists(), others.exists()) == (False, True)
