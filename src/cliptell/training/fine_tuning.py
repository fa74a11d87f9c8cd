"""Teaches a model new clips and words without losing what it knew, and checks the result.

A few clips teach their words, but also that nothing else is ever filmed. Moving the weights back
towards the base model's afterwards is no cure: it keeps the pull towards a new word and undoes the
knowledge of what follows it, so the model says that word again and again. Instead, every step also
rehearses what the base model would say of other subjects (Li and Hoiem, 2016).
"""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cliptell.annotations import Example
from cliptell.generation.decoding import sample
from cliptell.models.base import CaptionModel, Captions
from cliptell.models.runtime import TorchStepper
from cliptell.text.sentences import split_words
from cliptell.text.vocabulary import MARKERS, PAD, START, Vocabulary
from cliptell.training import Track
from cliptell.training.corpus import word_uses

CHECKED_CLIPS = 24
"""Of its own, which a finished fine-tune captions for its `Report`."""

_NEIGHBOURS = 5
_TOKEN_ROWS = ("embedding.weight", "output.weight", "forecaster.output.weight")
_MADE_UP_CLIPS, _SET_ASIDE, _SAMPLED_AT_ONCE = 320, 32, 64
_LONGEST_SAMPLE = 16
_TOPIC_SHARE = 0.5
"""Of a made-up clip's direction: how far it points at a few words, rather than anywhere."""
_NEVER = -1e4


@torch.no_grad()
def start_new_tokens(model: CaptionModel, vocabulary: Vocabulary, known: int) -> None:
    """Start each token past the first `known` as a blend of the known ones that are most like it.

    The decoder then knows roughly what follows "chimp" from what follows "monkey", however seldom
    it sees the new word. Likeness is GPT-2's, or else that of the concept hints.
    """
    if (syntax := getattr(model, "syntax", None)) is not None:
        meanings = syntax.gpt.wte(syntax.gpt_ids)
    elif model.hints is not None:
        meanings = model.hints.words
    else:
        return
    meanings = F.normalize(meanings - meanings.mean(0), dim=-1)
    opens = torch.tensor([vocabulary.opens_word(token) for token in range(len(vocabulary))])
    likeness = meanings[known:] @ meanings[:known].T
    likeness -= 2 * (opens[known:, None] != opens[:known])  # a word's end is like no word's start
    likeness[:, : len(MARKERS)] = _NEVER
    nearest = likeness.topk(min(_NEIGHBOURS, known - len(MARKERS)))
    shares = (10 * nearest.values).softmax(-1)[..., None]
    for name, table in model.named_parameters():
        if name in _TOKEN_ROWS:
            # What is kept of the random start tells apart two tokens with the same neighbours.
            table[known:] = (shares * table[nearest.indices]).sum(1) + 0.2 * table[known:]


