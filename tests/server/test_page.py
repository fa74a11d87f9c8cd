"""The page, in a real Chromium."""

import io
import json
import shutil
from dataclasses import replace

import pytest

from cliptell.annotations import read_annotations
from cliptell.describers.protocols import Description
from cliptell.results import Result, Word
from cliptell.storage import writers
from tests.clips import scene, write_video
from tests.fakes import FakeDescriber, caption_of
from tests.server.service import PATIENCE, GatedDescriber, serving, wait_until

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

MARKUP = '<img src=x onerror="document.title=1"> <b>&amp; {\\an8} --> é'
CAPTIONS = [caption_of("red"), caption_of("green"), "A black screen.", caption_of("blue")]


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if program is None:
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=1000 * PATIENCE)
    with playwright.sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic"]
        with driver.chromium.launch(executable_path=program, args=flags) as browser:
            yield browser


@pytest.fixture
def page(browser):
    """A page that must raise no error, and load from nowhere but its service."""
    with browser.new_context(reduced_motion="reduce") as context:
        page = context.new_page()
        page.set_default_timeout(1000 * PATIENCE)
        errors, urls = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda log: "Content Security" in log.text and errors.append(log.text))
        page.on("request", lambda request: urls.append(request.url))
        yield page
    assert errors == []
    assert all(url.startswith(("http://127.0.0.1:", "blob:", "data:")) for url in urls)


def visit(page, service):
    page.goto(service.url)
    expect(page.locator("#model")).to_have_text("model fake")


def choose(page, video, name=None):
    file = {"name": name or video.name, "mimeType": "", "buffer": video.read_bytes()}
    page.set_input_files("#file", file)


def download(page, button):
    with page.expect_download() as started:
        page.get_by_role("button", name=button).click()
    return started.value.suggested_filename, started.value.path().read_text(encoding="utf-8")


def position(page):
    return page.evaluate("document.querySelector('video').currentTime")


def test_upload_see_cues_seek_edit_and_download(page, service, shots, tmp_path):
    visit(page, service)
    dropped = page.evaluate_handle(
        """(bytes) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([Uint8Array.from(bytes)], "my.shots.mp4"));
            return transfer;
        }""",
        list(shots.read_bytes()),
    )
    page.dispatch_event("body", "drop", {"dataTransfer": dropped})
    expect(page.locator("#status")).to_have_text("4 cues · 0:12.0")
    expect(page.locator(".cue-text")).to_have_text(CAPTIONS)
    expect(page.locator(".shot img").first).to_have_js_property("naturalWidth", 64)
    expect(page.locator("video")).to_have_js_property("videoWidth", 64)

    page.locator(".shot").last.click()
    assert position(page) == pytest.approx(9, abs=0.01)
    page.locator(".cue").nth(1).click()
    assert position(page) == pytest.approx(3, abs=0.01)
    expect(page.locator(".playing .cue-text")).to_have_text(CAPTIONS[1])

    page.get_by_label("Caption", exact=True).fill(f"{MARKUP}\n\nand more")
    page.get_by_label("End").fill("2")
    page.keyboard.press("Tab")
    expect(page.locator("#time-error")).to_contain_text("ends after its start")
    page.get_by_label("End").fill("5.5")
    page.keyboard.press("Tab")
    edited = f"{MARKUP} and more"
    expect(page.locator(".edited .cue-text")).to_have_text(edited)
    on_screen = "[...document.querySelector('video').textTracks[0].cues][1].getCueAsHTML()"
    assert page.evaluate(f"{on_screen}.textContent") == edited

    result = Result.from_row(service.upload(shots, timeline=True).json())
    first, second, *rest = result.segments
    result = replace(result, segments=(first, replace(second, text=edited, end=5.5), *rest))
    for button, format in [("WebVTT", "vtt"), ("SRT", "srt")]:
        expected = io.StringIO()
        writers.write([result], expected, format)
        assert download(page, button) == (f"my.shots.{format}", expected.getvalue())

    name, text = download(page, "Annotations")
    assert list(json.loads(text.splitlines()[0])) == ["file", "start", "end", "caption"]
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert [(e.span, e.captions) for e in read_annotations(tmp_path / name)] == [
        ((0, 3), (CAPTIONS[0],)),
        ((3, 5.5), (edited,)),
        ((9, 12), (CAPTIONS[3],)),
    ]


