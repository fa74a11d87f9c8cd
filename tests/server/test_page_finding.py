"""Searching, watching and exporting, in real browsers."""

import csv
import json
import shutil
import zipfile

import av
import pytest

from cliptell.annotations import read_annotations
from tests.fakes import caption_of
from tests.server.conftest import row_of, with_sound, write_rows
from tests.server.pages import PHONE, captions_in
from tests.server.service import serving

RED, GREEN, BLACK, BLUE = map(caption_of, ["red", "green", "black", "blue"])


def exported_captions(page):
    with page.export("csv").open(encoding="utf-8-sig") as file:
        return [row["caption"] for row in csv.DictReader(file)]


def test_search_play_correct_restart_find_and_export(page, results):
    with serving(source=results, api_key="sesame") as service:
        page.visit(service).fill("#key", "wrong", "Enter")
        page.reads("#error", "The service did not accept that key.")
        page.fill("#key", "sesame", "Enter")
        page.reads("#count", "6 moments")
        page.search("blue")
        page.reads(".caption, .matched", BLUE, "Matched by caption")
        assert page.colour(".open img") == "blue"
        page.open(0)
        assert page.colour() == "blue"
        page.correct("#caption", "A calm sea.")
        assert "A calm sea." in captions_in(results)

    with serving(source=results, api_key="sesame", port=service.base_url.port):
        page.reload()
        page.reads("#nothing", "Nothing fits “blue”.")
        page.search("seas")
        page.press("x")
        page.search("green old")
        page.click(".tick input")
        page.reads("#selected", "2 selected")
        path = page.export("clips")

    assert path.name == "selection-clips.zip"
    with zipfile.ZipFile(path) as bundle:
        texts = [bundle.read(n).decode().strip() for n in bundle.namelist() if n.endswith(".txt")]
        assert sorted(texts) == ["A calm sea.", GREEN]


def test_weak_hits_are_offered_and_marked_and_a_moment_finds_its_like(page, many_shots):
    with serving() as service:
        page.visit(service).choose(many_shots)
        page.reads("#caption", RED)
        page.click("#like")
        page.reads(".caption", *[RED] * 3)
        page.click("#show-weak")
        page.counts(".moment", 11)
        page.reads(".flag", *["Weak match"] * 8)
        page.click("#unlike")
        page.reads("#count, .flag", "12 moments")


def test_a_selection_keeps_its_order_and_leaves_out_an_emptied_caption(page, library):
    page.visit(library).click(".tick input", 3)
    page.click(".tick input", 0, shift=True)
    edl = page.export("edl").read_text()
    page.shows("#export-status", "import it at 25")
    assert sorted([RED, GREEN, BLACK, BLUE], key=edl.index) == [BLUE, BLACK, GREEN, RED]

    page.open(2)
    page.correct("#caption", "")
    page.click("#moments .row", 1)
    page.press("x")  # The open moment, not the card that was clicked.
    page.reads("#selected", "2 selected")
    assert sorted(exported_captions(page)) == [BLUE, RED]


def test_a_missing_video_is_marked_exported_truthfully_and_comes_back(page, library, results):
    (results.parent / "old").rename(results.parent / "away")
    page.visit(library).reads(".flag", "File missing", "File missing")
    page.click("#select-all")
    assert "old.avi" in page.export("otio").read_text()
    page.shows("#export-status", "Exported 6 moments. It holds these too, though")
    page.open(4)
    page.shows("#stage-note", "moved, deleted or replaced")

    (results.parent / "away").rename(results.parent / "old")
    page.reload()
    assert page.colour() == page.colour(".is-open img") == "red"
    page.counts(".flag", 0)


def test_words_that_cross_a_cut_are_played_to_their_end(page, shots, tmp_path):
    speech = [{"start": 1.5, "end": 4, "text": "Here comes the giraffe."}]
    row = row_of(str(shots), ["red", "green", "black", "blue"], [0.5] * 4, speech=speech)
    with serving(source=write_rows(tmp_path / "results.jsonl", row)) as service:
        page.visit(service).search("giraffe")
        page.reads(".caption, .matched", RED, "Speech: “Here comes the giraffe.”")
        page.open(0)
        page.plays_until("0:04.0")


def test_tracks_are_shown_filtered_by_and_downloaded(page, library, results, shots):
    def span(start, end, text):
        return {"start": start, "end": end, "text": text}

    tracks = {
        "recorded": [span(0, 12, "2019-07-14T12:00:00+02:00")],
        "events": [span(3.5, 5, "A woman enters.")],
        "camera": [span(0, 12, "static")],
        "weather": [span(9, 12, "rain")],
    }
    shutil.copy(shots, results.parent / "door.mp4")
    write_rows(results, row_of("door.mp4", ["red", "green", "black", "blue"], [0.5] * 4))
    results.write_text(f'{results.read_text()[:-2]}, "tracks": {json.dumps(tracks)}}}\n')
    page.visit(library).pick("#order", "oldest")
    page.shows(".moment:first-child .source", "2019")
    page.click("#show-filters")
    page.fill("#after", "2019-07", "Tab")
    page.reads("#count", "4 moments")
    page.open(0)
    assert sorted(page.texts(".lane button")) == ["A woman enters.", "rain", "static"]
    assert page.run("() => download.getBoundingClientRect().bottom <= innerHeight")
    page.click(".lane [title*=woman]")
    page.reads("#caption", GREEN)
    page.shows("#spans", "Event at 0:03.5A woman enters.")
    page.plays_until("0:05.0")

    page.pick("#download-format", "srt events")
    subtitles = page.download("#download")
    assert subtitles.name == "door.events.srt"
    assert "00:00:03,500 --> 00:00:05,000\nA woman enters." in subtitles.read_text()
    page.pick("#download-format", "text events")
    assert page.download("#download").read_text() == "0:03 A woman enters.\n"
    page.click("#select-all")
    page.click("#export summary")
    page.pick("#format", "csv")
    page.pick("#track", "events")
    assert "2019-07-14T12:00:03+02:00,3.5,5.0,A woman" in page.export("csv").read_text()
    page.reads("#export-status", "Exported 1 row.")
    page.click("#eventful")
    page.reads(".caption, .row-text", GREEN, GREEN)
    page.pick("#camera", "pan")
    page.reads("#nothing", "Nothing fits with these filters.")


