"""A run's whole state in one safetensors file, replaced atomically. Nothing is pickled."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from torch.optim import Optimizer

from cliptell.errors import InputError
from cliptell.storage.atomic import replacing

FORMAT_VERSION = 1


@dataclass
class Progress:
    stage: int = 0
    epoch: int = 0
    """Epochs finished in this stage."""
    position: int = 0
    """Steps finished in this epoch."""
    stage_steps: int = 0
    steps: int = 0
    stale_epochs: int = 0
    """Since the validation best."""
    best: dict[str, Any] | None = None
    """The log's record of the epoch whose weights are kept."""
    before: dict[str, float] | None = None
    """The validation scores of the model being fine-tuned."""


@dataclass
class Checkpoint:
    progress: Progress
    identity: dict[str, Any]
    """The settings and data, which a resumed run must share."""
    tensors: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    """By part: current, best, optimizer and average."""
    scaler: dict[str, Any] | None = None
    """The loss scale of float16 training."""


def moments_of(optimizer: Optimizer) -> dict[str, Tensor]:
    states = optimizer.state_dict()["state"]
    return {f"{index}.{name}": t for index, state in states.items() for name, t in state.items()}


def restore_moments(optimizer: Optimizer, moments: dict[str, Tensor]) -> None:
    states: dict[int, dict[str, Tensor]] = {}
    for key, tensor in moments.items():
        index, name = key.split(".")
        states.setdefault(int(index), {})[name] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": states})


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    tensors = {
        f"{part}/{name}": tensor.cpu().contiguous()
        for part, held in checkpoint.tensors.items()
        for name, tensor in held.items()
    }
    state = [asdict(checkpoint.progress), checkpoint.identity, checkpoint.scaler]
    metadata = {"cliptell_checkpoint": str(FORMAT_VERSION), "state": json.dumps(state)}
    with replacing(path) as scratch:
        try:
            save_file(tensors, scratch, metadata)
        except SafetensorError as error:
            raise OSError(str(error).rpartition("I/O error: ")[2]) from error


def load_checkpoint(path: Path, *, tensors: bool = True) -> Checkpoint:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if (version := int(metadata["cliptell_checkpoint"])) > FORMAT_VERSION:
                cause = f"checkpoint format {version} is newer than this cliptell reads; upgrade"
                raise InputError(path, cause)
            progress, identity, scaler = json.loads(metadata["state"])
            checkpoint = Checkpoint(Progress(**progress), identity, scaler=scaler)
            for key in file.keys() if tensors else ():
                part, name = key.split("/", 1)
                checkpoint.tensors.setdefault(part, {})[name] = file.get_tensor(key).clone()
            return checkpoint
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(path, f"not a whole cliptell checkpoint ({error})") from error
