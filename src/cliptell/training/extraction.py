"""Features from video files, kept in the cache so that no clip is encoded twice."""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from cliptell.config import EncoderConfig
from cliptell.describers.frames import FrameEncoder, load_frame_encoder, sampling_for
from cliptell.describers.options import ModelOptions
from cliptell.errors import InputError
from cliptell.storage.atomic import replacing
from cliptell.storage.cache import cache_dir
from cliptell.storage.features import Features, pick_frames
from cliptell.storage.hub import identify
from cliptell.video.clip import Span
from cliptell.video.pool import Decoders, decoding_task

logger = logging.getLogger(__name__)

Source = tuple[Path, Span | None]

_RECIPE = 1
"""Raise it with any change to how frames are chosen or prepared."""


class Extractor:
    def __init__(self, encoder: EncoderConfig, frames: int, options: ModelOptions) -> None:
        self._config, self._options = encoder, options
        self._sampling = sampling_for(encoder, frames)
        networks = [encoder, *([encoder.motion] if encoder.motion else [])]
        self._key = [
            _RECIPE,
            [(network.name, identify(*network.source)) for network in networks],
            asdict(self._sampling),
            options.wants_torch,
        ]

    @cached_property
    def _encoder(self) -> FrameEncoder:
        return load_frame_encoder(self._config, self._options)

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

    def _home(self, path: Path, span: Span | None) -> Path | InputError:
        try:
            if not path.is_file():
                return InputError(path, "not a file" if path.exists() else "no such file")
            content = _digest(path.absolute(), path.stat().st_ctime_ns)
        except OSError as error:
            return InputError(path, error.strerror or str(error))
        name = hashlib.sha256(json.dumps([self._key, content, span]).encode()).hexdigest()
        return cache_dir() / "features" / name[:2] / f"{name[2:32]}.npy"


def read_extracted(path: Path) -> Features:
    try:
        return np.load(path, allow_pickle=False).astype(np.float32)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(path, "these cached features are damaged; delete the file") from error


@lru_cache(maxsize=16)  # the spans of one video come together
def _digest(path: Path, changed: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _without_repeats(features: Features, times: Sequence[float]) -> Features:
    """A video of few frames is stored as those frames, if sampling them again loses nothing."""
    distinct = features[np.unique(times, return_index=True)[1]]
    return distinct if np.array_equal(pick_frames(distinct, len(features)), features) else features
