"""From the captions of a clip's parts to one paragraph."""

from collections.abc import Sequence
from dataclasses import replace

from cliptell.text.clauses import Clause, parse
from cliptell.text.sentences import FUNCTION_WORDS, split_words

_SAME = 0.6
"""A sentence with this share of its words in those before tells nothing new."""


def in_order(captions: Sequence[str], cuts: Sequence[bool]) -> dict[int, str]:
    """The sentence for each caption that is kept, by its place. `cuts` marks each new scene.

    A scene keeps the subject with which it began: another name for it is far more often the
    model's doubt than somebody new. So its later captions can only add what that subject does.
    """
    kept: dict[int, str] = {}
    latest: Clause | None = None
    for index, (caption, cut) in enumerate(zip(captions, cuts, strict=True)):
        clause = parse(caption)
        if not kept or (cut and tells_more(caption, [*kept.values()][-1:])):
            kept[index], latest = caption, clause
        elif not cut and latest and clause and _is_next_act(latest, clause):
            latest = replace(clause, subject=f"The {latest.noun}", noun=latest.noun)
            kept[index] = str(latest)
    if len(kept) == 1:
        return kept
    between = [("Then", "Next,", "After that,")[index % 3] for index in range(len(kept) - 2)]
    openings = zip(["At first,", *between, "At the end,"], kept.items(), strict=True)
    return {index: f"{opening} {_continuing(text)}" for opening, (index, text) in openings}


def tells_more(sentence: str, earlier: Sequence[str]) -> bool:
    words = _content(sentence)
    return len(words & _content(" ".join(earlier))) < _SAME * len(words)


def _is_next_act(before: Clause, clause: Clause) -> bool:
    is_new = clause.participle not in (before.participle, "wearing")
    return before.group == clause.group and clause.is_simple and is_new


def _content(caption: str) -> set[str]:
    return set(split_words(caption)) - FUNCTION_WORDS


def _continuing(sentence: str) -> str:
    """Without its opening capital, unless that belongs to a word such as "TV"."""
    return sentence if sentence[1:2].isupper() else sentence[:1].lower() + sentence[1:]
