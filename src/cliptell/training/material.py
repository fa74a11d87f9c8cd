"""Gathers what a run learns from: the annotations, their footage, and captions without video."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cliptell.annotations import Dataset, Example, locate_videos, read_annotations, with_splits
from cliptell.describers.options import ModelOptions
from cliptell.errors import InputError, UsageError
from cliptell.storage.features import FeatureFile, provenance
from cliptell.storage.model_folder import Bundle
from cliptell.text.sentences import split_words
from cliptell.training import Track
from cliptell.training import footage as sources
from cliptell.training.concepts import has_text_tower
from cliptell.training.footage import Footage
from cliptell.training.recipe import Recipe
from cliptell.video.discover import find_videos

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inputs:
    annotations: Path
    videos: Path | None = None
    features: Path | None = None
    text: tuple[Path, ...] = ()
    """Annotations whose training captions are learned without video."""
    hold_out: tuple[Path, ...] = ()
    """Folders of videos that must not be learned from, even as text."""

    def __post_init__(self) -> None:
        if self.videos is None and self.features is None:
            raise UsageError("give --videos DIR, or --features FILE")


@dataclass(frozen=True)
class Material:
    """What a run learns from and is judged on."""

    footage: Footage
    training: Sequence[Example]
    validation: Sequence[Example]
    without_video: Sequence[Example] = ()


def gather(
    inputs: Inputs, recipe: Recipe, parent: Bundle | None, device: str, track: Track
) -> tuple[Material, Recipe]:
    """The material, and the recipe without whatever that material cannot support."""
    annotated = read_annotations(inputs.annotations)
    held_out = {path.stem for folder in inputs.hold_out for path in _videos_in(folder)}
    usable = Dataset(tuple(e for e in annotated if e.split != "test" and e.video not in held_out))
    if not usable:
        raise InputError(
            inputs.annotations, "has only test or held-out clips, and none to train on"
        )
    usable = with_words(usable, inputs.annotations)
    footage, recipe = _footage(usable, inputs, recipe, parent, device, track)

    dataset = with_splits(footage.dataset, recipe.train.seed)
    tested = {example.video for example in annotated.split("test")}
    if overlap := tested & {example.video for example in dataset}:
        logger.warning("%d test videos are also trained on, such as %s", len(overlap), min(overlap))
    training, validation = dataset.split("train").examples, dataset.split("val").examples
    if not validation and len(training) > 1:  # they are all spans of one video
        logger.warning("there is one video, so a part of it is held out: scores will be too high")
        training, validation = training[:-1], training[-1:]
    if not training or not validation:
        raise InputError(
            inputs.annotations,
            f"{len(training)} training and {len(validation)} validation clips were found; "
            "training needs at least one of each",
        )
    if recipe.scst.epochs and len(training) < 2:
        logger.warning("self-critical training is off, since its reward needs two training clips")
        recipe = recipe.changed({"scst.epochs": 0}, str(inputs.annotations))

    taken = held_out | tested | {e.video for e in (*dataset, *annotated.split("val"))}
    without_video = [e for path in inputs.text for e in _text_of(path) if e.video not in taken]
    if (without_video or recipe.hint_width) and not has_text_tower(recipe.encoder):
        if without_video:
            raise UsageError("--text needs a SigLIP encoder, whose text tower stands in for video")
        logger.info("concept hints are off, since they need a SigLIP encoder")
        recipe = recipe.changed({"hint_width": 0})
    if without_video and recipe.train.end_to_end:
        raise UsageError("--text cannot be combined with train.end_to_end")
    if not parent and not _has_vocabulary([*training, *without_video], recipe.text.min_count):
        cause = f"no word is used {recipe.text.min_count} times; add --set text.min_count=1"
        raise InputError(inputs.annotations, cause)
    return Material(footage, training, validation, without_video), recipe


def with_words(dataset: Dataset, path: Path) -> Dataset:
    """Without captions such as "..." or "?", which would teach a model to say nothing."""
    kept = [replace(e, captions=tuple(filter(split_words, e.captions))) for e in dataset]
    if not any(example.captions for example in kept):
        raise InputError(path, "none of its captions has a word in it")
    if lost := sum(len(e.captions) for e in dataset) - sum(len(e.captions) for e in kept):
        logger.warning("%s: skipped captions that have no words: %d", path, lost)
    return Dataset(tuple(example for example in kept if example.captions))


def _has_vocabulary(examples: Sequence[Example], min_count: int) -> bool:
    counts: Counter[str] = Counter()
    for example in examples:
        counts.update(split_words(" ".join(example.captions)))
        if max(counts.values(), default=0) >= min_count:
            return True
    return False


def _footage(
    dataset: Dataset,
    inputs: Inputs,
    recipe: Recipe,
    parent: Bundle | None,
    device: str,
    track: Track,
) -> tuple[Footage, Recipe]:
    if inputs.features is not None:
        if recipe.train.end_to_end:
            raise UsageError(
                "end-to-end training reads the videos: drop --features, "
                "or add --set train.end_to_end=false"
            )
        file = FeatureFile(inputs.features)
        footage = sources.from_feature_file(dataset, file)
        width = file[footage.dataset.examples[0].id].shape[1]
        return footage, _matched_to(file, width, recipe, parent)

    assert inputs.videos is not None
    encoder = parent.encoder if parent else recipe.encoder
    if not encoder.name:
        raise UsageError("this model has no frame encoder, so it needs --features")
    located = locate_videos(dataset, inputs.videos)
    if recipe.train.end_to_end and not recipe.train.encoder_blocks:
        return sources.from_pixels(located, inputs.videos, encoder, track), recipe
    frames = recipe.encoder.frames * recipe.data.frames_per_segment
    options = ModelOptions(device=device)
    extractor = sources.Extractor(encoder, frames, options, recipe.train.encoder_blocks)
    return sources.from_extraction(located, inputs.videos, extractor, track), recipe


def _matched_to(file: FeatureFile, width: int, recipe: Recipe, parent: Bundle | None) -> Recipe:
    """A model must not claim an encoder other than the one behind its features."""
    encoder = parent.encoder if parent else recipe.encoder
    imported = {"encoder.name": "", "encoder.motion": None}
    if not encoder.name:
        return recipe.changed(imported)
    for key, wanted in provenance(encoder).items():
        if key != "revision" and (found := file.metadata.get(key, wanted)) != wanted:
            raise InputError(file.path, f"its {key} is {found}, but the model's is {wanted}")
    if parent or "encoder" in file.metadata:
        return recipe
    from cliptell.models.backbones import feature_width

    try:
        expected = feature_width(encoder)
        mismatch = f"these are {width} wide and {encoder.name}'s are {expected}"
    except InputError as error:
        expected, mismatch = None, str(error)
    if width == expected:
        logger.info(
            '%s: taken for features of %s; if not, --set encoder.name=""', file.path, encoder.name
        )
        return recipe
    logger.warning("%s: the model will read imported features only (%s)", file.path, mismatch)
    return recipe.changed(imported)


def _text_of(path: Path) -> list[Example]:
    """The training split, or of a file without one, all but a test split."""
    dataset = read_annotations(path)
    examples = list(dataset.split("train")) or [e for e in dataset if e.split != "test"]
    if not examples:
        raise InputError(path, "has only test clips, which are never trained on")
    return examples


def _videos_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(folder, "no such folder")
    return list(find_videos(folder))
