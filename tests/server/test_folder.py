"""`cliptell serve FOLDER`, and which archive a service opens."""

import os

import pytest

from cliptell.archive.index import index_path
from cliptell.errors import CliptellError, InputError, UsageError
from cliptell.server.library import Library
from tests.fakes import FakeDescriber, caption_of, write_colours
from tests.server.pages import rows_in
from tests.server.service import serving, wait_until

pytestmark = pytest.mark.usefixtures("quick_scans")


def found(service):
    return {hit["file"]: hit for hit in service.get("/v1/search").json()}


def settle(service):
    """Wait until the folder has been gone through."""

    def is_idle():
        status = service.get("/v1/status").json()
        work = status["folder"]
        return not status["revision"].endswith("-0") and not work["arriving"] + work["total"]

    wait_until(is_idle)


def test_a_folder_is_captioned_followed_and_opened_again_without_the_model(tmp_path):
    folder = tmp_path / "videos"
    write_colours(folder / "a" / "red.mp4", "red")
    write_colours(folder / "green.mp4", "green")
    with serving(source=folder) as service:
        wait_until(lambda: len(found(service)) == 2)
        hits = found(service)
        service.put(f"/v1/moments/{hits['a/red.mp4']['id']}", json={"caption": "A wall."})
        assert service.delete(f"/v1/videos/{hits['green.mp4']['video']}").status_code == 204
        (folder / "a").rename(folder / "b")
        write_colours(folder / "blue.mp4", "blue")
        wait_until(lambda: found(service).keys() == {"b/red.mp4", "blue.mp4"})
    captions = {row["file"]: row["caption"] for row in rows_in(folder / "results.jsonl")}
    assert captions == {"b/red.mp4": "A wall.", "blue.mp4": caption_of("blue")}
    assert (folder / "green.mp4").exists()

    loads = []
    with serving(lambda: loads.append(1) or FakeDescriber(), folder) as service:
        settle(service)
        assert (found(service).keys(), loads) == (captions.keys(), [])


def test_a_file_is_left_alone_while_it_grows(tmp_path, red, monkeypatch):
    monkeypatch.setattr("cliptell.server.folder._SETTLE_SECONDS", 1000)
    (folder := tmp_path / "videos").mkdir()
    (folder / "a.mp4").write_bytes(red.read_bytes()[:500])
    with serving(source=folder) as service:
        wait_until(lambda: service.get("/v1/status").json()["folder"]["arriving"])
        assert rows_in(folder / "results.jsonl") == []

        # A copy that stalls for long is taken for whole, and is put right when it goes on.
        monkeypatch.setattr("cliptell.server.folder._SETTLE_SECONDS", 0.1)
        wait_until(lambda: service.get("/v1/status").json()["folder"]["failures"])
        (folder / "a.mp4").write_bytes(red.read_bytes())
        wait_until(lambda: found(service))
        assert service.get("/v1/status").json()["folder"]["failures"] == []
    assert [row["caption"] for row in rows_in(folder / "results.jsonl")] == [caption_of("red")]


def test_captioning_pauses_aloud_and_is_tried_again(tmp_path, monkeypatch):
    monkeypatch.setattr("cliptell.server.folder._RETRY_SECONDS", 0.1)
    write_colours(tmp_path / "videos" / "a.mp4", "red")
    broken = [CliptellError("the download broke off")]

    def load():
        if broken:
            raise broken[0]
        return FakeDescriber()

    with serving(load, tmp_path / "videos") as service:
        wait_until(lambda: service.get("/v1/status").json()["folder"]["error"] == str(broken[0]))
        broken.clear()
        wait_until(lambda: found(service))


def test_a_folders_archive_is_the_one_that_it_has(tmp_path, monkeypatch):
    def archive():
        return Library(folder).results

    (folder := tmp_path / "videos").mkdir()
    (folder / "expenses.csv").touch()
    assert archive() == folder / "results.jsonl"
    with monkeypatch.context() as read_only:
        read_only.setattr(os, "access", lambda path, mode: False)
        read_only.setattr("platformdirs.user_data_path", lambda *_, **__: tmp_path / "data")
        assert archive().is_relative_to(tmp_path / "data")

    (folder / "family.csv").touch()
    index_path(folder / "family.csv").touch()
    assert archive() == folder / "family.csv"
    index_path(folder / "expenses.csv").touch()
    with pytest.raises(UsageError, match="several archives"):
        archive()


def test_a_new_results_file_is_started_but_a_mistyped_folder_is_not(tmp_path, red):
    with serving(source=tmp_path / "new.csv") as service:
        *_, (_, job) = service.events(service.upload(red, "/v1/videos").headers["location"])
    assert job["stored_as"] in (tmp_path / "new.csv").read_text()
    with pytest.raises(InputError, match="no such file or folder"):
        Library(tmp_path / "Vidoes")


def test_captions_and_jobs_keep_nothing(red):
    with serving() as service:
        assert service.upload(red).status_code == 200
        list(service.events(service.start(red)))
        assert service.get("/v1/search?q=red").json() == service.get("/v1/folders").json() == []
        assert service.get("/v1/videos/any").status_code == 404
        assert not service.results.parent.exists()
