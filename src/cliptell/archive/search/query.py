"""What people type: words, dates, "quoted phrases", and what to leave out."""

import re
from dataclasses import dataclass, field
from typing import Self

from cliptell.archive.search.dates import DATE, HOLIDAY, Period, days_of, period_of
from cliptell.archive.search.words import phrase, terms
from cliptell.errors import UsageError

LONGEST_QUERY = 10_000
"""Characters."""
MOST_TERMS = 64
"""Later words are passed over, as the text encoder passes them over."""
MOST_EXCLUSIONS = 8

_LINKS = "of|in|on|at|to|for|from|with|by|about|into|and|or|but|as|while"
_FILLER = re.compile(
    f"{_LINKS}|a|an|the|some|is|are|was|were|be|being|there|this|that|it|its|his|her|their"
    "|someone|somebody|something"
)
_ANY_FOOTAGE = re.compile(
    r"\b(?:(?:video|clip|photo|picture)s?|footage|recorded|filmed|shot|taken|my|all)\b", re.I
)
"""Beside a date, as in "videos from 2019", these describe nothing."""
_QUOTED = re.compile(r'(?:(?<!\S)(-))?["“”„«»]([^"“”„«»]+)["“”„«»]')
_MINUS = re.compile(r"(?<!\S)-([^\W\d]\S*)")
_NOT = re.compile(
    r"(?:\b(?:but|and|that|which|who|is|are)\s+)*\b(?:not|without|with no)\s+"
    rf"(\S.*?)(?=\s+(?:(?:{_LINKS}|not|without)\b|-)|[,;.]\s|$)",
    re.IGNORECASE,
)
_FILE_NAME = re.compile(r"\S*(?:_|\d{4}|\.[^\W_]{3,4}$)\S*")
_WORD_BREAK = re.compile(r"['\u2019]s\b|[\s,;!?()\u3001\u3002\uff0c]+")


@dataclass(frozen=True)
class Exclusion:
    text: str
    words: str
    """The FTS5 expression for a text that mentions it."""


@dataclass(frozen=True)
class Query:
    description: str = ""
    """What the pictures should show."""
    terms: tuple[str, ...] = ()
    """An FTS5 expression for each word or phrase."""
    phrases: tuple[str, ...] = ()
    """Those of the terms that were quoted, which a hit must have."""
    exclusions: tuple[Exclusion, ...] = ()
    periods: tuple[Period, ...] = ()
    holidays: dict[str, str] = field(default_factory=dict)
    """For each term that names one, SQL for its days. Christmas is a day, and also what a tree
    shows on any other."""

    @property
    def is_file_name(self) -> bool:
        """IMG_4821 is the title of all sorts of photos on the web, so it resembles any picture."""
        return bool(_FILE_NAME.fullmatch(self.description))

    @classmethod
    def parse(cls, text: str, *, negation: bool = True) -> Self:
        """Without `negation`, "not" and "without" are words like any other."""
        if len(text) > LONGEST_QUERY:
            raise UsageError(f"a query has at most {LONGEST_QUERY:,} characters")
        quoted, exclusions, periods = list[str](), list[Exclusion](), list[Period]()

        def quote(found: re.Match[str]) -> str:
            if found[1]:
                exclusions.append(Exclusion(found[2], phrase(found[2])))
            else:
                quoted.append(found[2])
            return ", "

        def exclude(found: re.Match[str]) -> str:
            if not (words := _terms(found[1])):
                return found[0]
            # "A man without a hat" has the word, and is what was asked for.
            denials = (phrase(f"{no} {found[1]}") for no in ("not", "no", "without", "without a"))
            exclusions.append(Exclusion(found[1], f"({_all(words)}) NOT ({' OR '.join(denials)})"))
            return " "

        def date(found: re.Match[str]) -> str:
            if not (period := period_of(found)):
                return found[0]
            periods.append(period)
            return " "

        text = _MINUS.sub(exclude, _QUOTED.sub(quote, " ".join(text.split())))
        text = DATE.sub(date, _NOT.sub(exclude, text) if negation else text)
        holidays = {phrase(found[0]): days_of(found) for found in HOLIDAY.finditer(text)}
        if (periods or holidays) and not _terms(HOLIDAY.sub("", _ANY_FOOTAGE.sub("", text))):
            text = " ".join(found[0] for found in HOLIDAY.finditer(text))
        if len(exclusions) > MOST_EXCLUSIONS:
            raise UsageError(f"a query can exclude at most {MOST_EXCLUSIONS} things")
        phrases = [phrase(words) for words in quoted if _has_words(words)][:MOST_TERMS]
        wanted = [*phrases, *_terms(HOLIDAY.sub(" ", text)), *holidays]
        if not wanted and not exclusions and not periods and text.strip():
            wanted = [phrase(text)]  # Such as "to be".
        description = " ".join(" ".join([text, *quoted]).strip(" ,").split()) if wanted else ""
        wanted = wanted or [phrase(period.text) for period in periods if period.text]
        return cls(
            description,
            tuple(dict.fromkeys(wanted))[:MOST_TERMS],
            tuple(phrases),
            tuple(exclusions),
            tuple(periods[:MOST_TERMS]),
            holidays,
        )


def negates(text: str) -> bool:
    return bool(_NOT.search(" ".join(text.split())))


def _terms(text: str) -> list[str]:
    words = (word for word in _WORD_BREAK.split(text) if not _FILLER.fullmatch(word.lower()))
    return [term for word in words for term in terms(word)]


def _all(expressions: list[str]) -> str:
    return " AND ".join(f"({expression})" for expression in expressions[:MOST_TERMS])


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))
