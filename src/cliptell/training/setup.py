"""From captions and footage to a network that is ready to train, and the data to train it on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cliptell.annotations import Example
from cliptell.errors import UsageError
from cliptell.models.assembly import build_model, own_tensors
from cliptell.models.base import CaptionModel, Standardise
from cliptell.storage.model_folder import Bundle
from cliptell.text.vocabulary import Vocabulary
from cliptell.training import Track
from cliptell.training import concepts as tower
from cliptell.training.batches import TrainingData
from cliptell.training.corpus import Bag, Caption, Tokeniser, choose_captions
from cliptell.training.fine_tuning import Replay, start_new_tokens
from cliptell.training.language import SyntaxStates, tune_syntax
from cliptell.training.material import Material
from cliptell.training.network import Network
from cliptell.training.recipe import Recipe

_CLIPS_FOR_STATISTICS = 4096
_DONORS = 32
_CLIPS_FOR_STATISTICS_FROM_PIXELS = 16


@dataclass(frozen=True, eq=False)
class Setup:
    network: Network
    data: TrainingData
    vocabulary: Vocabulary
    syntax_weights: Mapping[str, Any]
    feature_width: int
    bags: list[Bag]
    """For the forecaster, if there is one: those of `data`'s clips."""
    new_words: set[str]
    """Those for which the base model has no single token."""
    replay: Replay | None
    held_out: TrainingData | None
    """The validation clips, where their perplexity is wanted."""


def set_up(
    recipe: Recipe, material: Material, parent: Bundle | None, device: torch.device, track: Track
) -> Setup:
    """The result depends on the arguments alone, so every process and every resume agrees."""
    data, everything = recipe.data, [*material.training, *material.without_video]
    tokeniser = Tokeniser(recipe, everything, parent.vocabulary if parent else None)
    vocabulary = tokeniser.vocabulary
    known = len(parent.vocabulary if parent else vocabulary)
    new_words = _new_words(tokeniser, known) if parent else set()
    captions = [
        *choose_captions(material.training, tokeniser, data.caption_share, data.consensus_power),
        *choose_captions(
            material.without_video, tokeniser, data.text_caption_share, data.consensus_power
        ),
    ]
    tokens = [caption.tokens for clip in captions for caption in clip]

    syntax_weights: Mapping[str, Any] = parent.syntax_weights if parent else {}
    if recipe.uses_syntax and not parent:
        assert vocabulary.gpt_ids is not None
        held_out = [tokeniser.encode(text) for e in material.validation for text in e.captions]
        syntax_weights = tune_syntax(
            recipe.syntax, recipe.language, vocabulary.gpt_ids, tokens, held_out, device, track
        )

    backbone = _backbone(recipe, parent, device) if recipe.train.end_to_end else None
    sample, means = _mean_frames(recipe, material, backbone, device)
    if parent and means.shape[1] != (wanted := parent.manifest.feature_width):
        raise UsageError(f"{parent.folder} takes features {wanted} wide, not {means.shape[1]}")
    torch.manual_seed(recipe.train.seed)
    model = build_model(recipe, means.shape[1], vocabulary, syntax_weights)

    synthetic = None
    with torch.no_grad():
        _start_from_statistics(model, means, captions)
        if parent:
            _inherit(model, parent)
        if recipe.hint_width or material.without_video:
            words = tower.choose_concepts(everything, tokeniser.words)
            if parent and not material.without_video:
                words = [word for word in words if word in new_words]
            concepts = tower.embed_words(words, recipe.encoder, track)
            if words:
                _add_hints(model, concepts, tokeniser, None if parent else means, known)
            if material.without_video:
                synthetic = tower.SyntheticFeatures(concepts, sample, means, material.without_video)
        if parent:
            start_new_tokens(model, vocabulary, known)

    network, replay = Network(model.to(device), backbone), None
    if parent and (clips := recipe.train.parent_clips):
        few = sample[: _DONORS if backbone is None else 2]
        read = (material.footage.read(example, recipe.encoder.frames, None) for example in few)
        donors = torch.tensor(np.stack(list(map(network.embed, read))), device=device)
        weight = 2 * clips / (clips + len(material.training))
        replay = Replay(model, known, donors, weight, vocabulary.rarity)
        replay.prepare(recipe.max_tokens, track)

    def prepared(examples: Sequence[Example], captions: list[list[Caption]]) -> TrainingData:
        states = None
        if recipe.uses_syntax and recipe.train.epochs:
            syntax: Any = model.get_submodule("syntax").to(device)
            rows = (caption.tokens for clip in captions for caption in clip)
            states = SyntaxStates(syntax, recipe.syntax, syntax_weights, rows, track)
        return TrainingData(recipe, material.footage, examples, captions, synthetic, states)

    validation = None
    if recipe.train.monitor == "perplexity":
        all_captions = choose_captions(material.validation, tokeniser, share=1, power=0)
        validation = prepared(material.validation, all_captions)
    return Setup(
        network,
        prepared(material.training, captions),
        vocabulary,
        syntax_weights,
        means.shape[1],
        list(map(tokeniser.bag, everything)) if recipe.forecasts else [],
        new_words,
        replay,
        validation,
    )


