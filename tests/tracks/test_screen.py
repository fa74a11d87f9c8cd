import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from cliptell.errors import MissingExtraError
from cliptell.results import Segment, Span
from cliptell.tracks import TRACKS, TrackOptions, load
from cliptell.tracks.screen import ocr, retitle
from cliptell.tracks.screen.layout import reading_order, title_of
from cliptell.tracks.screen.ocr import Box, Line
from cliptell.tracks.screen.watcher import ScreenWatcher

WIDTH, HEIGHT = 320, 180
WHITE = np.full((HEIGHT, WIDTH, 3), 255, np.uint8)


class Frame:
    def __init__(self, time, pixels):
        self.time, self.pixels = time, lambda side: pixels


def written(background, *lines, colour="black"):
    """Each line is (text, top, size)."""
    image = Image.fromarray(background)
    for text, top, size in lines:
        ImageDraw.Draw(image).text((20, top), text, colour, ImageFont.load_default(size))
    return np.asarray(image)


def landscape(step):
    """Dark blotches that drift by."""
    blotches = np.random.default_rng(0).integers(0, 140, (12, 60, 3), np.uint8)
    wide = np.asarray(Image.fromarray(blotches).resize((3 * WIDTH, HEIGHT), Image.BICUBIC))
    return wide[:, 9 * step : 9 * step + WIDTH].copy()


def watch(pictures):
    watcher = ScreenWatcher()
    for number, pixels in enumerate(pictures):
        watcher.see(Frame(number / 2, pixels))
    return watcher.spans(len(pictures) / 2)


@pytest.fixture
def reads(monkeypatch):
    """The lines that were recognised, in turn."""
    pytest.importorskip("rapidocr")
    engine, texts = ocr._engine(), []
    recognise = engine.recognize_txt

    def noted(crops):
        texts.extend((read := recognise(crops)).txts)
        return read

    monkeypatch.setattr(engine, "recognize_txt", noted)
    return texts


def test_slides_give_their_lines_and_titles_and_each_line_is_read_once(reads):
    first = written(WHITE, ("Why Renovate Now?", 15, 26))
    built = written(first, ("Total: $2.4 million", 90, 14))
    title = {"title": "Why Renovate Now?"}
    assert watch([first] * 4 + [built] * 20) == [
        Span(0, 2, "Why Renovate Now?", title),
        Span(2, 12, "Why Renovate Now?\nTotal: $2.4 million", title),
    ]
    assert reads == ["Why Renovate Now?", "Total: $2.4 million"]


def test_reading_shows_that_it_is_alive_after_each_line(reads, monkeypatch):
    beats = []
    monkeypatch.setattr(ocr, "heartbeat", lambda: beats.append(len(reads)))
    ocr.read_lines(written(WHITE, ("Budget", 15, 26), ("Total cost", 90, 20)))
    assert beats == [0, 0, 1]


def test_a_slide_that_returns_is_found_again(reads):
    slide = written(WHITE, ("Budget", 15, 26))
    spans = watch([slide] * 2 + [WHITE] * 12 + [slide] * 2)
    assert [(s.start, s.end, s.text) for s in spans] == [(0, 1, "Budget"), (7, 8, "Budget")]


def test_a_brief_name_over_moving_footage_is_read_and_is_no_title(reads):
    pictures = [landscape(step) for step in range(12)]
    for step in (4, 5, 6):
        pictures[step] = written(pictures[step], ("Harbour Bridge", 110, 22), colour="white")
    assert watch(pictures) == [Span(2, 3.5, "Harbour Bridge")]


def test_words_that_move_with_the_scene_are_marked(reads):
    shirt = written(landscape(0), ("Harbour Bridge", 110, 22), colour="white")
    first, *_ = watch([np.roll(shirt, 9 * step, axis=1) for step in range(3)])
    assert (first.text, first.values) == ("Harbour Bridge", {"in_scene": True})


def test_footage_without_text_is_never_read(reads):
    assert watch([landscape(step) for step in range(24)]) == []
    assert ocr.read_lines(landscape(0)) == reads == []


def test_a_ticking_clock_is_one_span_and_is_seldom_read(reads):
    clock = [written(landscape(0), (f"12:00:{10 + n}", 5, 20), colour="white") for n in range(20)]
    (span,) = watch([picture for picture in clock for _ in range(2)])
    assert (span.start, span.text, span.values) == (0, "12:00:10", {})
    assert len(reads) <= 10


def line(text, left, top, height=0.05):
    return Line(text, Box(left, top, left + len(text) * height / 4, top + height), 1)


def test_columns_are_read_one_after_the_other():
    heading = line("A heading that is over both", 0.1, 0.05, 0.1)
    columns = [line(f"Item {x}{y}", x, y) for x in (0.1, 0.6) for y in (0.3, 0.37, 0.44)]
    assert reading_order([*columns[::-1], heading], 16 / 9) == [heading, *columns]


BODY = [line("Some words of the body", 0.1, top) for top in (0.6, 0.67, 0.74)]


@pytest.mark.parametrize(
    ("lines", "title"),
    [
        (
            [line("A title in", 0.1, 0.3, 0.1), line("two lines", 0.1, 0.4, 0.1)],
            "A title in two lines",
        ),
        ([line("Results", 0.1, 0.05, 0.1), line("of the year", 0.1, 0.15, 0.06)], "Results"),
        ([line("Course 101", 0.1, 0, 0.03), line("Results", 0.1, 0.1, 0.1)], "Results"),
        ([line("Growth", 0.1, 0.05, 0.1), line("42%", 0.4, 0.3, 0.3)], "Growth"),
        (
            [line("EXPLORER", 0, 0, 0.06), *(line("a.js", 0, n / 20, 0.03) for n in range(2, 16))],
            None,
        ),
        ([line("As small as the rest", 0.1, 0.05)], None),
    ],
)
def test_a_title_stands_out(lines, title):
    assert title_of([*BODY, *lines], 16 / 9) == title


def test_only_segments_that_show_slides_are_captioned_by_their_titles():
    spans = [Span(0, 10, "", {"title": "Why Now?"}), Span(10, 21, "", {"title": "iOS 9"})]
    spans.append(Span(21, 30, "EXIT"))
    segments = [Segment(a, b, "A guess.", 0.5) for a, b in ((0, 11), (5, 15), (20, 30))]
    revised = retitle(segments, spans)
    assert [segment.text for segment in revised[:2]] == [
        'A slide titled "Why Now?".',
        'Slides, the first titled "Why Now?".',
    ]
    assert revised[2] == segments[2]
    assert retitle(revised, spans) == revised


def test_a_missing_extra_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr("cliptell.errors.find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"\[text\]"):
        load(TRACKS["screen"].watcher)(TrackOptions())
