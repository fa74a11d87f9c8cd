"""Only headers vary here: every request goes to the test's own service."""

import pytest
from starlette.responses import Response
from starlette.testclient import TestClient

from cliptell.server.guard import Guard
from cliptell.server.settings import Settings
from tests.server.service import serving


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:8000"}, 200),
        ({"host": "[::1]:8000"}, 200),
        ({"host": "localhost:8000", "origin": "http://localhost:8000"}, 200),
        ({"host": "other.test:8000"}, 403),
        ({"host": "localhost.other.test"}, 403),
        ({"host": "127.0.0.1.other.test"}, 403),
        ({"host": "[broken"}, 403),
        ({"host": "localhost:8000", "origin": "http://other.test:8000"}, 403),
        ({"host": "localhost:8000", "origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_loopback_refuses_foreign_hosts_and_origins(service, red, headers, status):
    assert service.get("/", headers=headers).status_code == status
    assert service.upload(red, headers=headers).status_code == status


def test_a_key_guards_the_api_but_not_the_page(red):
    with serving(api_key="sesame", allowed_hosts=("Proxy.test",)) as service:
        for path in ("/", "/static/page.js", "/docs", "/openapi.json", "/health"):
            assert service.get(path).status_code == 200
        assert service.get("/openapi.json").json()["security"] == [{"key": []}]
        for path in ("/metrics", "/v1/jobs/0"):
            assert service.get(path).headers["www-authenticate"] == "Bearer"
        for wrong in ("", "Bearer", "Bearer sesam", "Basic sesame", b"Bearer s\xe9same"):
            assert service.upload(red, headers={"authorization": wrong}).status_code == 401
        proxied = {"host": "proxy.test", "origin": "https://proxy.test"}
        answer = service.upload(red, headers=proxied | {"authorization": "Bearer sesame"})
        assert answer.status_code == 200


def test_off_loopback_the_key_is_the_only_check():
    client = TestClient(Guard(Response(), Settings(host="0.0.0.0", api_key="sesame"), ("a", "b")))
    assert client.get("/metrics").status_code == 401
    assert client.get("/metrics", headers={"authorization": "Bearer sesame"}).status_code == 200
