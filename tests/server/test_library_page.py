"""The page of a service that has an archive, in a real Chromium."""

import json
import zipfile

import av

from tests.fakes import caption_of
from tests.server.conftest import row_of
from tests.server.pages import (
    PHONE,
    colour_of,
    colour_on_screen,
    download,
    drop,
    expect,
    set_time,
    visit,
)
from tests.server.service import serving


def search(page, words):
    page.get_by_label("Search").fill(words)
    page.keyboard.press("Enter")
    expect(page.locator(".open").first).to_be_focused()


def captions_in(results):
    rows = map(json.loads, results.read_text().splitlines())
    return [segment["text"] for row in rows for segment in row["segments"]]


def test_search_play_correct_restart_find_and_export(page, results):
    with serving(results=results, api_key="sesame") as service:
        page.goto(service.url)
        page.locator("#key").fill("sesame")
        page.keyboard.press("Enter")
        expect(page.locator("#count")).to_have_text("6 moments")
        search(page, "blue")
        expect(page.locator(".caption")).to_have_text([caption_of("blue")])
        expect(page.locator(".open img")).to_have_js_property("naturalWidth", 64)
        assert colour_of(page.locator(".open img")) == "blue"

        page.locator(".open").click()
        assert colour_on_screen(page) == "blue"
        page.wait_for_function("() => document.querySelector('video').currentTime > 9.2")
        page.get_by_label("Caption", exact=True).fill("A calm sea.")
        page.keyboard.press("Enter")
        expect(page.locator("#saved")).to_have_text("Saved")
        assert "A calm sea." in captions_in(results)

    with serving(results=results, api_key="sesame", port=service.base_url.port):
        page.reload()
        expect(page.locator("#nothing")).to_be_visible()
        search(page, "sea")
        expect(page.locator(".caption")).to_have_text(["A calm sea."])
        page.keyboard.press("x")
        search(page, "green")
        page.locator(".moment", has_text="old.avi").get_by_role("checkbox").check()
        expect(page.locator("#selected")).to_have_text("2 selected")
        name, path = download(page, "Export")

    assert name == "selection-clips.zip"
    with zipfile.ZipFile(path) as bundle:
        texts = [bundle.read(n).decode().strip() for n in bundle.namelist() if n.endswith(".txt")]
        assert sorted(texts) == ["A calm sea.", caption_of("green")]
        for clip in (n for n in bundle.namelist() if n.endswith(".mp4")):
            with av.open(bundle.open(clip)) as container:
                assert len(list(container.decode(video=0))) == 15


def test_doubtful_captions_are_reviewed_by_keyboard_whatever_their_codec(page, results):
    with serving(results=results) as service:
        visit(page, service)
        text = page.get_by_label("Caption", exact=True)
        page.keyboard.press("r")
        expect(text).to_be_focused()
        expect(page.locator("#name")).to_have_text("old.avi")
        assert colour_on_screen(page) == "red"
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.type("A brick wall.\n")
        expect(text).to_have_value(caption_of("green"))
        page.keyboard.press("Enter")
        expect(text).to_have_value(caption_of("blue"))
        page.keyboard.press("PageDown")
        expect(text).to_have_value(caption_of("green"))
        assert colour_on_screen(page) == "green"
        expect(page.locator("#position")).to_have_text("0:06.0 / 0:06.0")

        expect(page.locator("[data-kind=reviewed]")).to_have_count(2)
        hits = service.get("/v1/search").json()
        reviewed = [hit["caption"] for hit in hits if hit["corrected"]]
        assert reviewed == [caption_of("green"), "A brick wall."]


def test_edits_outlive_a_moved_start_a_stopped_service_and_a_reload(page, results):
    with serving(results=results) as service:
        visit(page, service)
        search(page, "birthday")
        expect(page.locator(".open q")).to_have_text("Happy birthday!")
        page.locator(".open").click()
        page.get_by_role("checkbox").check()
        set_time(page, "Start", "9.4")
        expect(page.locator("#saved")).to_have_text("Saved")
        expect(page.locator("#selected-length")).to_have_text("0:02.6")
        page.get_by_label("Format").select_option("csv")
        assert ",9.4" in download(page, "Export")[1].read_text()

    page.get_by_label("Caption", exact=True).fill("A party.")
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("Not saved. The service cannot be reached.")
    with serving(results=results, port=service.base_url.port):
        page.get_by_label("End", exact=True).fill("11,5")
        page.reload()
        expect(page.locator("#cues .cue").last).to_contain_text("0:09.4 \u2013 0:11.5A party.")
        assert "A party." in captions_in(results)


def test_a_large_archive_is_paged_filtered_and_added_to_on_a_phone(page, results, red):
    with results.open("a") as file:
        file.write(json.dumps(row_of("gone/long.mp4", ["grey"] * 130, [0.5] * 130)) + "\n")
    page.set_viewport_size(PHONE)
    with serving(results=results) as service:
        visit(page, service)
        expect(page.locator(".moment")).to_have_count(60)
        page.locator(".moment").last.scroll_into_view_if_needed()
        expect(page.locator(".moment")).to_have_count(120)
        page.locator(".open").nth(70).click()
        expect(page.locator("#stage-note")).to_contain_text("moved, deleted or replaced")
        page.get_by_label("Close").click()

        page.get_by_label("Confidence", exact=True).select_option("Up to 30%")
        expect(page.locator("#count")).to_have_text("2 moments")
        page.get_by_label("Folder").select_option("old")
        expect(page.locator("#count")).to_have_text("1 moment")
        page.get_by_label("Length").select_option("10 s to a minute")
        expect(page.locator("#nothing")).to_be_visible()

        drop(page, red)
        page.get_by_role("button", name="Open", exact=True).click()
        assert colour_on_screen(page) == "red"
        assert len(captions_in(results)) == 137
