"""The steering's concept hints: SigLIP's text vectors, tuned to the words that people use."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from cliptell.annotations import Example
from cliptell.generation.decoding import Tokens
from cliptell.models.d2_vl import Steering
from cliptell.text.sentences import FUNCTION_WORDS
from cliptell.training import Track
from cliptell.training.concepts import Concepts
from cliptell.training.corpus import word_counts
from cliptell.training.recipe import ForecastConfig

_DROPOUT = 0.2
_BASIS_RATE = 40.0
"""Times the words' learning rate, in units of the basis's spread."""
_SHORTEST_STEM = 4
_UNSEEN = 0.05


def hinted_tokens(
    words: Sequence[str], encode: Callable[[str], Tokens], decode: Callable[[Tokens], str]
) -> dict[int, int]:
    """The place in `words`, which has the commonest first, of the word that each token begins."""
    spellings = [
        (encode(f" {form}"), place)
        for place, word in enumerate(words)
        for form in (word, word.capitalize())
    ]
    owners: dict[int, int] = {}
    for tokens, place in sorted(spellings, key=lambda pair: len(pair[0]) > 1):
        # A short first piece begins too many other words.
        stem = decode(tokens[:1]).strip().lower()
        if len(tokens) == 1 or (len(stem) >= _SHORTEST_STEM and stem not in FUNCTION_WORDS):
            owners.setdefault(tokens[0], place)
    return owners


def word_vectors(model: Steering, concepts: Concepts) -> Tensor:
    return F.normalize((concepts.vectors - model.text_centre) @ model.basis, dim=-1)


def tune_hints(
    model: Steering,
    concepts: Concepts,
    examples: Sequence[Example],
    gists: Tensor,
    settings: ForecastConfig,
    track: Track,
) -> Tensor:
    """Teach the basis and the words' vectors, which it returns, to forecast each clip's words.

    This needs no prior, so it learns from every caption of every clip at little cost.
    """
    bags = F.normalize(torch.from_numpy(word_counts(examples, concepts.words)), p=1)
    basis, words = model.basis.clone(), word_vectors(model, concepts)
    frequency = (bags.sum(0) + _UNSEEN).log()
    rate = settings.learning_rate
    rates = [
        (words, rate),
        (basis, rate * _BASIS_RATE * float(basis.std())),
        (frequency, 20 * rate),
    ]
    adam = torch.optim.Adam([{"params": each.requires_grad_(), "lr": lr} for each, lr in rates])
    steps = settings.epochs * len(examples) // settings.clips_per_batch
    for _ in track(range(steps), "Tuning the hints"):
        rows = torch.randint(len(examples), (settings.clips_per_batch,))
        logits = F.dropout(gists[rows], _DROPOUT) @ basis @ words.T + frequency
        adam.zero_grad()
        F.cross_entropy(logits, bags[rows]).backward()
        adam.step()
    model.basis.copy_(basis.detach())
    return words.detach()
