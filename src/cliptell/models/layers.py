"""Pre-norm transformer parts."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cliptell.config import D2Config

KeysValues = tuple[Tensor, Tensor]


class Attention(nn.Module):
    """Keys and values are projected apart from the attending, so that callers can keep them."""

    def __init__(self, config: D2Config) -> None:
        super().__init__()
        self.heads = config.heads
        self.query = nn.Linear(config.width, config.width)
        self.key_value = nn.Linear(config.width, 2 * config.width)
        self.out = nn.Linear(config.width, config.width)

    def project(self, x: Tensor) -> KeysValues:
        """From (batch, length, width) to two of (batch, heads, length, width / heads)."""
        keys, values = self.key_value(x).chunk(2, dim=-1)
        return self._split(keys), self._split(values)

    def forward(self, x: Tensor, context: KeysValues, *, causal: bool = False) -> Tensor:
        queries = self._split(self.query(x))
        return self._join(F.scaled_dot_product_attention(queries, *context, is_causal=causal))

    def read(self, x: Tensor, video: KeysValues, syntax: Tensor | None) -> tuple[Tensor, Tensor]:
        """Attend from each position t of `x` to M_t = [Z; s_t]; also return the weights.

        M_t is never built: Z's keys and values serve every position, and s_t adds one score.
        """
        keys, values = video
        queries = self._split(self.query(x)) * keys.shape[-1] ** -0.5
        scores = queries @ keys.transpose(-1, -2)
        if syntax is None:
            weights = scores.softmax(-1)
            return self._join(weights @ values), F.pad(weights, (0, 1))
        own_key, own_value = self.project(syntax)
        weights = torch.cat([scores, (queries * own_key).sum(-1, keepdim=True)], -1).softmax(-1)
        return self._join(weights[..., :-1] @ values + weights[..., -1:] * own_value), weights

    def _split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def _join(self, x: Tensor) -> Tensor:
        return self.out(x.transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, config: D2Config) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.expand = nn.Linear(config.width, config.feedforward)
        self.contract = nn.Linear(config.feedforward, config.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.contract(F.relu(self.expand(self.norm(x))))


class EncoderLayer(nn.Module):
    def __init__(self, config: D2Config) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.attention = Attention(config)
        self.feedforward = FeedForward(config)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm(x)
        x = x + self.dropout(self.attention(normed, self.attention.project(normed)))
        return x + self.dropout(self.feedforward(x))


class Encoder(nn.Module):
    def __init__(self, config: D2Config, depth: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(EncoderLayer(config) for _ in range(depth)))
        self.norm = nn.LayerNorm(config.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.layers(x))


class DecoderLayer(nn.Module):
    def __init__(self, config: D2Config) -> None:
        super().__init__()
        self.self_norm = nn.LayerNorm(config.width)
        self.self_attention = Attention(config)
        self.cross_norm = nn.LayerNorm(config.width)
        self.cross_attention = Attention(config)
        self.feedforward = FeedForward(config)
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self, x: Tensor, video: KeysValues, syntax: Tensor | None, past: KeysValues | None
    ) -> tuple[Tensor, KeysValues, Tensor]:
        """`x` is (clips * captions, length, width): whole captions, or one token after `past`.

        Returns the new `x`, the keys and values so far, and the weights on M_t.
        """
        normed = self.self_norm(x)
        keys, values = self.self_attention.project(normed)
        if past is not None:
            keys, values = torch.cat([past[0], keys], 2), torch.cat([past[1], values], 2)
        x = x + self.dropout(self.self_attention(normed, (keys, values), causal=past is None))
        # All of a clip's captions read its video as one long row of queries.
        by_clip = self.cross_norm(x).view(len(video[0]), -1, x.shape[-1])
        seen, weights = self.cross_attention.read(by_clip, video, syntax)
        x = x + self.dropout(seen.view_as(x))
        return x + self.dropout(self.feedforward(x)), (keys, values), weights
