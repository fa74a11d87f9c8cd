"""How well a segment's frames match a query. The constants were chosen on validation clips."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from cliptell.archive.index import Frames, Index, video_key
from cliptell.archive.search.catalog import Catalog
from cliptell.archive.search.tables import SEGMENTS
from cliptell.errors import InputError
from cliptell.vectors import unit

Floats = NDArray[np.float32]

PRIOR = Path(__file__).with_name("query_prior.safetensors")
"""The mean of ordinary queries' embeddings, their main axes scaled by their deviation, and the two
factors of a learned shift."""

_PEAK_SHARE = 0.3
_PEAK_TEMPERATURE = 0.01
_MEAN_PENALTY = 0.75
_SPREAD_PENALTY = 1.5


class Pictures:
    """The embeddings of one results file. Arrays have a value for each segment of its catalog,
    which is NaN for a segment without frames.

    Reading every frame of a large archive takes seconds. So each segment's mean frame is held in
    memory, as 8-bit integers, and only the segments that it ranks highest are read in full.
    """

    def __init__(self, index: Index, encoder: str) -> None:
        self._index = index
        self.revision = index.fact("embeddings")
        stored, self._contents = index.sketches()
        sketches = [sketch for *_, sketch in stored if sketch]
        if len(widths := set(map(len, sketches))) > 1:
            raise InputError(index.path, "is damaged; delete it, which loses no caption")
        self._ids = np.array([id for id, *_, sketch in stored if sketch], np.int64)
        self._sketches = np.frombuffer(b"".join(sketches), np.int8).reshape(-1, max({1} | widths))
        self._videos: dict[str, list[tuple[float, int]]] = {}
        place = -1
        for _, video, end, sketch in stored:
            place += bool(sketch)
            self._videos.setdefault(video, []).append((end, place if sketch else -1))

        self._lengths, self._hubness = np.zeros((2, len(self._ids)), np.float32)
        prior = _prior(encoder, self._sketches.shape[1])
        for part, block in self._blocks():
            self._lengths[part] = np.sqrt(np.einsum("ij,ij->i", block, block)).clip(1)
            if prior:
                penalty = hubness(block, prior["mean"], prior["axes"])
                self._hubness[part] = penalty / self._lengths[part]
        self._label, self._places, self.complete = "", np.empty(0, np.intp), True

    def follow(self, catalog: Catalog) -> None:
        """Give each segment the stored one that holds its middle, since times may be edited."""
        if catalog.label == self._label:
            return
        places, self.complete = [], True
        query = f"""SELECT file, fingerprint, (start + end) / 2, hidden FROM {SEGMENTS}
            ORDER BY segment.id"""
        for file, fingerprint, middle, hidden in catalog.select(query):
            key = video_key(file, fingerprint or self._contents.get(file, ""))
            stored = self._videos.get(key, [])
            found = bisect_left(stored, (middle,))
            places.append(stored[found][1] if found < len(stored) else -1)
            self.complete &= bool(stored or hidden)
        self._label, self._places = catalog.label, np.array(places, np.intp)

    @property
    def hubness(self) -> Floats:
        return self._by_segment(self._hubness)

    def estimate(self, query: Floats) -> Floats:
        """The cosine with the mean frame."""
        if len(self._ids) and self._sketches.shape[1] != len(query):
            raise InputError(self._index.path, "does not hold this frame encoder's embeddings")
        scores = np.empty(len(self._ids), np.float32)
        for part, block in self._blocks():
            scores[part] = block @ query
        return self._by_segment(scores / self._lengths)

    def match(self, query: Floats, segments: Iterable[int]) -> tuple[Floats, NDArray[np.float64]]:
        """The scores of these segments on all their frames, and the time of the best of each.

        The mean frame says what a segment is about; a soft maximum finds what only passes by.
        """
        stored = self.frames(segments)
        counts = np.array([len(frames.times) for frames in stored])
        firsts, places = counts.cumsum() - counts, np.arange(len(stored)).repeat(counts)
        vectors = np.concatenate([frames.vectors for frames in stored], dtype=np.float32)
        each = vectors @ query
        best = np.lexsort((-each, places))[firsts]
        weights = np.exp((each - each[best][places]) / _PEAK_TEMPERATURE)
        peak = each[best] + _PEAK_TEMPERATURE * np.log(np.bincount(places, weights) / counts)
        gist = unit(np.array([own.sum(axis=0) for own in np.split(vectors, firsts[1:])])) @ query
        times = np.concatenate([frames.times for frames in stored])
        return (1 - _PEAK_SHARE) * gist + _PEAK_SHARE * peak, times[best]

    def frames(self, segments: Iterable[int]) -> list[Frames]:
        """Of those of these segments that have any."""
        places = self._places[list(segments)]
        return list(filter(None, self._index.frames(self._ids[places[places >= 0]].tolist())))

    def _by_segment(self, values: Floats) -> Floats:
        return np.append(values, np.float32("nan"))[self._places]

    def _blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Small enough to stay in the processor's cache."""
        for start in range(0, len(self._ids), 256):
            part = slice(start, start + 256)
            yield part, self._sketches[part].astype(np.float32)


def hubness(means: Floats, usual: Floats, axes: Floats) -> Floats:
    """Some pictures score well on any query, and would crowd out the right one."""
    spread = np.linalg.norm(means @ axes.T, axis=1)
    return _MEAN_PENALTY * (means @ usual) + _SPREAD_PENALTY * spread


def as_query(embedding: Floats, encoder: str) -> Floats:
    """SigLIP learned from the web's titles of photos. This moves a person's description of a video
    towards its frames."""
    query = unit(embedding)
    if not (prior := _prior(encoder, len(query))):
        return query
    shift = (query - prior["mean"]) @ prior["down"] @ prior["up"]
    return (query + shift).astype(np.float32)


def is_calibrated(encoder: str, width: int) -> bool:
    """Whether it is known how high this encoder's cosines are for a picture that fits."""
    return bool(_prior(encoder, width))


@cache
def _prior(encoder: str, width: int) -> dict[str, Floats]:
    """Empty for any encoder but the one that it was made for."""
    with safe_open(PRIOR, "np") as prior:
        if (prior.metadata()["encoder"], len(prior.get_tensor("mean"))) != (encoder, width):
            return {}
        names = prior.keys()
        return {name: prior.get_tensor(name).astype(np.float32) for name in names}
