"""Adding and removing videos, a served folder, and what an earlier cliptell kept in the browser."""

import shutil

import pytest

from tests.fakes import caption_of, write_colours
from tests.server.conftest import row_of, write_rows
from tests.server.pages import MARKUP, captions_in, rows_in
from tests.server.service import GatedDescriber, serving, wait_until

RED, GREEN, BLUE = map(caption_of, ["red", "green", "blue"])

# As the page filled it when the service had no archive.
_OLD_DATABASE = """async (videos, cues, files, drafts) => {
    localStorage.setItem("cliptell drafts local", JSON.stringify(drafts));
    files = files.map(([id, name, data]) => ({ id, file: new File([new Uint8Array(data)], name) }));
    const opening = indexedDB.open("cliptell", 1);
    opening.onupgradeneeded = () => {
        for (const [name, records] of Object.entries({ videos, cues, files })) {
            const store = opening.result.createObjectStore(name, { keyPath: "id" });
            records.forEach((record) => store.put(record));
        }
    };
    await new Promise((resolve) => (opening.onsuccess = resolve));
    opening.result.close();
}"""


def fill_old_database(page, service, red, shots):
    """One video with its file, and one that was too large to keep and was not all captioned."""

    def cue(video, number, text, **fields):
        times = {"start": 3 * number, "end": 3 * number + (1 if video == "a" else 3)}
        cue = {"id": f"{video}-{number}", "video": video, "text": text, "confidence": 0.5}
        return cue | times | {"blank": False, "original": times | {"text": RED}} | fields

    facts = {"warnings": [], "frame_rate": 5, "picture_start": 0}
    videos = [
        {"id": "a", "file": "trip/red.mp4", "added": 1, "duration": 1, "partial": False} | facts,
        {"id": "b", "file": shots.name, "added": 2, "duration": 12, "partial": True} | facts,
    ]
    cues = [cue("a", 0, "A wall.", corrected=True), cue("b", 0, RED), cue("b", 1, GREEN)]
    drafts = {"b-1": {"text": "Grass.", "start": 3, "end": 6}}
    page.tab.goto(f"{service.url}/docs")
    page.run(_OLD_DATABASE, videos, cues, [["a", red.name, list(red.read_bytes())]], drafts)


def stored(service):
    hits = service.get("/v1/search").json()
    return sorted((hit["file"], hit["start"], hit["caption"], hit["corrected"]) for hit in hits)


def test_the_page_says_where_it_keeps_videos_and_keeps_them_for_every_tab(new_page, tmp_path):
    video = write_colours(tmp_path / f"{MARKUP}.mp4".replace("\\", ""), "red")
    with serving() as service:
        page = new_page().visit(service)
        page.shows("#terms", str(service.results))
        page.shows("#welcome", "cliptell serve FOLDER")
        assert not service.results.parent.exists()
        page.choose(video)
        page.reads(".upload-name", video.name)
        page.reads(".caption, .row-text", RED, RED)
        page.correct("#caption", "A dog runs.")
        page.counts("img[src=x]", 0)
        assert (
            page.run("async () => localStorage.length + (await indexedDB.databases()).length") == 0
        )

        other = new_page().visit(service)
        other.search("running")
        other.reads(".caption", "A dog runs.")


def test_a_video_is_added_once_under_a_name_that_is_told_and_can_be_removed(page, red, tmp_path):
    (folder := tmp_path / "trip").mkdir()
    for name in ("a.mp4", "b.mp4", ".hidden.mp4", "notes.txt"):
        shutil.copy(red, folder / name)
    with serving() as service:
        page.visit(service).choose(folder)
        page.reads("#upload-summary", "Added 1 video, 1 not added")
        (file,) = (row["file"] for row in rows_in(service.results))
        assert sorted(page.texts(".upload-state")) == [
            f"Added as {file}",
            f"Already here as {file}",
        ]
        page.reads("#upload-list button", "Open", "Open")
        page.counts(".moment", 1)

        page.click("#clear-uploads")
        page.choose(write_colours(tmp_path / "c.mp4", "green"))
        page.reads(".upload-state", "Added as added/c.mp4")
        page.choose(write_colours(tmp_path / "other" / "c.mp4", "blue"))
        page.shows(".upload-state", "Added as added/c (2).mp4")
        page.choose(tmp_path / "c.mp4")
        page.shows(".upload-state", "Already here as added/c.mp4")
        page.click("#upload-list button", -1)
        page.reads("#caption", GREEN)

        page.click("#remove")
        page.reads(".caption", RED, BLUE)
        wait_until(lambda: not (service.results.parent / "added" / "c.mp4").exists())
        assert captions_in(service.results) == [RED, BLUE]


