"""The text on screen. A span holds its lines in reading order.

A slide's span has its `title`, and one of words that move with the scene has `in_scene`.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from cliptell.errors import require_extra
from cliptell.results import Segment, Span
from cliptell.tracks import TrackOptions
from cliptell.video.watching import Watcher

_MOSTLY = 0.6  # of a segment's time


def prepare(options: TrackOptions) -> Callable[[], Watcher]:
    require_ocr()
    return _watcher


def require_ocr() -> None:
    require_extra("text", "reading the text on screen", "rapidocr")


def _watcher() -> Watcher:
    from cliptell.tracks.screen.watcher import ScreenWatcher  # Only decoding processes need it.

    return ScreenWatcher()


def retitle(segments: Sequence[Segment], spans: Sequence[Span]) -> list[Segment]:
    """A segment that shows slides is captioned with the title as written, not a model's guess."""
    slides = [span for span in spans if span.values.get("title")]
    return [_retitled(segment, slides) for segment in segments]


def _retitled(segment: Segment, slides: list[Span]) -> Segment:
    seconds: dict[str, float] = defaultdict(float)
    for slide in slides:
        if (shared := min(slide.end, segment.end) - max(slide.start, segment.start)) > 0:
            seconds[slide.values["title"]] += shared
    if not seconds or sum(seconds.values()) < _MOSTLY * (segment.end - segment.start):
        return segment
    longest = max(seconds, key=seconds.__getitem__)
    if seconds[longest] >= _MOSTLY * sum(seconds.values()):
        text = f'A slide titled "{longest}".'
    else:
        text = f'Slides, the first titled "{next(iter(seconds))}".'
    others = (candidate for candidate in segment.candidates if candidate != text)
    candidates = (text, *others)[: len(segment.candidates)]
    return replace(segment, text=text, confidence=None, words=(), candidates=candidates)
