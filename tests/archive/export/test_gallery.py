import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from cliptell.archive.export import gallery
from cliptell.errors import UsageError
from tests.archive.export.rows import AWKWARD_NAME, CAPTIONS


def test_the_page_stands_alone_shows_text_as_text_and_filters(archive, tmp_path):
    program = next(
        filter(
            None, map(shutil.which, ["chromium-headless-shell", "chromium", "chromium-browser"])
        ),
        None,
    )
    if program is None:
        pytest.skip("chromium is not on PATH")
    archive.export(tmp_path / "page.html")
    with sync_playwright() as driver, driver.chromium.launch(executable_path=program) as browser:
        page, urls, complaints = browser.new_page(), [], []
        page.on("request", lambda request: urls.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((tmp_path / "page.html").as_uri())

        expect(page.locator("li p:first-of-type")).to_have_text(CAPTIONS)
        expect(page.locator("li").last).to_contain_text(AWKWARD_NAME)
        for picture in page.locator("img").all():
            expect(picture).to_have_js_property("naturalWidth", 96)
        for words, shown in [("DOG swims", [2]), ("wake", [1]), ("dog", [0, 2])]:
            page.get_by_label("Filter").fill(words)
            expect(page.locator("li:visible")).to_contain_text([CAPTIONS[n] for n in shown])
            expect(page.locator("output")).to_have_text(f"{len(shown)} of 4")
            assert page.locator("li:visible img").count() == len(shown)
    assert [url for url in urls if not url.startswith("data:")] == [urls[0]]
    assert not complaints


def test_too_many_segments_are_refused(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "MAX_SEGMENTS", 3)
    with pytest.raises(UsageError, match="at most 3 segments"):
        archive.export(tmp_path / "page.html")
