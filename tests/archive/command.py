"""Runs `cliptell` with the fake model: `python -m tests.archive.command caption ...`."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.fakes import FakeDescriber

ROOT = Path(__file__).parents[2]


class SlowDescriber(FakeDescriber):
    """Slow enough to be caught in the middle of a run."""

    def describe(self, clips, **options):
        time.sleep(0.03 * len(clips))
        return super().describe(clips, **options)


def load_slow(options):
    return SlowDescriber(
        options.model_name, f"{options.model_name}/{options.profile}/{options.beam}"
    )


def start(*arguments, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "tests.archive.command", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "src"), str(ROOT)])},
        text=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
    )


def write_variant(path, original, label):
    """The same pictures in a file whose bytes are its own."""
    padding = str(label).encode()
    box = (8 + len(padding)).to_bytes(4) + b"free" + padding
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(Path(original).read_bytes() + box)


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


if __name__ == "__main__":
    from cliptell.cli import main
    from cliptell.describers import loading
    from tests.archive import command

    loading.load_describer = command.load_slow
    loading.expected_sampling = lambda options: FakeDescriber().sampling
    main()
