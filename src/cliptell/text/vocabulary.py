"""The tokens that a decoder reads and writes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from tokenizers.decoders import ByteLevel

from cliptell.text.sentences import FUNCTION_WORDS
from cliptell.text.trigrams import Trigrams

PAD, START, END, UNKNOWN = range(4)
MARKERS = ("<pad>", "<start>", "<end>", "<unk>")
_SPACE = "Ġ"  # how GPT-2 spells the space that opens a word

Speller = Callable[[str], Sequence[tuple[str, int]]]
"""A word's BPE pieces, each with its id in GPT-2."""


@dataclass(frozen=True)
class Vocabulary:
    """Whole words, or with `gpt_ids`, those of GPT-2's pieces that the training captions use."""

    tokens: tuple[str, ...] = MARKERS
    gpt_ids: tuple[int, ...] | None = None
    rarity: tuple[float, ...] = ()
    """Each token's inverse document frequency over the training clips; may be empty."""
    trigrams: Trigrams | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if self.tokens[: len(MARKERS)] != MARKERS:
            raise ValueError("the tokens do not start with the markers")
        if self.gpt_ids is not None and len(self.gpt_ids) != len(self.tokens):
            raise ValueError("tokens and gpt_ids differ in length")
        if len(self.rarity) not in (0, len(self.tokens)):
            raise ValueError("tokens and rarity differ in length")

    def __len__(self) -> int:
        return len(self.tokens)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    @cached_property
    def content(self) -> NDArray[np.bool_]:
        """Which tokens may name something: all but markers, punctuation and function words."""
        plain = {*MARKERS, *FUNCTION_WORDS, *".,;:!?"}
        return np.array([token.removeprefix(_SPACE) not in plain for token in self.tokens])

    def extended(self, words: Iterable[str], spell: Speller | None = None) -> "Vocabulary":
        """With what `words` need appended, so that existing rows keep their meaning."""
        pieces = (piece for word in words for piece in (spell(word) if spell else [(word, 0)]))
        new = {token: gpt_id for token, gpt_id in pieces if token not in self._ids}
        gpt_ids = None if self.gpt_ids is None else (*self.gpt_ids, *new.values())
        return Vocabulary((*self.tokens, *new), gpt_ids)

    def encode_word(self, word: str, spell: Speller | None = None) -> list[int]:
        tokens = [token for token, _ in spell(word)] if spell else [word]
        ids = [self._ids.get(token, UNKNOWN) for token in tokens]
        return [UNKNOWN] if UNKNOWN in ids else ids

    def whole_words(self, words: Iterable[str]) -> list[int]:
        """The tokens of those of `words` that are one token each."""
        space = "" if self.gpt_ids is None else _SPACE
        return [self._ids[space + word] for word in words if space + word in self._ids]

    def opens_word(self, token: int) -> bool:
        return self.gpt_ids is None or self.tokens[token].startswith(_SPACE)

    def words(self, ids: Sequence[int]) -> list[tuple[str, int]]:
        """Each word with the position of its first token. Markers are left out."""
        groups: list[tuple[list[str], int]] = []
        for position, token in enumerate(ids):
            if token < len(MARKERS):
                continue
            if self.opens_word(token) or not groups:
                groups.append(([], position))
            groups[-1][0].append(self.tokens[token])
        if self.gpt_ids is None:
            return [(word, position) for (word,), position in groups]
        return [(ByteLevel().decode(pieces).strip(), position) for pieces, position in groups]

    def decode(self, ids: Sequence[int]) -> list[str]:
        return [word for word, _ in self.words(ids)]
