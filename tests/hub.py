"""A stand-in for the Hugging Face Hub on the loopback interface, which knows every model."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

COMMIT = "c" * 40


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.sent.append(path)
        if "/revision/" in path:
            body = json.dumps({"id": "a/b", "sha": COMMIT}).encode()
        elif "/tree/" in path:
            listing = [
                {"type": "file", "path": name, "size": len(data), "oid": digest(data)}
                for name, data in hub.files.items()
            ]
            body = json.dumps(listing).encode()
        else:
            body = hub.files.get(path.partition(f"/{COMMIT}/")[2])
        status = hub.status or (404 if body is None else 200)
        body = body if status == 200 else b"no"
        self.send_response(status)
        if status == 401:
            self.send_header("X-Error-Code", "RepoNotFound")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{digest(body)}"')
        self.send_header("Content-Length", len(body))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *details):
        pass


class Hub(ThreadingHTTPServer):
    """Serves `files`, or answers everything with `status`, and lists the requests in `sent`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.status, self.sent = {}, None, []

    def serve(self, folder):
        files = (file for file in Path(folder).rglob("*") if file.is_file())
        self.files = {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}

    def handle_error(self, *details):
        """The client hangs up on an unwanted answer."""


def digest(data):
    return hashlib.sha1(data).hexdigest()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub() as server:
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
