"""From Whisper's timed words to short phrases, without the loops that it falls into."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, groupby

from cliptell.results import Span
from cliptell.storage.writers import one_line

_LONGEST = 4.0  # seconds of one phrase, so that a search lands close to the word
_PAUSE = 0.7  # seconds between two words that end a phrase
_SENTENCE_ENDS = tuple(
    ".?!\N{IDEOGRAPHIC FULL STOP}\N{FULLWIDTH QUESTION MARK}\N{FULLWIDTH EXCLAMATION MARK}"
    "\N{DEVANAGARI DANDA}\N{ARABIC QUESTION MARK}"
)
_THRICE = re.compile(r"(.{1,200}?)\1{2,}", re.IGNORECASE)
_SHORTEST_LOOP = 12  # characters; "www" and "1,000,000,000" are less
_UNSAID = 0.05  # seconds; no word takes so little
_FASTEST = 35  # characters a second, twice the rate of brisk speech
_MOST_REPEATS = 12


def without_loops(words: list[Span]) -> list[Span]:
    """The words, each with its leading space, and of a loop only the first round.

    People repeat themselves too, but that takes time, and a loop has no sound to be aligned with.
    """
    text = "".join(word.text for word in words)
    ends = list(accumulate(len(word.text) for word in words))
    starts = [0, *ends][:-1]
    unsaid: set[int] = set()
    for run in _THRICE.finditer(text):
        within = [
            word
            for word, start, end in zip(words, starts, ends, strict=True)
            if start < run.end() and end > run.start()
        ]
        if _is_loop(run, within):
            rest = run[1] if text[run.end() :] in run[1] else ""  # It was cut off in mid-round.
            unsaid.update(range(run.end(1), run.end() + len(rest)))
    kept = (
        replace(word, text="".join(text[n] for n in range(start, end) if n not in unsaid))
        for word, start, end in zip(words, starts, ends, strict=True)
    )
    return [word for word in kept if word.text]


def _is_loop(run: re.Match[str], words: list[Span]) -> bool:
    if len(run[0]) < _SHORTEST_LOOP:
        return False
    seconds = [word.end - word.start for word in words]
    return (
        len(run[0]) > _MOST_REPEATS * len(run[1])
        or ("-" in run[1] and " " not in run[1] and len(run[1]) > 4)
        or len(run[0]) > _FASTEST * sum(seconds)
        or 3 * sum(length < _UNSAID for length in seconds) >= len(seconds)
    )


def phrases(words: Iterable[Span]) -> Iterator[Span]:
    """Sentences, with the long ones in equal parts."""
    for sentence in _sentences(words):
        start, length = sentence[0].start, max(sentence[-1].end - sentence[0].start, _LONGEST)
        each = length / math.ceil(length / _LONGEST)
        parts = [(word.start - start) // each for word in sentence]
        for _, group in groupby(zip(parts, sentence, strict=True), key=lambda pair: pair[0]):
            phrase = [word for _, word in group]
            text = one_line("".join(word.text for word in phrase))
            if any(map(str.isalnum, text)):
                yield Span(phrase[0].start, phrase[-1].end, text)


def _sentences(words: Iterable[Span]) -> Iterator[list[Span]]:
    sentence: list[Span] = []
    for word in words:
        if sentence and (
            sentence[-1].text.endswith(_SENTENCE_ENDS) or word.start - sentence[-1].end > _PAUSE
        ):
            yield sentence
            sentence = []
        sentence.append(word)
    if sentence:
        yield sentence