def _new_words(tokeniser: Tokeniser, known: int) -> set[str]:
    spellings = {word: tokeniser.tokens_of(word) for word in tokeniser.words}
    return {word for word, tokens in spellings.items() if len(tokens) > 1 or tokens[0] >= known}


def _backbone(recipe: Recipe, parent: Bundle | None, device: torch.device) -> Any:
    from cliptell.models.backbones import ImageBackbone, LastBlocks

    source, blocks = (
        (parent.encoder if parent else recipe.encoder).source,
        recipe.train.encoder_blocks,
    )
    backbone = LastBlocks(*source, blocks) if blocks else ImageBackbone(*source)
    if recipe.train.gradient_checkpointing:
        backbone.checkpoint_activations()
    return backbone.to(device)


@torch.no_grad()
def _mean_frames(
    recipe: Recipe, material: Material, backbone: Any, device: torch.device
) -> tuple[list[Example], Tensor]:
    """A sample of the training clips, and the mean unit feature of each."""
    count, frames = _CLIPS_FOR_STATISTICS, recipe.encoder.frames
    if backbone is not None:
        count, frames = _CLIPS_FOR_STATISTICS_FROM_PIXELS if recipe.encoder.standardise else 1, 1
    order = np.random.default_rng(0).permutation(len(material.training))[:count]
    sample, means = [material.training[index] for index in order], []
    for example in sample:
        features = torch.tensor(material.footage.read(example, frames, None))
        if backbone is not None:
            features = backbone(features.to(device)).cpu()
        means.append(F.normalize(features, dim=-1).mean(0))
    return sample, torch.stack(means)


def _start_from_statistics(
    model: CaptionModel, means: Tensor, captions: Sequence[Sequence[Caption]]
) -> None:
    if model.standardise is not None:
        model.standardise.fit(means)
    # Starting from the words' frequencies spares the first few hundred steps learning them.
    tokens = [token for clip in captions for caption in clip for token in caption.tokens[1:]]
    counts = torch.tensor(tokens).bincount(minlength=len(model.output.bias)) + 1
    model.output.bias.copy_((counts / counts.sum()).log())
    if model.forecaster is not None:
        model.forecaster.output.bias.copy_(model.output.bias)


def _inherit(model: CaptionModel, parent: Bundle) -> None:
    """Copy the parent's weights. New tokens get typical rows, but each a different one."""
    for name, tensor in own_tensors(model).items():
        inherited = torch.from_numpy(parent.weights[name])
        tensor[: len(inherited)] = inherited
        new = tensor[len(inherited) :]
        if name in ("embedding.weight", "output.weight"):
            new.copy_(inherited.mean(0) + inherited.std(0) * torch.randn_like(new))


def _add_hints(
    model: CaptionModel,
    concepts: tower.Concepts,
    tokeniser: Tokeniser,
    means: Tensor | None,
    known: int,
) -> None:
    """`means` are given where the hints' basis is yet to be chosen."""
    if model.hints is None:
        return
    if means is not None:
        assert isinstance(model.standardise, Standardise)
        tower.fit_hints(model.hints, concepts, means - model.standardise.centre)
    before = model.hints.words.clone()
    tower.add_hinted_words(model.hints, concepts, tokeniser)
    if means is None:
        # A hint lifts a token at every position. The later pieces of a new word must only follow
        # its first, and the base model's own tokens keep their meaning.
        kept = [t < known or not tokeniser.vocabulary.opens_word(t) for t in range(len(before))]
        model.hints.words[kept] = before[kept]
    if means is not None:
        # Words that look alike start alike, so a rare one borrows its neighbours' grammar.
        for table in {model.embedding.weight, model.output.weight}:
            seeds = model.hints.words[:, : table.shape[1]]
            table[:, : seeds.shape[1]] += seeds * table.std() * 1.5 / seeds.std().clamp(min=1e-3)
