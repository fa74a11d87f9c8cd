"""Results as text, JSONL, CSV, WebVTT and SRT. Whatever a name or caption holds stays text."""

import csv
import html
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TextIO

from cliptell.errors import UsageError
from cliptell.results import Result, Segment, Speech

FORMATS = ("text", "jsonl", "csv", "vtt", "srt")
SUBTITLES = ("vtt", "srt")
"""The formats that describe exactly one video."""
CSV_COLUMNS = (
    "file",
    "start",
    "end",
    "caption",
    "confidence",
    "duration",
    "model",
    "warnings",
    "error",
    "width",
    "height",
    "frame_rate",
    "speech",
)

# Where semicolons separate cells, a spreadsheet starts one after each, even within quotes.
# Apostrophes are included so that `from_cell` can tell ours from the text's own.
_FORMULA = re.compile(r"""^(?='*(?:[\t\r\n]|\s*[=+\-@]))|(?<=[;\t])(?='*[\s"]*[=+\-@])""")
_GUARD = re.compile(f"(?:{_FORMULA.pattern})'")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def write(results: Iterable[Result], stream: TextIO, format: str) -> None:
    """Write each result as it comes. Text names the files only when there are several."""
    if format not in FORMATS:
        raise UsageError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    named = False
    if format == "text" or format in SUBTITLES:
        rest = iter(results)
        first = list(islice(rest, 2))
        named, results = len(first) > 1, chain(first, rest)
    if named and format in SUBTITLES:
        raise UsageError(f"a {format} file describes one video; use --sidecar for several")
    stream.write(header(format))
    for result in results:
        stream.write(render(result, format, named=named))
        stream.flush()


def header(format: str) -> str:
    """What a file of this format holds before its first result."""
    return {"csv": ",".join(CSV_COLUMNS) + "\n", "vtt": "WEBVTT\n\n"}.get(format, "")


def render(result: Result, format: str, *, named: bool = False) -> str:
    """One result, as whole lines. Only JSONL and CSV have a place for a failure."""
    if format == "jsonl":
        lines: Iterable[str] = [json_line(result.to_row()) + "\n"]
    elif format == "csv":
        lines = (csv_line(map(as_cell, values.values())) + "\n" for values in csv_records(result))
    elif format == "vtt":
        lines = _cues(result, ".", lambda text: html.escape(text, quote=False))
    elif format == "srt":
        lines = _cues(result, ",", _without_markup)
    else:
        lines = _text(result, named)
    return encodable("".join(lines))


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
    line = json.dumps(value, ensure_ascii=False)
    # JSON allows U+2028 and its kin as they are, but many readers break lines at them.
    return encodable(_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", line))


def csv_line(cells: Iterable[str], delimiter: str = ",") -> str:
    line = io.StringIO()
    # The default terminator makes the writer quote both kinds of line break.
    csv.writer(line, delimiter=delimiter).writerow(cells)
    return encodable(line.getvalue().removesuffix("\r\n"))


def csv_records(result: Result) -> Iterator[dict[str, Any]]:
    """A value for each column, for each segment. Each holds the speech that starts in it."""
    row = result.to_row()
    row["warnings"] = "; ".join(result.warnings)
    segments, left = row["segments"] or [{}], row.get("speech")
    for segment, following in zip(segments, [*segments[1:], None], strict=True):
        speech = left and [p for p in left if not following or p["start"] < following["start"]]
        left = left and left[len(speech or ()) :]
        values = row | segment | {"caption": segment.get("text"), "speech": speech}
        yield {column: values.get(column) for column in CSV_COLUMNS}


def as_cell(value: object) -> str:
    if isinstance(value, list):
        value = json_line(value)
    return "" if value is None else to_cell(str(value))


def _text(result: Result, named: bool) -> Iterator[str]:
    name = f"{shown(result.file)}: " if named else ""
    for segment in result.segments:
        times = _times(segment) if len(result.segments) > 1 else ""
        yield f"{name}{times}{one_line(segment.text)}\n"
    for phrase in result.speech or ():
        yield f"{name}{_times(phrase)}Speech: {one_line(phrase.text)}\n"


def _times(span: Segment | Speech) -> str:
    return f"[{timestamp(span.start)} --> {timestamp(span.end)}] "


def _cues(result: Result, separator: str, escape: Callable[[str], str]) -> Iterator[str]:
    spoken = (segment for segment in result.segments if one_line(segment.text))
    for number, segment in enumerate(spoken, start=1):
        yield f"{number}\n{_timing(segment, separator)}\n{escape(one_line(segment.text))}\n\n"


def _timing(segment: Segment, separator: str) -> str:
    # Players drop a cue that lasts no time.
    end = segment.end if round(segment.end, 3) > round(segment.start, 3) else segment.start + 0.001
    return f"{timestamp(segment.start, separator)} --> {timestamp(end, separator)}"


def _without_markup(text: str) -> str:
    """SRT has no escapes, so tags, overrides and arrows become look-alikes that do nothing."""
    text = re.sub(r"<(?=[/\w])", "\N{FULLWIDTH LESS-THAN SIGN}", text)
    text = text.replace("{\\", "\N{FULLWIDTH LEFT CURLY BRACKET}\\")
    return text.replace("-->", "\N{RIGHTWARDS ARROW}")
