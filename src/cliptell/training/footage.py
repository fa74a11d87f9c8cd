"""Where each annotated clip's frames come from: a feature file, the video, or the cache.

Features that are extracted from videos are cached, so that no clip is encoded twice.
"""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from cliptell.annotations import Dataset, Example, locate_videos
from cliptell.config import EncoderConfig
from cliptell.describers.frames import FrameEncoder, load_frame_encoder, sampling_for
from cliptell.describers.options import ModelOptions
from cliptell.errors import InputError
from cliptell.storage.atomic import replacing
from cliptell.storage.cache import cache_dir
from cliptell.storage.features import FeatureFile, Features, pick_frames
from cliptell.storage.hub import identify
from cliptell.training import Track
from cliptell.video.clip import Interval, Sampling
from cliptell.video.pool import Decoders, decoding_task
from cliptell.video.reader import Video, read_clip

logger = logging.getLogger(__name__)

Read = Callable[[Example, int, np.random.Generator | None], np.ndarray]
Source = tuple[Path, Interval | None]

_RECIPE = 2
"""Raise it with any change to how frames are chosen or prepared."""


@dataclass(frozen=True)
class Footage:
    dataset: Dataset
    """The clips that are present and readable."""
    read: Read
    """A clip's frames, as features, activations or pixels: one from each of so many segments, the
    middle one or with a generator a random one. Nothing is held in memory between calls."""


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
    located: Dataset, folder: Path, extractor: "Extractor", track: Track
) -> Footage:
    found = list(extractor.files(located.examples, track))
    files = {example.id: file for example, file in found}
    return Footage(
        _readable([example for example, _ in found], folder),
        lambda example, frames, rng: read_extracted(files[example.id], frames, rng),
    )


def from_pixels(located: Dataset, folder: Path, encoder: EncoderConfig, track: Track) -> Footage:
    """For end-to-end training, which decodes fresh frames at every step."""
    sampling, readable = Sampling(size=encoder.size), []
    for example in track(located.examples, "Checking videos"):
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


def frame_counts(dataset: Dataset, folder: Path) -> Iterator[int]:
    """How many frames each readable clip has. Training reports the others."""
    for example in locate_videos(dataset, folder):
        with suppress(InputError), Video(_path(example)) as video:
            yield video.count_frames(example.span)


def _path(example: Example) -> Path:
    assert example.path is not None
    return example.path


def _readable(examples: Sequence[Example], folder: Path) -> Dataset:
    if not examples:
        raise InputError(folder, "none of the annotated videos can be read")
    return Dataset(tuple(examples))


class Extractor:
    """With `last_blocks`, it stops that many blocks short, and keeps every token of a frame."""

    def __init__(
        self,
        encoder: EncoderConfig,
        frames: int,
        options: ModelOptions,
        last_blocks: int | None = None,
    ) -> None:
        self._config, self._options, self._last_blocks = encoder, options, last_blocks
        self._sampling = sampling_for(encoder, frames)
        networks = [encoder, *([encoder.motion] if encoder.motion else [])]
        self._key = [
            _RECIPE,
            [(network.name, identify(*network.source)) for network in networks],
            asdict(self._sampling),
            f"before {last_blocks} blocks" if last_blocks else options.wants_torch,
        ]

    @cached_property
    def _encoder(self) -> FrameEncoder:
        if not self._last_blocks:
            return load_frame_encoder(self._config, self._options)
        from cliptell.models.backbones import FirstBlocks
        from cliptell.models.runtime import choose_device, frame_embedder

        network = FirstBlocks(*self._config.source, self._last_blocks)
        return FrameEncoder(frame_embedder(network, choose_device(self._options.device)))

    def files(self, examples: Sequence[Example], track: Track) -> Iterator[tuple[Example, Path]]:
        """Each readable clip with its .npy file. The others get a warning."""
        outcomes = self.extract([(_path(example), example.span) for example in examples])
        for example, outcome in zip(track(examples, "Extracting features"), outcomes, strict=True):
            if isinstance(outcome, InputError):
                logger.warning("skipped %s", outcome)
            else:
                yield example, outcome

    def extract(self, sources: Sequence[Source]) -> Iterator[Path | InputError]:
        """For each source in turn, the .npy file of its features, or why there is none."""
        homes = [self._home(*source) for source in sources]
        wanted = [isinstance(home, Path) and not home.exists() for home in homes]
        tasks = (
            decoding_task(str(path), self._sampling, False, span)
            for (path, span), needed in zip(sources, wanted, strict=True)
            if needed
        )
        with closing(Decoders()) as decoders, closing(decoders.run(tasks)) as decoded:
            for home, needed in zip(homes, wanted, strict=True):
                if not needed or not isinstance(home, Path):
                    yield home
                    continue
                task, worker = next(decoded)
                try:
                    (clip,) = (each.clip for each in worker.collect())
                except InputError as error:
                    yield error
                    continue
                for warning in clip.warnings:
                    logger.warning("%s: %s", task.path, warning)
                (features,) = self._encoder.embed([clip])
                with replacing(home) as scratch, scratch.open("wb") as stream:
                    np.save(stream, _without_repeats(features, clip.times).astype(np.float16))
                yield home

    def _home(self, path: Path, span: Interval | None) -> Path | InputError:
        try:
            if not path.is_file():
                return InputError(path, "not a file" if path.exists() else "no such file")
            content = content_digest(path.absolute(), path.stat().st_ctime_ns)
        except OSError as error:
            return InputError(path, error.strerror or str(error))
        name = hashlib.sha256(json.dumps([self._key, content, span]).encode()).hexdigest()
        return cache_dir() / "features" / name[:2] / f"{name[2:32]}.npy"


def read_extracted(
    path: Path, frames: int | None = None, rng: np.random.Generator | None = None
) -> Features:
    """All of a clip's frames, or so many of them. The others are not read."""
    try:
        stored = np.load(path, mmap_mode="r", allow_pickle=False)
        return np.array(pick_frames(stored, frames, rng) if frames else stored, np.float32)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(path, "these cached features are damaged; delete the file") from error


@lru_cache(maxsize=16)  # the spans of one video come together
def content_digest(path: Path, changed: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _without_repeats(features: Features, times: Sequence[float]) -> Features:
    """A video of few frames is stored as those frames, if sampling them again loses nothing."""
    distinct = features[np.unique(times, return_index=True)[1]]
    return distinct if np.array_equal(pick_frames(distinct, len(features)), features) else features
