"""Lets a fine-tune resume after the bundled model that it began from has been retrained.

Its checkpoint holds the weights. The package keeps the little else that it needs, the former
model's settings, vocabulary and tuning of GPT-2, so that an install need not carry it whole.
"""

import logging
import shutil
from pathlib import Path

from safetensors.torch import save_file

from cliptell.storage import model_folder
from cliptell.storage.atomic import replacing
from cliptell.storage.model_folder import BUNDLED, WEIGHTS, Bundle
from cliptell.training.checkpoint import Checkpoint, load_checkpoint
from cliptell.training.loop import CHECKPOINT
from cliptell.training.resuming import PARENT

logger = logging.getLogger(__name__)

FORMER = BUNDLED / "0.1.0"
# What a checkpoint calls each of them: the digest of its whole folder, or of its weights.
_NAMES = {
    **dict.fromkeys(("491a2ae0e7c28e9c", "52df3878ca2d69ed"), "d2"),
    **dict.fromkeys(("4c33b1748b6d2abc", "78f6040f8eba4ea9"), "vadd"),
}


def base_as_begun(parent: Bundle, run: Path) -> tuple[Bundle, list[str]]:
    """The model to fine-tune, and what the checkpoint in `run` may call it.

    That is `parent`, or a stand-in for its former self if the run began from that.
    """
    name, path = parent.folder.name, run / CHECKPOINT
    begun = load_checkpoint(path, tensors=False).identity.get(PARENT, "") if path.exists() else ""
    if parent.folder != BUNDLED / name or _NAMES.get(begun) != name:
        return parent, [parent.weights_digest, parent.digest]  # 0.1.0 wrote the second
    folder = run / name
    logger.info("this run began from the %s of cliptell 0.1.0, and carries on from that", name)
    if not folder.exists():
        _write_stand_in(FORMER / name, load_checkpoint(path), folder)
    return model_folder.load_bundle(folder), [begun]


def _write_stand_in(former: Path, checkpoint: Checkpoint, folder: Path) -> None:
    """The run's weights so far, less those of its new words, are what it goes on to rehearse."""
    shapes = model_folder.read_manifest(former).tensors[WEIGHTS]
    current = checkpoint.tensors["current"]
    weights = {name: current[f"model.{name}"][: shape[0]] for name, shape in shapes.items()}
    with replacing(folder) as scratch:
        scratch.mkdir()
        for file in former.iterdir():
            shutil.copyfile(file, scratch / file.name)
        save_file(weights, scratch / WEIGHTS)
