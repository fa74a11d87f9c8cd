"""Runs models in PyTorch: on CUDA and MPS, in training, and as the reference for other runtimes."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from cliptell.errors import UsageError
from cliptell.generation.decoding import Floats, Ids, Stepper
from cliptell.models.base import CaptionModel
from cliptell.video.clip import Pixels


def choose_device(name: str) -> torch.device:
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        name = next(device for device, available in present.items() if available)
    if not present[name]:
        raise UsageError(f"--device {name}: PyTorch finds no such device here")
    return torch.device(name)


def frame_embedder(
    backbone: torch.nn.Module, device: torch.device, batch: int = 12
) -> Callable[[Pixels], Floats]:
    backbone.to(device)

    @torch.no_grad()
    def embed(frames: Pixels) -> Floats:
        parts = torch.tensor(frames).split(batch)
        return _to_numpy(torch.cat([backbone(part.to(device)) for part in parts]))

    return embed


class TorchRuntime:
    """Runs `model` as it is: on its device, and with dropout unless it is in eval mode."""

    def __init__(self, model: CaptionModel) -> None:
        self.model = model
        self.meanings = None if model.hints is None else _to_numpy(model.hints.words)

    def begin(self, features: Floats, copies: int) -> Stepper:
        return TorchStepper(self.model, features, copies)

    @torch.no_grad()
    def forecast(self, features: Floats) -> Floats | None:
        model = self.model
        if model.forecaster is None:
            return None
        gists = model.gist(torch.tensor(features, device=model.output.weight.device))
        return _to_numpy(model.forecaster(gists, model.hints))


class TorchStepper:
    syntax_states: list[Tensor] | None = None
    """If a list, it receives GPT-2's state at each step, which rescoring a sample needs again."""

    @torch.no_grad()
    def __init__(self, model: CaptionModel, features: Floats, copies: int) -> None:
        self.clips, self.copies = len(features), copies
        self._model, self._device = model, model.output.weight.device
        self._memory = model.encode(self._tensor(features))
        self.state = model.start(self._memory, copies)

    @torch.no_grad()
    def advance(self, tokens: Ids, parents: Ids) -> Floats:
        log_probabilities, self.state = self._model.step(
            self._memory,
            self.state.reordered(self._tensor(parents)),
            self._tensor(tokens).view(self.clips, self.copies),
        )
        if self.syntax_states is not None and self.state.syntax_states is not None:
            self.syntax_states.append(self.state.syntax_states)
        return _to_numpy(log_probabilities.flatten(0, 1))

    def attention(self) -> Floats:
        assert self.state.attention is not None
        return _to_numpy(self.state.attention)

    def _tensor(self, array: Floats | Ids) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=self._device)


def _to_numpy(tensor: Tensor) -> Floats:
    return tensor.float().cpu().numpy()
