"""One training run of `d2-vl`, from annotations to a model folder."""

import logging
import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from cliptell.annotations import Dataset, locate_videos
from cliptell.describers.consensus import Consensus, Scene
from cliptell.describers.options import ModelOptions
from cliptell.errors import InputError, UsageError
from cliptell.models.d2_vl import Steering
from cliptell.storage import model_folder
from cliptell.storage.atomic import write_text
from cliptell.storage.model_folder import Bundle, Manifest
from cliptell.text.sentences import FUNCTION_WORDS, split_words
from cliptell.text.vocabulary import Vocabulary
from cliptell.training import Track, quietly
from cliptell.training.base_model import base_as_begun
from cliptell.training.checkpoint import Checkpoint, Progress, load_checkpoint, save_checkpoint
from cliptell.training.corpus import word_uses
from cliptell.training.fine_tuning import CHECKED_CLIPS, Report, taught_words
from cliptell.training.journal import Journal
from cliptell.training.loop import CHECKPOINT
from cliptell.training.material import Inputs, Material, gather
from cliptell.training.recipe import Recipe
from cliptell.training.resuming import starting_point
from cliptell.training.run import Summary, check_fits
from cliptell.training.saving import RUN_FOLDER, claimed, install, model_card
from cliptell.training.steering.learner import Learner
from cliptell.training.steering.start import inherited_steering, new_steering
from cliptell.training.steering.states import CachedPrior
from cliptell.training.steering.targets import Target, read_targets
from cliptell.training.validation import Scorer

logger = logging.getLogger(__name__)


def train(
    inputs: Inputs,
    recipe: Recipe,
    out: Path,
    *,
    parent: Bundle | None = None,
    resume: bool = False,
    device: str = "auto",
    track: Track = quietly,
) -> Summary:
    """A resumed run finds the prior's work in the cache, and carries on after its last epoch."""
    if inputs.videos is None:
        raise UsageError("d2-vl looks at a frame of each clip, so it needs --videos")
    if recipe.train.end_to_end or recipe.scst.epochs:
        raise UsageError("d2-vl has no end-to-end or self-critical training")
    if parent:
        check_fits(recipe, parent)
    options, run = ModelOptions(str(out), device=device), out / RUN_FOLDER
    with claimed(out, resume):
        _mark(run / CHECKPOINT, recipe)
        parent, base_ids = base_as_begun(parent, run) if parent else (None, [])
        material, recipe = gather(inputs, recipe, parent, device, track)
        checkpoint, recipe = starting_point(run, recipe, material, base_ids)
        if not recipe.hint_width:
            raise UsageError("d2-vl needs concept hints: a SigLIP encoder, and hint_width above 0")
        material = _with_paths(material, inputs.videos)
        prior = CachedPrior(recipe, material.footage, options, parent)
        held_out = read_targets(material.validation, prior, recipe, track)
        targets = read_targets(material.training, prior, recipe, track)
        if not held_out or not targets:
            raise InputError(inputs.videos, "too few of the annotated videos can be read")
        logger.info("training on %d clips, validating on %d", len(targets), len(held_out))

        if parent:
            model = inherited_steering(recipe, parent, targets, prior.prior, track)
        else:
            model = new_steering(recipe, material, targets, prior.prior, track)
        counted = recipe.train.parent_clips if parent else 0
        rehearsal = counted / (counted + len(targets))
        learner = Learner(model, recipe, material.footage, prior.prior.language.logits, rehearsal)
        journal = Journal(run, checkpoint.progress.steps)
        for loss in learner.epochs(targets, checkpoint, track):
            epoch, steps = checkpoint.progress.epoch, checkpoint.progress.steps
            measured = {"loss": loss, "validation loss": learner.loss(held_out)}
            logger.info(
                "cross-entropy, epoch %d: loss %.2f, validation %.2f", epoch, *measured.values()
            )
            place = {"stage": "cross-entropy", "epoch": epoch, "step": steps, "time": time.time()}
            journal.write(place | measured)
            save_checkpoint(run / CHECKPOINT, checkpoint)
        journal.draw()

        def captions(bundle: Bundle, some: Sequence[Target]) -> dict[str, str]:
            consensus = Consensus(bundle, options, bundle.config.best)
            views = (prior.view(target.example) for target in some)
            scenes = (Scene(view.features, [view.key]) for view in views)
            said = (consensus.judge([scene])[0].candidates[0].text for scene in scenes)
            return {target.example.id: text for target, text in zip(some, said, strict=True)}

        staged = _stage(run / "model", recipe, model, parent)
        scorer = Scorer([target.example for target in held_out], material.training)
        scores = scorer.scores(captions(staged, held_out))
        before = report = None
        if parent:
            before = scorer.scores(captions(parent, held_out))
            checked = targets[:CHECKED_CLIPS]
            taught = _taught(checked, captions(parent, checked).values())
            said = captions(staged, checked).values()
            report = Report.of(taught, said, learner.agreement(checked))
        card = model_card(recipe.model, inputs, material, parent, {"best": scores})
        write_text(staged.folder / model_folder.CARD, card)
        install(staged.folder, out)
    return Summary(len(held_out), scores, before, True, report)


def _mark(path: Path, recipe: Recipe) -> None:
    """Let `--resume` know the folder for this family's, and spare another's."""
    identity = {"architecture": recipe.architecture}
    if not path.exists():
        save_checkpoint(path, Checkpoint(Progress(), identity))
    elif not identity.items() <= load_checkpoint(path, tensors=False).identity.items():
        raise UsageError(f"cannot resume {path}: it is a run of another kind of model")


def _with_paths(material: Material, videos: Path) -> Material:
    """Clips whose features came from a file have none yet."""
    if all(example.path for example in material.training):
        return material
    located = locate_videos(Dataset((*material.training, *material.validation)), videos)
    held_out = {example.id for example in material.validation}
    training = [example for example in located if example.id not in held_out]
    validation = [example for example in located if example.id in held_out]
    return replace(material, training=training, validation=validation)


def _stage(folder: Path, recipe: Recipe, model: Steering, parent: Bundle | None) -> Bundle:
    weights = {
        name: (tensor.float() if name == "tokens" else tensor.half()).numpy()
        for name, tensor in model.state_dict().items()
    }
    manifest = Manifest(model=recipe.model, feature_width=len(model.centre))
    adapter = parent.syntax_weights if parent else {}
    shutil.rmtree(folder, ignore_errors=True)
    model_folder.write_bundle(folder, manifest, Vocabulary(), weights, adapter, "")
    return model_folder.load_bundle(folder)


def _taught(checked: Sequence[Target], before: Iterable[str]) -> list[set[str]]:
    """The prior can spell anything, so a new word is one that the base model used of no clip."""
    old = {word for caption in before for word in split_words(caption)} | FUNCTION_WORDS
    return [taught_words(each.example, word_uses(each.example).keys() - old) for each in checked]
