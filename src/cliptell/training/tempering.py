"""Moves fine-tuned weights part of the way back to their parent's (Wortsman et al., 2022).

A few dozen clips teach a style and new words, but also that nothing else is ever filmed. That
mistake sits mostly in the weights that say which words are likely, so those go back furthest.
"""

from collections import Counter
from collections.abc import Sequence

import torch

from cliptell.annotations import Example
from cliptell.models.assembly import own_tensors
from cliptell.models.base import CaptionModel
from cliptell.storage.model_folder import Bundle
from cliptell.training.corpus import word_uses

_WORD_WEIGHTS = ("embedding.", "output.", "hints.", "forecaster.")
_LEAST_OF_THE_REST = 0.5


def recurring(words: set[str], examples: Sequence[Example]) -> list[str]:
    """Those `words` that half of a clip's captions use, for two clips or more: no slip or aside."""
    clips: Counter[str] = Counter()
    for example in examples:
        uses = word_uses(example)
        clips.update(w for w in words & uses.keys() if 2 * uses[w] >= len(example.captions))
    return sorted(word for word, count in clips.items() if count > 1)


@torch.no_grad()
def temper(model: CaptionModel, parent: Bundle, clips: int, parent_clips: int) -> None:
    """The parent counts as `parent_clips` against the new `clips`. New tokens keep their rows."""
    share = clips / (clips + parent_clips)
    for name, tensor in own_tensors(model).items():
        kept = share if name.startswith(_WORD_WEIGHTS) else max(share, _LEAST_OF_THE_REST)
        inherited = torch.from_numpy(parent.weights[name]).to(tensor)
        tensor[: len(inherited)].lerp_(inherited, 1 - kept)
