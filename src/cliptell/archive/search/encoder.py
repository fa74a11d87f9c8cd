"""Words or a picture as a query among the frames' embeddings, and what ordinary queries are."""

import logging
import os
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from cliptell.errors import CliptellError
from cliptell.vectors import unit

if TYPE_CHECKING:
    from cliptell.onnx.text import OnnxTextEncoder

_log = logging.getLogger(__name__)

Floats = NDArray[np.float32]
Space = tuple[str, str]
"""The Hub name and revision of a frame encoder."""

PRIOR = Path(__file__).with_name("query_prior.safetensors")
"""The mean of ordinary queries' embeddings, their main axes scaled by their deviation, and the two
factors of a learned shift."""

# Chosen on validation clips.
_MEAN_PENALTY, _SPREAD_PENALTY = 0.75, 1.5
_COMMON_TOKENS = 12_000


class QueryEncoder:
    def __init__(self, name: str, encoder: "OnnxTextEncoder") -> None:
        self.name, self._encoder = name, encoder
        # Each page of hits asks for the same.
        self.embed = lru_cache(256)(lambda text: unit(encoder.embed([text])[0]))

    def is_rare(self, word: str) -> bool:
        """The vocabulary is in order of frequency on the web, and lacks the rarest words."""
        first, second, *_, padding = self._encoder.tokenize(word)
        return first > _COMMON_TOKENS or second != padding


def load_query_encoder(space: Space) -> QueryEncoder | None:
    """This may mean a download."""
    from cliptell.onnx.text import load_text_encoder

    try:
        return QueryEncoder(space[0], load_text_encoder(*space))
    except CliptellError as error:
        _log.warning("searching the captions only: %s", error)
        return None


def embed_picture(path: str | os.PathLike[str], space: Space) -> Floats:
    """A video will do too, and stands for the mean of a few of its frames."""
    from cliptell.config import EncoderConfig
    from cliptell.describers.frames import load_frame_encoder, sampling_for
    from cliptell.describers.options import ModelOptions
    from cliptell.video.reader import read_clip

    config = EncoderConfig(name=space[0], revision=space[1])
    clip = read_clip(path, sampling_for(config, frames=4))
    (features,) = load_frame_encoder(config, ModelOptions()).embed([clip])
    return unit(unit(features).mean(axis=0))


@cache
def query_prior(encoder: str, width: int) -> dict[str, Floats]:
    """Empty for any encoder but the one that it was made for, and whose cosines are calibrated."""
    with safe_open(PRIOR, "np") as prior:
        if (prior.metadata()["encoder"], len(prior.get_tensor("mean"))) != (encoder, width):
            return {}
        names = prior.keys()
        return {name: prior.get_tensor(name).astype(np.float32) for name in names}


def hubness(means: Floats, usual: Floats, axes: Floats) -> Floats:
    """Some pictures score well on any query, and would crowd out the right one."""
    spread = np.linalg.norm(means @ axes.T, axis=1)
    return _MEAN_PENALTY * (means @ usual) + _SPREAD_PENALTY * spread


def shifted(query: Floats, prior: dict[str, Floats]) -> Floats:
    """SigLIP learned from the web's titles of photos. This moves a person's description of a video
    towards its frames."""
    shift = (query - prior["mean"]) @ prior["down"] @ prior["up"] if prior else 0
    return (query + shift).astype(query.dtype)
