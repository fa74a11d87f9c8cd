"""What D² and VADD share: the calls that training and search make on them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cliptell.config import ModelConfig
from cliptell.models.hints import ConceptHints, Forecaster, Hints, gist
from cliptell.text.vocabulary import PAD


class Memory(NamedTuple):
    """All that depends on the video alone, worked out once for its captions, beams and samples."""

    tensors: tuple[Tensor, ...]
    """The architecture's own; each has a row for each clip."""
    hints: Hints | None


@dataclass(frozen=True)
class State:
    """Where a search has got to."""

    per_hypothesis: tuple[Tensor, ...]
    """Each has clips * copies rows."""
    per_video: tuple[Tensor, ...] = ()
    attention: Tensor | None = None
    """(rows, frames + 1): the last step's weight on each frame, then on syntax."""
    syntax_states: Tensor | None = None
    """(rows, 1, GPT-2's width), of the last step."""

    def reordered(self, parents: Tensor) -> "State":
        return replace(self, per_hypothesis=tuple(part[parents] for part in self.per_hypothesis))


class Captions(NamedTuple):
    """The same number of captions for each clip; a missing one is all padding."""

    tokens: Tensor
    """(clips, captions, length): the start, the words, the end, then padding."""
    weights: Tensor
    """(clips, captions): how much each counts."""
    syntax_states: Tensor | None = None
    """(clips, captions, length - 1, GPT-2's width), where they were worked out beforehand."""

    @property
    def inputs(self) -> Tensor:
        return self.tokens[..., :-1]

    @property
    def targets(self) -> Tensor:
        return self.tokens[..., 1:]

    @property
    def real(self) -> Tensor:
        """Which positions have a token to predict."""
        return self.targets != PAD

    def sum_by_caption(self, values: Tensor) -> Tensor:
        """From one value for each real position to (clips, captions)."""
        return values.new_zeros(self.real.shape).masked_scatter(self.real, values).sum(-1)


class Standardise(nn.Module):
    """Embeddings of all frames point much the same way; what tells them apart is the rest."""

    centre: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.full((1,), width**0.5))

    def fit(self, means: Tensor) -> None:
        """From the mean unit feature of each of some clips."""
        self.centre.copy_(means.mean(0))
        self.scale.copy_(1 / (means - self.centre).square().mean().sqrt().clamp(min=1e-3))

    def forward(self, features: Tensor) -> Tensor:
        return (F.normalize(features, dim=-1) - self.centre) * self.scale


class CaptionModel(nn.Module, ABC):
    embedding: nn.Embedding
    output: nn.Linear

    def __init__(
        self, config: ModelConfig, feature_width: int, vocabulary_size: int, output_width: int
    ) -> None:
        super().__init__()
        self.standardise = Standardise(feature_width) if config.encoder.standardise else None
        self.output = nn.Linear(output_width, vocabulary_size)
        self.hints = None
        if config.hint_width:
            self.hints = ConceptHints(
                feature_width, config.hint_width, vocabulary_size, output_width, config.hint_gates
            )
        self.forecaster: Forecaster | None = None

    def encode(self, features: Tensor, dropout: float = 0.0) -> Memory:
        """From (clips, frames, width). `dropout` hides the same features in all of a clip."""
        if self.standardise is not None:
            features = self.standardise(features)
        hints = None if self.hints is None else self.hints(features, self.output.weight)
        if dropout:
            features = features * F.dropout(torch.ones_like(features[:, :1]), dropout)
        return Memory(self._encode(features), hints)

    def gist(self, features: Tensor) -> Tensor:
        """From (clips, frames, width) to what the hints and the forecaster see of each clip."""
        assert self.standardise is not None
        return gist(self.standardise(features))

    def logits(self, hidden: Tensor, hints: Hints | None, clips: Tensor | None = None) -> Tensor:
        """`hidden` is (clips, states, width), or (states, width) with the clip of each given."""
        logits = self.output(hidden)
        if self.hints is None or hints is None:
            return logits
        values = hints.values[:, None] if clips is None else hints.values.index_select(0, clips)
        return torch.addcmul(logits, self.hints.opening(hidden, hints), values)

    def real_logits(self, hidden: Tensor, memory: Memory, real: Tensor) -> Tensor:
        """(real positions, vocabulary), since padding is not worth projecting."""
        return self.logits(hidden[real], memory.hints, real.nonzero()[:, 0])

    def log_likelihood(
        self, memory: Memory, captions: Captions, barred: Sequence[int] = ()
    ) -> Tensor:
        """(clips, captions): each caption's log-probability, if `barred` tokens are never drawn."""
        log_probabilities = self(memory, captions)
        if barred:
            columns = torch.tensor(barred, device=log_probabilities.device)
            log_probabilities = log_probabilities.index_fill(1, columns, -torch.inf).log_softmax(-1)
        chosen = log_probabilities.gather(1, captions.targets[captions.real][:, None])
        return captions.sum_by_caption(chosen[:, 0])

    @abstractmethod
    def _encode(self, features: Tensor) -> tuple[Tensor, ...]: ...

    @abstractmethod
    def forward(self, memory: Memory, captions: Captions) -> Tensor:
        """Teacher-forced log-probabilities, (real positions, vocabulary)."""

    @abstractmethod
    def loss(self, memory: Memory, captions: Captions, smoothing: float = 0.0) -> Tensor:
        """The method's cross-entropy objective."""

    @abstractmethod
    def start(self, memory: Memory, copies: int) -> State: ...

    @abstractmethod
    def step(self, memory: Memory, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        """Feed (clips, copies) tokens; get (clips, copies, vocabulary) log-probabilities."""
