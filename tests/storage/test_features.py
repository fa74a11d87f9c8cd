import tracemalloc

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from cliptell.errors import InputError
from cliptell.storage.features import FeatureFile, pick_frames, write_features

CLIPS = {"a": np.arange(6, dtype=np.float32).reshape(2, 3), "é b.v2": np.ones((1, 3), np.float32)}


def save(path, kind, clips):
    if kind == "safetensors":
        save_file(clips, path)
    elif kind == "hdf5":
        with h5py.File(path, "w") as file:
            file.update(clips)
    else:
        path.mkdir()
        for clip, rows in clips.items():
            np.save(path / f"{clip}.npy", rows)
    return FeatureFile(path)


all_kinds = pytest.mark.parametrize("kind", ["safetensors", "hdf5", "npy"])


@all_kinds
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_every_kind_reads_alike(tmp_path, kind, dtype):
    clips = {"a": CLIPS["a"].astype(dtype), "é b.v2": np.ones(3, dtype)}  # one vector, one frame
    file = save(tmp_path / "features", kind, clips)
    assert set(file) == set(CLIPS) and "b" not in file
    for clip, rows in CLIPS.items():
        np.testing.assert_array_equal(file[clip], rows, strict=True)


@all_kinds
def test_a_bad_clip_is_named(tmp_path, kind):
    bad = {"cube": np.ones((2, 2, 2)), "empty": np.ones((0, 3)), "nan": np.full((1, 3), np.nan)}
    file = save(tmp_path / "features", kind, bad)
    for clip in bad:
        with pytest.raises(InputError, match=f"features: .*{clip}"):
            file[clip]


def test_a_pickle_is_never_loaded(tmp_path):
    file = save(tmp_path / "features", "npy", {"a": np.array([[1.0]], object)})
    with pytest.raises(InputError, match="cannot read the features of a"):
        file["a"]


@pytest.mark.parametrize("kind", ["safetensors", "hdf5"])
@pytest.mark.parametrize("kept", [0, 20, -4])
def test_a_truncated_file_is_refused(tmp_path, kind, kept):
    save(tmp_path / "whole", kind, CLIPS)
    (tmp_path / "part").write_bytes((tmp_path / "whole").read_bytes()[:kept])
    with pytest.raises(InputError, match="part: "):
        FeatureFile(tmp_path / "part")


def test_a_newer_format_is_refused(tmp_path):
    save_file(CLIPS, tmp_path / "features", {"cliptell_features": "2"})
    with pytest.raises(InputError, match="format 2 is newer"):
        FeatureFile(tmp_path / "features")


def test_what_is_written_is_standard_safetensors(tmp_path):
    path = tmp_path / "features"
    assert write_features(path, CLIPS.items(), {"encoder": "a/b"}) == 2
    np.testing.assert_equal(load_file(path), CLIPS)
    assert FeatureFile(path).metadata["encoder"] == "a/b"


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    def interrupted():
        yield "c", CLIPS["a"]
        raise KeyboardInterrupt

    write_features(path := tmp_path / "features", CLIPS.items(), {})
    with pytest.raises(KeyboardInterrupt):
        write_features(path, interrupted(), {})
    assert set(FeatureFile(path)) == set(CLIPS) and list(tmp_path.iterdir()) == [path]


def test_memory_does_not_grow_with_the_clips(tmp_path):
    clips = ((f"clip{n}", np.ones((50, 512), np.float32)) for n in range(200))
    tracemalloc.start()
    try:
        write_features(path := tmp_path / "features", clips, {})
        assert sum(map(len, FeatureFile(path).values())) == 50 * 200
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 4


def test_the_middle_frames_are_picked_and_short_clips_repeat():
    assert pick_frames(np.arange(36), 4).tolist() == [4, 13, 22, 31]
    assert pick_frames(np.arange(2), 4).tolist() == [0, 0, 1, 1]


@given(st.integers(1, 6), st.integers(1, 16), st.integers(0, 99))
def test_a_random_frame_stays_in_its_segment(stored, count, seed):
    picked = pick_frames(np.arange(stored * count), count, np.random.default_rng(seed))
    assert (picked // stored).tolist() == list(range(count))
