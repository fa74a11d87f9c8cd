"""Rewards a search for naming what the frames show, as far as the sentence can bear.

The likeliest sentence is a short and safe one. But a plain reward for expected words stacks them
up, as in "boat ship sailing", so a word is paid only where it is plausible and says something new.
"""

import numpy as np

from cliptell.generation.decoding import Floats, Ids, Tokens

_PLAUSIBLE = 4.0
"""How far a word's log-probability may lie under the likeliest token's."""
_STACKED = 0.3
"""The share of its reward that a word gets straight after another such word."""
_UNRELATED, _SYNONYM, _SAME = 0.2, 0.55, 0.8
"""Cosines between the hints of two words."""
_SYNONYM_PENALTY = 1.0
"""For a word that means the same as an earlier one."""


class Guidance:
    def __init__(self, tokens: Ids, meanings: Floats) -> None:
        """The `tokens` that may be paid, and a vector for each: zero where none is known."""
        self._tokens = tokens
        self._columns = {token: column for column, token in enumerate(tokens.tolist())}
        self._meanings = meanings / np.linalg.norm(meanings, axis=1, keepdims=True).clip(min=1e-6)

    def reward(self, worth: Floats, step: Floats, clips: Ids, written: list[Tokens]) -> Floats:
        """Given (clips, `tokens`) `worth`, this is a `Reward`."""
        scores = step.copy()
        for row, clip, tokens in zip(scores, clips, written, strict=True):
            if not tokens:  # a sentence that opens with its best word reads like a list of tags
                continue
            plausible = np.flatnonzero(row[self._tokens] > row.max() - _PLAUSIBLE)
            said = [self._columns[token] for token in tokens if token in self._columns]
            alike = self._meanings[plausible] @ self._meanings[said].T
            new = np.clip((_SYNONYM - alike) / (_SYNONYM - _UNRELATED), 0, 1).prod(axis=1)
            pay = worth[clip, plausible] * new * (_STACKED if tokens[-1] in self._columns else 1)
            row[self._tokens[plausible]] += pay - _SYNONYM_PENALTY * (alike > _SAME).any(axis=1)
        return scores
