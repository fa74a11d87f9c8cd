"""D²'s residual-aware temporal block."""

import torch
from torch import Tensor, nn

from cliptell.config import D2Config
from cliptell.models.layers import Encoder


class Positions(nn.Module):
    """A learned table, stretched over however many items there are."""

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.empty(size, width))

    def forward(self, x: Tensor) -> Tensor:
        count, size = x.shape[1], len(self.table)
        rows = (2 * torch.arange(count, device=x.device) + 1) * size // (2 * count)
        return x + self.table[rows]


class TemporalBlock(nn.Module):
    """From m frames to Z: 2m - 1 tokens with residual attention, otherwise m."""

    def __init__(self, config: D2Config, frames: int) -> None:
        super().__init__()
        self.residual = self.temporal = self.positions = None
        if config.residual_attention:
            self.residual_positions = Positions(max(frames - 1, 1), config.width)
            self.residual = Encoder(config, depth=1)
            self.types = nn.Parameter(torch.empty(2, config.width))
        if config.temporal_attention:
            self.temporal = Encoder(config, config.temporal_layers)
        if config.residual_attention or config.temporal_attention:
            tokens = 2 * frames - 1 if config.residual_attention else frames
            self.positions = Positions(tokens, config.width)

    def forward(self, frames: Tensor) -> Tensor:
        tokens = frames if self.residual is None else self.interleave(frames)
        if self.positions is not None:
            tokens = self.positions(tokens)
        return tokens if self.temporal is None else self.temporal(tokens)

    def interleave(self, frames: Tensor) -> Tensor:
        """f_0, r_1, f_1, ..., r_{m-1}, f_{m-1}, each with its type added."""
        assert self.residual is not None
        typed = frames + self.types[0]
        if frames.shape[1] == 1:
            return typed
        residuals = self.residual(self.residual_positions(frames.diff(dim=1))) + self.types[1]
        pairs = torch.stack([residuals, typed[:, 1:]], dim=2).flatten(1, 2)
        return torch.cat([typed[:, :1], pairs], dim=1)

    def frame_shares(self, weights: Tensor) -> Tensor:
        """From weights on Z to weights on frames: a difference counts half for each side."""
        if self.residual is None:
            return weights
        halves = nn.functional.pad(weights[..., 1::2] / 2, (1, 1))
        return weights[..., ::2] + halves[..., :-1] + halves[..., 1:]
