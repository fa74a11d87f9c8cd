"""Tiny networks with every switch, and inputs for them."""

import pytest
import torch

from cliptell.config import ModelConfig
from cliptell.models.assembly import build_model, own_tensors
from cliptell.models.base import Captions
from cliptell.text.vocabulary import END, MARKERS, PAD, START
from tests import tiny
from tests.onnx.test_decoder import D2, FULL, VADD, VOCABULARY, WIDTH, switches

FRAMES = 4
D2_SWITCHES = list(switches("d2", "residual_attention", "temporal_attention", "syntax_aware"))
VADD_SWITCHES = list(switches("vadd", "visual_aware", "dual_stream"))
all_switches = pytest.mark.parametrize("settings", [*FULL, *D2_SWITCHES, *VADD_SWITCHES])


def configure(settings):
    sizes = {"d2": D2 | settings.get("d2", {}), "vadd": VADD | settings.get("vadd", {})}
    fixed = {"syntax": {"name": tiny.gpt()}, "text": {"max_words": 6}}
    return ModelConfig(**{"encoder": {"frames": FRAMES}} | settings | sizes | fixed)


def network(settings, vocabulary=VOCABULARY):
    """In eval mode and float64, with no tensor left at a zero that could hide a mistake."""
    torch.manual_seed(0)
    model = build_model(configure(settings), WIDTH, vocabulary, {}).double().eval()
    for tensor in own_tensors(model).values():
        tensor += 0.2 * torch.randn_like(tensor)
    return model


def vadd(**settings):
    return network({"architecture": "vadd", "vadd": settings})


def features(clips, frames=FRAMES):
    generator = torch.Generator().manual_seed(frames)
    return torch.randn(clips, frames, WIDTH, generator=generator, dtype=torch.float64)


def captions(lengths, seed=0):
    """Random ones, with `lengths[clip][copy]` words; None leaves a caption out."""
    generator = torch.Generator().manual_seed(seed)
    longest = max(length or 0 for clip in lengths for length in clip)
    tokens = torch.full((len(lengths), len(lengths[0]), longest + 2), PAD)
    for clip, row in enumerate(lengths):
        for copy, length in enumerate(row):
            if length is not None:
                words = torch.randint(len(MARKERS), len(VOCABULARY), [length], generator=generator)
                tokens[clip, copy, : length + 2] = torch.tensor([START, *words, END])
    return Captions(tokens, torch.ones(tokens.shape[:2]))


def gradients(model, loss):
    trainable = {name: p for name, p in model.named_parameters() if p.requires_grad}
    found = torch.autograd.grad(loss, list(trainable.values()), materialize_grads=True)
    return dict(zip(trainable, found, strict=True))
