import errno
import http.client
import json

import pytest

from cliptell.server.uploads import Upload, remove_orphans
from tests.server.service import PATIENCE, serving, wait_until

FORM = {"content-type": "multipart/form-data; boundary=b"}
FILE_PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.mp4"\r\n\r\n'


@pytest.fixture(scope="module")
def strict():
    with serving(max_upload_mb=0.1) as client:
        yield client


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("../../up.mp4", "up.mp4"),
        ('Ünï "cödé" 猫 <b>.mp4', 'Ünï "cödé" 猫 <b>.mp4'),
        ("no extension", "no extension"),
        ("folder/", "upload"),
        ("x" * 900 + ".mp4", "x" * 251 + ".mp4"),
    ],
)
def test_a_name_is_only_a_label(service, red, name, label):
    assert service.upload(red, name=name).json()["file"] == label


@pytest.mark.parametrize(
    ("request_", "status", "words"),
    [
        ({"json": {"file": "a.mp4"}}, 415, "multipart"),
        ({"files": {"file": (None, "a.mp4")}}, 422, "no path or URL is opened"),
        ({"files": {"video": ("a.mp4", b"x")}}, 422, "there is no file"),
        ({"files": [("file", ("a", b"x")), ("file", ("b", b"x"))]}, 422, "one file"),
        ({"files": {"file": b"x"}, "data": {"format": "doc"}}, 422, "'vtt'"),
        ({"files": {"file": b"x"}, "data": {"timeline": "maybe"}}, 422, "'timeline'"),
        ({"files": {"file": b"x"}, "data": {"url": "a"}}, 422, "the fields are file, timeline"),
        ({"files": {"file": b"x"}, "data": {"format": "a" * 70_000}}, 413, "other fields"),
        ({"headers": FORM, "content": FILE_PART + b"half"}, 400, "cut short"),
        ({"headers": FORM, "content": b"--b\r\nno header\r\n\r\n"}, 400, "malformed"),
        ({"headers": {"content-type": "multipart/form-data"}, "content": b"x"}, 400, "form"),
    ],
)
def test_a_wrong_request_is_explained(service, request_, status, words, uploads):
    answer = service.post("/v1/captions", **request_)
    assert answer.status_code == status
    assert words in answer.json()["error"]
    assert uploads() == []
    assert service.held() == 0


def test_the_limit_is_on_the_file_and_exact(strict, uploads):
    def status(size):
        return strict.post("/v1/captions", files={"file": bytes(size)}).status_code

    assert strict.get("/health").json()["max_upload_bytes"] == 100_000
    assert [status(100_000), status(100_001)] == [422, 413]
    assert uploads() == []


def test_an_upload_of_no_stated_length_is_cut_off(strict, uploads):
    body = iter([FILE_PART, *[bytes(50_000)] * 10])
    answer = strict.post("/v1/captions", headers=FORM, content=body)
    assert (answer.status_code, uploads()) == (413, [])
    assert "0.1 MB" in answer.json()["error"]


@pytest.mark.parametrize(
    ("headers", "body"),
    [({"content-length": str(10**12)}, None), ({"connection": "close"}, bytes(20_000_000))],
    ids=["before any of it is sent", "by a client that reads only after sending"],
)
def test_too_large_is_heard(strict, headers, body):
    connection = http.client.HTTPConnection(strict.base_url.host, strict.base_url.port, PATIENCE)
    connection.request("POST", "/v1/captions", body, FORM | headers)
    answer = connection.getresponse()
    assert answer.status == 413
    assert "limit" in json.load(answer)["error"]
    connection.close()


def test_leaving_mid_upload_frees_the_place_and_the_file(service, red, uploads):
    connection, _ = service.begin_upload(red, withhold=100)
    with connection:
        wait_until(uploads)
        assert service.held() == 1
    wait_until(lambda: service.held() == 0)
    assert uploads() == []


def test_a_stalled_upload_loses_its_place(red, uploads):
    with serving(upload_timeout=0.2) as service:
        connection, _ = service.begin_upload(red, withhold=100)
        with connection:
            assert connection.recv(12) == b"HTTP/1.1 408"
            assert (service.held(), uploads()) == (0, [])


def test_a_full_disk_is_reported(service, red, monkeypatch, uploads):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("cliptell.server.uploads.FormReader._store", full)
    answer = service.upload(red)
    assert (answer.status_code, uploads()) == (507, [])
    assert "No space left" in answer.json()["error"]


def test_only_a_dead_services_uploads_are_swept(uploads):
    live, dead = Upload("live.mp4"), Upload("dead.mp4")
    dead.stream.close()
    dead._lock.release()
    (dead.folder / ".lock").touch()
    other = live.folder.with_name("other.mp4")
    other.touch()
    remove_orphans()
    assert uploads() == [live.folder, other]
    live.remove()
