"""Dates in a query or a filter, as conditions on the day when a video was recorded."""

import re
from datetime import date
from typing import NamedTuple

from cliptell.errors import UsageError

_MONTHS = "january february march april may june july august september october november december"
_NUMBERS = {name[:3]: number for number, name in enumerate(_MONTHS.split(), 1)}
_NAME = "|".join([*_MONTHS.split(), "sept", *_NUMBERS])
_YEAR = r"(?:19|20)\d\d"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
DATE = re.compile(
    rf"(?<![^\s(])(?:(?P<relation>in|on|from|during|before|after|since) )?(?P<date>"
    rf"(?P<iso>{_YEAR}(?:[-/.]\d\d?){{0,2}})"
    rf"|(?P<digits>\d\d?[-/.]\d\d?[-/.]{_YEAR})"
    rf"|(?:{_DAY} (?:of )?(?:{_NAME})|(?:{_NAME})(?: {_DAY})?)(?:,? {_YEAR})?"
    r")(?=[.,;!?)]?(?:\s|$))",
    re.IGNORECASE | re.ASCII,
)
_HOLIDAYS = {
    "christmas eve": "12-24",
    "christmas day": "12-25",
    "christmas|xmas": "12-2[456]",
    "boxing day": "12-26",
    "new year.?s? eve": "12-31",
    "new year(?:.?s)?(?: day)?": "01-01",
    "valentine.?s(?: day)?": "02-14",
    "halloween": "10-31",
}
"""Those that fall on the same days in every year."""
HOLIDAY = re.compile(rf"\b(?:{'|'.join(f'({name})' for name in _HOLIDAYS)})\b", re.IGNORECASE)


class Period(NamedTuple):
    text: str
    """As it was typed. Empty if only the recording's date will do, as after "before"."""
    condition: str
    """SQL on `recorded`."""


def period_of(found: re.Match[str]) -> Period | None:
    """None for a match of `DATE` that is no date, such as 2019-13 or "soldiers march"."""
    text, relation = found["date"], (found["relation"] or "").lower()
    if text.isalpha() and not relation:
        doubtful = text.lower() in ("may", "march") or len(text) <= 3
        if doubtful and text != found.string.strip():
            return None
    if not (readings := _readings(found)):
        return None
    if relation in ("before", "after", "since") and "?" not in readings[0]:
        # A tilde sorts after anything that can follow the period's digits.
        sign = {"before": "< '{}'", "since": ">= '{}'", "after": "> '{}~'"}[relation]
        return Period("", f"recorded {sign.format(readings[0])}")
    return Period(text, " OR ".join(f"recorded GLOB '{reading}*'" for reading in readings))


def days_of(holiday: re.Match[str]) -> str:
    """SQL on `recorded`, for a match of `HOLIDAY` in any year."""
    assert holiday.lastindex
    return f"recorded GLOB '????-{list(_HOLIDAYS.values())[holiday.lastindex - 1]}*'"


def start_of(period: str | date) -> str:
    """What sorts just before every moment of a year, month or day."""
    if isinstance(period, date):
        return period.isoformat()[:10]
    found = DATE.fullmatch(period.strip())
    readings = _readings(found) if found and not found["relation"] else []
    if len(readings) != 1 or "?" in readings[0]:
        raise UsageError(f"{period[:40]!r} is not a date such as 2019, 2019-07 or 2019-07-14")
    return readings[0]


def _readings(found: re.Match[str]) -> list[str]:
    """How ISO 8601 would begin, with ???? for any year. 04/07/2019 has two readings."""
    numbers = [int(digits) for digits in re.findall(r"\d+", found["date"])]
    if found["iso"]:
        candidates = [numbers]
    elif found["digits"]:
        first, second, year = numbers
        candidates = [[year, second, first], [year, first, second]]
        del candidates[1 if "." in found["digits"] else 2 :]  # With dots, the day comes first.
    else:
        name = re.findall(_NAME, found["date"].lower())[0]
        year = numbers.pop() if numbers and numbers[-1] > 99 else 0
        candidates = [[year, _NUMBERS[name[:3]], *numbers]]
    readings = []
    for year, *rest in candidates:
        try:
            date(year or 2000, *[*rest, 1, 1][:2])
        except ValueError:
            continue
        readings.append("-".join([str(year or "????"), *(f"{part:02}" for part in rest)]))
    return list(dict.fromkeys(readings))
