"""GPT-2 as D²'s frozen source of syntax features."""

import re
from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import DynamicCache, GPT2Model

from cliptell.config import SyntaxConfig
from cliptell.errors import InputError
from cliptell.models.pretrained import load_model


def load_gpt(config: SyntaxConfig, tuning: Mapping[str, Any]) -> GPT2Model:
    """The Hub's weights with `tuning` merged in; see `Bundle.syntax_weights`."""
    gpt = load_model(GPT2Model, *config.source)
    parameters = dict(gpt.named_parameters())
    for name in dict.fromkeys(re.sub(r"\.(down|up)$", "", key) for key in tuning):
        try:
            if name in tuning:
                tuned = torch.as_tensor(tuning[name]).float().clone()
            else:
                down, up = (torch.as_tensor(tuning[f"{name}.{end}"]) for end in ("down", "up"))
                tuned = parameters[name].data + down.float() @ up.float()
            parameters[name].data = tuned.view_as(parameters[name])
        except (KeyError, RuntimeError) as error:
            raise InputError(config.name, f"the model's tuning of {name} does not fit") from error
    return gpt


class SyntaxModel(nn.Module):
    """Takes the decoder's token ids, and gives GPT-2's last hidden state at each."""

    gpt_ids: Tensor

    def __init__(self, gpt: GPT2Model, gpt_ids: tuple[int, ...]) -> None:
        super().__init__()
        self.gpt = gpt.requires_grad_(False).eval()
        self.width: int = gpt.config.n_embd
        self.register_buffer("gpt_ids", torch.tensor(gpt_ids), persistent=False)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, tokens: Tensor) -> Tensor:
        """(rows, length) to (rows, length, width). Padding comes last, so it needs no mask."""
        return self.gpt(self.gpt_ids[tokens], use_cache=False).last_hidden_state

    def forward_tree(self, tokens: Tensor, sees: Tensor) -> Tensor:
        """States for the nodes of a prefix tree; `sees[i, j]` says that j is i or its ancestor."""
        mask = torch.zeros(sees.shape, device=sees.device).masked_fill(~sees, -torch.inf)
        return self.gpt(
            self.gpt_ids[tokens][None],
            attention_mask=mask[None, None],
            position_ids=sees.sum(1)[None] - 1,
            use_cache=False,
        ).last_hidden_state[0]

    def step(self, tokens: Tensor, past: tuple[Tensor, ...]) -> tuple[Tensor, tuple[Tensor, ...]]:
        """One more token a row. `past` alternates keys and values, and is empty at first."""
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        # By position, since transformers is renaming the argument.
        states = self.gpt(self.gpt_ids[tokens], cache, use_cache=True).last_hidden_state
        layers: list[Any] = cache.layers
        return states, tuple(part for layer in layers for part in (layer.keys, layer.values))
