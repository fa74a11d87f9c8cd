"""What each stage minimises."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from cliptell.generation.decoding import NEVER_WRITTEN, sample
from cliptell.metrics import CiderD
from cliptell.models.base import CaptionModel
from cliptell.models.runtime import TorchStepper
from cliptell.text.vocabulary import START, Vocabulary
from cliptell.training.batches import Batch, Group, TrainingData, pad_captions
from cliptell.training.corpus import Caption
from cliptell.training.fine_tuning import Replay
from cliptell.training.network import Network
from cliptell.training.recipe import Stage


class Objective(Protocol):
    name: str
    stage: Stage
    measures: dict[str, float]
    """What the last `loss` saw that is worth logging."""

    def epoch(self, rng: np.random.Generator) -> list[Batch]: ...

    def prepare(self, network: Network) -> None:
        """Put the network in the mode that this stage trains in."""

    def share(self, part: Sequence[Group], batch: Batch) -> float:
        """What the loss of `part` counts for, so that cutting a batch up changes nothing."""

    def loss(
        self, model: CaptionModel, features: Tensor, groups: Sequence[Group], seed: Sequence[int]
    ) -> Tensor: ...


class CrossEntropy:
    name = "cross-entropy"

    def __init__(self, data: TrainingData, replay: Replay | None = None) -> None:
        self.stage: Stage = data.recipe.train
        self.measures: dict[str, float] = {}
        self._data, self._recipe, self._replay = data, data.recipe, replay
        lengths = [len(caption.tokens) - 1 for clip in data.captions for caption in clip]
        self._usual_length = float(np.mean(lengths))

    def epoch(self, rng: np.random.Generator) -> list[Batch]:
        return self._data.caption_epoch(rng)

    def prepare(self, network: Network) -> None:
        network.train()

    def share(self, part: Sequence[Group], batch: Batch) -> float:
        captions = sum(len(group.captions) for group in batch.groups)
        if self._recipe.family.loss_per == "caption":
            return sum(len(group.captions) for group in part) / captions
        tokens: float = sum(group.tokens for group in batch.groups)
        if self._recipe.data.group_by_length:
            tokens = captions * self._usual_length  # or a short caption's tokens would count more
        return sum(group.tokens for group in part) / tokens

    def loss(
        self, model: CaptionModel, features: Tensor, groups: Sequence[Group], seed: Sequence[int]
    ) -> Tensor:
        memory = model.encode(features, self._recipe.data.feature_dropout)
        captions = self._data.collate(groups, features.device)
        loss = model.loss(memory, captions, self._recipe.train.label_smoothing)
        if self._replay is None:
            return loss
        return loss + self._replay.loss(
            model, len(groups), features.shape[1], [*seed, groups[0].clip]
        )


class SelfCritical:
    """Raises the probability of the samples that beat their clip's mean CIDEr-D."""

    name = "self-critical"

    def __init__(self, data: TrainingData, vocabulary: Vocabulary) -> None:
        self.stage: Stage = data.recipe.scst
        self.measures: dict[str, float] = {}
        self._data, self._vocabulary = data, vocabulary

    @cached_property
    def _reward(self) -> CiderD:
        references = {str(clip): e.captions for clip, e in enumerate(self._data.examples)}
        return CiderD(references, end_marker=True)

    def epoch(self, rng: np.random.Generator) -> list[Batch]:
        return self._data.video_epoch(rng)

    def prepare(self, network: Network) -> None:
        # Samples must be scored by the network that drew them, so dropout is off. The backbone
        # runs once for both, and checkpoints its gradients only in training mode; so does cuDNN
        # differentiate an LSTM.
        network.train()
        for module in network.model.modules():
            module.training = hasattr(module, "flatten_parameters")

    def share(self, part: Sequence[Group], batch: Batch) -> float:
        return len(part) / len(batch.groups)

    def loss(
        self, model: CaptionModel, features: Tensor, groups: Sequence[Group], seed: Sequence[int]
    ) -> Tensor:
        recipe = self._data.recipe
        shape = recipe.scst.samples, recipe.max_tokens
        draws = [np.random.default_rng([*seed, group.clip, 1]).random(shape) for group in groups]
        stepper = TorchStepper(model, features.detach().float().cpu().numpy(), shape[0])
        stepper.syntax_states = []
        samples = sample(stepper, np.concatenate(draws))

        drawn = [hypothesis for clip in samples for hypothesis in clip]
        rewards = self._reward.score_many(
            [str(group.clip) for group in groups for _ in range(shape[0])],
            [" ".join(self._vocabulary.decode(hypothesis.tokens)) for hypothesis in drawn],
            [hypothesis.finished for hypothesis in drawn],
        ).reshape(len(groups), -1)
        self.measures = {"reward": float(rewards.mean())}
        captions = pad_captions(
            [[Caption((START, *each.tokens)) for each in clip] for clip in samples], features.device
        )
        if stepper.syntax_states:
            states = torch.cat(stepper.syntax_states, 1).unflatten(0, rewards.shape)
            captions = captions._replace(syntax_states=states)
        # The gradient is right only for the policy that drew the samples, which bars markers.
        log_likelihoods = model.log_likelihood(model.encode(features), captions, NEVER_WRITTEN)
        return self_critical_loss(log_likelihoods, rewards)


def self_critical_loss(log_likelihoods: Tensor, rewards: NDArray[np.float64]) -> Tensor:
    """Both are (clips, samples); the baseline is each clip's mean reward."""
    if rewards.shape[1] < 2:
        raise ValueError("a mean-reward baseline needs at least two samples")
    # Measured from the first, equal rewards cancel exactly; a mean of them may leave a residue.
    gains = rewards.astype(np.float64) - rewards[:, :1]
    advantages = gains - gains.mean(axis=1, keepdims=True)
    return -(log_likelihoods.new_tensor(advantages) * log_likelihoods).mean()
