"""What one cell or JSON value means. Each function raises `UnreadableError` with the cause."""

import ast
import datetime
import math
import re
import unicodedata
import warnings
from typing import Any

from cliptell.annotations.columns import split_named
from cliptell.annotations.sources import UnreadableError

_SPREADSHEET_ERROR = re.compile(r"#(NAME\?|REF!|VALUE!|DIV/0!|NUM!)")
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d+")
_GUARDED = re.compile(r"'+[=+\-@]")
_CLOCK = re.compile(r"(?:(?:(\d{1,9}):)?(\d{1,9}):)?([\d.,]+) ?(?:s|secs?|seconds?)?")
_WHOLE_MINUTES = re.compile(r"(\d{1,9}):\d\d:00")
"""A spreadsheet shows a typed 23:50 as it is, but from 24:00 on it adds seconds."""
_GROUPED = re.compile(r"\d{1,3}([,. '])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+|(?<=[ ']\d{3}))")
_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
_NOT_AVAILABLE = frozenset(
    ("", "#N/A", "N/A", "n/a", "NA", "NaN", "nan", "NULL", "null", "None", "-")
)
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\u2060\ufeff]")
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
_LONGEST_LIST = 100_000


def is_blank(value: Any) -> bool:
    """Whether a cell is empty, or holds one of the words that tools write in empty cells."""
    if isinstance(value, str):
        return value.strip() in _NOT_AVAILABLE
    return value is None or (isinstance(value, float) and math.isnan(value))


def visible(text: str) -> str:
    """In one spelling: no colour codes or hidden marks, plain spaces, accents on their letters."""
    if text.isascii() and text.isprintable():
        return text
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).replace("\xa0", " ")


def as_name(value: Any) -> str:
    """A video's name or path, with forward slashes. Leading zeros stay."""
    if isinstance(value, dict):  # Hugging Face's video feature
        value = value.get("path")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int | float | None):
        raise UnreadableError(f"the video should be a name, not {_shown(value)}")
    name = "" if value is None or value != value else str(value).strip()
    name = visible(name).strip()
    if name.startswith('="') and name.endswith('"'):  # how exports keep leading zeros
        name = name[2:-1]
    name = _unguarded(name).replace("\\", "/")
    if not name.strip("./"):
        raise UnreadableError("has a caption but names no video")
    if _SPREADSHEET_ERROR.fullmatch(name) or _ROUNDED_NUMBER.fullmatch(name):
        raise UnreadableError(
            f"a spreadsheet has turned the video's name into {name}; format the column as text"
        )
    return name


def as_captions(value: Any) -> list[str]:
    """The captions in a string, a list, or a list spelled out in a cell. Blanks are left out."""
    if isinstance(value, str):
        if value.startswith(('["', "['", "[]")) and (listed := _listed(value)) is not None:
            return as_captions(listed)
        text = _unguarded(" ".join(_HALF_CHARACTER.sub("", visible(value)).split()))
        if _SPREADSHEET_ERROR.fullmatch(text):
            raise UnreadableError(f"the caption is the spreadsheet error {text}")
        return [] if text in _NOT_AVAILABLE else [text]
    if isinstance(value, list):
        return [caption for item in value for caption in as_captions(item)]
    if is_blank(value):
        return []
    if isinstance(value, int | float) and not isinstance(value, bool):
        return [str(value)]
    raise UnreadableError(f"the caption should be text, not {_shown(value)}")


def as_split(value: Any) -> str | None:
    if is_blank(value):
        return None
    if split := split_named(str(value)):
        return split
    raise UnreadableError(f"unknown split {_shown(value)}; use train, val or test")


def as_span(
    start: Any, end: Any, units: tuple[float, float] = (1, 1)
) -> tuple[float, float] | None:
    """Seconds to the millisecond, or None where both cells are empty."""
    if is_blank(start) and is_blank(end):
        return None
    if is_blank(start) or is_blank(end):
        raise UnreadableError("has only one of a start and an end; give both or neither")
    if not all(units):
        raise UnreadableError("gives its span in frames; give start and end in seconds")
    span = round(as_seconds(start) * units[0], 3), round(as_seconds(end) * units[1], 3)
    if span == (0, 0):  # all that there is of a still image
        return None
    if span[1] <= span[0]:
        raise UnreadableError(f"ends at {span[1]:g} s, which is not after its start, {span[0]:g} s")
    return span


def as_pair(value: Any) -> tuple[float, float] | None:
    """The span of a `[start, end]`, or None for any other value."""
    return as_span(*value) if isinstance(value, list) and len(value) == 2 else None


def as_seconds(value: Any) -> float:
    if isinstance(value, datetime.timedelta):
        total, rest = divmod(value.total_seconds(), 60)
        value = value.total_seconds() if rest else f"{total // 60:.0f}:{total % 60:02.0f}:00"
    text = unicodedata.normalize("NFKC", str(value)).strip()
    if (typed := _WHOLE_MINUTES.fullmatch(text)) and int(typed[1]) >= 24:
        raise UnreadableError(
            f"the time {text} may be a spreadsheet's form of {text[:-3]}, minutes and seconds; "
            f"write it in seconds, such as {int(typed[1]) * 60 + int(text[-5:-3])}"
        )
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1], "")
    elif _THOUSANDS.fullmatch(text):
        raise UnreadableError(
            f"the time {text} could be {text.replace(',', '.')} or {text.replace(',', '')}; "
            "write it as one of these"
        )
    if match := _CLOCK.fullmatch(text):
        hours, minutes, text = match.groups("0")
        whole = int(hours) * 3600 + int(minutes) * 60
        text = text.replace(",", ".")
    else:
        whole = 0
    try:
        seconds = whole + float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < 1e9:
        raise UnreadableError(f"{_shown(value)} is not a time; write seconds (75.5) or 1:15.5")
    return seconds


def _unguarded(text: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking text for a formula."""
    return text[1:] if _GUARDED.match(text) else text


def _listed(text: str) -> list[str] | None:
    """A list of strings as JSON or pandas writes it into one cell."""
    if len(text) > _LONGEST_LIST:
        return None
    # NumPy leaves out the commas, and Python would then join the strings into one.
    text = re.sub(r"""(?<=[^\\]['"])\s+(?=['"])""", ", ", text.strip())
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return None
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        # JSON spells a character beyond the first 65,536 as two escapes.
        return [s.encode("utf-16", "surrogatepass").decode("utf-16", "replace") for s in value]
    return None


def _shown(value: Any) -> str:
    text = repr(value) if isinstance(value, str) else str(value)
    return text if len(text) <= 40 else f"{text[:40]}..."
