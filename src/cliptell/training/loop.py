"""The one training loop: both stages, both models, any number of processes."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import gather_object

from cliptell.errors import CliptellError, InputError, Interrupted
from cliptell.training import Track
from cliptell.training.batches import Batch, TrainingData, to_tensor
from cliptell.training.checkpoint import Checkpoint, moments_of, restore_moments, save_checkpoint
from cliptell.training.journal import Journal
from cliptell.training.network import MovingAverage, Network
from cliptell.training.objectives import Objective
from cliptell.training.recipe import Stage

logger = logging.getLogger(__name__)

CHECKPOINT = "checkpoint.safetensors"
_STEPS_A_RECORD = 10


def learning_rate(stage: Stage, steps: int, epochs: float) -> float:
    """After so many steps and epochs of the stage, whatever the number of processes."""
    decay = {
        "constant": 1.0,
        "linear": 1 - epochs / stage.epochs,
        "thirds": 3.0 ** -(epochs // 5),
    }
    return (
        stage.learning_rate * decay[stage.schedule] * min(1, (steps + 1) / (stage.warmup_steps + 1))
    )


class Loop:
    """Carries on from `checkpoint`, which for a new run holds no tensors."""

    def __init__(
        self,
        network: Network,
        data: TrainingData,
        validate: Callable[[], dict[str, float]],
        checkpoint: Checkpoint,
        folder: Path,
        accelerator: Accelerator,
        track: Track,
    ) -> None:
        self._network, self._data, self._validate = network, data, validate
        self._identity, self._folder = checkpoint.identity, folder
        self._accelerator, self._track = accelerator, track
        self._config = data.recipe.train
        self.progress = checkpoint.progress
        self._best = checkpoint.tensors.get("best", {})
        self._average = MovingAverage(network, data.recipe.train.average_steps)
        self._stop_wanted = False
        self._failure: InputError | None = None
        self._saved_at = time.monotonic()
        self._journal = None
        if accelerator.is_main_process:
            with self._writing():
                self._journal = Journal(folder, self.progress.steps)

        network.to(accelerator.device)
        self._adam = _adam(network, self._config.weight_decay, self._config.encoder_rate_share)
        if checkpoint.tensors:
            self._resume(checkpoint)
        self._wrapped, self._optimizer = accelerator.prepare(network, self._adam)

    def run(self, objectives: Sequence[Objective]) -> None:
        """Train through the stages, and leave the network with the weights to keep."""
        progress = self.progress
        with self._stopping_gracefully():
            for index, objective in enumerate(objectives):
                if index < progress.stage or not objective.stage.epochs:
                    continue
                if index > progress.stage:
                    self._enter(index)
                is_trained = index or progress.before
                if progress.best is None and is_trained and self._config.keep == "best":
                    # The weights to beat are those of the model given.
                    progress.best = self._record(objective, self._validate())
                    self._best = self._network.snapshot() if self._config.keep_start else {}
                while not self._stage_is_over(objective.stage):
                    self._epoch(objective)
        self._share_failure()
        self._network.restore(self._best)

    def _enter(self, stage: int) -> None:
        """A later stage starts from the best weights so far, with a fresh optimizer."""
        progress = self.progress
        progress.stage = stage
        progress.epoch = progress.position = progress.stage_steps = progress.stale_epochs = 0
        if self._best:
            self._network.restore(self._best)
        self._adam.state.clear()

    def _stage_is_over(self, stage: Stage) -> bool:
        progress = self.progress
        return (
            progress.epoch >= stage.epochs
            or 0 < stage.patience <= progress.stale_epochs
            or (self._steps_left() <= 0 and not progress.position)
        )

    def _steps_left(self) -> float:
        return (self._config.max_steps or math.inf) - self.progress.stage_steps

    def _epoch(self, objective: Objective) -> None:
        progress, stage = self.progress, objective.stage
        rng = np.random.default_rng([self._config.seed, progress.stage, progress.epoch])
        batches = objective.epoch(rng)
        end = int(min(len(batches), progress.position + self._steps_left()))
        objective.prepare(self._network)
        title = f"{objective.name}, epoch {progress.epoch + 1}"
        for position in self._track(range(progress.position, end), title.capitalize()):
            epochs = progress.epoch + position / len(batches)
            rate = learning_rate(stage, progress.stage_steps, epochs)
            loss, stop = self._step(objective, batches[position], rate)
            progress.position += 1
            progress.stage_steps += 1
            progress.steps += 1
            self._average.update(progress.stage_steps)
            if position % _STEPS_A_RECORD == 0:
                self._record(objective, {"loss": loss, "rate": rate, **objective.measures})
            if stop or time.monotonic() - self._saved_at >= 60 * self._config.checkpoint_minutes:
                self._save()
            if stop:
                self._share_failure()
                raise Interrupted(f"stopped at step {progress.steps}; carry on with --resume")

        with self._average.applied():
            scores = self._validate()
            record = self._record(objective, scores)
            gain, enough = self._gain(scores)
            if keep := gain > 0 or not self._best:
                progress.best, self._best = record, self._network.snapshot()
        progress.stale_epochs = 0 if gain > enough else progress.stale_epochs + 1
        progress.epoch, progress.position = progress.epoch + 1, 0
        shown = ", ".join(f"{name} {value:.1f}" for name, value in scores.items())
        logger.info("%s: validation %s%s", title, shown, " (kept)" if keep else "")
        self._save()
        if self._journal:
            with self._writing():
                self._journal.draw()

    def _gain(self, scores: dict[str, float]) -> tuple[float, float]:
        """How much better these are than the best so far, and how much is progress."""
        config, best = self._config, self.progress.best
        if best is None or config.keep == "last":
            return math.inf, 0
        if config.monitor == "perplexity" and not self.progress.stage:
            return 1 - scores["perplexity"] / best["perplexity"], config.min_gain
        identified = config.identification_weight * (scores["identified"] - best["identified"])
        return scores["CIDEr"] - best["CIDEr"] + identified, 0

    def _step(self, objective: Objective, batch: Batch, rate: float) -> tuple[float, bool]:
        """Returns the batch's loss, and whether any process was told to stop."""
        accelerator, config = self._accelerator, self._config
        processes, seed = accelerator.num_processes, (config.seed, self.progress.steps)
        parts = processes * config.accumulation
        own = range(accelerator.process_index, parts, processes)
        loss = torch.zeros((), device=accelerator.device)
        for index in own:
            part = batch.groups[index::parts]
            if not part and (index != own[-1] or processes == 1):
                continue
            # A process with nothing to do must still take part in averaging the gradients.
            share, part = (objective.share(part, batch), part) if part else (0, batch.groups[:1])
            frames = np.stack([self._data.frames(group, batch.frames, seed) for group in part])
            torch.manual_seed(int(np.random.default_rng([*seed, index, 2]).integers(2**62)))
            with nullcontext() if index == own[-1] else accelerator.no_sync(self._wrapped):
                loss_of = partial(objective.loss, self._network.model, groups=part, seed=seed)
                value = self._wrapped(to_tensor(frames, accelerator.device), loss_of) * share
                accelerator.backward(value * processes)
            loss += value.detach()

        norm = accelerator.clip_grad_norm_(self._network.parameters(), config.max_gradient_norm)
        told = torch.tensor(float(self._stop_wanted), device=accelerator.device)
        total, stop = accelerator.reduce(torch.stack([loss, told]), "sum").tolist()
        # In float16, an overflowing gradient is the scaler's business: it skips the step.
        if not math.isfinite(total) or (accelerator.scaler is None and not norm.isfinite()):
            raise CliptellError(
                f"the loss is not a number at step {self.progress.steps + 1}; any checkpoint in "
                f"{self._folder} is from before that. Try a lower learning rate"
            )
        for group in self._adam.param_groups:
            group["lr"] = rate * group["rate_share"]
        self._optimizer.step()
        self._optimizer.zero_grad()
        return total, stop > 0

    def _record(self, objective: Objective, values: dict[str, float]) -> dict[str, Any]:
        progress = self.progress
        record = {"stage": objective.name, "epoch": progress.epoch + 1, "step": progress.steps}
        if self._journal:
            with self._writing():
                self._journal.write({**record, **values, "time": time.time()})
        return record | values

    def _save(self) -> None:
        self._saved_at = time.monotonic()
        if not self._accelerator.is_main_process:
            return
        moments = moments_of(self._adam)
        tensors = {"current": self._network.tensors(), "best": self._best, "optimizer": moments}
        tensors["average"] = self._average.tensors
        scaler = self._accelerator.scaler and self._accelerator.scaler.state_dict()
        checkpoint = Checkpoint(self.progress, self._identity, tensors, scaler)
        with self._writing():
            save_checkpoint(self._folder / CHECKPOINT, checkpoint)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Among several processes, a failure waits for the next step, where all can hear of it."""
        try:
            yield
        except InputError as error:
            if self._accelerator.num_processes == 1:
                raise
            self._failure, self._stop_wanted = error, True

    def _share_failure(self) -> None:
        for failure in filter(None, gather_object([self._failure])):
            raise failure

    def _resume(self, checkpoint: Checkpoint) -> None:
        self._network.restore(checkpoint.tensors["current"])
        average = checkpoint.tensors.get("average", {})
        self._average.tensors = {k: t.to(self._accelerator.device) for k, t in average.items()}
        restore_moments(self._adam, checkpoint.tensors.get("optimizer", {}))
        if self._accelerator.scaler and checkpoint.scaler:
            self._accelerator.scaler.load_state_dict(checkpoint.scaler)

    @contextmanager
    def _stopping_gracefully(self) -> Iterator[None]:
        """Ctrl-C or SIGTERM ends the run after the current step; a second Ctrl-C, at once."""

        def ask_to_stop(number: int, frame: object) -> None:
            if self._stop_wanted and number == signal.SIGINT:
                raise KeyboardInterrupt
            self._stop_wanted = True

        on_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
        previous = {number: signal.signal(number, ask_to_stop) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def _adam(network: Network, weight_decay: float, encoder_share: float) -> torch.optim.Optimizer:
    groups = [
        {
            "params": [p for p in part.parameters() if p.requires_grad and (p.dim() > 1) == decays],
            "weight_decay": weight_decay * decays,
            "rate_share": share,
        }
        for part, share in ((network.model, 1.0), (network.backbone, encoder_share))
        if part is not None
        for decays in (True, False)
    ]
    return torch.optim.AdamW(groups, fused=True)
