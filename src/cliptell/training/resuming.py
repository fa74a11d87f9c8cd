"""What a resumed run keeps from its checkpoint, and what it may change."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cliptell.errors import UsageError
from cliptell.training.checkpoint import Checkpoint, Progress, load_checkpoint
from cliptell.training.loop import CHECKPOINT
from cliptell.training.material import Material
from cliptell.training.recipe import Recipe, flatten
from cliptell.training.saving import RUN_FOLDER
from cliptell.version import __version__

logger = logging.getLogger(__name__)

# These leave the steps already taken as they were, so a resumed run may change them.
_FREE = (
    *("best.", "fast.", "scst.epochs", "train.epochs", "train.max_steps", "train.accumulation"),
    *("train.checkpoint_minutes", "train.gradient_checkpointing", "train.mixed_precision"),
    *("forecast.", "train.parent_clips"),
)
_DATA, PARENT, _RELEASE = "the data", "--from", "begun by"
_UNRECORDED_RELEASE = "0.1.0"


def preset_as_begun(preset: Recipe, out: Path) -> Recipe:
    """`preset`, or the settings of the run in `out` if another release began it: presets change."""
    path = out / RUN_FOLDER / CHECKPOINT
    if not _has_begun(path):
        return preset
    begun = load_checkpoint(path, tensors=False).identity
    release = begun.get(_RELEASE, _UNRECORDED_RELEASE)
    if release == __version__ or begun.get("architecture") != preset.architecture:
        return preset
    logger.info("cliptell %s began this run, so it keeps the settings that it had then", release)
    own = {key: value for key, value in begun.items() if key not in (_DATA, PARENT, _RELEASE)}
    now = flatten(preset.model_dump(mode="json"))
    # A setting added since then takes its default, which does what that release did.
    return Recipe().changed(own | {k: v for k, v in now.items() if k.startswith(_FREE)}, str(path))


def starting_point(
    run: Path, recipe: Recipe, material: Material, base_ids: Sequence[str]
) -> tuple[Checkpoint, Recipe]:
    """A checkpoint may call the model that is fine-tuned any of `base_ids`, and takes the first."""
    path, digest = run / CHECKPOINT, hashlib.sha256()
    for part in (material.training, material.validation, material.without_video):
        digest.update(ascii([(example.id, example.captions) for example in part]).encode())
    identity: dict[str, Any] = flatten(recipe.model_dump(mode="json"))
    identity |= {_DATA: digest.hexdigest()[:12], PARENT: next(iter(base_ids), None)}
    if not _has_begun(path):
        return Checkpoint(Progress(), identity | {_RELEASE: __version__}), recipe

    checkpoint = load_checkpoint(path)
    if checkpoint.identity.get(_DATA) != identity[_DATA]:
        raise UsageError(f"cannot resume {path}: the clips or their captions have changed")
    if checkpoint.identity.get(PARENT) in base_ids:
        checkpoint.identity[PARENT] = identity[PARENT]
    # --epochs caps GPT-2's tuning too, but that is over, and the decoder has learned its states.
    tuned = {"language.epochs": checkpoint.identity["language.epochs"]}
    identity, recipe = identity | tuned, recipe.changed(tuned)
    identity[_RELEASE] = checkpoint.identity.get(_RELEASE, _UNRECORDED_RELEASE)
    free = (*_FREE, "scst.") if checkpoint.progress.stage == 0 else _FREE
    for key, value in checkpoint.identity.items():
        if identity.get(key) != value and not key.startswith(free):
            raise UsageError(f"cannot resume {path}: {key} was {value}, not {identity.get(key)}")
    checkpoint.identity = identity
    logger.info("resuming from step %d", checkpoint.progress.steps)
    if checkpoint.progress.stage > 0:
        logger.info("cross-entropy training is over, so only the self-critical stage carries on")
    return checkpoint, recipe


def _has_begun(checkpoint: Path) -> bool:
    """Until its first epoch ends, a run of `d2-vl` has only marked its folder."""
    return checkpoint.exists() and _DATA in load_checkpoint(checkpoint, tensors=False).identity
