"""Cross-entropy on the prior's logits plus the steering's, from the prior's cached states."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from cliptell.errors import CliptellError
from cliptell.generation.decoding import Floats
from cliptell.models.d2_vl import Steering
from cliptell.training import Track
from cliptell.training.checkpoint import Checkpoint, moments_of, restore_moments
from cliptell.training.footage import Footage
from cliptell.training.loop import learning_rate
from cliptell.training.recipe import Recipe
from cliptell.training.steering.targets import Target

_RATE_SHARES = {"gates": 3.0, "shift": 0.3}
"""The gates are few and have far to go; the shift moves every logit at once."""
_STILLS = 0.25
"""The share of batches that show one frame of each clip."""
_TOPICS = 3


@dataclass(frozen=True)
class Batch:
    features: Tensor
    states: Tensor
    real: Tensor
    used: Tensor
    """These four are as `Steering` takes them."""
    logits: Tensor
    """The prior's, (positions, tokens + 1). The last stands for all the tokens that are left."""
    answers: Tensor

    def log_probabilities(self, model: Steering, features: Tensor | None = None) -> Tensor:
        features = self.features if features is None else features
        residual = model(features, self.states, self.real, self.used)
        return (self.logits + F.pad(residual, (0, 1))).log_softmax(-1)


class Learner:
    """`logits` is the prior's whole output layer. With `rehearsal`, the model is a fine-tune, and
    learns too to stay as it was wherever the frames show something else."""

    def __init__(
        self,
        model: Steering,
        recipe: Recipe,
        footage: Footage,
        logits: Callable[[Floats], Floats],
        rehearsal: float = 0.0,
    ) -> None:
        self._model, self._recipe, self._footage, self._logits = model, recipe, footage, logits
        self._columns = {token: column for column, token in enumerate(model.tokens.tolist())}
        self._hinted = F.pad(model.words.any(dim=1), (0, 1))
        self._rest: dict[Target, Tensor] = {}
        self._rehearsal = rehearsal
        if rehearsal:
            self._base = copy.deepcopy(model).eval().requires_grad_(False)
            # The basis whitens features, so undoing it gives the words' places among them.
            topics = model.words[self._hinted[:-1]] @ torch.linalg.pinv(model.basis)
            self._topics = F.normalize(topics, dim=-1)

    def epochs(
        self, targets: Sequence[Target], checkpoint: Checkpoint, track: Track
    ) -> Iterator[float]:
        """Train on from `checkpoint`. After each epoch, updates that and yields the mean loss."""
        model, stage, steps = self._model, self._recipe.train, checkpoint.progress.steps
        adam = torch.optim.AdamW(
            {
                "params": parameter,
                "weight_decay": stage.weight_decay * (parameter.dim() > 1),
                "rate_share": _RATE_SHARES.get(name.partition(".")[0], 1.0),
            }
            for name, parameter in model.named_parameters()
        )
        if checkpoint.tensors:
            model.load_state_dict(checkpoint.tensors["current"])
            restore_moments(adam, checkpoint.tensors["optimizer"])
        size = min(stage.clips_per_batch, len(targets))
        length = max(len(targets) // size, stage.min_epoch_steps)
        for epoch in range(checkpoint.progress.epoch, stage.epochs):
            torch.manual_seed(int(np.random.default_rng([stage.seed, epoch, 2]).integers(2**62)))
            rng, losses = np.random.default_rng([stage.seed, epoch]), []
            order = np.resize(rng.permutation(len(targets)), (length, size))
            if (left := int(min(length, (stage.max_steps or math.inf) - steps))) <= 0:
                return
            model.train()
            for position in track(range(left), f"Cross-entropy, epoch {epoch + 1}"):
                batch = self._batch([targets[index] for index in order[position]], rng)
                loss = F.nll_loss(batch.log_probabilities(model), batch.answers)
                if not loss.isfinite():
                    raise CliptellError("the loss is not a number; try a lower learning rate")
                losses.append(loss.item())
                if self._rehearsal:
                    ours, theirs = self._elsewhere(batch)
                    drift = F.kl_div(ours, theirs, reduction="batchmean", log_target=True)
                    loss = loss + self._rehearsal * drift
                adam.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), stage.max_gradient_norm)
                rate = learning_rate(stage, steps, epoch + position / length)
                for group in adam.param_groups:
                    group["lr"] = rate * group["rate_share"]
                adam.step()
                steps += 1
            checkpoint.progress.epoch, checkpoint.progress.steps = epoch + 1, steps
            checkpoint.tensors = {"current": model.state_dict(), "optimizer": moments_of(adam)}
            yield float(np.mean(losses))

    @torch.no_grad()
    def loss(self, targets: Sequence[Target]) -> float:
        """The mean over tokens."""
        losses = [
            F.nll_loss(batch.log_probabilities(self._model.eval()), batch.answers, reduction="none")
            for target in targets
            for batch in [self._batch([target], None)]
        ]
        return float(torch.cat(losses).mean())

    @torch.no_grad()
    def agreement(self, targets: Sequence[Target]) -> float | None:
        """The share of the base model's next-word probability that is kept, on other subjects."""
        if not self._rehearsal:
            return None
        self._model.eval()
        ours, theirs = self._elsewhere(self._batch(targets, None))
        return float(torch.minimum(ours, theirs).exp().sum(-1).mean())

    def _elsewhere(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The model's and the base model's log-probabilities, with each clip's frames turned to
        point at a few words that are drawn at random."""
        frames = F.normalize(batch.features, dim=-1)
        away = frames.mean(1) - self._model.centre
        topics = self._topics[torch.randint(len(self._topics), (len(frames), _TOPICS))]
        turn = F.normalize(topics.sum(1)) * away.norm(dim=-1, keepdim=True) - away
        ours, theirs = (
            batch.log_probabilities(model, frames + turn[:, None])
            for model in (self._model, self._base)
        )
        return ours, theirs

    def _batch(self, targets: Sequence[Target], rng: np.random.Generator | None) -> Batch:
        frames, other = self._recipe.encoder.frames, len(self._columns)
        if rng and self._recipe.data.vary_frames:
            frames = 1 if rng.random() < _STILLS else int(rng.integers(min(2, frames), frames + 1))
        features = np.stack([self._footage.read(each.example, frames, rng) for each in targets])
        # All of a clip's captions read its video as one long row.
        rows = [torch.from_numpy(np.concatenate(each.states)).float() for each in targets]
        real = pad_sequence([torch.ones(len(row), dtype=torch.bool) for row in rows], True)
        captions = [
            torch.tensor([self._columns.get(token, other) for token in caption])
            for each in targets
            for caption in each.captions
        ]
        answers, first = torch.cat(captions), 0
        used = torch.zeros(len(answers), other + 1)
        for caption in captions:
            later, earlier = torch.tril_indices(len(caption), len(caption), -1)
            used[first + later, caption[earlier]] = self._hinted[caption[earlier]].float()
            first += len(caption)
        rest = torch.cat(list(map(self._rest_of, targets, rows)))
        logits = torch.cat([torch.cat(rows) @ self._model.head.T, rest[:, None]], dim=1)
        states = pad_sequence(rows, batch_first=True)
        return Batch(torch.from_numpy(features), states, real, used[:, :-1], logits, answers)

    def _rest_of(self, target: Target, states: Tensor) -> Tensor:
        if target not in self._rest:
            logits = torch.from_numpy(self._logits(states.numpy()))
            self._rest[target] = logits.index_fill(1, self._model.tokens, -1e4).logsumexp(-1)
        return self._rest[target]
