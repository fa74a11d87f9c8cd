"""Training. Everything here needs the `train` extra."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Track(Protocol):
    """How the slow parts of training show their progress."""

    def __call__(self, items: Sequence[Item], description: str) -> Iterable[Item]:
        """Yield `items`, showing how far they have got."""


def quietly(items: Sequence[Item], description: str) -> Iterable[Item]:
    return items
