"""Downloads, against a stand-in for the Hub on the loopback interface."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save

from cliptell.errors import CliptellError, InputError
from cliptell.storage import weights
from cliptell.storage.cache import cached
from cliptell.storage.hub import fetch_file, identify
from cliptell.storage.weights import Tensors, fetch_tensors, weights_on_disk

NAME, COMMIT = "someone/model", "c" * 40
TENSORS = {
    name: np.random.default_rng(size).random((size, 64), np.float32)
    for name, size in {"text.a": 4000, "vision.a": 300, "vision.b": 200}.items()
} | {"vision.c": np.arange(6, dtype=np.float16)}
FILE = save(TENSORS)


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        body = FILE if self.path.endswith(".safetensors") else b"{}"
        body = hub.files.get(self.path.rpartition("/")[2], body)
        status, headers = 200, {"X-Repo-Commit": COMMIT, "ETag": f'"{len(body or "")}"'}
        if body is None:
            status, headers, body = 404, {}, b"no"
        elif hub.fault == "corrupts":
            body = body[:-1] + b"?"
        if isinstance(hub.fault, int):
            status, headers, body = hub.fault, {}, b"no"
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        hub.sent.append(len(body))
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *details):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.fault, server.sent, server.files = "", [], {}
    server.handle_error = lambda *details: None  # the client hangs up on an unwanted answer
    address = f"http://127.0.0.1:{server.server_port}"
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setitem(weights.SHA256, COMMIT, hashlib.sha256(FILE).hexdigest())
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def assert_fetches_vision():
    tensors = fetch_tensors(NAME, COMMIT, "vision.")
    assert "text.a" not in tensors
    for name in ("vision.a", "vision.b", "vision.c"):
        np.testing.assert_array_equal(tensors[name], TENSORS[name])


def test_weights_are_downloaded_once_and_their_size_is_said(hub, caplog):
    caplog.set_level("INFO", "cliptell")
    assert not weights_on_disk(NAME, COMMIT) and not hub.sent
    assert_fetches_vision()
    assert f"model.safetensors of {NAME}, once: 1 MB" in caplog.text
    hub.sent.clear()
    assert_fetches_vision()
    assert weights_on_disk(NAME, COMMIT) and not hub.sent


@pytest.mark.parametrize("status", [403, 404])
def test_a_failed_download_is_explained_and_tried_again(hub, status):
    hub.fault = status
    with pytest.raises(CliptellError, match=f"^{NAME}: .*{status}.*$"):
        fetch_tensors(NAME, COMMIT, "vision.")
    hub.fault = ""
    assert_fetches_vision()


def test_wrong_bytes_are_refused_and_deleting_them_cures_it(hub):
    hub.fault = "corrupts"
    with pytest.raises(InputError, match="wrong checksum: delete it") as refusal:
        fetch_tensors(NAME, COMMIT)
    os.unlink(refusal.value.path)  # noqa: PTH108
    hub.fault = ""
    assert_fetches_vision()


def test_offline_mode_is_respected(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for fetch in (fetch_tensors, fetch_file):
        with pytest.raises(CliptellError, match=f"^{NAME}: .* could not be downloaded: .*$"):
            fetch(NAME, COMMIT, "vision.")
    assert not hub.sent


def test_the_partial_downloads_of_the_first_release_still_work_offline(hub, monkeypatch):
    part = save({name: tensor for name, tensor in TENSORS.items() if "vision" in name})
    entry = cached(
        "weights", [NAME, COMMIT, "vision."], lambda at: (at / weights.WEIGHTS).write_bytes(part)
    )
    assert entry.parent.name == "68d97f419a670fe67631"  # as that release named it
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_fetches_vision()


def test_a_branch_is_looked_up_once(hub):
    assert identify(NAME, "main") == COMMIT
    hub.sent.clear()
    assert identify(NAME, None) == COMMIT
    assert not hub.sent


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


def test_a_checkpoint_in_shards_is_read_as_one(hub):
    places = {name: "one.safetensors" if "a" in name else "two.safetensors" for name in TENSORS}
    hub.files = {weights.WEIGHTS: None, weights.INDEX: json.dumps({"weight_map": places}).encode()}
    for shard in set(places.values()):
        hub.files[shard] = save({name: TENSORS[name] for name in places if places[name] == shard})
    assert_fetches_vision()
    hub.sent.clear()
    assert_fetches_vision()
    assert weights_on_disk(NAME, COMMIT) and not hub.sent


def test_a_blocked_xet_host_gets_the_way_round_it(hub, monkeypatch):
    def blocked(*arguments, **options):
        raise RuntimeError("CAS service error\nand much more")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", blocked)
    with pytest.raises(CliptellError, match=r"CAS service error; .*HF_HUB_DISABLE_XET=1$"):
        fetch_tensors(NAME, COMMIT)
