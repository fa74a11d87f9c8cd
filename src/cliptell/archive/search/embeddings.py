"""How well each segment's frames match a query. Scores are NaN for a segment without frames."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from cliptell.archive.index import Frames, video_key
from cliptell.archive.search.catalog import Catalog, numbered
from cliptell.archive.search.encoder import Floats, Space, hubness, query_prior
from cliptell.archive.search.matches import Mask, Scores
from cliptell.archive.search.tables import SEGMENTS
from cliptell.errors import InputError, UsageError
from cliptell.vectors import unit

SHORTLIST = 1000
"""How many segments are scored on all of their frames."""

_PEAK_SHARE, _PEAK_TEMPERATURE = 0.3, 0.01  # chosen on validation clips


class Embeddings:
    """Those of all results files. Call `refresh` within the catalogs' `current`, then the rest."""

    def __init__(self, catalogs: Sequence[Catalog]) -> None:
        self._catalogs = catalogs
        self.files = [Pictures(catalog) for catalog in catalogs]

    @property
    def space(self) -> Space | None:
        spaces = [(catalog.path, own) for catalog in self._catalogs if (own := catalog.index.space)]
        for path, space in spaces:
            if space != spaces[0][1]:
                raise UsageError(f"{path}: was made with another frame encoder; search it apart")
        return spaces[0][1] if spaces else None

    def refresh(self) -> None:
        for pictures in self.files:
            pictures.refresh()

    def hubness(self) -> Scores:
        return np.concatenate([pictures.hubness() for pictures in self.files], dtype=float)

    def estimate(self, query: Floats) -> Scores:
        return np.concatenate([pictures.estimate(query) for pictures in self.files], dtype=float)

    def look(self, query: Floats, allowed: Mask, bias: Scores | float = 0) -> tuple[Scores, Scores]:
        """Estimates plus `bias`, of which the best are then worked out from all their frames; and
        the times of those segments' best frames."""
        estimates = self.estimate(query)
        scores, times = estimates + bias, np.full(len(estimates), np.nan)
        order = np.flatnonzero(allowed & ~np.isnan(scores))
        order = order[np.argsort(-scores[order], kind="stable")]
        best, rest = np.sort(order[:SHORTLIST]), order[SHORTLIST:]
        for (first, catalog), pictures in zip(numbered(self._catalogs), self.files, strict=True):
            if len(own := best[(best >= first) & (best < first + len(catalog))]):
                exact, times[own] = pictures.match(query, own - first)
                scores[own] += exact - estimates[own]
        if len(rest):  # So that none of them passes one that was looked at closely.
            scores[rest] -= max(0, scores[rest[0]] - scores[best].min())
        return scores, times


class Pictures:
    """The embeddings of one results file.

    Reading every frame of a large archive takes seconds. So each segment's mean frame is held in
    memory, as 8-bit integers, and only the segments that it ranks highest are read in full.
    """

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.complete = False
        """Whether every video that has a caption has embeddings."""
        self._revision: object = object()
        self._label = ""

    def refresh(self) -> None:
        if (revision := self.catalog.index.fact("embeddings")) != self._revision:
            self._load()
            self._revision, self._label = revision, ""
        if self.catalog.label != self._label:
            self._follow()
            self._label = self.catalog.label

    def hubness(self) -> Floats:
        return self._by_segment(self._hubness)

    def estimate(self, query: Floats) -> Floats:
        """The cosine with the mean frame."""
        if len(self._ids) and self._sketches.shape[1] != len(query):
            cause = "does not hold this frame encoder's embeddings"
            raise InputError(self.catalog.index.path, cause)
        scores = np.empty(len(self._ids), np.float32)
        for part, block in self._blocks():
            scores[part] = block @ query
        return self._by_segment(scores / self._lengths)

    def match(self, query: Floats, segments: Iterable[int]) -> tuple[Floats, Scores]:
        """The scores of these segments on all their frames, and the time of the best of each.

        The mean frame says what a segment is about; a soft maximum finds what only passes by.
        """
        stored = self._frames(segments)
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

    def mean_frame(self, segment: int) -> Floats:
        if not (frames := self._frames([segment])):
            raise UsageError("that moment has no embeddings to compare with others")
        return unit(frames[0].vectors.mean(axis=0, dtype=np.float32))

    def _load(self) -> None:
        index = self.catalog.index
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
        prior = (space := index.space) and query_prior(space[0], self._sketches.shape[1])
        for part, block in self._blocks():
            self._lengths[part] = np.sqrt(np.einsum("ij,ij->i", block, block)).clip(1)
            if prior:
                penalty = hubness(block, prior["mean"], prior["axes"])
                self._hubness[part] = penalty / self._lengths[part]

    def _follow(self) -> None:
        """Give each segment the stored one that holds its middle, since times may be edited."""
        self._places, self.complete = np.full(len(self.catalog), -1), bool(self._videos)
        query = f"SELECT segment.id, file, fingerprint, (start + end) / 2, hidden FROM {SEGMENTS}"
        for id, file, content, middle, hidden in self.catalog.select(query) if self._videos else ():
            stored = self._videos.get(video_key(file, content or self._contents.get(file, "")), [])
            if (found := bisect_left(stored, (middle,))) < len(stored):
                self._places[id] = stored[found][1]
            self.complete &= bool(stored or hidden)

    def _frames(self, segments: Iterable[int]) -> list[Frames]:
        """Of those of these segments that have any."""
        places = self._places[list(segments)]
        ids = self._ids[places[places >= 0]].tolist()
        return self.catalog.index.frames(ids)

    def _by_segment(self, values: Floats) -> Floats:
        return np.append(values, np.float32("nan"))[self._places]

    def _blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Small enough to stay in the processor's cache."""
        for start in range(0, len(self._ids), 256):
            part = slice(start, start + 256)
            yield part, self._sketches[part].astype(np.float32)
