"""The API of an archive."""

import io
import json
import os
import subprocess
import sys

import av
import pytest
from PIL import Image

from cliptell.errors import CliptellError
from cliptell.server.captioning import LazyModel
from tests.fakes import FakeDescriber, caption_of
from tests.server.conftest import row_of
from tests.server.service import serving, wait_until


@pytest.fixture
def library(results):
    with serving(results=results) as client:
        yield client


def hit_of(service, words, **filters):
    return service.get("/v1/search", params={"q": words} | filters).json()[0]


def add(service, video, **fields):
    answer = service.upload(video, "/v1/videos", **fields)
    assert answer.status_code == 202, answer.text
    *_, (_, job) = service.events(answer.headers["location"])
    return job


def export(service, format, *hits):
    selection = {"format": format, "moments": [hit["id"] for hit in hits]}
    path = "/v1/exports/" + service.post("/v1/exports", json=selection).json()["id"]
    wait_until(lambda: service.get(path).json()["state"] != "running")
    return path


def test_a_search_answers_as_the_command_does(library, results):
    command = [sys.executable, "-m", "cliptell", "search", "green scene", results, "--json"]
    printed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert library.get("/v1/search?q=green+scene").json() == printed
    page = library.get("/v1/moments?q=green+scene&offset=1&top=2").json()
    assert page == {"total": 6, "moments": printed[1:3]}


def test_a_service_without_an_archive_says_how_to_get_one(service):
    answer = service.get("/v1/search?q=dog")
    assert answer.status_code == 404
    assert "cliptell serve RESULTS" in answer.json()["error"]


def test_media_come_by_id_as_files_frames_and_pieces(library, shots):
    video = f"/v1/videos/{hit_of(library, 'blue')['video']}"
    part = library.get(f"{video}/media", headers={"Range": "bytes=4-99"})
    assert (part.status_code, part.content) == (206, shots.read_bytes()[4:100])
    for at, channel in [(2.9, 0), (3, 1), (500, 2)]:
        picture = Image.open(io.BytesIO(library.get(f"{video}/thumbnail?at={at}").content))
        colour = picture.resize((1, 1)).getpixel((0, 0))
        assert colour.index(max(colour)) == channel
    with av.open(io.BytesIO(library.get(f"{video}/preview?start=2&end=4").content)) as piece:
        means = [frame.to_ndarray(format="rgb24").mean((0, 1)) for frame in piece.decode()]
    assert [mean.argmax() for mean in means] == [0] * 5 + [1] * 5
    assert library.get(f"{video}/preview?start=0&end=31").status_code == 422


def test_only_the_archives_own_media_is_served(library, results):
    (results.parent / "diary.mp4").write_text("private")
    with results.open("a") as file:
        file.write(json.dumps(row_of("diary.mp4", ["purple"], [0.5])) + "\n")
    named = library.get(f"/v1/videos/{hit_of(library, 'purple')['video']}/media")
    assert (named.status_code, "private" in named.text) == (422, False)
    for path in ("results.jsonl", "new%2Fshots.mp4", "0" * 16):
        assert library.get(f"/v1/videos/{path}/media").status_code == 404


def test_the_cookie_opens_pictures_and_nothing_else(results):
    with serving(results=results, api_key="sesame") as service:
        key = {"Authorization": "Bearer sesame"}
        (hit,) = service.get("/v1/search?q=blue", headers=key).json()
        file = f"/v1/videos/{hit['video']}/media"
        assert service.post("/v1/session").status_code == service.get(file).status_code == 401
        assert "sesame" not in service.post("/v1/session", headers=key).headers["set-cookie"]
        assert service.get(file).status_code == 200
        assert service.get("/v1/search").status_code == 401
        assert service.put(f"/v1/moments/{hit['id']}", json={"caption": ""}).status_code == 401


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 422),
        (b'{"caption": 3}', 422),
        (b'{"caption": "x", "start": 11, "end": 10}', 422),
        (b'{"caption": "%s"}' % (b"x" * 1_000_000), 413),
    ],
    ids=["cut short", "not text", "backwards", "too large"],
)
def test_a_bad_correction_changes_nothing(library, results, body, status):
    before = results.read_bytes()
    answer = library.put(f"/v1/moments/{hit_of(library, 'blue')['id']}", content=body)
    assert (answer.status_code, list(answer.json())) == (status, ["error"])
    assert results.read_bytes() == before


def test_added_videos_stay_in_their_folder_and_replace_nothing(library, results, red, many_shots):
    before = results.read_text()
    assert add(library, red, name="con.mp4", folder="../../a:b")["state"] == "done"
    job = add(library, many_shots, name="con.mp4", folder="../../a:b")
    added = sorted((results.parent / "added").rglob("*.mp4"))
    assert [path.relative_to(results.parent).as_posix() for path in added] == [
        "added/__/__/a_b/_con (2).mp4",
        "added/__/__/a_b/_con.mp4",
    ]
    assert added[1].read_bytes() == red.read_bytes()
    assert results.read_text().startswith(before)
    assert len(library.get(f"/v1/videos/{job['video']}").json()["moments"]) == 12
    assert library.upload(red, "/v1/videos").status_code == 409


def test_the_model_is_loaded_for_the_first_upload_and_a_failure_is_tried_again(results, red):
    loads = []

    def load():
        loads.append(FakeDescriber())
        if len(loads) == 1:
            raise CliptellError("the download broke off")
        return loads[-1]

    with serving(LazyModel("fake", load), results) as service:
        assert hit_of(service, "blue")["caption"] == caption_of("blue")
        assert loads == []
        assert "the download broke off" in add(service, red)["error"]
        assert not (results.parent / "added").exists()
        assert add(service, red)["state"] == "done"


def test_an_export_names_what_it_left_out_and_leaves_no_file_behind(results, uploads):
    with serving(results=results) as service:
        hits = hit_of(service, "blue"), hit_of(service, "red", folder="old")
        (results.parent / "old" / "old.avi").unlink()
        path = export(service, "clips", *hits)
        assert service.get(path).json()["failures"] == ["old.avi: no such file"]
        assert service.get(f"{path}/file").content.startswith(b"PK")
        assert service.delete(path).status_code == 204
        assert service.get(f"{path}/file").status_code == 404
        assert "no such file" in service.get(export(service, "clips", hits[1])).json()["error"]
        export(service, "csv", *hits)
    assert uploads() == []


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_in_no_valid_encoding_is_listed_and_played(library, results, red):
    name = os.fsdecode(b"caf\xe9.mp4")
    (results.parent / name).write_bytes(red.read_bytes())
    with results.open("a") as file:
        file.write(json.dumps(row_of(name, ["purple"], [0.5])) + "\n")
    video = library.get(f"/v1/videos/{hit_of(library, 'purple')['video']}").json()
    assert video["playback"] == "original"
