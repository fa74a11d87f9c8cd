"""From captions and footage to a steering that is ready to train."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cliptell.annotations import Example
from cliptell.describers.prior import Prior
from cliptell.models.d2_vl import Steering
from cliptell.storage.model_folder import Bundle
from cliptell.storage.weights import fetch_tensors
from cliptell.training import Track
from cliptell.training.concepts import choose_concepts, embed_words, fit_hints
from cliptell.training.corpus import word_uses
from cliptell.training.material import Material
from cliptell.training.recipe import Recipe
from cliptell.training.steering.hints import hinted_tokens, tune_hints, word_vectors
from cliptell.training.steering.targets import Target

_BY_TOKEN = ("tokens", "words")


@torch.no_grad()
def new_steering(
    recipe: Recipe, material: Material, targets: Sequence[Target], prior: Prior, track: Track
) -> Steering:
    """It learns at full strength, whatever share of that it is later run at."""
    read, frames = material.footage.read, recipe.encoder.frames
    clips = (torch.from_numpy(read(example, frames, None)) for example in material.training)
    means = torch.stack([F.normalize(clip, dim=-1).mean(0) for clip in clips])
    words = _concepts([*material.training, *material.without_video])
    owners = hinted_tokens(words, prior.encode, prior.decode)
    model = _build(recipe, means.shape[1], sorted({*owners, *_tokens_of(targets)}))
    model.strength = model.hint_strength = 1.0
    model.centre.copy_(means.sum(0) / (len(means) + 1))  # one clip would be its own centre
    concepts, offsets = (
        embed_words(words, recipe.encoder, track, quantised=True),
        means - model.centre,
    )
    fit_hints(model, concepts, offsets)
    with torch.enable_grad():
        gists = F.normalize(offsets)
        vectors = tune_hints(model, concepts, material.training, gists, recipe.forecast, track)
    _fill(model, owners, vectors)
    return model


@torch.no_grad()
def inherited_steering(
    recipe: Recipe, parent: Bundle, targets: Sequence[Target], prior: Prior, track: Track
) -> Steering:
    """The parent's, with any tokens and hinted words that it lacked."""
    known = parent.weights["tokens"].astype(np.int64).tolist()
    hinted = {t for t, vector in zip(known, parent.weights["words"], strict=True) if vector.any()}
    words = _concepts([target.example for target in targets])
    words = [word for word in words if prior.encode(f" {word}")[0] not in hinted]
    owners = hinted_tokens(words, prior.encode, prior.decode)
    new = sorted({*owners, *_tokens_of(targets)}.difference(known))
    model = _build(recipe, parent.manifest.feature_width, known + new)
    for name, tensor in model.state_dict().items():
        inherited = torch.from_numpy(parent.weights[name])
        (tensor[: len(known)] if name in _BY_TOKEN else tensor).copy_(inherited)
    if owners := {token: place for token, place in owners.items() if token not in hinted}:
        lengths = model.words.norm(dim=1)
        vectors = word_vectors(model, embed_words(words, recipe.encoder, track, quantised=True))
        _fill(model, owners, vectors * lengths[lengths > 0].median())
    return model


def _concepts(examples: Sequence[Example]) -> list[str]:
    return choose_concepts(examples, list({word for e in examples for word in word_uses(e)}))


def _tokens_of(targets: Iterable[Target]) -> set[int]:
    return {token for target in targets for caption in target.captions for token in caption}


def _build(recipe: Recipe, feature_width: int, tokens: list[int]) -> Steering:
    torch.manual_seed(recipe.train.seed)
    head = fetch_tensors(*recipe.prior.source)["lm_head.weight"][tokens]
    return Steering(recipe, feature_width, torch.tensor(tokens), torch.tensor(head))


def _fill(model: Steering, owners: dict[int, int], vectors: Tensor) -> None:
    """Give each token the vector of its word."""
    for column, token in enumerate(model.tokens.tolist()):
        if (word := owners.get(token)) is not None:
            model.words[column] = vectors[word]
