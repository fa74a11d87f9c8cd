"""From the captions of a clip's parts to one paragraph."""

from collections.abc import Sequence

from cliptell.text.sentences import FUNCTION_WORDS, split_words

_SAME = 0.6
"""A caption with this share of its words in the one before tells nothing new."""


def in_order(captions: Sequence[str]) -> str:
    """The captions joined by words of time, less those that repeat the one before."""
    kept: list[str] = []
    for caption in captions:
        words = _content(caption)
        if not kept or len(words & _content(kept[-1])) < _SAME * len(words):
            kept.append(caption)
    if len(kept) == 1:
        return kept[0]
    between = [("Then", "Next,", "After that,")[index % 3] for index in range(len(kept) - 2)]
    openings = ["At first,", *between, "At the end,"]
    return " ".join(
        f"{opening} {_continuing(text)}" for opening, text in zip(openings, kept, strict=True)
    )


def _content(caption: str) -> set[str]:
    return set(split_words(caption)) - FUNCTION_WORDS


def _continuing(sentence: str) -> str:
    """Without its opening capital, unless that belongs to a word such as "TV"."""
    return sentence if sentence[1:2].isupper() else sentence[:1].lower() + sentence[1:]
