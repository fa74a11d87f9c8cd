"""The steps of an epoch, and the tensors of each.

Both follow from the seed and the step's number alone. That is what lets a run resume mid-epoch,
and lets every process work out the same plan and take its own part of it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cliptell.annotations import Example
from cliptell.models.base import Captions
from cliptell.text.vocabulary import PAD
from cliptell.training.concepts import SyntheticFeatures
from cliptell.training.corpus import Caption
from cliptell.training.footage import Footage
from cliptell.training.language import SyntaxStates
from cliptell.training.recipe import Recipe

_BATCHES_SORTED_TOGETHER = 16


@dataclass(frozen=True, slots=True)
class Group:
    """Captions that share one encoding of their clip."""

    clip: int
    captions: Sequence[Caption] = ()

    @property
    def tokens(self) -> int:
        return sum(len(caption.tokens) - 1 for caption in self.captions)


@dataclass(frozen=True)
class Batch:
    groups: list[Group]
    frames: int


@dataclass(frozen=True, eq=False)
class TrainingData:
    recipe: Recipe
    footage: Footage
    examples: Sequence[Example]
    """The clips with video."""
    captions: Sequence[Sequence[Caption]]
    """Those of `examples`, then those of the clips without video."""
    synthetic: SyntheticFeatures | None = None
    syntax_states: SyntaxStates | None = None

    def caption_epoch(self, rng: np.random.Generator) -> list[Batch]:
        """Visits every caption."""
        train, batches = self.recipe.train, list[Batch]()
        while len(batches) < max(train.min_epoch_steps, 1):
            groups = [
                group for clip in range(len(self.captions)) for group in self._groups(clip, rng)
            ]
            batches += self._batches(groups, train.clips_per_batch, rng)
        return batches

    def video_epoch(self, rng: np.random.Generator) -> list[Batch]:
        """Visits every video."""
        groups = [Group(clip) for clip in range(len(self.examples))]
        return self._batches(groups, self.recipe.scst.clips_per_batch, rng)

    def frame_count(self, rng: np.random.Generator) -> int:
        most = self.recipe.encoder.frames
        if not self.recipe.data.vary_frames:
            return most
        # Log-uniform: few frames are cheap, and differ more from each other than many do.
        return int(math.exp(rng.uniform(math.log(min(1.7, most)), math.log(most + 1))))

    def frames(self, group: Group, count: int, seed: Sequence[int]) -> np.ndarray:
        rng = np.random.default_rng([*seed, group.clip])
        if group.clip < len(self.examples):
            return self.footage.read(self.examples[group.clip], count, rng)
        assert self.synthetic is not None
        donor = int(rng.integers(len(self.examples)))
        like = self.footage.read(self.examples[donor], count, rng)
        noise = self.recipe.data.imagined_noise
        return self.synthetic.draw(group.clip - len(self.examples), like, noise, rng)

    def collate(self, groups: Sequence[Group], device: torch.device) -> Captions:
        captions = pad_captions([group.captions for group in groups], device)
        if self.syntax_states is None:
            return captions
        clips, copies, length = captions.inputs.shape
        rows = [
            group.captions[copy].tokens if copy < len(group.captions) else ()
            for group in groups
            for copy in range(copies)
        ]
        states = torch.from_numpy(self.syntax_states.read(rows, length)).to(device).float()
        return captions._replace(syntax_states=states.unflatten(0, (clips, copies)))

    def _groups(self, clip: int, rng: np.random.Generator) -> list[Group]:
        captions = [self.captions[clip][i] for i in rng.permutation(len(self.captions[clip]))]
        if self.recipe.data.group_by_length:
            captions.sort(key=lambda caption: len(caption.tokens))
        size = self.recipe.train.captions_per_clip
        return [Group(clip, captions[i : i + size]) for i in range(0, len(captions), size)]

    def _batches(self, groups: list[Group], size: int, rng: np.random.Generator) -> list[Batch]:
        groups = [groups[index] for index in rng.permutation(len(groups))]
        if self.recipe.data.group_by_length:
            pool = size * _BATCHES_SORTED_TOGETHER
            for first in range(0, len(groups), pool):
                groups[first : first + pool] = sorted(groups[first : first + pool], key=_longest)
        starts = rng.permutation(range(0, len(groups), size))
        return [Batch(groups[first : first + size], self.frame_count(rng)) for first in starts]


def pad_captions(clips: Sequence[Sequence[Caption]], device: torch.device) -> Captions:
    shape = len(clips), max(map(len, clips))
    length = max(len(caption.tokens) for captions in clips for caption in captions)
    tokens, weights = np.full((*shape, length), PAD), np.zeros(shape, np.float32)
    for clip, captions in enumerate(clips):
        for copy, caption in enumerate(captions):
            tokens[clip, copy, : len(caption.tokens)] = caption.tokens
            weights[clip, copy] = caption.weight
    return Captions(to_tensor(tokens, device), to_tensor(weights, device))


def to_tensor(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device)


def _longest(group: Group) -> int:
    return max((len(caption.tokens) for caption in group.captions), default=0)
