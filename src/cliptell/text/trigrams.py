"""Which token has followed which two in a model's training captions."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_BITS = 21  # a token's, so that three fit in one integer
_MASK = 2**_BITS - 1
_SHIFTS = np.array([2 * _BITS, _BITS, 0])


class Trigrams:
    def __init__(self, rows: NDArray[np.integer[Any]]) -> None:
        """From (trigrams, 3) tokens."""
        # A stable sort is quick on what is sorted already, as a stored table is.
        keys = np.sort(rows.astype(np.int64) @ (1 << _SHIFTS), kind="stable")
        self._keys = keys[np.diff(keys, prepend=-1) > 0]

    @classmethod
    def of(cls, captions: Iterable[Sequence[int]], known: "Trigrams | None" = None) -> Self:
        """Those of `captions`, each from its start to its end, together with `known`."""
        seen = {row for c in captions for row in zip((c[0], *c), c, c[1:], strict=False)}
        rows = np.array(list(seen), np.int64).reshape(-1, 3)
        return cls(np.concatenate([known.rows, rows]) if known else rows)

    @property
    def rows(self) -> NDArray[np.int64]:
        return self._keys[:, None] >> _SHIFTS & _MASK

    def after(self, tokens: Sequence[int]) -> NDArray[np.int64]:
        """The tokens that have followed the last two of `tokens`, which begin with the start."""
        first, second = (tokens[0], *tokens)[-2:]
        pair = first << 2 * _BITS | second << _BITS
        low, high = self._keys.searchsorted((pair, pair + _MASK))
        return self._keys[low:high] & _MASK

    def unseen(self, caption: Sequence[int]) -> int:
        """How many of its tokens, the start aside, have never followed the two before them."""
        return sum(caption[at] not in self.after(caption[:at]) for at in range(1, len(caption)))
