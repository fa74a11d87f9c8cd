"""How well a segment's frames match a query. The constants were chosen on validation clips."""

import io
import json
import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from cliptell.archive.index import Index, video_key
from cliptell.archive.search.catalog import Catalog
from cliptell.errors import InputError
from cliptell.storage.writers import encodable

Floats = NDArray[np.float32]

PRIOR = Path(__file__).with_name("query_prior.safetensors")
"""The mean of ordinary queries' embeddings, their main axes scaled by their deviation, and the two
factors of a learned shift."""

_PEAK_SHARE = 0.3
_PEAK_TEMPERATURE = 0.01
_MEAN_PENALTY = 0.75
_SPREAD_PENALTY = 1.5


def unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


class Pictures:
    """The embeddings of one results file.

    Reading every frame of a large archive takes seconds. So each segment's mean frame is held in
    memory, as 8-bit integers, and only the segments that it ranks highest are read in full.
    """

    def __init__(self, index: Index, encoder: str, cached: bytes | None = None) -> None:
        """`cached` is what `to_bytes` gave for the same embeddings."""
        self._index = index
        self._prior = _prior(encoder)
        if cached is None:
            self._read()
            return
        text, *arrays = np.load(io.BytesIO(cached), allow_pickle=False).values()
        self._videos, self._contents = json.loads(text.tobytes())
        self._ends, self._places, self._ids, self._sketches, self._lengths, self._hubness = arrays

    def to_bytes(self) -> bytes:
        text = np.frombuffer(json.dumps([self._videos, self._contents]).encode(), np.uint8)
        arrays = self._ends, self._places, self._ids, self._sketches, self._lengths, self._hubness
        np.savez(stream := io.BytesIO(), text, *arrays)
        return stream.getvalue()

    def places(self, catalog: Catalog) -> NDArray[np.intp]:
        """For each segment, the stored one that holds its middle, or -1. Times may be edited."""
        numbers = dict(zip(self._videos, range(len(self._videos)), strict=True))
        files = map(encodable, catalog.videos["file"])
        videos = [
            numbers.get(video_key(file, fingerprint or self._contents.get(file, "")), -1)
            for file, fingerprint in zip(files, catalog.videos["fingerprint"], strict=True)
        ]
        owners = np.array(videos, np.intp)[catalog.segments["video"]]
        middles = (catalog.segments["start"] + catalog.segments["end"]) / 2
        found = np.searchsorted(self._ends, owners + 1j * middles)
        return np.where(self._ends[found].real == owners, self._places[found], -1)

    def estimate(self, query: Floats) -> Floats:
        """A score for each stored segment, from its mean frame alone."""
        if len(self._ids) and self._sketches.shape[1] != len(query):
            raise InputError(self._index.path, "does not hold this frame encoder's embeddings")
        scores = np.empty(len(self._ids), np.float32)
        for part, block in self._blocks():
            scores[part] = block @ query
        return scores / self._lengths - self._hubness

    def match(self, query: Floats, places: NDArray[np.intp]) -> tuple[Floats, NDArray[np.float64]]:
        """The scores of these stored segments, and the time of the best frame of each.

        The mean frame says what a segment is about; a soft maximum finds what only passes by.
        """
        scores, times = np.full(len(places), np.nan, np.float32), np.full(len(places), np.nan)
        for number, frames in enumerate(self._index.frames(self._ids[places].tolist())):
            if frames:
                vectors = frames.vectors.astype(np.float32)
                each, mean = vectors @ query, vectors.sum(axis=0)
                weights = np.exp((each - each.max()) / _PEAK_TEMPERATURE)
                peak = each.max() + _PEAK_TEMPERATURE * math.log(weights.mean())
                gist = each.sum() / max(math.sqrt(mean @ mean), 1e-12)
                scores[number] = (1 - _PEAK_SHARE) * gist + _PEAK_SHARE * peak
                times[number] = frames.times[each.argmax()]
        return scores - self._hubness[places], times

    def _read(self) -> None:
        stored, self._contents = self._index.sketches()
        sizes = np.array([len(values[3]) for values in stored], np.intp)
        width = sizes.max(initial=0)
        if not np.isin(sizes, (0, width)).all():
            raise InputError(self._index.path, "is damaged; delete it, which loses no caption")
        numbers: dict[str, int] = {}
        # Complex numbers sort by one part and then the other: here, by video and then by time.
        ends = [
            complex(numbers.setdefault(video, len(numbers)), end) for _, video, end, _ in stored
        ]
        order = np.argsort(all_ends := np.array([*ends, math.inf], complex), kind="stable")
        self._videos, self._ends = list(numbers), all_ends[order]
        self._places = np.append(np.where(sizes, np.cumsum(sizes > 0) - 1, -1), -1)[order]
        self._ids = np.array([values[0] for values in stored], np.int64)[sizes > 0]
        sketches = np.frombuffer(b"".join(values[3] for values in stored), np.int8)
        self._sketches = sketches.reshape(len(self._ids), width)
        self._lengths, self._hubness = np.empty((2, len(self._ids)), np.float32)
        for part, block in self._blocks():
            self._lengths[part] = np.sqrt(np.einsum("ij,ij->i", block, block)).clip(1)
            self._hubness[part] = self._penalty(block) / self._lengths[part]

    def _blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Small enough to stay in the processor's cache."""
        for start in range(0, len(self._ids), 256):
            part = slice(start, start + 256)
            yield part, self._sketches[part].astype(np.float32)

    def _penalty(self, means: Floats) -> Floats:
        if not self._prior or len(self._prior["mean"]) != means.shape[1]:
            return np.zeros(len(means), np.float32)
        return hubness(means, self._prior["mean"], self._prior["axes"])


def hubness(means: Floats, usual: Floats, axes: Floats) -> Floats:
    """Some pictures score well on any query, and would crowd out the right one."""
    spread = np.linalg.norm(means @ axes.T, axis=1)
    return _MEAN_PENALTY * (means @ usual) + _SPREAD_PENALTY * spread


def as_query(embedding: Floats, encoder: str) -> Floats:
    """SigLIP learned from the web's titles of photos. This moves a person's description of a video
    towards its frames."""
    query, prior = unit(embedding), _prior(encoder)
    if not prior or len(prior["mean"]) != len(query):
        return query
    shift = (query - prior["mean"]) @ prior["down"] @ prior["up"]
    return (query + shift).astype(np.float32)


@cache
def _prior(encoder: str) -> dict[str, Floats]:
    with safe_open(PRIOR, "np") as prior:
        names = prior.keys() if prior.metadata()["encoder"] == encoder else ()
        return {name: prior.get_tensor(name).astype(np.float32) for name in names}
