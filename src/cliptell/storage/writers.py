"""Text in a line, a cell or a cue. Whatever a name or caption holds stays text."""

import csv
import html
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from types import SimpleNamespace
from typing import Any

from cliptell.results import Segment, Span

FORMATS = ("text", "jsonl", "csv", "vtt", "srt")
SUBTITLES = ("vtt", "srt")
"""The formats that describe exactly one video."""

# Where semicolons separate cells, a spreadsheet starts one after each, even within quotes.
# Apostrophes are included so that `from_cell` can tell ours from the text's own.
_FORMULA = re.compile(r"""^(?='*(?:[\t\r\n]|\s*[=+\-@]))|(?<=[;\t])(?='*[\s"]*[=+\-@])""")
_GUARD = re.compile(f"(?:{_FORMULA.pattern})'")
_NEGATIVE = re.compile(r"-[0-9]+(?:[.,][0-9]+)?")
_SPECIAL = re.compile(r"[=+\-@\t\r\n]")  # A quick test that a text may hold a formula.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_to_json = json.JSONEncoder(ensure_ascii=False).encode


def cues(spans: Iterable[Segment | Span], format: str) -> str:
    """A whole WebVTT or SRT file."""
    return "WEBVTT\n\n" * (format == "vtt") + encodable("".join(_cues(spans, format)))


def main_caption(segments: Sequence[Segment]) -> str:
    """One line for a whole timeline: the caption that is on screen longest, blank spans aside."""
    described = [part for part in segments if part.frame_times or part.confidence is not None]
    milliseconds: Counter[str] = Counter()
    for segment in described or segments:
        milliseconds[segment.text] += round(1000 * (segment.end - segment.start))
    return milliseconds.most_common(1)[0][0]


def one_line(text: str) -> str:
    return " ".join(_CONTROL.sub(" ", text).split())


def shown(name: str) -> str:
    """A file name for a terminal, with its control characters escaped."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], encodable(name))


def encodable(text: str) -> str:
    r"""Escape the bytes of a file name that are not UTF-8, as `\udce9`. JSON reads them back."""
    if text.isascii():
        return text
    with suppress(UnicodeError):  # In an ASCII locale, even a UTF-8 name arrives as such bytes.
        text = text.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")
    return text.encode("utf-8", "backslashreplace").decode("utf-8")


def timestamp(seconds: float, separator: str = ".") -> str:
    """Such as 01:02:03.456."""
    whole, milliseconds = divmod(round(round(seconds, 3) * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{separator}{milliseconds:03}"


def to_cell(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return _FORMULA.sub("'", text)


def from_cell(cell: str) -> str:
    """The inverse of `to_cell`."""
    return _GUARD.sub("", cell) if "'" in cell else cell


def json_line(value: object) -> str:
    line = _to_json(value)
    # JSON allows U+2028 and its kin as they are, but many readers break lines at them.
    return encodable(_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", line))


def csv_line(cells: Iterable[str], delimiter: str = ",") -> str:
    line: str = _csv_writer(delimiter).writerow(list(cells))
    return encodable(line.removesuffix("\r\n"))


def as_cell(value: object) -> str:
    """A number stays one, even where it is negative or comes as text."""
    if type(value) is not str:
        if not isinstance(value, (list, dict)):
            return "" if value is None else str(value)
        value = json_line(value)
    return to_cell(value) if _SPECIAL.search(value) and not _NEGATIVE.fullmatch(value) else value


@cache
def _csv_writer(delimiter: str) -> Any:
    """Its `writerow` returns the line. The default terminator has both line breaks quoted."""
    return csv.writer(SimpleNamespace(write=str), delimiter=delimiter)


def _cues(spans: Iterable[Segment | Span], format: str) -> Iterator[str]:
    for number, span in enumerate((span for span in spans if one_line(span.text)), start=1):
        text = one_line(span.text)
        text = html.escape(text, quote=False) if format == "vtt" else _without_markup(text)
        yield f"{number}\n{_timing(span, '.' if format == 'vtt' else ',')}\n{text}\n\n"


def _timing(segment: Segment | Span, separator: str) -> str:
    # Players drop a cue that lasts no time.
    end = segment.end if round(segment.end, 3) > round(segment.start, 3) else segment.start + 0.001
    return f"{timestamp(segment.start, separator)} --> {timestamp(end, separator)}"


def _without_markup(text: str) -> str:
    """SRT has no escapes, so tags, overrides and arrows become look-alikes that do nothing."""
    text = re.sub(r"<(?=[/\w])", "\N{FULLWIDTH LESS-THAN SIGN}", text)
    text = text.replace("{\\", "\N{FULLWIDTH LEFT CURLY BRACKET}\\")
    return text.replace("-->", "\N{RIGHTWARDS ARROW}")