def test_each_word_shows_its_frames_and_its_leaning(page, tmp_path):
    class Looking(FakeDescriber):
        def describe(self, clips, *, explain=False):
            words = (Word("A", (0.4, 0.3, 0.2, 0.1), 0.9), Word("cat", (0, 0, 0.25, 0.75), 0.2))
            return [Description("A cat.", words=words)]

    with serving(Looking()) as service:
        visit(page, service)
        choose(page, write_video(tmp_path / "a.mp4", scene(1, 80), rate=10))
        expect(page.locator("#leaning")).to_have_text("“cat” leaned 80% on video and 20% on syntax")
        expect(page.locator(".frame b")).to_have_text(["0%", "0%", "25%", "75%"])
        page.locator(".word").last.press("ArrowLeft")
        expect(page.locator("#leaning")).to_have_text("“A” leaned 10% on video and 90% on syntax")
        expect(page.locator(".frame b")).to_have_text(["40%", "30%", "20%", "10%"])
        page.locator(".frame").last.click()
        assert position(page) == pytest.approx(7, abs=0.5)


def test_markup_in_names_captions_and_errors_is_text(page, red, tmp_path):
    class Marked(FakeDescriber):
        def describe(self, clips, *, explain=False):
            (said,) = super().describe(clips, explain=explain)
            return [replace(said, text=MARKUP, words=(replace(said.words[0], text=MARKUP),))]

    name = f"{MARKUP}.mp4".replace("\\", "")
    (tmp_path / "notes").write_text("no video")
    with serving(Marked()) as service:
        visit(page, service)
        choose(page, tmp_path / "notes", name)
        expect(page.locator("#error")).to_contain_text(f"{name}: ")
        expect(page.get_by_role("button", name="Choose a video")).to_be_visible()
        choose(page, red, name)
        expect(page.locator("#name")).to_have_text(name)
        expect(page.locator(".cue-text, .word")).to_have_text([MARKUP, MARKUP])
        expect(page.locator("#error")).to_be_hidden()
        assert page.locator("img[src=x]").count() == 0


def test_an_unplayable_video_on_a_phone_by_keyboard(page, service, unplayable):
    page.set_viewport_size({"width": 340, "height": 700})
    with page.expect_file_chooser() as chooser:
        visit(page, service)
        page.get_by_role("button", name="Choose a video").press("Enter")
    chooser.value.set_files(unplayable)
    expect(page.locator("#status")).to_have_text("2 cues · 0:06.0")
    expect(page.locator("#still-picture")).to_be_visible()
    expect(page.locator(".shot img")).to_have_count(2)

    page.locator(".shot").first.focus()
    for key in ("Tab", "ArrowDown", "Enter", "ControlOrMeta+a"):
        page.keyboard.press(key)
    page.keyboard.type("Grass.\n")
    expect(page.locator(".cue").last).to_be_focused()
    expect(page.locator("#still-text")).to_have_text("Grass.")
    assert page.evaluate("document.documentElement.scrollWidth") == 340

    page.once("dialog", lambda dialog: dialog.dismiss())
    choose(page, unplayable, "another.avi")
    expect(page.locator(".cue-text")).to_have_text([CAPTIONS[0], "Grass."])
    page.get_by_role("button", name="Revert").click()
    expect(page.locator(".cue-text")).to_have_text(CAPTIONS[:2])


def test_a_key_a_limit_early_cues_and_stopping(page, many_shots, tmp_path):
    model = GatedDescriber()
    (tmp_path / "big.mp4").write_bytes(bytes(300_000))
    with serving(model, api_key="sesame", max_upload_mb=0.2) as service:
        service.headers["authorization"] = "Bearer sesame"
        visit(page, service)
        choose(page, tmp_path / "big.mp4")
        expect(page.locator("#error")).to_contain_text("big.mp4 is 0.3 MB")
        choose(page, many_shots)
        for key, error in [("wrong", "Enter the API key"), ("sesame", "did not accept")]:
            expect(page.locator("#error")).to_contain_text(error)
            page.locator("#key").fill(key)
            page.keyboard.press("Enter")

        model.permits.release()
        expect(page.locator(".cue")).to_have_count(3)
        expect(page.locator("#status")).to_have_text("Captioning, 33%")
        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#status")).to_have_text("Stopped after 3 cues")
        wait_until(lambda: service.held() == 0)
        assert download(page, "SRT")[1].count("-->") == 3


def test_the_reference_shows_every_route_and_object(page, service):
    spec = service.get("/openapi.json").json()
    routes = [
        method.upper() + path for path, methods in spec["paths"].items() for method in methods
    ]
    page.goto(f"{service.url}/docs")
    expect(page.locator("h3")).to_have_text([*routes, *spec["components"]["schemas"]])
