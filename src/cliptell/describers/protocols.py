"""The seams between the captioner, a kind of model, and the library that runs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from cliptell.results import Word
from cliptell.video.clip import Clip, Sampling


@dataclass(frozen=True, eq=False)
class Description:
    """What a model says of one clip."""

    text: str
    confidence: float | None = None
    embeddings: NDArray[np.float32] | None = None
    """(frames, width): one row for each of the clip's frames."""
    words: tuple[Word, ...] = ()
    error: str | None = None
    """Why this clip alone has no text, such as an endpoint that kept failing."""
    candidates: tuple[str, ...] = ()
    """Where asked for: distinct sentences, best first, of which the first is `text`."""
    form: Literal["sentence", "paragraph", "answer"] = "sentence"
    """An answer to the user's own prompt is never reworded to agree with the clip's motion."""


class Describer(Protocol):
    """Turns frames into sentences: a trained cliptell model, or a vision-language model."""

    @property
    def name(self) -> str:
        """The `model` of result rows."""

    @property
    def fingerprint(self) -> str:
        """Changes whenever captions might: with the weights, profile, beam or prompt."""

    @property
    def sampling(self) -> Sampling:
        """The frames that `describe` expects."""

    @property
    def embedding_space(self) -> tuple[str, str] | None:
        """The Hub name and revision of the encoder behind `Description.embeddings`."""

    @property
    def batch(self) -> int:
        """How many clips a call is worth holding finished rows back for."""

    def describe(
        self, clips: Sequence[Clip], *, explain: bool = False, candidates: int = 0
    ) -> list[Description]:
        """One description for each clip, whatever the other clips are.

        Each has at most `candidates` candidates, and none from a model that writes one answer.
        """
