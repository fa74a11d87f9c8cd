import subprocess
import sys
from typing import get_args

import pytest
from prometheus_client.parser import text_string_to_metric_families

from cliptell import __version__
from cliptell.server import schemas
from cliptell.storage import writers
from tests.fakes import FakeDescriber
from tests.server.service import PATIENCE, serving


def test_health(service):
    assert service.get("/health").json() == {
        "status": "ok",
        "version": __version__,
        "model": "fake",
        "max_upload_bytes": 1_000_000_000,
        "needs_key": False,
    }


def test_health_needs_no_key_and_so_names_no_folder(tmp_path):
    (folder := tmp_path / "my-model").mkdir()
    with serving(FakeDescriber(str(folder)), api_key="sesame") as service:
        assert service.get("/health").json()["model"] == "my-model"


def test_the_cookie_tells_nothing_of_the_key():
    values = set()
    for _ in range(2):
        with serving(api_key="sesame") as service:
            answer = service.post("/v1/session", headers={"Authorization": "Bearer sesame"})
            values.update(answer.cookies.values())
    assert len(values) == 2


def test_metrics_count_by_route_and_never_by_path(service, shots):
    series = [
        'cliptell_requests_total{route="/v1/captions",status="200"}',
        'cliptell_requests_total{route="/v1/jobs/{id}",status="404"}',
        'cliptell_videos_total{state="done"}',
        "cliptell_video_seconds_total",
    ]
    before = [service.metric(name) for name in series]
    service.upload(shots)
    service.get("/v1/jobs/unheard-of")
    service.get("/unheard-of")
    gains = [service.metric(name) - was for name, was in zip(series, before, strict=True)]
    assert gains == pytest.approx([1, 1, 1, 12])
    text = service.get("/metrics").text
    assert "unheard-of" not in text
    assert "cliptell_request_seconds" in {f.name for f in text_string_to_metric_families(text)}


@pytest.mark.parametrize(
    ("path", "status"),
    [("/static/%2e%2e/app.py", 404), ("/v1/captions", 405), ("/redoc", 404)],
)
def test_every_error_has_one_shape(service, path, status):
    answer = service.get(path)
    assert (answer.status_code, list(answer.json())) == (status, ["error"])


def test_pages_may_load_only_from_the_service(service):
    for path in ("/", "/docs"):
        assert "default-src 'self';" in service.get(path).headers["content-security-policy"]


def test_the_api_offers_every_format():
    assert {*get_args(schemas.Format)} == {*schemas.MEDIA_TYPES} == {"json", *writers.FORMATS}


def test_schemathesis_finds_no_fault(results, tmp_path):
    pytest.importorskip("schemathesis")
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"]
    options = f"--checks {checks} --max-examples 15 --seed 7 --suppress-health-check all"
    options += f" --request-timeout {PATIENCE}"
    with serving(source=results) as service:
        run = subprocess.run(
            [*command, "run", f"{service.url}/openapi.json", *options.split()],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert run.returncode == 0, run.stdout + run.stderr
