"""The forecaster: which words people would use of a clip, in no order.

The decoder learns a few captions at a time, spends most of itself on grammar, and comes to know
its training clips by heart. This small network learns only the words, from all of a clip's
captions at once. It names more of what is there, and its mistakes are not the decoder's.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cliptell.models.hints import ConceptHints

_INPUT_DROPOUT, _HIDDEN_DROPOUT = 0.5, 0.3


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
