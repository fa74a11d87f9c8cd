"""Captions to tokens, as published scores count them: Penn Treebank, lower case, no punctuation."""

import re

from cliptell.metrics.treebank import rules

# No rule sees further ahead than this, which keeps the time linear in any text.
_LONGEST_TOKEN = 200
_MOST_PIECES = 1 << 17
# Where a token can depend on what follows a space: "1 1/2", "<a href>", "no. 5", "plan B. The".
_CROSSES_SPACES = re.compile(r"[\d).<](?:(?<=<)|(?<=\b[A-Za-z]\.)|(?<=\.)\s+\S|[ \xa0]\d)")
_PLAIN_WORD = re.compile(r"(?!(?i:cannot|gonna|wanna|gotta|lemme|gimme)\b)([A-Za-z]++),?\s")
_NOT_SPACE = re.compile(r"\S")


def tokenize(text: str) -> list[str]:
    """Split `text` as pycocoevalcap does: "He can't swim." gives he, ca, n't, swim.

    Like the original, this keeps brackets (as "-lrb-" and so on), drops emoji, and holds a token
    such as "1 1/2" together with a no-break space.
    """
    pieces = text.split()
    if len(text) > 5 * _LONGEST_TOKEN or _CROSSES_SPACES.search(text):
        # The original reads all captions as one text, so the "B." of "plan B." depends on how the
        # next one opens. The best guess is that it opens as this one does.
        opening = pieces[0] if pieces else ""
        return _scan(text.replace("\n", " "), f"\n{opening} ")
    tokens: list[str] = []
    for piece in pieces:
        tokens += _PIECES[piece]
    return tokens


class _Pieces(dict[str, tuple[str, ...]]):
    """The tokens of what stands between spaces. A plain dict is faster than `lru_cache`."""

    def __missing__(self, piece: str) -> tuple[str, ...]:
        if len(self) >= _MOST_PIECES:
            self.clear()
        tokens = self[piece] = tuple(_scan(piece, "  "))
        return tokens


_PIECES = _Pieces()


def _scan(text: str, following: str) -> list[str]:
    """The tokens of `text`, whose rules may look ahead into `following`."""
    tokens = []
    position, end = 0, len(text)
    text += following
    while found := _NOT_SPACE.search(text, position, end):
        token, position = _next_token(text, found.start())
        if token:
            tokens.append(token.lower())
    return tokens


def _next_token(text: str, start: int) -> tuple[str, int]:
    """The token at `start` (empty if it is dropped) and where it ends."""
    horizon = start + _LONGEST_TOKEN
    if word := _PLAIN_WORD.match(text, start, horizon):
        return word[1], word.end()
    token, end, longest = "", start + 1, start
    for pattern, spell in rules():
        match = pattern.match(text, start, horizon)
        if match and match.end() > longest:
            longest = match.end()
            end = match.end("token") if pattern.groups else longest
            token = spell(text[start:end])
    return token, end
