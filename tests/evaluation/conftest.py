import logging
import sys
from typing import NamedTuple

import pytest

from cliptell import cli


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cliptell(tmp_path, monkeypatch, capsys):
    """Runs the command line in this process, in an empty folder and without Java."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    logger = logging.getLogger("cliptell")
    level = logger.level

    def run(*arguments):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ending:
            patch.setattr(sys, "argv", ["cliptell", *map(str, arguments)])
            patch.setattr(logger, "handlers", [])
            patch.setattr(logger, "propagate", logger.propagate)
            cli.main()
        return Outcome(ending.value.code or 0, *capsys.readouterr())

    yield run
    logger.setLevel(level)
