import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save

from cliptell.errors import InputError
from cliptell.storage.weights import INDEX, SHA256, WEIGHTS, Tensors, fetch_tensors
from tests.hub import COMMIT, hub  # noqa: F401

NAME = "someone/model"
TENSORS = {
    name: np.random.default_rng(size).random((size, 64), np.float32)
    for name, size in {"text.a": 4000, "vision.a": 300, "vision.b": 200}.items()
} | {"vision.c": np.arange(6, dtype=np.float16)}
FILE = save(TENSORS)


def assert_fetches_vision():
    tensors = fetch_tensors(NAME, COMMIT, "vision.")
    assert "text.a" not in tensors
    for name in ("vision.a", "vision.b", "vision.c"):
        np.testing.assert_array_equal(tensors[name], TENSORS[name])


def test_wrong_bytes_are_refused_and_deleting_them_cures_it(hub, monkeypatch):  # noqa: F811
    monkeypatch.setitem(SHA256, COMMIT, hashlib.sha256(FILE).hexdigest())
    hub.files = {WEIGHTS: FILE[:-1] + b"?"}
    with pytest.raises(InputError, match="wrong checksum: delete it") as refusal:
        fetch_tensors(NAME, COMMIT)
    Path(refusal.value.path).unlink()
    hub.files = {WEIGHTS: FILE}
    assert_fetches_vision()


def test_a_pickle_is_not_even_downloaded(hub):  # noqa: F811
    hub.files = {"pytorch_model.bin": b"?"}
    with pytest.raises(InputError, match="has no safetensors"):
        fetch_tensors(NAME, COMMIT)
    assert not any("resolve" in path for path in hub.sent)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (FILE[:-1], "truncated"),
        (FILE[:40], "damaged"),
        (b"", "not safetensors"),
        (b"version https://git-lfs", "not safetensors"),
        (save({"other": TENSORS["vision.c"]}), "vision.a is missing"),
        (save({"vision.a": np.arange(3)}), "not floats"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(tmp_path, content, cause):
    (tmp_path / "model.safetensors").write_bytes(content)
    with pytest.raises(InputError, match=f"model.safetensors: .*{cause}"):
        fetch_tensors(str(tmp_path), None)["vision.a"]


def test_bfloat16_is_read(tmp_path):
    content = save({"a": np.array([0x3FC0, 0xC000], np.uint16)})
    header = content[8:-4].replace(b'"U16"', b'"BF16"')
    (tmp_path / "a").write_bytes(len(header).to_bytes(8, "little") + header + content[-4:])
    assert Tensors(tmp_path / "a")["a"].tolist() == [1.5, -2.0]


def test_a_checkpoint_in_shards_is_read_as_one(hub):  # noqa: F811
    places = {name: "one.safetensors" if "a" in name else "two.safetensors" for name in TENSORS}
    hub.files = {INDEX: json.dumps({"weight_map": places}).encode()}
    for shard in set(places.values()):
        hub.files[shard] = save({name: TENSORS[name] for name in places if places[name] == shard})
    assert_fetches_vision()
    hub.sent.clear()
    assert_fetches_vision()
    assert not hub.sent
