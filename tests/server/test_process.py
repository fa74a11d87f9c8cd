"""The command: its refusals, its signals, and its captions."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from cliptell.errors import CliptellError, UsageError
from cliptell.server.captioning import SharedModel
from cliptell.server.library import Library
from cliptell.server.process import Server
from cliptell.server.settings import Settings
from tests.fakes import caption_of
from tests.server.service import PATIENCE, Client, wait_until

# The real command, with a model that waits for a line on standard input at each call.
GATED = """
import os
import cliptell.cli, cliptell.describers.loading
from tests.fakes import FakeDescriber

class Gated(FakeDescriber):
    def describe(self, clips, **options):
        os.read(0, 1)
        return super().describe(clips, **options)

cliptell.describers.loading.load_describer = lambda options: Gated()
cliptell.cli.main()
"""


@contextmanager
def command(*program):
    temporary = tempfile.gettempdir()
    with subprocess.Popen(
        [sys.executable, *program, "--port", "0"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": temporary, "XDG_DATA_HOME": temporary, "CLIPTELL_API_KEY": ""},
    ) as process:
        try:
            said = ""
            while not (url := re.search(r"Serving .* at (http://127\.0\.0\.1:\d+)", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            with Client(url[1]) as service:
                yield process, service
        finally:
            process.kill()


def test_sigterm_finishes_the_work_in_flight(red, uploads):
    with command("-c", GATED, "serve") as (process, service):
        job = service.start(red)
        connection, rest = service.begin_upload(red, withhold=100)
        wait_until(lambda: service.held() == 2)
        process.send_signal(signal.SIGTERM)
        wait_until(lambda: service.get("/health").status_code == 503)
        assert service.upload(red).status_code == 503

        events = service.events(job)
        next(events)
        process.stdin.close()
        with connection:
            connection.sendall(rest)
            assert caption_of("red").encode() in connection.makefile("rb").read()
        *_, (_, report) = events
        assert report["result"]["caption"] == caption_of("red")
        assert process.wait(PATIENCE) == 0
        assert "Traceback" not in process.stderr.read()
    assert uploads() == []


def test_a_second_signal_drops_it(red, uploads):
    with command("-c", GATED, "serve") as (process, service):
        service.start(red)
        connection, _ = service.begin_upload(red, withhold=100)
        with connection:
            wait_until(lambda: len(uploads()) == 2)
            process.send_signal(signal.SIGINT)
            assert "Finishing the videos in flight (2)" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            wait_until(lambda: uploads() == [])
        process.stdin.close()
        assert process.wait(PATIENCE) == 0
        assert process.stderr.read() == ""


def start(settings):
    Server(SharedModel(lambda: pytest.fail("the model was loaded")), settings, Library(None), None)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (Settings(host="0.0.0.0"), "needs an API key"),
        (Settings(host="0.0.0.0", api_key=""), "needs an API key"),
        (Settings(host="a..b"), "not a known name"),
        (Settings(max_upload_mb=0), "above 0"),
        (Settings(api_key="two words"), "without spaces"),
    ],
)
def test_wrong_settings_are_refused_before_the_model_loads(settings, words):
    with pytest.raises(UsageError, match=words):
        start(settings)


def test_a_taken_port_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(CliptellError, match=f"cannot listen on 127.0.0.1 port {port}"):
            start(Settings(port=port))


@pytest.mark.hub
def test_the_service_and_the_command_line_agree(shots):
    options = ["--profile", "fast"]
    caption = [sys.executable, "-m", "cliptell", "caption", shots.name, "--format", "jsonl"]
    row = subprocess.run([*caption, *options], cwd=shots.parent, capture_output=True, check=True)
    with command("-m", "cliptell", "serve", *options) as (_, service):
        assert service.upload(shots).json() == json.loads(row.stdout)


def test_an_archive_is_served_under_its_own_model_and_stops_with_a_video_paused(results, uploads):
    results.write_text(results.read_text().replace('"fake"', '"vadd"'))
    with (results.parent / "new" / "shots.mp4").open("ab") as video:
        video.write(bytes(30_000_000))  # More than the sockets hold.
    with command("-m", "cliptell", "serve", str(results)) as (process, service):
        assert service.get("/health").json()["model"] == "vadd"
        (hit,) = service.get("/v1/search?q=blue").json()
        with service.stream("GET", f"/v1/videos/{hit['video']}/media") as paused:
            assert paused.status_code == 200
            process.send_signal(signal.SIGTERM)
            assert process.wait(PATIENCE) == 0
        assert "timeout" not in process.stderr.read()
    assert uploads() == []
