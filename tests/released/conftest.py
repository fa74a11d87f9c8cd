import shutil

import pytest

from tests.released.record import HERE, lay_out_inputs
from tests.tiny import no_curves, own_cache  # noqa: F401


@pytest.fixture(autouse=True)
def stored(release, tmp_path, monkeypatch):
    """The working folder is a copy of what `release` stored, which each module chooses."""
    folder = shutil.copytree(HERE / release, tmp_path / "stored")
    lay_out_inputs(folder)
    monkeypatch.chdir(folder)
