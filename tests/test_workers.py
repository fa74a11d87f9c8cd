import os
from contextlib import closing
from pathlib import Path

import pytest

from cliptell.errors import InputError
from cliptell.workers import Task, Worker


def dies_once(marker):
    yield from (1, 2)
    if not Path(marker).exists():
        Path(marker).touch()
        os._exit(9)
    print("noise", flush=True)
    yield 3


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
