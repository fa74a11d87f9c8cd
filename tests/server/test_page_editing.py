"""Corrections, drafts and reviews, in real browsers."""

import json

from tests.fakes import caption_of
from tests.server.conftest import row_of, write_rows
from tests.server.pages import MARKUP, captions_in, rows_in
from tests.server.service import serving

RED, GREEN, BLACK, BLUE = map(caption_of, ["red", "green", "black", "blue"])


def second_segment(results):
    segment = rows_in(results)[0]["segments"][1]
    return segment["text"], segment["start"], segment["end"]


def reviewed(service):
    return [hit["caption"] for hit in service.get("/v1/search").json() if hit["corrected"]]


def test_two_tabs_keep_each_others_changes_and_ask_about_a_conflict(new_page, library, results):
    one, two = (new_page().visit(library) for _ in range(2))
    for page in (one, two):
        page.pause_news()
        page.open(1)
    one.correct("#caption", "Grass.")
    two.correct("#end", "5.5")
    assert second_segment(results) == ("Grass.", 3, 5.5)
    two.reads("#caption", "Grass.")

    two.correct("#caption", "A lawn.")
    one.fill("#caption", "A meadow.", "Enter")
    one.shows("#unsaved", "“A meadow.” (shots.mp4 at 0:03.0). Someone has changed it to “A lawn.”")
    one.reads("#saved", "Not saved")
    assert second_segment(results) == ("A lawn.", 3, 5.5)
    one.click("#unsaved button")  # Keep mine
    one.reads("#unsaved, #saved", "")
    assert second_segment(results) == ("A meadow.", 3, 5.5)

    # A new start gives the moment a new id, which the other tab finds.
    one.correct("#start", "3.5")
    two.correct("#end", "5")
    assert second_segment(results) == ("A meadow.", 3.5, 5)


def test_a_tab_shows_anothers_change_and_keeps_what_is_being_typed(page, library, results):
    page.visit(library).open(1)
    page.fill("#caption", "Gra")
    hit = library.get("/v1/search").json()[1]
    library.put(f"/v1/moments/{hit['id']}", json={"start": 3.5})
    page.reads("#start", "0:03.5")
    page.type("ss.\n")
    page.reads("#saved", "Saved")
    assert second_segment(results) == ("Grass.", 3.5, 6)


def test_a_refused_draft_stays_until_it_is_discarded(page, library, results):
    page.visit(library).open(1)
    (results.parent / "new").rename(results.parent / "renamed")
    results.write_text(results.read_text().replace("new/", "renamed/"))
    page.fill("#caption", "Grass.", "Enter")
    page.shows("#unsaved", "“Grass.” (shots.mp4 at 0:03.0). That moment is no longer")
    page.click("#unsaved button")  # Try again
    page.reads("#saved", "Not saved")
    page.reload()
    page.shows("#unsaved", "“Grass.”")
    page.click("#unsaved button", 1)
    page.reload()
    page.counts(".moment", 6)
    page.counts("#unsaved", 0)
    assert "Grass." not in captions_in(results)


def test_drafts_outlive_a_stopped_service_and_a_reload(new_page, results):
    with serving(source=results) as service:
        one, two = (new_page().visit(service) for _ in range(2))
        one.open(1)
        two.open(3)
    for page, text in [(two, "A party."), (one, MARKUP)]:
        page.fill("#caption", text, "Enter")
        page.shows("#unsaved", f"“{text}”")
        page.shows("#unsaved", "The service cannot be reached.")
    with serving(source=results, port=service.base_url.port):
        one.fill("#end", "5,5")
        one.reload()
        one.shows("#moments .row", f"0:03.0 \u2013 0:05.5{MARKUP}")
        assert captions_in(results)[:4] == [RED, MARKUP, BLACK, "A party."]
        one.counts("img[src=x], #unsaved", 0)


def test_an_edit_that_the_old_page_left_unsaved_is_saved(page, library, results):
    archive, hit = (
        library.post("/v1/session").json()["archive"],
        library.get("/v1/search").json()[1],
    )
    drafts = json.dumps({hit["id"]: {"text": "Grass.", "start": 3, "end": 5}})
    page.visit(library)
    page.run("(k, v) => localStorage.setItem(k, v)", f"cliptell drafts {archive['id']}", drafts)
    page.reload()
    page.shows(".caption", "Grass.")
    assert second_segment(results) == ("Grass.", 3, 5)
    assert page.run("() => localStorage.length") == 0


def test_times_are_read_as_typed_and_warned_of_and_can_be_reverted(page, library):
    page.visit(library).open(1)
    page.correct("#end", "7,5")
    page.reads("#notice-text", "The moment at 0:03.0 now overlaps 1 other.")
    page.fill("#end", "1:23", "Tab")
    page.shows("#notice", "The video ends at 0:12.0. The moment at 0:03.0 keeps its times.")
    page.correct("#end", "5")
    page.counts("#notice", 0)
    page.correct("#start", "4")
    page.click("#revert")
    page.shows(".row[aria-current]", f"0:03.0 \u2013 0:06.0{GREEN}")
    page.until(lambda: library.get("/v1/search").json()[1]["end"] == 6)


def test_a_letter_that_is_typed_and_deleted_reviews_nothing(page, library):
    page.visit(library).open(1)
    page.fill("#caption", f"{GREEN}x", "Backspace")
    page.click("#close")
    page.reload()
    page.counts(".moment", 6)
    assert reviewed(library) == []


def test_the_subtitle_of_a_paused_picture_follows_the_caption(page, library):
    page.visit(library).open(1)
    page.reload()  # It comes back paused.
    page.paints("green")
    page.correct("#caption", "Grass.")
    page.reads("#subtitle", "Grass.")


def test_a_review_takes_what_is_typed_at_once_survives_a_reload_and_ends(page, library):
    page.visit(library).click(".tick input", 3)
    page.click("#review")
    page.focuses("#caption")
    page.reads("#name", "old.avi")
    assert page.colour() == "red"
    page.run("""() => {
        const real = window.fetch;  // The next video is slow to come.
        window.fetch = (url, ...rest) =>
            url.startsWith("v1/videos") ? new Promise(() => {}) : real(url, ...rest);
    }""")
    page.fill("#caption", "A wall.\n Wet.\n")
    page.reads("#caption", BLUE)
    page.until(lambda: reviewed(library), [f"{GREEN} Wet.", "A wall."].__eq__)

    page.reload()
    page.reads(".is-open [aria-current] .caption, #caption", BLUE, BLUE)
    page.reads("#selected", "1 selected")
    page.focuses("#caption")
    page.press(*["PageDown"] * 5, "Enter")
    page.reads("#notice-text", "That was the last: the review is done.")


def test_a_bookmark_opens_its_moment_after_its_start_has_moved(page, library):
    page.visit(library).open(3)
    bookmark = page.run("() => location.href")
    page.correct("#start", "9.5")
    page.tab.goto("about:blank")
    page.tab.goto(bookmark)
    page.reads("#caption, #start", BLUE, "0:09.5")


def test_a_video_whose_only_caption_was_emptied_can_be_brought_back(page, red, tmp_path):
    results = write_rows(tmp_path / "results.jsonl", row_of(str(red), ["red"], [0.5]))
    with serving(source=results) as service:
        page.visit(service).open(0)
        page.correct("#caption", "")
        page.click("#close")
        page.reload()
        page.reads("#show-hidden", "1 hidden")
        page.click("#show-hidden")
        page.open(0)
        page.click("#restore")
        page.reads("#caption", RED)
        assert [hit["caption"] for hit in service.get("/v1/search").json()] == [RED]
