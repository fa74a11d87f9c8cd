"""Builds a network from a configuration, and saves and loads its weights."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from cliptell.config import ModelConfig
from cliptell.errors import InputError
from cliptell.models.base import CaptionModel
from cliptell.models.hints import Forecaster
from cliptell.storage.model_folder import Bundle
from cliptell.text.vocabulary import Vocabulary


def build_model(
    config: ModelConfig,
    feature_width: int,
    vocabulary: Vocabulary,
    syntax_weights: Mapping[str, Any],
) -> CaptionModel:
    """With random weights, except for those of GPT-2."""
    parts = {}
    if config.uses_syntax:
        # Importing transformers takes seconds, which a model without GPT-2 is spared.
        from cliptell.models.syntax import SyntaxModel, load_gpt

        assert vocabulary.gpt_ids is not None
        with torch.random.fork_rng([]):
            gpt = load_gpt(config.syntax, syntax_weights)
        parts["syntax"] = SyntaxModel(gpt, vocabulary.gpt_ids)
    network = config.family.load("network")
    model: CaptionModel = network(config, feature_width, len(vocabulary), **parts)
    if model.hints is not None and config.forecasts:
        # It is frozen while the decoder trains, since it has a stage of its own.
        model.forecaster = Forecaster(model.hints, config.forecast_width).requires_grad_(False)
    return model


def own_tensors(model: CaptionModel) -> dict[str, Tensor]:
    """What weights.safetensors holds: no GPT-2, and tied weights once, as `embedding.weight`."""
    tensors = {k: v for k, v in model.state_dict().items() if not k.startswith("syntax.")}
    if model.output.weight is model.embedding.weight:
        del tensors["output.weight"]
    return tensors


def load_caption_model(bundle: Bundle) -> CaptionModel:
    model = build_model(
        bundle.config, bundle.manifest.feature_width, bundle.vocabulary, bundle.syntax_weights
    )
    tensors = own_tensors(model)
    if unexpected := sorted(bundle.weights.keys() - tensors.keys()):
        raise InputError(bundle.weights.path, f"the configuration has no use for {unexpected[0]}")
    for name, tensor in tensors.items():
        if bundle.weights[name].shape != tensor.shape:
            raise InputError(bundle.weights.path, f"{name} does not fit the configuration")
        tensor.copy_(torch.from_numpy(bundle.weights[name]))
    return model.eval()
