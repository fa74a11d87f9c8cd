"""Concept hints: which words the frame encoder's own text tower sees in a clip.

A decoder can only name what it saw paired with a name, and a few thousand clips pair few things.
The encoder knows many more. So each token carries the text embedding of its word, and its logit
is raised by how well that matches the clip, as far as a gate allows: wide open where a noun is
due, shut before "is".
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def gist(features: Tensor) -> Tensor:
    """One vector a clip. Unit length makes a clip of many scenes as decisive as a clip of one."""
    return F.normalize(features.mean(1), dim=-1)


class ConceptHints(nn.Module):
    basis: Tensor
    """(feature width, hint width): the directions in which words and clips differ most, whitened,
    and scaled so that matches come out in standard deviations."""
    words: Tensor
    """(vocabulary, hint width); zero for tokens that name nothing."""
    text_centre: Tensor
    """The mean word embedding, kept so that fine-tuning can add words."""

    def __init__(
        self, feature_width: int, width: int, vocabulary_size: int, hidden_width: int
    ) -> None:
        super().__init__()
        self.register_buffer("basis", torch.zeros(feature_width, width))
        self.register_buffer("words", torch.zeros(vocabulary_size, width))
        self.register_buffer("text_centre", torch.zeros(feature_width))
        self.response = nn.Parameter(torch.tensor([1.0, 0.5, 2.0]))
        self.gate = nn.Linear(hidden_width, 1)

    def forward(self, features: Tensor) -> Tensor:
        """From standardised (clips, frames, width) to (clips, vocabulary)."""
        match = gist(features) @ self.basis @ self.words.T
        slope, extra_slope, knee = self.response
        return slope * match + extra_slope * F.relu(match - knee)
