"""The embeddings of all of an archive's results files, and the encoders for its queries."""

import logging
import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cliptell.archive.search.catalog import Catalog, numbered
from cliptell.archive.search.matches import Mask, Scores
from cliptell.archive.search.pictures import Floats, Pictures
from cliptell.errors import CliptellError, UsageError
from cliptell.vectors import unit

if TYPE_CHECKING:
    from cliptell.onnx.text import OnnxTextEncoder

_log = logging.getLogger(__name__)

SHORTLIST = 1000
"""How many segments are scored on all of their frames."""
NO_EMBEDDINGS = (
    "a picture is compared with embeddings, and there are none; "
    "run cliptell caption again with --keep-embeddings"
)

Space = tuple[str, str]


class Look(NamedTuple):
    """For each segment: its score, and the time of its best frame. NaN where it is not known."""

    scores: Scores
    times: Scores


class Embeddings:
    """Call `refresh` within the catalogs' `current`, and then the methods that give scores."""

    def __init__(self, catalogs: Sequence[Catalog]) -> None:
        self._catalogs = catalogs
        self._encoders: dict[Space, OnnxTextEncoder | None] = {}
        self.pictures: dict[Path, Pictures] = {}
        self.embed = lru_cache(256)(self._embed)  # Each page of hits asks for the same.

    @property
    def space(self) -> Space | None:
        spaces = [(catalog.path, own) for catalog in self._catalogs if (own := catalog.index.space)]
        for path, space in spaces:
            if space != spaces[0][1]:
                raise UsageError(f"{path}: was made with another frame encoder; search it apart")
        return spaces[0][1] if spaces else None

    def reads_text(self, space: Space) -> bool:
        """Load the text encoder, which may mean a download."""
        if space not in self._encoders:
            from cliptell.onnx.text import load_text_encoder

            try:
                self._encoders[space] = load_text_encoder(*space)
            except CliptellError as error:
                self._encoders[space] = None
                _log.warning("searching the captions only: %s", error)
        return self._encoders[space] is not None

    def _embed(self, space: Space, text: str) -> Floats:
        encoder = self._encoders[space]
        assert encoder
        return unit(encoder.embed([text])[0])

    def refresh(self) -> None:
        for catalog in self._catalogs:
            known = self.pictures.pop(catalog.path, None)
            if space := catalog.index.space:
                if not known or known.revision != catalog.index.fact("embeddings"):
                    known = Pictures(catalog.index, space[0])
                known.follow(catalog)
                self.pictures[catalog.path] = known

    @property
    def hubness(self) -> Scores:
        penalties = self._unknown()
        for part, pictures in self._parts():
            penalties[part] = pictures.hubness
        return penalties

    def estimate(self, query: Floats) -> Scores:
        scores = self._unknown()
        for part, pictures in self._parts():
            scores[part] = pictures.estimate(query)
        return scores

    def look(self, query: Floats, allowed: Mask, bias: Scores | float = 0) -> Look:
        """Estimates plus `bias`, of which the best are then worked out from all their frames."""
        estimates = self.estimate(query)
        scores, times = estimates + bias, self._unknown()
        order = np.flatnonzero(allowed & ~np.isnan(scores))
        order = order[np.argsort(-scores[order], kind="stable")]
        best, rest = np.sort(order[:SHORTLIST]), order[SHORTLIST:]
        for part, pictures in self._parts():
            if len(own := best[(best >= part.start) & (best < part.stop)]):
                exact, times[own] = pictures.match(query, own - part.start)
                scores[own] += exact - estimates[own]
        if len(rest):  # So that none of them passes one that was looked at closely.
            scores[rest] -= max(0, scores[rest[0]] - scores[best].min())
        return Look(scores, times)

    def mean_frame(self, catalog: Catalog, segment: int) -> Floats:
        pictures = self.pictures.get(catalog.path)
        if not pictures or not (frames := pictures.frames([segment])):
            raise UsageError("that moment has no embeddings to compare with others")
        return unit(frames[0].vectors.mean(axis=0, dtype=np.float32))

    def _parts(self) -> list[tuple[slice, Pictures]]:
        return [
            (slice(first, first + len(catalog)), self.pictures[catalog.path])
            for first, catalog in numbered(self._catalogs)
            if catalog.path in self.pictures
        ]

    def _unknown(self) -> Scores:
        return np.full(sum(map(len, self._catalogs)), np.nan)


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
