"""Where each annotated clip's frames come from: a feature file, the cache, or the video itself."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cliptell.annotations import Dataset, Example, locate_videos
from cliptell.config import EncoderConfig
from cliptell.describers.options import ModelOptions
from cliptell.errors import InputError
from cliptell.storage.features import FeatureFile, pick_frames
from cliptell.training.extraction import Extractor, read_extracted
from cliptell.training.reporting import Track
from cliptell.video.clip import Sampling
from cliptell.video.reader import Video, read_clip

logger = logging.getLogger(__name__)

Read = Callable[[Example, int, np.random.Generator | None], np.ndarray]


@dataclass(frozen=True)
class Footage:
    dataset: Dataset
    """The clips that are present and readable."""
    read: Read
    """A clip's frames, as features or as pixels: one from each of so many segments, the middle
    one or with a generator a random one. Nothing is held in memory between calls."""


def from_feature_file(dataset: Dataset, file: FeatureFile) -> Footage:
    present = tuple(example for example in dataset if example.id in file)
    if not present:
        raise InputError(file.path, f"has none of the {len(dataset):,} annotated clips")
    if absent := len(dataset) - len(present):
        logger.warning("%s: skipped %s annotated clips that it lacks", file.path, f"{absent:,}")
    width = file[present[0].id].shape[1]

    def read(example: Example, frames: int, rng: np.random.Generator | None) -> np.ndarray:
        features = file[example.id]
        if features.shape[1] != width:
            cause = f"{example.id} is {features.shape[1]} wide, and {present[0].id} {width}"
            raise InputError(file.path, cause)
        return pick_frames(features, frames, rng)

    return Footage(Dataset(present), read)


def from_extraction(
    dataset: Dataset,
    folder: Path,
    encoder: EncoderConfig,
    frames: int,
    options: ModelOptions,
    track: Track,
) -> Footage:
    examples = locate_videos(dataset, folder).examples
    outcomes = Extractor(encoder, frames, options).extract([(_path(e), e.span) for e in examples])
    files = {}
    for example, outcome in zip(track(examples, "Extracting features"), outcomes, strict=True):
        if isinstance(outcome, InputError):
            logger.warning("skipped %s", outcome)
        else:
            files[example.id] = outcome
    return Footage(
        _readable([example for example in examples if example.id in files], folder),
        lambda example, frames, rng: pick_frames(read_extracted(files[example.id]), frames, rng),
    )


def from_pixels(dataset: Dataset, folder: Path, encoder: EncoderConfig, track: Track) -> Footage:
    """For end-to-end training, which decodes fresh frames at every step."""
    sampling, readable = Sampling(size=encoder.size), []
    for example in track(locate_videos(dataset, folder).examples, "Checking videos"):
        try:
            with Video(_path(example)) as video:
                video.clip(replace(sampling, frames=1), example.span)
            readable.append(example)
        except InputError as error:
            logger.warning("skipped %s", error)

    def read(example: Example, frames: int, rng: np.random.Generator | None) -> np.ndarray:
        seed = None if rng is None else int(rng.integers(2**31))
        wanted = replace(sampling, frames=frames, seed=seed)
        return read_clip(_path(example), wanted, example.span).frames

    return Footage(_readable(readable, folder), read)


def _path(example: Example) -> Path:
    assert example.path is not None
    return example.path


def _readable(examples: Sequence[Example], folder: Path) -> Dataset:
    if not examples:
        raise InputError(folder, "none of the annotated videos can be read")
    return Dataset(tuple(examples))
