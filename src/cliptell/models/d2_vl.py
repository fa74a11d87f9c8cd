"""D² with a vision-language model for its language prior, which it steers and never replaces.

The prior looks at one key frame. D²'s temporal block reads cheap frames from the whole clip, and
a read-out of M_t = [Z; s_t], where s_t is the prior's state, gives residual logits. They start at
zero, so an untrained model writes what the prior would.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cliptell.config import HINT_KNEE, ModelConfig
from cliptell.models.hints import gist
from cliptell.models.layers import Attention, FeedForward
from cliptell.models.temporal import TemporalBlock


class Steering(nn.Module):
    """It moves the logits of `tokens` alone: those that its training captions use."""

    tokens: Tensor
    """As the prior numbers them."""
    head: Tensor
    """(tokens, state width): their rows of the prior's own output layer, which is not saved."""
    centre: Tensor
    """The mean of the training frames' unit features."""
    basis: Tensor
    words: Tensor
    text_centre: Tensor
    """These three are the concept hints of `models/hints.py`."""

    def __init__(
        self, config: ModelConfig, feature_width: int, tokens: Tensor, head: Tensor
    ) -> None:
        super().__init__()
        d2, state_width = config.d2, head.shape[1]
        self.strength, self.hint_strength = config.prior.strength, config.prior.hint_strength
        self.register_buffer("tokens", tokens)
        self.register_buffer("head", head, persistent=False)
        self.register_buffer("centre", torch.zeros(feature_width))
        self.register_buffer("basis", torch.zeros(feature_width, config.hint_width))
        self.register_buffer("words", torch.zeros(len(tokens), config.hint_width))
        self.register_buffer("text_centre", torch.zeros(feature_width))
        self.frame_projection = nn.Linear(feature_width, d2.width)
        self.frame_norm = nn.LayerNorm(d2.width)
        self.temporal = TemporalBlock(d2, config.encoder.frames)
        self.state_projection = nn.Linear(state_width, d2.width)
        self.readout = Attention(d2)
        self.feedforward = FeedForward(d2)
        self.final_norm = nn.LayerNorm(d2.width)
        self.dropout = nn.Dropout(d2.dropout)
        self.shift = nn.Linear(d2.width, state_width)
        self.gates = nn.Linear(d2.width, 4)
        for parameter in self.parameters():
            if parameter.dim() > 1:
                nn.init.xavier_uniform_(parameter)
        for parameter in (*self.shift.parameters(), *self.gates.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor, states: Tensor, real: Tensor, used: Tensor) -> Tensor:
        """The residual logits, (positions, tokens), at the `real` places of `states`.

        `features` is (clips, frames, width) and `states` (clips, length, width). `used` is
        (positions, tokens), and marks the hinted tokens that the caption has said already.
        """
        frames = F.normalize(features, dim=-1) - self.centre
        match = (gist(frames) @ self.basis @ self.words.T)[real.nonzero()[:, 0]]
        video = self.temporal(self.frame_norm(self.frame_projection(self.dropout(frames))))

        prior = self.state_projection(self.dropout(F.layer_norm(states, states.shape[-1:])))
        seen, _ = self.readout.read(prior, self.readout.project(video), prior)
        hidden = (prior + self.dropout(seen))[real]
        hidden = self.dropout(self.final_norm(hidden + self.dropout(self.feedforward(hidden))))

        # The last gate weighs all of these tokens against the rest of the prior's.
        weak, strong, repeat, level = self.gates(hidden).split(1, dim=-1)
        hints = (weak * match + strong * F.relu(match - HINT_KNEE)) * self.hint_strength
        return (self.shift(hidden) @ self.head.T + hints + repeat * used + level) * self.strength
