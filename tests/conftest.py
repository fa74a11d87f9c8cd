from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of research data and tools beside the checkout, which may not be redistributed."""
    if not (SHARED / "data").is_dir():
        pytest.skip("the research data in ../shared is absent")
    return SHARED
