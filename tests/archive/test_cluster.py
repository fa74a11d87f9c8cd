"""A real Ray on loopback, started once."""

import inspect
import ipaddress
import os
import signal
import socket
import time
import tomllib
import uuid
from pathlib import Path

import psutil
import pytest

from cliptell.archive import cluster
from cliptell.cli.caption import Command
from cliptell.describers import loading
from tests.archive.command import read_jsonl
from tests.fakes import FakeDescriber, load_fake


class Witness(FakeDescriber):
    """Leaves a mark for each actor, and kills the first that reaches its second call."""

    def describe(self, clips, **options):
        Path(f"marks/actor-{os.getpid()}").touch()
        deadline = time.monotonic() + 90
        while len(list(Path("marks").glob("actor-*"))) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)  # On a busy machine one actor could otherwise do everything.
        if self.batches:
            try:
                Path("marks/killed").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
            except FileExistsError:
                pass
        return super().describe(clips, **options)


def load_witness(options):
    assert options.device == "cpu"
    Path(f"marks/load-{os.getpid()}-{uuid.uuid4().hex}").touch()
    return Witness(options.model_name, load_fake(options).fingerprint)


def test_the_private_parts_of_ray_that_are_patched_are_still_there():
    """If this fails, `local_ray` may contact cloud metadata services: read Ray's start-up code."""
    ray = pytest.importorskip("ray")
    from packaging.requirements import Requirement
    from ray._private import node, ray_constants, services

    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    allowed = Requirement(project["optional-dependencies"]["ray"][0]).specifier
    assert ray.__version__ in allowed and "99" not in allowed
    assert "self.start_api_server(" in inspect.getsource(node.Node.start_head_processes)
    assert inspect.getsource(node).count("services.start_api_server(") == 1
    assert "services.start_api_server(" in inspect.getsource(node.Node.start_api_server)
    assert hasattr(ray_constants, "ENABLE_RAY_CLUSTER")
    assert "ray_constants.ENABLE_RAY_CLUSTER" in inspect.getsource(services)


def test_two_workers_survive_a_kill_and_equal_a_local_run(cliptell, archive, monkeypatch):
    pytest.importorskip("pyarrow")
    archive(16)
    Path("clips/broken.mp4").write_text("not a video")
    Path("marks").mkdir()
    assert cliptell("caption", "clips", "-o", "local.jsonl").status == 1
    cliptell("caption", "clips/00.mp4", "clips/01.mp4", "-o", "ray.jsonl")

    seen = {}
    caption = cluster.RayEngine.caption_many

    def watched(engine, files, **request):
        results = caption(engine, files, **request)
        yield next(results)
        family = psutil.Process().children(recursive=True)
        seen["commands"] = " ".join(" ".join(p.cmdline()) for p in family if p.status() != "zombie")
        seen["hosts"] = {
            connection.laddr.ip
            for connection in psutil.net_connections("tcp")
            if connection.status == "LISTEN" and connection.pid in {p.pid for p in family}
        }
        yield from results

    monkeypatch.setattr(cluster.RayEngine, "caption_many", watched)
    monkeypatch.setattr(loading, "load_describer", load_witness)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    status, out, err = cliptell(
        "caption", "--ray", "clips", "-o", "ray.jsonl", "--workers", "2", "--threads", "1"
    )

    assert (status, out) == (1, "")
    assert "2 already done; 1 failed" in err
    assert read_jsonl("ray.jsonl") == read_jsonl("local.jsonl")
    marks = [path.name.split("-") for path in Path("marks").iterdir()]
    assert ["killed"] in marks
    assert sum(mark[0] == "actor" for mark in marks) >= 2
    loads = [mark[1] for mark in marks if mark[0] == "load"]
    assert len(loads) == len(set(loads))
    assert "dashboard.py" not in seen["commands"]
    assert seen["hosts"]
    for host in map(ipaddress.ip_address, seen["hosts"]):
        assert (getattr(host, "ipv4_mapped", None) or host).is_loopback


def test_an_address_where_nothing_answers(cliptell, archive):
    pytest.importorskip("pyarrow")
    archive(1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        status, _, err = cliptell("caption", "clips", "--ray", address)
    assert (status, err) == (1, f"error: no Ray answers at {address}: Connection refused\n")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("clips --ray", "clips --ray=local"),
        ("--ray a.mp4", "--ray=local a.mp4"),
        ("clips --ray -o r.csv", "clips --ray=local -o r.csv"),
        ("clips --ray auto", "clips --ray auto"),
        ("--ray head:6379 clips", "--ray head:6379 clips"),
        ("-- --ray", "-- --ray"),
    ],
)
def test_the_address_is_optional(monkeypatch, typed, meant):
    monkeypatch.setattr(Command.__base__, "parse_args", lambda self, context, words: words)
    assert Command("caption").parse_args(None, typed.split()) == meant.split()
