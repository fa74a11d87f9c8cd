"""The page of a service that has no archive, in a real Chromium."""

import io
import json
import shutil
from dataclasses import replace

import av
import pytest

from cliptell.annotations import read_annotations
from cliptell.results import Result
from cliptell.storage import writers
from tests.fakes import FakeDescriber, caption_of
from tests.server.pages import (
    MARKUP,
    PHONE,
    choose,
    colour_of,
    colour_on_screen,
    download,
    drop,
    expect,
    set_time,
    visit,
)
from tests.server.service import GatedDescriber, serving, wait_until

CAPTIONS = [caption_of("red"), caption_of("green"), "A black screen.", caption_of("blue")]


def caption(page, service, video):
    visit(page, service)
    choose(page, video)
    expect(page.locator("#upload-summary")).to_have_text("Added 1 video")


def test_upload_see_cues_seek_edit_and_download(page, service, shots):
    caption(page, service, shots)
    expect(page.locator("#status")).to_have_text("4 cues · 0:12.0")
    expect(page.locator(".cue-text")).to_have_text(CAPTIONS)
    page.locator(".shot").last.click()
    assert colour_on_screen(page) == "blue"

    page.locator(".cue").nth(1).click()
    page.get_by_label("Caption", exact=True).fill(f"{MARKUP}\n\nand more")
    set_time(page, "End", "5.5")
    edited = f"{MARKUP} and more"
    expect(page.locator(".edited .cue-text")).to_have_text(edited)
    expect(page.locator("#subtitle")).to_have_text(edited)

    result = Result.from_row(service.upload(shots, timeline=True).json())
    first, second, *rest = result.segments
    result = replace(result, segments=(first, replace(second, text=edited, end=5.5), *rest))
    for button, format in [("WebVTT", "vtt"), ("SRT", "srt")]:
        expected = io.StringIO()
        writers.write([result], expected, format)
        name, path = download(page, button)
        assert (name, path.read_text("utf-8")) == (f"shots.{format}", expected.getvalue())

    def annotations():
        name, path = download(page, "Annotations")
        entries = read_annotations(path.rename(path.with_name(name)))
        return [(entry.span, *entry.captions) for entry in entries]

    assert annotations() == [((0, 3), CAPTIONS[0]), ((3, 5.5), edited), ((9, 12), CAPTIONS[3])]
    # A blank cue is left out only until someone works on it.
    page.locator(".cue").nth(2).click()
    set_time(page, "End", "8")
    assert ((6, 8), CAPTIONS[2]) in annotations()


def test_times_are_read_as_typed_refused_aloud_and_kept_through_a_reload(page, service, many_shots):
    caption(page, service, many_shots)
    cues, notice = page.locator(".cue"), page.locator("#notice")
    set_time(page, "Start", "1,5")
    expect(cues.first).to_contain_text("0:01.5 \u2013 0:03.0")
    set_time(page, "End", "1:23")
    expect(notice).to_contain_text("The video ends at 0:36.0")

    page.get_by_label("End", exact=True).fill("1")
    cues.nth(5).click()
    expect(page.get_by_label("Start", exact=True)).to_have_value("0:15.0")
    expect(notice).to_contain_text("ends after its start. The times of the cue at 0:01.5 were not")

    set_time(page, "Start", "0:04")
    expect(notice).to_contain_text("The cue at 0:04.0 now overlaps 4 other cues.")
    expect(cues.nth(2)).to_contain_text("0:04.0 \u2013 0:18.0")

    page.get_by_label("End", exact=True).fill("17")
    page.reload()
    expect(cues.nth(2)).to_contain_text("0:04.0 \u2013 0:17.0")
    page.get_by_role("button", name="Revert").click()
    expect(cues.nth(5)).to_contain_text("0:15.0 \u2013 0:18.0")
    cues.nth(1).click()
    assert colour_on_screen(page) == "green"

    # Dragging a shot moves the strip, and neither chooses the shot nor uploads its picture.
    box = page.locator(".shot").nth(3).bounding_box()
    mouse = page.context.new_cdp_session(page)
    for step, moved in [("Pressed", 0), ("Moved", 20), ("Moved", 150), ("Released", 150)]:
        place = {"x": box["x"] + 40 - moved, "y": box["y"] + 20, "button": "left", "clickCount": 1}
        mouse.send("Input.dispatchMouseEvent", {"type": f"mouse{step}", "buttons": 1} | place)
    expect(page.locator("#strip")).to_have_js_property("scrollLeft", 150)
    expect(cues.nth(1)).to_have_attribute("aria-current", "true")
    expect(page.locator("#uploads")).to_be_hidden()


def test_dropped_files_and_folders_are_all_added_and_searched(page, service, red, shots, tmp_path):
    (folder := tmp_path / "trip" / "day 1").mkdir(parents=True)
    for name in ("a.mp4", "b.mp4", ".hidden.mp4", "notes.txt"):
        shutil.copy(red, folder / name)
    (tmp_path / "bad.mp4").write_text("no video")
    caption(page, service, shots)
    drop(page, folder.parent, tmp_path / "bad.mp4", red)
    expect(page.locator("#upload-summary")).to_have_text("Added 4 videos, 1 not added")
    expect(page.locator("#upload-list .failed")).to_contain_text("bad.mp4is a text file")
    expect(page.locator(".cue-text")).to_have_text(CAPTIONS)
    expect(page.locator(".moment")).to_have_count(7)

    page.get_by_label("Search").fill("red")
    expect(page.locator(".moment")).to_have_count(4)
    page.get_by_label("Folder").select_option("trip/day 1")
    expect(page.locator(".moment")).to_have_count(2)
    page.get_by_role("button", name="Select all").click()
    rows = map(json.loads, download(page, "Export")[1].read_text().splitlines())
    assert sorted(row["file"] for row in rows) == ["trip/day 1/a.mp4", "trip/day 1/b.mp4"]


