"""Lets a fine-tune resume after the model that it began from has been retrained.

A run keeps a copy of that model. Those of release 0.1.0 kept none, and its bundled models are gone;
but a checkpoint holds the weights, and `bundled/0.1.0` the little else that it needs.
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

    That is `parent` as it was when the run began.
    """
    name, path = parent.folder.name, run / CHECKPOINT
    begun = load_checkpoint(path, tensors=False).identity.get(PARENT) if path.exists() else None
    if parent.folder == BUNDLED / name and _NAMES.get(begun or "") == name:
        logger.info("this run began from the %s of cliptell 0.1.0, and carries on from that", name)
        if not (run / name).exists():
            _write_stand_in(FORMER / name, load_checkpoint(path), run / name)
        return model_folder.load_bundle(run / name), [str(begun)]

    copy, ids = (
        run / "base" / name,
        [parent.weights_digest, parent.digest],
    )  # 0.1.0 wrote the second
    if begun not in (None, *ids) and copy.exists():
        logger.info("%s has changed since this run began, which carries on from its own copy", name)
        parent = model_folder.load_bundle(copy)
        return parent, [parent.weights_digest]
    if begun in (None, *ids) and not _is_copy(copy, parent):
        _write_copy(parent, copy)
    return parent, ids


def _is_copy(copy: Path, parent: Bundle) -> bool:
    return copy.exists() and model_folder.load_bundle(copy).weights_digest == parent.weights_digest


def _write_copy(parent: Bundle, copy: Path) -> None:
    shutil.rmtree(copy.parent, ignore_errors=True)  # of a start that came to no checkpoint
    with replacing(copy) as scratch:
        for file in (model_folder.CONFIG, *parent.manifest.files):
            (scratch / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(parent.folder / file, scratch / file)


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
