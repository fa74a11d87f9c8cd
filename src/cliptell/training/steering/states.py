"""The prior's part in training, which is nearly all of the cost and so is cached."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cliptell.annotations import Example
from cliptell.config import ModelConfig
from cliptell.describers.key_frames import typical_frame
from cliptell.describers.options import ModelOptions
from cliptell.describers.prior import Prior, Reading
from cliptell.generation.decoding import Floats, Tokens
from cliptell.storage.atomic import replacing
from cliptell.storage.cache import cache_dir
from cliptell.storage.features import Features
from cliptell.storage.hub import identify
from cliptell.storage.model_folder import Bundle
from cliptell.training.footage import Footage, content_digest, read_extracted
from cliptell.video.clip import Sampling
from cliptell.video.reader import read_clip

_RECIPE = 1
"""Raise it with any change to what the prior is shown."""


@dataclass(frozen=True, eq=False)
class View:
    features: Features
    """(frames, width), of the cheap frames."""
    key: Floats
    """The key frame, as the prior's tokens."""


class CachedPrior:
    """It sees key frames as the `best` profile does. Any number of threads may share one."""

    def __init__(
        self, config: ModelConfig, footage: Footage, options: ModelOptions, parent: Bundle | None
    ) -> None:
        self._config, self._footage, merge = config, footage, config.best.key_merge
        self.prior = Prior(config.prior.source, options, merge)
        self.adapter = self.prior.adapter_of(parent) if parent else None
        self.threads = 1 if options.wants_torch else options.threads
        self._key = [_RECIPE, identify(*config.prior.source), merge, options.wants_torch]
        self._question = [config.prior.question, self.adapter is None or _digest(self.adapter)]

    def view(self, example: Example) -> View:
        path, frames = example.path, self._config.encoder.frames
        assert path is not None
        features = self._footage.read(example, frames, None)
        chosen = typical_frame(features)

        def see() -> Floats:
            clip = read_clip(path, Sampling(frames, self._config.prior.size), example.span)
            return self.prior.see(clip.frames[chosen])

        content = content_digest(path.absolute(), path.stat().st_ctime_ns)
        return View(features, self._cached([content, example.span, frames, chosen], see))

    def states(self, view: View, captions: Sequence[Tokens]) -> list[Floats]:
        """For each caption, the (tokens, width) states from which its tokens are predicted."""

        def read() -> Floats:
            reading = self._read(view, max(map(len, captions)))
            return np.concatenate(self.prior.states(reading, captions))

        states = self._cached([_digest(view.key), self._question, captions], read)
        return np.split(states, np.cumsum([len(tokens) for tokens in captions])[:-1])

    def own_caption(self, view: View) -> Tokens:
        config, prior = self._config, self.prior

        def write() -> Floats:
            reading = self._read(view, config.max_tokens)
            (pool,) = prior.write([reading], prior.ends_sentence, config.max_tokens)
            return np.array(pool[0].tokens, np.float32)

        key = [_digest(view.key), self._question, config.max_tokens]
        return tuple(map(int, self._cached(key, write, np.float32)))

    def _read(self, view: View, room: int) -> Reading:
        prompt = self.prior.prompt(view.key, self._config.prior.question)
        return self.prior.read(prompt, room, self.adapter)

    def _cached(self, key: object, make: Callable[[], Floats], kind: type = np.float16) -> Floats:
        name = hashlib.sha256(json.dumps([self._key, key]).encode()).hexdigest()
        home: Path = cache_dir() / "prior" / name[:2] / f"{name[2:32]}.npy"
        if not home.exists():
            made: Floats = make().astype(kind)
            with replacing(home) as scratch, scratch.open("wb") as stream:
                np.save(stream, made)
        return read_extracted(home)


def _digest(array: Floats) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()