def delayed(video, path, seconds, with_sound):
    """A copy whose picture starts late on the file's clock. Any sound starts at 0."""
    with av.open(video) as source, av.open(path, "w") as target:
        picture = target.add_stream_from_template(source.streams.video[0])
        if with_sound:
            sound = target.add_stream("aac", rate=8000, layout="mono")
            silence = av.AudioFrame("fltp", "mono", 8000 * (12 + seconds))
            silence.planes[0].update(bytes(silence.planes[0].buffer_size))
            silence.sample_rate, silence.pts = 8000, 0
            target.mux(sound.encode(silence) + sound.encode())
        for packet in source.demux():
            if packet.size:
                shift = int(seconds / packet.time_base)
                packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                packet.stream = picture
                target.mux(packet)
    return path


@pytest.mark.parametrize(
    ("name", "seconds", "with_sound"), [("late.mp4", 4, True), ("clock.mkv", 5, False)]
)
def test_a_cue_plays_its_own_shot_and_stops_at_its_end(
    page, service, shots, tmp_path, name, seconds, with_sound
):
    caption(page, service, delayed(shots, tmp_path / name, seconds, with_sound))
    page.locator(".cue").nth(1).click()
    assert colour_on_screen(page) == "green"
    page.evaluate("document.querySelector('video').playbackRate = 4")
    expect(page.get_by_label("Play", exact=True)).to_have_attribute("aria-pressed", "false")
    expect(page.locator("#position")).to_contain_text("0:10.0 /" if with_sound else "0:06.0 /")
    assert colour_on_screen(page) == "green"

    # That was the shot's last frame, and there are five a second.
    page.keyboard.press(".")
    assert colour_on_screen(page) == "black"
    page.keyboard.type(",,o")
    assert colour_on_screen(page) == "green"
    expect(page.locator("#end")).to_have_value("0:09.6" if with_sound else "0:05.6")


def test_markup_in_names_captions_and_errors_is_text(page, red, tmp_path):
    class Marked(FakeDescriber):
        def describe(self, clips, **options):
            return [replace(said, text=MARKUP) for said in super().describe(clips, **options)]

    name = f"{MARKUP}.mp4".replace("\\", "")
    (tmp_path / "notes").write_text("no video")
    with serving(Marked()) as service:
        visit(page, service)
        choose(page, tmp_path / "notes", name)
        expect(page.locator(".failed .upload-name")).to_have_text(name)
        expect(page.get_by_role("button", name="Choose videos")).to_be_visible()
        choose(page, red, name)
        expect(page.locator("#name")).to_have_text(name)
        expect(page.locator(".cue-text, .caption")).to_have_text([MARKUP, MARKUP])
        assert page.locator("img[src=x]").count() == 0


def test_an_unplayable_video_is_edited_on_a_phone_with_its_stills_in_view(
    page, service, unplayable
):
    page.set_viewport_size(PHONE)
    caption(page, service, unplayable)
    page.locator(".open").last.click()
    expect(page.locator("#stage-note")).to_contain_text("cannot play")
    assert colour_of(page.locator("#still")) == "green"
    page.locator(".cue").first.click()
    for part in ("#stage", "#text", "#end"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    for key in ("ArrowDown", "Enter", "ControlOrMeta+a"):
        page.keyboard.press(key)
    page.keyboard.type("Grass.\n")
    expect(page.locator(".cue").last).to_be_focused()
    page.go_back()
    expect(page.locator("#panel")).to_be_hidden()
    expect(page.locator(".caption")).to_have_text([CAPTIONS[0], "Grass."])


def test_a_key_a_limit_a_full_queue_and_a_partial_download(page, many_shots, red, tmp_path):
    model = GatedDescriber()
    (tmp_path / "big.mp4").write_bytes(bytes(300_000))
    with serving(model, api_key="sesame", max_upload_mb=0.2, queue_size=1) as service:
        service.headers["authorization"] = "Bearer sesame"
        page.goto(service.url)
        page.locator("#key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.locator("#error")).to_have_text("The service did not accept that key.")
        page.locator("#key").fill("sesame")
        page.keyboard.press("Enter")
        expect(page.locator("#welcome")).to_be_visible()
        choose(page, tmp_path / "big.mp4")
        expect(page.locator(".failed")).to_contain_text("It is 0.3 MB")

        choose(page, many_shots)
        model.permits.release()
        expect(page.locator(".cue").first).to_be_visible()
        choose(page, red)
        expect(page.locator(".failed").last).to_contain_text("queue is full")
        page.get_by_role("button", name="Stop all").click()
        wait_until(lambda: service.held() == 0)

        name, path = download(page, "SRT")
        cues = page.locator(".cue").count()
        assert (name, path.read_text().count("-->")) == ("many.partial.srt", cues)
        assert 0 < cues < 12
        expect(page.locator("#notice")).to_contain_text("written so far")


def test_the_reference_shows_every_route_and_object(page, service):
    spec = service.get("/openapi.json").json()
    routes = [
        method.upper() + path for path, methods in spec["paths"].items() for method in methods
    ]
    page.goto(f"{service.url}/docs")
    expect(page.locator("h3")).to_have_text([*routes, *spec["components"]["schemas"]])
