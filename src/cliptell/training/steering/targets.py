"""The captions that the steering learns, each with the prior's states along it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cliptell.annotations import Example
from cliptell.cpu import thread_map
from cliptell.errors import InputError
from cliptell.generation.decoding import Tokens
from cliptell.metrics.wording import claims_sound
from cliptell.text.sentences import as_sentence
from cliptell.training import Track
from cliptell.training.corpus import agreements
from cliptell.training.recipe import Recipe
from cliptell.training.steering.states import CachedPrior

logger = logging.getLogger(__name__)

_AT_ONCE = 8


@dataclass(frozen=True, eq=False)
class Target:
    example: Example
    captions: list[Tokens]
    states: list[NDArray[np.float16]]
    """For each caption, (tokens, width)."""


def read_targets(
    examples: Sequence[Example], prior: CachedPrior, recipe: Recipe, track: Track
) -> list[Target]:
    """Of at most `data.max_clips` clips, drawn at random. One that cannot be read is left out."""

    def read(example: Example, agreement: NDArray[np.float64]) -> Target | None:
        try:
            view = prior.view(example)
        except InputError as error:
            logger.warning("skipped %s", error)
            return None
        texts = _best(example.captions, agreement)[: recipe.train.captions_per_clip]
        sentences = [as_sentence(text.split()[: recipe.text.max_words]) for text in texts]
        captions = [prior.prior.encode(f" {sentence}") for sentence in sentences]
        if recipe.data.own_captions and (view.features == view.features[0]).all():
            captions[-1:] = [prior.own_caption(view)]
        states = [each.astype(np.float16) for each in prior.states(view, captions)]
        return Target(example, captions, states)

    pairs = list(zip(examples, agreements(examples), strict=True))
    order = np.random.default_rng(recipe.train.seed).permutation(len(pairs))
    chosen, targets = [pairs[index] for index in order[: recipe.data.max_clips]], []
    for first in track(range(0, len(chosen), _AT_ONCE), "Showing the clips to the prior"):
        some = chosen[first : first + _AT_ONCE]
        targets += thread_map(lambda pair: read(*pair), some, prior.threads)
    return [target for target in targets if target]


def _best(captions: Sequence[str], agreement: NDArray[np.float64]) -> list[str]:
    """Those that agree most with the rest come first, and last those that need the sound."""
    order = sorted(range(len(captions)), key=lambda i: (claims_sound(captions[i]), -agreement[i]))
    return list(dict.fromkeys(captions[index] for index in order))
