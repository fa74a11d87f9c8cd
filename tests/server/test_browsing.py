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
from tests.fakes import FakeDescriber, caption_of, write_colours
from tests.server.conftest import row_of, write_rows
from tests.server.service import serving, wait_until


def hit_of(service, words, **filters):
    return service.get("/v1/search", params={"q": words} | filters).json()[0]


def add(service, video, **fields):
    answer = service.upload(video, "/v1/videos", **fields)
    assert answer.status_code == 202, answer.text
    *_, (_, job) = service.events(answer.headers["location"])
    return job


def export(service, format, *hits, **options):
    selection = {"format": format, "moments": [hit["id"] for hit in hits]} | options
    path = "/v1/exports/" + service.post("/v1/exports", json=selection).json()["id"]
    wait_until(lambda: service.get(path).json()["state"] != "running")
    return path


def test_a_search_answers_as_the_command_does(library, results):
    command = [sys.executable, "-m", "cliptell", "search", "green scene", results, "--json"]
    printed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert library.get("/v1/search?q=green+scene").json() == printed
    page = library.get("/v1/moments?q=green+scene&offset=1&top=2").json()
    assert (page["total"], page["moments"]) == (len(printed), printed[1:3])


def test_a_correction_changes_what_it_names_unless_that_has_changed(library):
    path = f"/v1/moments/{hit_of(library, 'blue')['id']}"
    was = {"caption": caption_of("blue")}
    assert library.put(path, json={"caption": "Sea.", "was": was}).status_code == 200
    assert library.put(path, json={"caption": "Sky.", "was": was}).status_code == 409
    as_curl_labels_it = {"content-type": "application/x-www-form-urlencoded"}
    body = json.dumps({"end": 11, "was": {"end": 12}})
    saved = library.put(path, content=body, headers=as_curl_labels_it).json()
    assert (saved["caption"], saved["end"]) == ("Sea.", 11)


def test_removing_a_video_deletes_no_file_but_the_services_own_copy(library, results, red):
    own = results.parent / "added" / "own.mp4"
    job = add(library, red)
    write_colours(own, "purple")
    write_rows(results, row_of("added/own.mp4", ["purple"], [0.5]))
    for video in (job["video"], hit_of(library, "purple")["video"]):
        assert library.delete(f"/v1/videos/{video}").status_code == 204
        assert library.get(f"/v1/videos/{video}").status_code == 404
    assert list(own.parent.glob("*.mp4")) == [own]
    assert add(library, red)["state"] == "done"


def test_an_upload_of_a_missing_video_gets_its_corrections(library, results, red):
    job = add(library, red)
    (hit,) = library.get(f"/v1/videos/{job['video']}").json()["moments"]
    library.put(f"/v1/moments/{hit['id']}", json={"caption": "A wall."})
    (results.parent / job["stored_as"]).unlink()
    add(library, red, name="found.mp4")
    hits = library.get("/v1/search?folder=added").json()
    assert [(hit["file"], hit["caption"]) for hit in hits] == [("added/found.mp4", "A wall.")]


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
    with serving(source=results, api_key="sesame") as service:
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
        (b"{}", 422),
        (b'{"caption": 3}', 422),
        (b'{"caption": "\\ud800"}', 422),
        (b'{"start": NaN}', 422),
        (b'{"caption": "x", "start": 11, "end": 10}', 422),
        (b'{"caption": "%s"}' % (b"x" * 1_000_000), 413),
    ],
    ids=[
        "cut short",
        "empty",
        "not text",
        "half a character",
        "no number",
        "backwards",
        "too large",
    ],
)
def test_a_bad_correction_changes_nothing(library, results, body, status):
    before, path = results.read_bytes(), f"/v1/moments/{hit_of(library, 'blue')['id']}"
    for headers in ({}, {"content-type": "application/json"}):
        answer = library.put(path, content=body, headers=headers)
        assert (answer.status_code, list(answer.json())) == (status, ["error"])
    assert results.read_bytes() == before


@pytest.mark.parametrize(
    ("segment", "status"),
    [({"end": 1e9}, 422), ({"end": 1e8, "text": ""}, 201), ({"start": 1e8, "end": 0}, 201)],
)
def test_an_odd_import_is_refused_or_leaves_an_archive_that_opens(library, segment, status):
    body = {"file": "0", "segments": [{"start": 0, "end": 1, "text": "A dog."} | segment]}
    assert library.post("/v1/imports", json=body).status_code == status
    assert hit_of(library, "blue")["caption"] == caption_of("blue")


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

    with serving(load, results) as service:
        assert hit_of(service, "blue")["caption"] == caption_of("blue")
        assert loads == []
        assert "the download broke off" in add(service, red)["error"]
        assert not (results.parent / "added").exists()
        assert add(service, red)["state"] == "done"


def test_an_export_names_what_it_left_out_and_leaves_no_file_behind(results, uploads):
    with serving(source=results) as service:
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


def test_an_export_says_what_it_wrote_and_what_a_filter_dropped(library):
    hits = library.get("/v1/search?folder=new").json()
    report = library.get(export(library, "text", *hits, track="speech")).json()
    assert (report["file"], report["written"], report["unit"]) == ("shots.speech.txt", 1, "line")
    report = library.get(export(library, "csv", *hits, min_sharpness=0.1)).json()
    assert report["dropped"] == ["new/shots.mp4 at 00:00:06.000: its sharpness is 0"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_in_no_valid_encoding_is_listed_and_played(library, results, red):
    name = os.fsdecode(b"caf\xe9.mp4")
    (results.parent / name).write_bytes(red.read_bytes())
    with results.open("a") as file:
        file.write(json.dumps(row_of(name, ["purple"], [0.5])) + "\n")
    video = library.get(f"/v1/videos/{hit_of(library, 'purple')['video']}").json()
    assert video["playback"] == "original"
