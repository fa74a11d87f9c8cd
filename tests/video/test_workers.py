import os
import time
from contextlib import closing
from pathlib import Path

import pytest

from cliptell.errors import InputError
from cliptell.video.workers import Task, Worker


def dies_once(marker):
    yield from (1, 2)
    if not Path(marker).exists():
        Path(marker).touch()
        os._exit(9)
    print("noise", flush=True)
    yield 3


def waits_for(marker):
    while not Path(marker).exists():
        time.sleep(0.01)
    yield "done"


def has_a_bug(path):
    yield 1 / 0


def test_an_innocent_task_survives_the_death_of_its_worker(tmp_path):
    with closing(Worker()) as worker:
        for function in (dies_once, has_a_bug, dies_once):
            worker.submit(Task(function, str(tmp_path / "marker")))
        assert list(worker.collect()) == [1, 2, 3]
        with pytest.raises(InputError, match="marker: cannot be decoded: ZeroDivisionError"):
            list(worker.collect())
        assert list(worker.collect()) == [1, 2, 3]


def test_a_worker_is_ready_only_once_its_task_has_a_result(tmp_path):
    with closing(Worker()) as worker:
        assert not worker.ready_within(0)
        for path in (tmp_path, tmp_path / "marker"):
            worker.submit(Task(waits_for, str(path)))
        assert list(worker.collect()) == ["done"]
        assert not worker.ready_within(0.05)
        (tmp_path / "marker").touch()
        assert worker.ready_within(60) and list(worker.collect()) == ["done"]
