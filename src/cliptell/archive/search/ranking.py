"""The moments of some results files, ranked for a query by picture and caption together."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cliptell.archive.search.frame_scores import Floats, PictureMatcher
from cliptell.archive.search.store import EmbeddingStore, embeddings_path
from cliptell.archive.search.word_scores import CaptionIndex
from cliptell.errors import CliptellError, InputError, UsageError
from cliptell.storage.result_files import read_rows
from cliptell.storage.writers import encodable

_log = logging.getLogger(__name__)

CAPTION_WEIGHT = 0.02
"""What a perfect match of words is worth, in cosines of the picture."""


@dataclass(frozen=True, slots=True)
class Moment:
    """One segment of one video. Times are in seconds."""

    file: str
    time: float
    """Of the frame that matches best; without embeddings, the segment's start."""
    start: float
    end: float
    caption: str
    score: float = 0.0
    """Comparable within one search only."""


class Archive:
    """Captions are held in memory; embeddings are streamed from disk for each search."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.moments: list[Moment] = []
        self.space: tuple[str, str] | None = None
        """The Hub name and revision of the encoder, where embeddings were kept."""
        self._stores: list[tuple[Path, dict[str, range]]] = []
        for path in dict.fromkeys(paths):
            self._add(path)
        if not self.moments:
            raise InputError(paths[0], "holds no captions to search")
        self.captions = CaptionIndex([moment.caption for moment in self.moments])

    def search(self, query: str, count: int) -> list[Moment]:
        """The best `count` moments. By captions alone, only those that share a word with it."""
        words = self.captions.match(query)
        pictures = times = np.full(len(words), np.nan, np.float32)
        if (vectors := self._embed(query)) is not None:
            (pictures,), (times,) = self.match_pictures(vectors)
        scores = combine(pictures, words)
        return [
            replace(
                self.moments[place],
                time=self.moments[place].start if np.isnan(times[place]) else float(times[place]),
                score=float(scores[place]),
            )
            for place in np.argsort(-scores, kind="stable")[:count]
            if np.isfinite(scores[place])
        ]

    def match_pictures(self, queries: Floats) -> tuple[Floats, Floats]:
        """Scores and best times, both (queries, moments), with NaN where no frames were kept."""
        assert self.space
        matcher = PictureMatcher(queries, self.space[0])
        scores, times = np.full((2, len(queries), len(self.moments)), np.nan, np.float32)
        for path, places in self._stores:
            with closing(EmbeddingStore(path)) as store:
                for frames in store:
                    row = places.get(frames.file, range(0))
                    if not 0 <= frames.position < len(row):
                        continue
                    place = row[frames.position]
                    if abs(self.moments[place].end - frames.end) > 0.001:
                        continue  # The row has been replaced since.
                    if frames.vectors.shape[1] != queries.shape[1]:
                        raise InputError(path, f"does not hold embeddings of {self.space[0]}")
                    scores[:, place], best = matcher.match(frames.vectors.astype(np.float32))
                    times[:, place] = frames.times[best]
        return scores, times

    def _add(self, path: Path) -> None:
        places = {}
        for row in read_rows(path):
            first, file = len(self.moments), row.result.file
            self.moments += (
                Moment(file, s.start, s.start, s.end, s.text) for s in row.result.segments
            )
            places[encodable(file)] = range(first, len(self.moments))
        space, kept = None, embeddings_path(path.resolve() if path.is_symlink() else path)
        if kept.exists():
            with closing(EmbeddingStore(kept)) as store:
                space = store.space
        if space:
            if self.space not in (None, space):
                raise UsageError(f"{path}: was made with another frame encoder; search it apart")
            self.space = space
            self._stores.append((kept, places))
        elif any(places.values()):
            _log.info(
                "hint: only the captions of %s were searched; to search its pictures too, "
                "run cliptell caption again with --keep-embeddings",
                path,
            )

    def _embed(self, query: str) -> Floats | None:
        if not self.space:
            return None
        from cliptell.onnx.text import load_text_encoder

        try:
            return load_text_encoder(*self.space).embed([query])
        except CliptellError as error:
            _log.warning("searching the captions only: %s", error)
            return None


def combine(pictures: Floats, words: NDArray[np.float64]) -> NDArray[np.float64]:
    """One score for each moment; minus infinity where there is no reason to list it."""
    seen = ~np.isnan(pictures)
    scores = words
    if seen.any():
        # A moment without frames counts as an ordinary picture, and stands on its caption.
        scores = np.where(seen, pictures, np.median(pictures[seen])) + CAPTION_WEIGHT * words
    return np.where(seen | (words > 0), scores, -np.inf)
