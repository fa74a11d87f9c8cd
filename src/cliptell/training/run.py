"""One training run, from annotations to a model folder."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from accelerate import Accelerator
from accelerate.utils import gather_object

from cliptell.annotations import Example
from cliptell.config import ModelConfig, Profile
from cliptell.errors import CliptellError, InputError, UsageError
from cliptell.metrics.wording import stutters
from cliptell.models.assembly import load_caption_model
from cliptell.storage.model_folder import Bundle
from cliptell.text.vocabulary import Vocabulary
from cliptell.training import Track, quietly
from cliptell.training.base_model import base_as_begun
from cliptell.training.fine_tuning import CHECKED_CLIPS, Report, taught_words
from cliptell.training.forecasting import train_forecaster
from cliptell.training.loop import CHECKPOINT, Loop
from cliptell.training.material import Inputs, Material, gather
from cliptell.training.network import Network
from cliptell.training.objectives import CrossEntropy, SelfCritical
from cliptell.training.processes import in_turn, join_processes
from cliptell.training.recipe import Recipe, flatten
from cliptell.training.resuming import starting_point
from cliptell.training.saving import RUN_FOLDER, claimed, model_card, save_model
from cliptell.training.setup import Setup, set_up
from cliptell.training.validation import Validator, perplexity, sweep_teacher_share

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summary:
    """Scores on the held-out clips, with the `best` profile."""

    clips: int
    after: dict[str, float]
    before: dict[str, float] | None
    """Those of the model that was fine-tuned."""
    reads_video: bool
    """False for a model of imported features."""
    fine_tuning: Report | None = None


def train(
    inputs: Inputs,
    recipe: Recipe,
    out: Path,
    *,
    parent: Bundle | None = None,
    resume: bool = False,
    device: str = "auto",
    track: Track = quietly,
    check: bool = True,
) -> Summary | None:
    """Returns None in all processes but the first. `check` vets a fine-tune's new words."""
    # A resumed run is held to its checkpoint instead, since its base may have been retrained.
    if parent and not (out / RUN_FOLDER / CHECKPOINT).exists():
        check_fits(recipe, parent)
    accelerator = join_processes(device, recipe.train.mixed_precision)
    if not accelerator.is_main_process:
        logging.getLogger("cliptell").setLevel(logging.ERROR)
        track = quietly
    with ExitStack() as held:
        # The first process fills the caches, and the others then only read them.
        with in_turn(accelerator):
            if accelerator.is_main_process:
                held.enter_context(claimed(out, resume))
            parent, base_ids = base_as_begun(parent, out / RUN_FOLDER) if parent else (None, [])
            material, recipe = gather(inputs, recipe, parent, accelerator.device.type, track)
            checkpoint, recipe = starting_point(out / RUN_FOLDER, recipe, material, base_ids)
            logger.info(
                "training on %s%s, validating on %s",
                f"{len(material.training):,} clip{'s' * (len(material.training) > 1)}",
                f" and {len(material.without_video):,} without video" * bool(inputs.text),
                f"{len(material.validation):,}",
            )
            setup = set_up(recipe, material, parent, accelerator.device, track)
        if len(set(gather_object([checkpoint.progress.steps]))) > 1:
            raise InputError(out, "to resume, every machine needs the same run in this folder")
        network, vocabulary = setup.network, setup.vocabulary
        validator = Validator(
            material.validation, material.training, material.footage, recipe, accelerator
        )
        if parent and checkpoint.progress.before is None:
            checkpoint.progress.before = validator.run(
                _base_network(parent, network), parent.vocabulary, recipe.best
            ).scores

        def validate() -> dict[str, float]:
            plain = Profile(beam=recipe.train.validation_beam)
            scores = validator.run(network, vocabulary, plain).scores
            if setup.held_out:
                scores["perplexity"] = perplexity(network, setup.held_out)
            return scores

        loop = Loop(network, setup.data, validate, checkpoint, out / RUN_FOLDER, accelerator, track)
        loop.run([CrossEntropy(setup.data, setup.replay), SelfCritical(setup.data, vocabulary)])
        train_forecaster(setup, track)
        if network.model.hints is not None:
            network.model.hints.scale(recipe.train.hint_scale)

        config = recipe.model
        if config.has("dual_stream") and recipe.train.sweep_teacher_share:
            config = sweep_teacher_share(config, network, vocabulary, validator)
        outcomes = {
            name: validator.run(network, vocabulary, profile)
            for name, profile in config.profiles.items()
        }
        report = _check(setup, material, parent, config, accelerator) if parent and check else None
        accelerator.end_training()
        if not accelerator.is_main_process:
            return None
        scores = {name: outcome.scores for name, outcome in outcomes.items()}
        card = model_card(config, inputs, material, parent, scores)
        save_model(out, config, setup, outcomes, parent, card)
        before = checkpoint.progress.before
        clips = len(material.validation)
        return Summary(clips, scores["best"], before, bool(config.encoder.name), report)


def _base_network(parent: Bundle, like: Network) -> Network:
    return Network(load_caption_model(parent), like.backbone).to(like.model.output.weight.device)


def _check(
    setup: Setup, material: Material, parent: Bundle, config: ModelConfig, accelerator: Accelerator
) -> Report:
    """Caption some of a fine-tune's own clips, those with new words first. Refuses a stutter."""
    taught = {example.id: taught_words(example, setup.new_words) for example in material.training}
    checked = sorted(material.training, key=lambda example: not taught[example.id])[:CHECKED_CLIPS]

    def captions(
        examples: Sequence[Example], network: Network, vocabulary: Vocabulary
    ) -> list[str]:
        validator = Validator(examples, material.training, material.footage, config, accelerator)
        drafts = validator.run(network, vocabulary, config.best).drafts
        return [" ".join(draft.words) for draft in drafts.values()]

    said = captions(checked, setup.network, setup.vocabulary)
    for example, caption in zip(checked, said, strict=True):
        if stutters(caption) and not any(map(stutters, example.captions)):
            (before,) = captions([example], _base_network(parent, setup.network), parent.vocabulary)
            if not stutters(before):
                raise CliptellError(
                    f"the fine-tuned model repeats itself, as in {caption[:80]!r} for "
                    f"{example.id}, so it was not saved; try --resume with more --epochs"
                )
    agreement = setup.replay.agreement(setup.network.model) if setup.replay else None
    return Report.of([taught[example.id] for example in checked], said, agreement)


def check_fits(recipe: Recipe, parent: Bundle) -> None:
    ours, theirs = flatten(recipe.model.model_dump()), flatten(parent.config.model_dump())
    free = (
        *("best.", "fast.", "text.min_count", "text.vocabulary_limit", "vadd.teacher_share"),
        *("prior.strength", "prior.hint_strength"),
    )
    for key, value in ours.items():
        if value != theirs.get(key) and not key.startswith(free) and not key.endswith("dropout"):
            raise UsageError(f"{key} cannot be changed in fine-tuning")
