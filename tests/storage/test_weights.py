"""Downloads, against a stand-in for the Hub on the loopback interface."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save

from cliptell.errors import CliptellError, InputError
from cliptell.storage import weights
from cliptell.storage.hub import fetch_file, identify
from cliptell.storage.tensors import Tensors
from cliptell.storage.weights import fetch_tensors

NAME, COMMIT = "someone/model", "c" * 40
TENSORS = {
    name: np.random.default_rng(size).random((size, 64), np.float32)
    for name, size in {"text.a": 4000, "vision.a": 300, "vision.b": 200}.items()
} | {"vision.c": np.arange(6, dtype=np.float16)}
FILE = save(TENSORS)


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, span = self.server, self.headers["Range"]
        body = FILE if self.path.endswith(".safetensors") else b"{}"
        status, headers = 200, {"X-Repo-Commit": COMMIT, "ETag": f'"{len(body)}"'}
        if span and hub.fault != "ignores ranges":
            start, last = map(int, span.removeprefix("bytes=").split("-"))
            status, headers["Content-Range"] = 206, f"bytes {start}-{last}/{len(body)}"
            body = body[start : last + 1]
        if len(body) > 9000 and hub.fault in ("corrupts", "corrupts ranges" if span else None):
            body = body[:-1] + b"?"
        if isinstance(hub.fault, int):
            status, headers, body = hub.fault, {}, b"no"
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        body = body[:20_000] if hub.fault == "hangs up" else body
        hub.sent.append(len(body))
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *details):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.fault, server.sent = "", []
    server.handle_error = lambda *details: None  # the client hangs up on an unwanted answer
    address = f"http://127.0.0.1:{server.server_port}"
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    (tmp_path / "model.safetensors").write_bytes(FILE)
    digest = fetch_tensors(str(tmp_path), None, "vision.").digest()
    monkeypatch.setitem(weights.DIGESTS, (COMMIT, "vision."), digest)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def assert_fetches_vision():
    tensors = fetch_tensors(NAME, COMMIT, "vision.")
    assert "text.a" not in tensors
    for name in ("vision.a", "vision.b", "vision.c"):
        np.testing.assert_array_equal(tensors[name], TENSORS[name])


def test_only_the_tensors_needed_are_downloaded_and_only_once(hub):
    assert_fetches_vision()
    assert sum(hub.sent) < len(FILE) / 8
    hub.sent.clear()
    assert_fetches_vision()
    assert not hub.sent


@pytest.mark.parametrize("fault", ["ignores ranges", "corrupts ranges", "hangs up"])
def test_a_poor_server_still_delivers(hub, fault):
    hub.fault = fault
    assert_fetches_vision()


@pytest.mark.parametrize(("fault", "cause"), [(404, "404"), (503, "503"), ("corrupts", "checksum")])
def test_a_failed_download_is_explained_and_leaves_nothing(hub, cache, fault, cause):
    hub.fault = fault
    with pytest.raises(CliptellError, match=f"^{NAME}: .*{cause}.*$"):
        fetch_tensors(NAME, COMMIT, "vision.")
    assert not list(cache.rglob("*.safetensors"))
    hub.fault = ""
    assert_fetches_vision()


def test_offline_mode_is_respected(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for fetch in (fetch_tensors, fetch_file):
        with pytest.raises(CliptellError, match=f"^{NAME}: .* could not be downloaded: .*$"):
            fetch(NAME, COMMIT, "vision.")
    assert not hub.sent


def test_the_hubs_cache_is_used_unless_it_is_damaged(hub, caplog):
    path = fetch_file(NAME, COMMIT, "model.safetensors")
    hub.sent.clear()
    assert fetch_tensors(NAME, COMMIT, "vision.").path == path
    assert not hub.sent
    path.write_bytes(FILE[:-1] + b"?")
    assert_fetches_vision()
    assert "checksum" in caplog.text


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
        (b"", "no safetensors header"),
        (b"version https://git-lfs", "no safetensors header"),
        (save({"other": TENSORS["vision.c"]}), "lacks the tensor vision.a"),
        (save({"vision.a": np.arange(3)}), "does not hold"),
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
