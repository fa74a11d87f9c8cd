"""Two ways to tell the decoder which words fit a clip. Neither is in the papers.

Concept hints. A decoder can only name what it saw paired with a name, and a few thousand clips
pair few things. The frame encoder's text tower knows many more. So each token carries the text
embedding of its word, and its logit is raised by how well that matches the clip, as far as a gate
allows: wide open where a noun is due, shut before "is".

The forecaster. The decoder learns a few captions at a time, spends most of itself on grammar, and
comes to know its training clips by heart. This small network learns only which words people use,
from all of a clip's captions at once. It names more of what is there, and makes other mistakes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_INPUT_DROPOUT, _HIDDEN_DROPOUT = 0.5, 0.3


def gist(features: Tensor) -> Tensor:
    """One vector a clip. Unit length makes a clip of many scenes as decisive as a clip of one."""
    return F.normalize(features.mean(1), dim=-1)


class Hints(NamedTuple):
    values: Tensor
    """(clips, vocabulary)."""
    gate_shares: Tensor
    """(gates, vocabulary), or (1, 1) for a single gate."""


class ConceptHints(nn.Module):
    basis: Tensor
    """(feature width, hint width): the directions in which words and clips differ most, whitened,
    and scaled so that matches come out in standard deviations."""
    words: Tensor
    """(vocabulary, hint width); zero for tokens that name nothing."""
    text_centre: Tensor
    """The mean word embedding, kept so that fine-tuning can add words."""

    def __init__(
        self, feature_width: int, width: int, vocabulary_size: int, hidden_width: int, gates: int
    ) -> None:
        super().__init__()
        self.register_buffer("basis", torch.zeros(feature_width, width))
        self.register_buffer("words", torch.zeros(vocabulary_size, width))
        self.register_buffer("text_centre", torch.zeros(feature_width))
        self.response = nn.Parameter(torch.tensor([1.0, 0.5, 2.0]))
        self.gate = nn.Linear(hidden_width, gates)
        self.kinds = nn.Linear(hidden_width, gates) if gates > 1 else None

    def forward(self, features: Tensor, output_vectors: Tensor) -> Hints:
        """From standardised (clips, frames, width), and the decoder's vector for each token.

        A single gate that opens for "sailing" lets "boat" in too. So the gates are shared out by
        the tokens' output vectors, which tell their parts of speech, even for a word added later.
        """
        match = gist(features) @ self.basis @ self.words.T
        slope, extra_slope, knee = self.response
        values = slope * match + extra_slope * F.relu(match - knee)
        if self.kinds is None:
            return Hints(values, values.new_ones(1, 1))
        directions = F.normalize(output_vectors.detach(), dim=-1) * self.kinds.in_features**0.5
        return Hints(values, self.kinds(directions).softmax(-1).T)

    @torch.no_grad()
    def scale(self, factor: float) -> None:
        """Multiply every hint by `factor`, for good."""
        self.response[:2] *= factor

    def opening(self, hidden: Tensor, hints: Hints) -> Tensor:
        """How much of each token's hint gets through after each of the decoder's states."""
        return self.gate(hidden).sigmoid() @ hints.gate_shares


class Forecaster(nn.Module):
    """It starts as the hints' plain match, and learns two corrections.

    One moves the clip in the hints' space, and so carries over to words that it seldom saw. The
    other has a vector for each token.
    """

    def __init__(self, hints: ConceptHints, width: int) -> None:
        super().__init__()
        feature_width, hint_width = hints.basis.shape
        self.slope = nn.Parameter(torch.tensor([0.7]))
        self.hidden = nn.Linear(feature_width, width)
        self.shift = nn.Linear(width, hint_width)
        self.narrow = nn.Linear(width, max(width // 4, 1))
        self.output = nn.Linear(self.narrow.out_features, len(hints.words))
        nn.init.zeros_(self.shift.weight)
        nn.init.zeros_(self.output.weight)

    def forward(self, gists: Tensor, hints: ConceptHints) -> Tensor:
        """From (clips, feature width), of unit length, to (clips, vocabulary) logits."""
        inputs = F.dropout(gists * gists.shape[1] ** 0.5, _INPUT_DROPOUT, self.training)
        hidden = F.dropout(F.gelu(self.hidden(inputs)), _HIDDEN_DROPOUT, self.training)
        place = self.slope * gists @ hints.basis + self.shift(hidden)
        return place @ hints.words.T + self.output(self.narrow(hidden))