def test_a_videos_captions_are_downloaded_and_a_selection_takes_options(page, library):
    page.visit(library).open(1)
    page.correct("#caption", "Grass & <b>")
    subtitles = page.download("#download")
    assert subtitles.name == "shots.vtt"
    assert "00:00:06.000\nGrass &amp; &lt;b&gt;\n" in subtitles.read_text()
    page.pick("#download-format", "chapters")
    assert page.download("#download").read_text().startswith(f"0:00 {RED}\n0:03 Grass")
    page.shows("#notice", "YouTube needs 3 chapters")
    page.pick("#download-format", "chapters  .vtt")
    assert page.download("#download").name == "shots.chapters.vtt"
    page.pick("#download-format", "annotations")
    entries = read_annotations(page.download("#download"))
    learned = [((0, 3), RED), ((3, 6), "Grass & <b>"), ((9, 12), BLUE)]
    assert [(entry.span, *entry.captions) for entry in entries] == learned

    page.click(".tick input", 0)
    page.click("#export summary")
    page.fill("[name=prefix]", "In colour: ")
    assert exported_captions(page) == [f"In colour: {RED}"]


def test_a_phone_pages_filters_and_edits_and_its_history_does_not_grow(new_page, library, results):
    page = new_page("phone")  # A tab of its own, since a history stops growing at 50.
    write_rows(results, row_of("gone/long.mp4", ["grey"] * 130, [0.5] * 130))
    page.resize(*PHONE)
    page.visit(library).counts(".moment", 60)
    page.run("() => document.querySelector('.moment:last-child').scrollIntoView()")
    page.counts(".moment", 120)
    page.click("#show-filters")
    page.pick("#confidence", "-0.3")
    page.reads("#count", "2 moments")
    page.pick("#folder", "old")
    page.reads("#count", "1 moment")

    lengths = set()
    for _ in range(2):
        page.open(0)
        page.click("#close")
        page.until(lambda: page.run("() => history.state === null"))
        lengths.add(page.run("() => history.length"))
    assert len(lengths) == 1

    page.open(0)
    assert page.colour() == "red"
    assert page.run("() => document.documentElement.scrollWidth <= innerWidth")
    page.press("Enter")
    page.correct("#caption", "A wall.")
    page.run("() => history.back()")
    page.counts("#panel", 0)
    page.reads(".caption", "A wall.")


@pytest.mark.parametrize(
    ("name", "delay", "codecs"), [("late.mp4", 4, ["aac"]), ("clock.mkv", 5, [])]
)
def test_a_moment_plays_its_own_shot_and_stops_at_its_end(
    page, shots, tmp_path, name, delay, codecs
):
    with serving() as service:
        page.visit(service).choose(with_sound(shots, tmp_path / name, codecs, delay))
        page.click("#moments .row", 1)
        page.shows("#subtitle", GREEN)
        page.plays_until("0:10.0" if codecs else "0:06.0")
        page.paints("green")

        # That was the shot's last frame, and there are five a second.
        page.press(".")
        page.paints("black")
        page.type(",,o")
        page.paints("green")
        page.reads("#end", "0:09.6" if codecs else "0:05.6")


@pytest.mark.parametrize(("name", "codecs"), [("a.mov", ["pcm_s16le"]), ("a.mp4", ["aac", "ac3"])])
def test_no_video_plays_in_silence(page, shots, tmp_path, name, codecs):
    video = with_sound(shots, tmp_path / name, codecs)
    with av.open(video) as container:
        assert container.streams.audio[-1].disposition & av.stream.Disposition.default
    results = write_rows(tmp_path / "results.jsonl", row_of(name, ["red"], [0.5]))
    with serving(source=results) as service:
        page.visit(service).open(0)
        assert page.colour() == "red"
        heard = "({ mozHasAudio: has, webkitAudioDecodedByteCount: bytes }) => has ?? bytes > 0"
        page.until(lambda: page.run(f"() => ({heard})(document.querySelector('video'))"))


def test_the_reference_shows_every_route_and_object(page, service):
    spec = service.get("/openapi.json").json()
    routes = [verb.upper() + path for path, verbs in spec["paths"].items() for verb in verbs]
    page.tab.goto(f"{service.url}/docs")
    page.reads("h3", *routes, *spec["components"]["schemas"])
