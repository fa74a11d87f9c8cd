"""A real service on a free loopback port, and the means to hold it still."""

import json
import socket
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import httpx

from cliptell.archive.options import RunOptions
from cliptell.describers.options import ModelOptions
from cliptell.server.captioning import SharedModel
from cliptell.server.folder import FolderWatcher
from cliptell.server.library import Library
from cliptell.server.process import Server
from cliptell.server.settings import Settings
from tests.fakes import FakeDescriber

PATIENCE = 120  # seconds; only ever waited out by a failing test
_TEMPORARY = tempfile.gettempdir()  # Not the one that a test watches.


@dataclass
class GatedDescriber(FakeDescriber):
    """Answers one call for each release of `permits`."""

    permits: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(0))
    calls: int = 0

    def describe(self, clips, **options):
        self.calls += 1
        assert self.permits.acquire(timeout=PATIENCE)
        return super().describe(clips, **options)

    def open(self):
        self.permits.release(1000)


class Client(httpx.Client):
    def __init__(self, url):
        # Plain HTTP on loopback needs neither the environment's proxy nor its certificates.
        super().__init__(base_url=url, timeout=PATIENCE, trust_env=False, verify=False)
        self.url = url

    def upload(self, video, route="/v1/captions", *, name=None, headers=None, **fields):
        files = {"file": (name or video.name, video.read_bytes())}
        return self.post(route, files=files, data=fields, headers=headers)

    def start(self, video, **fields):
        """Create a job and return its address."""
        answer = self.upload(video, "/v1/jobs", **fields)
        assert answer.status_code == 202, answer.text
        return answer.headers["location"]

    def events(self, job, **headers):
        """Each event's name and data, as it arrives."""
        with self.stream("GET", f"{job}/events", headers=headers) as answer:
            for line in answer.iter_lines():
                if line.startswith("event: "):
                    name = line.removeprefix("event: ")
                elif line.startswith("data: "):
                    yield name, json.loads(line.removeprefix("data: "))

    def metric(self, series):
        values = dict(line.rsplit(" ", 1) for line in self.get("/metrics").text.splitlines())
        return float(values.get(series, 0))

    def held(self):
        return self.metric("cliptell_queue_held")

    def begin_upload(self, video, *, withhold=0):
        """A socket that has sent an upload, but for its last `withhold` bytes; and those."""
        files = {"file": (video.name, video.read_bytes())}
        request = self.build_request("POST", "/v1/captions", files=files)
        head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        whole = f"POST /v1/captions HTTP/1.1\r\n{head}\r\n".encode() + request.read()
        connection = socket.create_connection((self.base_url.host, self.base_url.port), PATIENCE)
        connection.sendall(whole[: len(whole) - withhold])
        return connection, whole[len(whole) - withhold :]


@contextmanager
def serving(describer=None, source=None, port=0, **settings):
    """Without a `source`, the user's data folder is a new one. `describer` may be a loader."""
    settings = Settings(port=port, **settings)
    describer = describer or FakeDescriber()
    model = (
        SharedModel(describer, "fake") if callable(describer) else SharedModel(lambda: describer)
    )
    with tempfile.TemporaryDirectory(dir=_TEMPORARY) as home:
        with mock.patch("platformdirs.user_data_path", return_value=Path(home, "cliptell")):
            library = Library(source)
        options = RunOptions(()), ModelOptions(model.name)
        watcher = library.folder and FolderWatcher(library, *options, model)
        server = Server(model, settings, library, watcher)
        thread = threading.Thread(target=server.run_until_stopped)
        thread.start()
        try:
            wait_until(lambda: server.started)
            with Client(server.url) as client:
                client.results = library.results
                yield client
        finally:
            server.should_exit = True
            if isinstance(describer, GatedDescriber):
                describer.open()
            thread.join()


def wait_until(condition):
    began = time.monotonic()
    while not condition():
        waited = time.monotonic() - began
        assert waited < PATIENCE, "it never happened"
        time.sleep(0.02 + waited / 10)