class Replay:
    """Made-up clips of other subjects, and the base model's opinion of them.

    Nobody who fine-tunes has the base model's training set, so the clips are drawn from what its
    weights record of that set: the mean feature, the main directions and the words' own.
    """

    def __init__(
        self,
        model: CaptionModel,
        known: int,
        donors: Tensor,
        weight: float,
        rarity: Sequence[float],
    ) -> None:
        """`model` is not yet tuned. `donors` are (clips, frames, width) features of real clips."""
        self.weight = weight
        syntax = getattr(model, "syntax", None)
        self._base = base = copy.deepcopy(model, {id(syntax): syntax}).eval().requires_grad_(False)
        base.output.bias[known:] = _NEVER
        if base.forecaster is not None:
            base.forecaster.output.bias[known:] = _NEVER
        self._donors = donors
        self._generator = torch.Generator()
        self._spread = self._topics = None
        if base.hints is not None:
            # The hints' basis whitens features, so undoing it gives their spread, and the words'.
            basis = base.hints.basis.cpu()
            lengths = basis.norm(dim=0)
            undo = torch.linalg.pinv(basis)
            self._spread = undo * (1 - (lengths / lengths.max()) ** 2).sqrt()[:, None]
            self._topics = F.normalize(base.hints.words[:known].cpu() @ undo, dim=-1)
            self._odds = (-0.5 * torch.tensor(rarity[:known] or [0.0] * known)).exp()

    def prepare(self, max_tokens: int, track: Track) -> None:
        """Make up the clips, and draw one of the base model's captions for each."""
        self._directions = self._draw_directions(_MADE_UP_CLIPS, seed=0)
        rng, length = np.random.default_rng(0), min(max_tokens, _LONGEST_SAMPLE)
        tokens, states = torch.full((_MADE_UP_CLIPS, 1, length + 1), PAD), []
        for first in track(range(0, _MADE_UP_CLIPS, _SAMPLED_AT_ONCE), "Making up other clips"):
            directions = self._directions[first : first + _SAMPLED_AT_ONCE]
            stepper = TorchStepper(self._base, self._clips(directions, rng).cpu().numpy(), 1)
            stepper.syntax_states = []
            for row, (each,) in enumerate(sample(stepper, rng.random((len(directions), length)))):
                tokens[first + row, 0, : len(each.tokens) + 1] = torch.tensor((START, *each.tokens))
            if kept := stepper.syntax_states:
                states.append(F.pad(torch.cat(kept, 1), (0, 0, 0, length - len(kept))))
        self._tokens = tokens.to(self._donors.device)
        self._states = torch.cat(states)[:, None] if states else None

    def loss(self, model: CaptionModel, count: int, frames: int, seed: Sequence[int]) -> Tensor:
        """How far the next word's probabilities are from the base model's, on `count` clips."""
        rng = np.random.default_rng([*seed, 4])
        ours, theirs = self._next_words(
            model, rng.integers(_SET_ASIDE, _MADE_UP_CLIPS, count), frames, rng
        )
        return self.weight * F.kl_div(ours, theirs, reduction="batchmean", log_target=True)

    def forecaster_loss(
        self, model: CaptionModel, count: int, content: Tensor, seed: int
    ) -> Tensor:
        """The same for the forecaster, which needs no captions and so gets new clips each time."""
        assert model.forecaster is not None and self._base.forecaster is not None
        gists = self._draw_directions(count, 1 + seed).to(content.device)
        ours, theirs = (
            each(gists, model.hints)[:, content].log_softmax(-1)
            for each in (model.forecaster, self._base.forecaster)
        )
        return self.weight * F.kl_div(ours, theirs, reduction="batchmean", log_target=True)

    @torch.no_grad()
    def agreement(self, model: CaptionModel) -> float:
        """The share of the base model's next-word probability that is kept, on clips set aside."""
        clips, rng = np.arange(_SET_ASIDE), np.random.default_rng(0)
        ours, theirs = self._next_words(model.eval(), clips, self._donors.shape[1], rng)
        return float(torch.minimum(ours, theirs).exp().sum(-1).mean())

    def _next_words(
        self, model: CaptionModel, clips: np.ndarray, frames: int, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        features = self._clips(self._directions[clips], rng)
        chosen = np.linspace(0, features.shape[1] - 1, frames).round().astype(int)
        features = features[:, chosen.tolist()]
        tokens = self._tokens[clips]
        length = int((tokens != PAD).sum(-1).max())
        states = None if self._states is None else self._states[clips, :, : length - 1]
        captions = Captions(tokens[..., :length], torch.ones_like(tokens[..., 0]), states)
        ours, theirs = (each(each.encode(features), captions) for each in (model, self._base))
        return ours, theirs

    def _draw_directions(self, count: int, seed: int) -> Tensor:
        generator = self._generator.manual_seed(seed)
        if self._spread is None or self._topics is None:
            return F.normalize(torch.randn(count, self._donors.shape[2], generator=generator))
        anywhere = torch.randn(count, len(self._spread), generator=generator) @ self._spread
        words = torch.multinomial(self._odds, 3 * count, replacement=True, generator=generator)
        topic = F.normalize(self._topics[words].unflatten(0, (count, 3)).sum(1))
        return F.normalize(F.normalize(anywhere).lerp(topic, _TOPIC_SHARE))

    def _clips(self, directions: Tensor, rng: np.random.Generator) -> Tensor:
        """Real clips, turned to point in `directions` from the mean. Their frames still vary."""
        donors = self._donors[rng.integers(len(self._donors), size=len(directions)).tolist()]
        frames = F.normalize(donors, dim=-1)
        standardise = self._base.standardise
        away = frames.mean(1) - (0 if standardise is None else standardise.centre)
        turn = directions.to(away) * away.norm(dim=-1, keepdim=True) - away
        return (frames + turn[:, None]) * donors.norm(dim=-1, keepdim=True)


@dataclass(frozen=True)
class Report:
    """What a fine-tune learned, and what that cost."""

    clips: int
    """The training clips that were checked and have new words."""
    clips_using_them: int
    used: list[str]
    unused: list[str]
    agreement: float | None
    """See `Replay.agreement`."""

    @classmethod
    def of(cls, taught: Sequence[set[str]], said: Iterable[str], agreement: float | None) -> Self:
        """From the new words of each checked clip, and the fine-tune's caption of it."""
        used = [words & {*split_words(text)} for words, text in zip(taught, said, strict=True)]
        return cls(
            clips=sum(map(bool, taught)),
            clips_using_them=sum(map(bool, used)),
            used=sorted(set().union(*used)),
            unused=sorted(set().union(*taught).difference(*used)),
            agreement=agreement,
        )


def taught_words(example: Example, new_words: set[str]) -> set[str]:
    """The new words that at least half of the clip's captions use: no slip, and no aside."""
    uses = word_uses(example)
    return {word for word in new_words & uses.keys() if 2 * uses[word] >= len(example.captions)}
