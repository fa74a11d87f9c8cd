"""The words in subtitles. FFmpeg reads each format into ASS events, and pysubs2 their markup."""

import html
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import av
from av.container import InputContainer
from av.subtitles.stream import SubtitleStream
from av.subtitles.subtitle import AssSubtitle
from pysubs2 import SSAEvent
from pysubs2.formats.substation import parse_tags

from cliptell.errors import InputError
from cliptell.results import Span
from cliptell.storage.writers import one_line
from cliptell.text.encoding import to_text

MAX_BYTES = 16 * 2**20
"""Of a subtitle file. A feature film's has a hundredth of it."""

ROUNDING = 0.002
"""Seconds within which two times are the same."""

_MOST_TAGS = 200  # in one event; more is lettering, and the time to parse it is quadratic
_VTT_TIME = r"(?:\d+:)?\d\d:\d\d[.,]\d{3}"
_VTT_CUE = re.compile(
    rf"^[ \t]*({_VTT_TIME})[ \t]*-->[ \t]*({_VTT_TIME}).*\n((?:(?!.*-->).+\n)*)", re.MULTILINE
)
_BAD_TIMING = re.compile(r"(\\N\d+)?\\N[\d:,. ]+-->[^\\]*")  # joins the SRT cue before it
_RUBY = re.compile(r"<rt>[^<]*")
_TYPESETTING = re.compile(r"\bsigns?\b|^fx$|^template\b", re.IGNORECASE)
_REFERENCE = re.compile(r"&#?\w{1,32};")
_SOUND_EFFECT = re.compile(r"\[[^][]*\]|^[- ]*[(\uff08][^()]*[)\uff09]$|[♪♫]")
_INVISIBLE = re.compile("[\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_NUMBER, _WORD = re.compile(r"[-+]?\d+(?:\.\d+\b(?!\.\d))?"), re.compile(r"[^\W\d_]+")


def read_file(path: Path) -> list[Span]:
    """The cues of an SRT, WebVTT or ASS file, whichever its content is."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(path, f"is over the limit of {MAX_BYTES >> 20} MiB for subtitles")
        text = re.sub(r"\r*\n|\r", "\n", to_text(path.read_bytes()).replace("\0", ""))
    except OSError as error:
        raise InputError(path, f"cannot be read: {error.strerror}") from error
    except ValueError as error:
        raise InputError(path, str(error)) from None

    text = f"{text.strip()}\n"
    if re.search(r"^\[(Script Info|Events)\]", text, re.MULTILINE | re.IGNORECASE):
        format, cue_mark = "ass", "Dialogue:"
    elif text.startswith("WEBVTT") or path.suffix.lower() == ".vtt":
        format, cue_mark = "webvtt", "-->"
    else:
        format, cue_mark = "srt", "-->"
    has_header = format == "ass" or text.startswith("WEBVTT")
    if text.isspace() or (has_header and cue_mark not in text):
        return []
    data = io.BytesIO((_only_cues(text) if format == "webvtt" else text).encode())
    with suppress(av.FFmpegError), av.open(data, "r", format) as file:
        (cues,) = read_tracks(file, list(file.streams.subtitles))
        if cues:
            return cues
    raise InputError(path, "cannot be read as subtitles; mend it, or move it away from the video")


def _only_cues(webvtt: str) -> str:
    """A browser skips a block that is no cue, but FFmpeg stops there."""
    return "WEBVTT\n\n" + "".join(
        f"{start} --> {end}\n".replace(",", ".") + f"{_RUBY.sub('', lines)}\n"
        for start, end, lines in _VTT_CUE.findall(webvtt)
    )


def read_tracks(container: InputContainer, tracks: list[SubtitleStream]) -> list[list[Span]]:
    """Each track's cues in order, on the file's own clock."""
    cues: dict[int, list[Span]] = {track.index: [] for track in tracks}
    with suppress(av.FFmpegError, OSError, IndexError):  # A file cut short has its earlier cues.
        for packet in container.demux(*tracks):
            if not packet.size or packet.pts is None:
                continue
            start = float(packet.pts * packet.time_base)
            end = start + float(max(packet.duration or 0, 0) * packet.time_base)
            with suppress(av.FFmpegError):
                cues[packet.stream_index] += (
                    Span(start, end, _plain_text(part.ass.decode(errors="replace")))
                    for part in packet.decode()
                    if isinstance(part, AssSubtitle)
                )
    return [sorted(track, key=lambda cue: cue.start) for track in cues.values()]


def _plain_text(event: str) -> str:
    """Without tags and drawings. Signs and karaoke effects have none."""
    _, _, style, _, _, _, _, effect, markup = (*event.split(",", 8), *[""] * 8)[:9]
    if _TYPESETTING.search(style) or _TYPESETTING.search(effect) or markup.count("{") > _MOST_TAGS:
        return ""
    markup = _BAD_TIMING.sub("", markup).replace(r"\{{}", "&#123;")  # FFmpeg's escape of a brace
    written = "".join(text for text, look in parse_tags(markup) if not look.drawing)
    text = _REFERENCE.sub(lambda found: html.unescape(found[0]), SSAEvent(text=written).plaintext)
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text))


def is_log(cues: list[Span]) -> bool:
    """Whether a device wrote these: a drone's exposure, a dashcam's position, a camcorder's clock.

    Most cues of a log are thick with numbers, or fill in one form again and again.
    """
    texts = {cue.text for cue in cues}
    forms = Counter(_NUMBER.sub("0", text) for text in texts)
    step = max((b.start - a.start for a, b in pairwise(cues)), default=0)
    ticks = len(cues) >= 5 and step < 1.05

    def is_reading(text: str) -> bool:
        numbers, words = len(_NUMBER.findall(text)), _WORD.findall(text)
        if forms[_NUMBER.sub("0", text)] == 1:
            return numbers >= max(4, len(words) / 2)
        only_units = all(len(word) <= 3 for word in words)
        return numbers >= max(3, len(words) / 3) or (ticks and (numbers > 1 or only_units))

    return 2 * sum(map(is_reading, texts)) > len(texts)


def spoken(cues: Iterable[Span]) -> Iterator[Span]:
    """Without "[music]", the layers that repeat a cue, and the lines that a rolling one carries."""
    last_lines: list[str] = []
    last_end = 0.0
    for cue in _without_layers(cues):
        lines = [_SOUND_EFFECT.sub("", line.strip()) for line in cue.text.splitlines()]
        lines = [one_line(line) for line in lines if any(map(str.isalnum, line))]
        shown = last_lines if cue.start < last_end + ROUNDING else []
        carried = next((n for n in (4, 3, 2, 1) if shown and lines[:n] == shown[-n:]), 0)
        if text := " ".join(lines[carried:]):
            yield replace(cue, text=text)
        last_lines, last_end = lines, cue.end


def _without_layers(cues: Iterable[Span]) -> list[Span]:
    """One cue for as long as its text stays on screen."""
    joined: list[Span] = []
    latest: dict[str, int] = {}
    for cue in cues:
        number = latest.get(text := one_line(cue.text))
        if number is not None and cue.start < joined[number].end + ROUNDING:
            joined[number] = replace(joined[number], end=max(joined[number].end, cue.end))
        elif text:
            latest[text] = len(joined)
            joined.append(cue)
    return joined
