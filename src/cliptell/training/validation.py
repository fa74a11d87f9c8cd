"""Scores a network on held-out clips, and uses them to choose VADD's γ and fit the confidence."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from cliptell.annotations import Example
from cliptell.config import ModelConfig, Profile
from cliptell.generation.decoding import sigmoid
from cliptell.generation.selection import PRIOR_CALIBRATION, CaptionSelector, Draft
from cliptell.metrics import CiderD, dangling, identified
from cliptell.models.runtime import TorchRuntime
from cliptell.models.vadd import Vadd
from cliptell.text.vocabulary import Vocabulary
from cliptell.training.batches import Group, TrainingData, to_tensor
from cliptell.training.footage import Footage
from cliptell.training.network import Network

_ROWS_A_BATCH = 128
_ENOUGH_FOR_IDF = 100
logger = logging.getLogger(__name__)

GOOD_CIDER = 50.0
"""Confidence is the probability of scoring at least this; a person's caption averages about it."""

_TEACHER_SHARES = (0.0, 0.3, 0.5, 0.7, 0.9, 1.0)
_PRIOR_STRENGTH = 1.0


@dataclass(frozen=True)
class Outcome:
    drafts: dict[str, Draft]
    ciders: list[float]
    """Of each draft, times 100."""
    scores: dict[str, float]


class Scorer:
    """Takes one caption for each of `examples`, by its id."""

    def __init__(self, examples: Sequence[Example], training: Sequence[Example]) -> None:
        self._references, corpus = {example.id: example.captions for example in examples}, None
        if len(examples) < _ENOUGH_FOR_IDF:  # too few to tell rare words from common ones
            corpus = {str(n): e.captions for n, e in enumerate([*examples, *training[:3000]])}
        self._cider = CiderD(self._references, corpus)

    def ciders(self, captions: Mapping[str, str]) -> list[float]:
        return (100 * self._cider.score_many(list(captions), list(captions.values()))).tolist()

    def scores(self, captions: Mapping[str, str]) -> dict[str, float]:
        return {
            "CIDEr": float(np.mean(self.ciders(captions))),
            "identified": identified(captions, self._references),
            "distinct": 100 * len(set(captions.values())) / len(captions),
            "dangling": 100 * sum(map(dangling, captions.values())) / len(captions),
        }


class Validator:
    def __init__(
        self,
        examples: Sequence[Example],
        training: Sequence[Example],
        footage: Footage,
        config: ModelConfig,
        accelerator: Accelerator,
    ) -> None:
        self._examples, self._footage = examples, footage
        self._config, self._accelerator = config, accelerator
        self._scorer = Scorer(examples, training)

    def run(self, network: Network, vocabulary: Vocabulary, profile: Profile) -> Outcome:
        network.eval()
        selector = CaptionSelector(TorchRuntime(network.model), vocabulary, self._config, profile)
        frames = profile.frames or self._config.encoder.frames
        size = max(1, _ROWS_A_BATCH // max(profile.beam, profile.samples))
        # Processes take whole batches, so that their number changes no arithmetic and none pads.
        starts = range(0, len(self._examples), size)
        own: list[tuple[str, Draft]] = []
        for first in starts[self._accelerator.process_index :: self._accelerator.num_processes]:
            batch = self._examples[first : first + size]
            features = np.stack([network.embed(self._footage.read(e, frames, None)) for e in batch])
            own += zip([e.id for e in batch], selector.select(features), strict=True)
        gathered = dict(gather_object(own))
        drafts = {example.id: gathered[example.id] for example in self._examples}
        captions = {clip: " ".join(draft.words) for clip, draft in drafts.items()}
        return Outcome(drafts, self._scorer.ciders(captions), self._scorer.scores(captions))


@torch.no_grad()
def perplexity(network: Network, data: TrainingData) -> float:
    """Per token, of all the captions of `data`'s clips."""
    model, frames = network.eval().model, data.recipe.encoder.frames
    device, surprise, tokens = model.output.weight.device, 0.0, 0
    groups = [Group(clip, captions) for clip, captions in enumerate(data.captions)]
    size = max(1, _ROWS_A_BATCH // max(map(len, data.captions)))
    for batch in (groups[first : first + size] for first in range(0, len(groups), size)):
        read = (data.footage.read(data.examples[group.clip], frames, None) for group in batch)
        memory = model.encode(to_tensor(np.stack(list(map(network.embed, read))), device))
        surprise -= model.log_likelihood(memory, data.collate(batch, device)).sum().item()
        tokens += sum(group.tokens for group in batch)
    return float(np.exp(surprise / tokens))


def sweep_teacher_share(
    config: ModelConfig, network: Network, vocabulary: Vocabulary, validator: Validator
) -> ModelConfig:
    """Set γ to its best, in the network and the configuration.

    It is judged with the beam that will be used. The self-forcing stream lets any prefix end, which
    a beam exploits and a greedy search does not.
    """
    search = Profile(beam=config.best.beam, length_reward=config.best.length_reward)
    model, ciders = network.model, {}
    assert isinstance(model, Vadd)
    for share in _TEACHER_SHARES:
        model.teacher_share = share
        ciders[share] = validator.run(network, vocabulary, search).scores["CIDEr"]
    model.teacher_share = best = max(reversed(ciders), key=ciders.__getitem__)
    shown = ", ".join(f"{share}: {cider:.1f}" for share, cider in ciders.items())
    logger.info("validation CIDEr by γ: %s; keeping %s", shown, best)
    vadd = config.vadd.model_copy(update={"teacher_share": best})
    return config.model_copy(update={"vadd": vadd})


def calibrate(outcome: Outcome, prior: tuple[float, ...] | None = None) -> tuple[float, ...]:
    """Logistic regression by Newton's method, drawn towards `prior` where clips are few."""
    evidence = np.array([(1, *draft.evidence) for draft in outcome.drafts.values()])
    good = np.array(outcome.ciders) >= GOOD_CIDER
    start = coefficients = np.array(prior or PRIOR_CALIBRATION)
    # The logistic's curvature is at most a quarter, and with that bound no step overshoots.
    curvature = evidence.T @ evidence / 4 + _PRIOR_STRENGTH * np.eye(len(start))
    for _ in range(200):
        predicted = sigmoid(evidence @ coefficients)
        slope = evidence.T @ (predicted - good) + _PRIOR_STRENGTH * (coefficients - start)
        coefficients = coefficients - np.linalg.solve(curvature, slope)
    return tuple(round(value, 4) for value in coefficients.tolist())
