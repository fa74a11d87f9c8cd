import json
import shutil
from fractions import Fraction

import numpy as np
import pytest

from cliptell import Archive
from cliptell.archive.export import job
from tests.archive.export.rows import AWKWARD_NAME, FILM_ROW, OTHER_ROW
from tests.clips import numbered, scene
from tests.sounds import silence, tone, write_film


@pytest.fixture(autouse=True)
def own_cache_and_one_decoder(tmp_path_factory, monkeypatch, warm_decoders):
    monkeypatch.setattr(job, "Decoders", lambda: warm_decoders)
    monkeypatch.setenv("CLIPTELL_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def footage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage")
    sound = np.concatenate([silence(3), tone(0.5), silence(2.6)])
    rate = Fraction(30000, 1001)
    write_film(folder / "film.mov", sound, numbered(180), rate=rate, timecode="01:00:59;00")
    write_film(folder / "other.mp4", None, scene(1, 50), rate=25)
    return folder


@pytest.fixture
def results(footage, tmp_path):
    """Three segments of a film with sound and timecode, one of a silent clip, and a failure."""
    (tmp_path / "media").mkdir()
    film = shutil.copy(footage / "film.mov", tmp_path / "media/film.mov")
    other = shutil.copy(footage / "other.mp4", tmp_path / "media" / AWKWARD_NAME)
    failed = {"file": "bad.mp4", "duration": None, "caption": None, "segments": [], "error": "bad"}
    rows = [FILM_ROW | {"file": str(film)}, OTHER_ROW | {"file": str(other)}, FILM_ROW | failed]
    path = tmp_path / "results.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def archive(results):
    with Archive(results) as archive:
        yield archive