def test_dropped_files_and_folders_are_added_or_refused_aloud(page, red, shots, tmp_path):
    if page.tab.name != "chromium":
        pytest.skip("only Chromium can be made to take a drop")
    write_colours(tmp_path / "trip" / "day 1" / "a.mp4", "blue")
    (tmp_path / "bad.mp4").write_text("no video")
    (tmp_path / "big.mp4").write_bytes(bytes(300_000))
    with serving(max_upload_mb=0.2) as service:
        page.visit(service).drop(tmp_path / "trip", tmp_path / "bad.mp4", tmp_path / "big.mp4", red)
        page.reads("#upload-summary", "Added 2 videos, 2 not added")
        page.shows(".failed", "bad.mp4is a text file")
        page.shows(".failed", "It is 0.3 MB")
        page.pick("#folder", "added/trip/day 1")
        page.reads(".caption", BLUE)


def test_a_video_that_cannot_be_stored_is_not_called_added(page, library, results, red):
    (results.parent / "added").write_text("in the way")
    page.visit(library).choose(red)
    page.shows(".failed", "cannot be written")
    page.reads("#upload-summary", "Added 0 videos, 1 not added")


def test_work_goes_on_showing_after_a_reload_and_new_rows_appear(page, results, red, many_shots):
    model = GatedDescriber()
    with serving(model, results, queue_size=1) as service:
        page.visit(service).choose(red)
        page.shows(".upload-state", "Captioning")
        page.choose(many_shots)
        page.shows(".failed", "queue is full")
        page.click("#upload-list button", -1)
        page.shows(".upload-state", "Stopped")
        page.reload()
        page.reads(".upload-name, .upload-state", "red.mp4", "Captioning…")
        model.open()
        page.reads(".upload-state", "Added as added/red.mp4")
        page.counts(".moment", 7)

        write_rows(results, row_of("more/a.mp4", ["grey"], [0.5]))
        page.counts(".moment", 8)
        page.shows("#folder", "more")


def test_a_served_folder_shows_its_progress_and_then_its_videos(page, tmp_path, quick_scans):
    folder, model = tmp_path / "videos", GatedDescriber()
    write_colours(folder / "a.mp4", "red")
    with serving(model, folder) as service:
        page.visit(service).reads("#folder-work", "Captioning the folder: 0 of 1 file done")
        page.shows("#coming", str(service.results))
        model.open()
        page.reads(".caption, #coming", RED)
        (folder / "bad.mp4").write_text("no video")
        write_colours(folder / "day 2" / "b.mp4", "blue")
        page.reads(".caption", RED, BLUE)
        page.shows("#failures", "1 file could not be read")
        page.counts("#folder-work", 0)


def test_the_browsers_old_library_is_moved_once_with_its_corrections(new_page, red, shots):
    with serving() as service:
        page = new_page()
        fill_old_database(page, service, red, shots)
        page.visit(service)
        new_page().visit(service)
        page.shows("#upgrade", f"Moved 2 videos from this browser into {service.results}.")
        page.shows("#upgrade", "only the captions of 1")
        moved = [
            ("added/shots.mp4", 0, RED, False),
            ("added/shots.mp4", 3, "Grass.", True),
            ("added/trip/red.mp4", 0, "A wall.", True),
        ]
        assert stored(service) == moved
        assert (service.results.parent / "added/trip/red.mp4").read_bytes() == red.read_bytes()

        page.reload()
        page.counts(".flag", 2)
        page.choose(shots)
        page.reads(".upload-state", "Added as added/shots.mp4")
        page.counts(".flag, #upgrade", 0)
        rest = [
            ("added/shots.mp4", 6, "A black screen.", False),
            ("added/shots.mp4", 9, BLUE, False),
        ]
        assert stored(service) == sorted(moved + rest)


def test_the_old_library_goes_into_another_archive_only_when_asked(page, library, red, shots):
    fill_old_database(page, library, red, shots)
    page.visit(library).shows("#upgrade", "This browser holds 2 videos")
    assert len(stored(library)) == 6
    page.click("#move")
    page.shows("#upgrade", "Moved 2 videos")
    assert len(stored(library)) == 9
