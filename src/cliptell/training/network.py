"""All that trains, as one module, so that Accelerate synchronises all of its gradients."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from cliptell.models.assembly import own_tensors
from cliptell.models.base import CaptionModel

if TYPE_CHECKING:
    from cliptell.models.backbones import ImageBackbone


class Network(nn.Module):
    def __init__(self, model: CaptionModel, backbone: "ImageBackbone | None" = None) -> None:
        super().__init__()
        self.model, self.backbone = model, backbone

    def forward(self, frames: Tensor, objective: Callable[[Tensor], Tensor]) -> Tensor:
        """The loss that `objective` gives for the features of `frames`."""
        return objective(self.features(frames))

    def features(self, frames: Tensor) -> Tensor:
        """`frames` are (clips, frames, ...): features already, or what the backbone takes."""
        if self.backbone is None:
            return frames
        return self.backbone(frames.flatten(0, 1)).unflatten(0, frames.shape[:2])

    @torch.no_grad()
    def embed(self, frames: np.ndarray) -> np.ndarray:
        """One clip's features, outside training."""
        if self.backbone is None:
            return frames
        pixels = torch.tensor(frames, device=self.model.output.weight.device)
        return self.backbone(pixels).float().cpu().numpy()

    def tensors(self) -> dict[str, Tensor]:
        """The live tensors that training may change."""
        tensors = {f"model.{name}": t for name, t in own_tensors(self.model).items()}
        if self.backbone is not None:
            tensors |= {f"backbone.{name}": t for name, t in self.backbone.tensors().items()}
        return tensors

    def snapshot(self) -> dict[str, Tensor]:
        return {name: tensor.to("cpu", copy=True) for name, tensor in self.tensors().items()}

    def restore(self, snapshot: dict[str, Tensor]) -> None:
        for name, tensor in self.tensors().items():
            tensor.copy_(snapshot[name])


class MovingAverage:
    """Of a network's weights. It lies nearer an optimum than the last step, which is noisy."""

    def __init__(self, network: Network, steps: int) -> None:
        self._network, self._steps = network, steps
        self.tensors: dict[str, Tensor] = {}

    def update(self, step: int) -> None:
        """After a stage's step number `step`, from 1, where the average starts afresh."""
        if not self._steps:
            return
        # Early on it spans a tenth of the steps so far, so that it soon forgets the start.
        share = max(1 / self._steps, 10 / (step + 9))
        for name, tensor in self._network.tensors().items():
            if name not in self.tensors:
                self.tensors[name] = tensor.clone()
            elif tensor.is_floating_point():
                self.tensors[name].lerp_(tensor, share)

    @contextmanager
    def applied(self) -> Iterator[None]:
        if not self.tensors:
            yield
            return
        current = self._network.snapshot()
        self._network.restore(self.tensors)
        try:
            yield
        finally:
            self._network.restore(current)
