"""Several results files as one catalog, whose videos and segments are numbered throughout."""

import logging
import math
from bisect import bisect_right
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cliptell.archive.hits import Hit
from cliptell.archive.identity import locate
from cliptell.archive.search.catalog import VIDEO_COLUMNS, Catalog, segment_ids
from cliptell.archive.search.frame_scores import Floats, as_query
from cliptell.archive.search.indexed_file import IndexedFile
from cliptell.archive.search.ranking import Embedded, Ranking, Reason
from cliptell.archive.search.word_scores import terms
from cliptell.errors import CliptellError, UsageError
from cliptell.storage.rows import Key
from cliptell.storage.writers import encodable

if TYPE_CHECKING:
    from cliptell.onnx.text import OnnxTextEncoder

_log = logging.getLogger(__name__)


class Collection:
    """Numbers hold only until the next `refresh`, so threads that share one need a lock."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.files = [IndexedFile(path, number) for number, path in enumerate(paths)]
        self._parts: list[Catalog] = []
        self._encoders: dict[tuple[str, str], OnnxTextEncoder | None] = {}
        self.refresh()

    def store(self) -> None:
        for source in self.files:
            source.store()

    def refresh(self) -> Catalog:
        for source in self.files:
            source.refresh()
        if (parts := [source.catalog for source in self.files]) != self._parts:
            self._parts, self.catalog = parts, Catalog.joined(parts)
            self.first_videos = np.cumsum([0, *(len(p.videos["id"]) for p in parts)]).tolist()
            self._numbers: dict[str, int] = {}
        return self.catalog

    def video_number(self, id: str) -> int:
        ids = self.refresh().videos["id"]
        self._numbers = self._numbers or dict(zip(ids, range(len(ids)), strict=True))
        return self._numbers[id]

    def segment_number(self, id: str) -> int:
        number = self.video_number(id.partition("-")[0])
        return {own: place for place, own in self._ids(number).items()}[id]

    def _ids(self, video: int) -> dict[int, str]:
        places = self.catalog.segments_of(video)
        starts = self.catalog.segments["start"][places.start : places.stop].tolist()
        ids = segment_ids(self.catalog.videos["id"][video], starts)
        return dict(zip(places, ids, strict=True))

    def home(self, video: int) -> tuple[IndexedFile, Key]:
        """The file that holds a video's row, and the row's key."""
        source = self.files[bisect_right(self.first_videos, video) - 1]
        videos = self.catalog.videos
        return source, (encodable(videos["file"][video]), videos["fingerprint"][video])

    def hits(self, places: Sequence[int], ranking: Ranking | None = None) -> list[Hit]:
        """The segments that have these numbers."""
        catalog = self.catalog
        segments = catalog.segments[np.array(places, np.intp)].tolist()
        homes = {video: self.home(video) for video, *_ in segments}
        keys: dict[IndexedFile, list[Key]] = {}
        for source, key in homes.values():
            keys.setdefault(source, []).append(key)
        seen = {source: source.index.sightings(own) for source, own in keys.items()}
        ids, common = dict[int, str](), {}
        for video, (source, key) in homes.items():
            about = {name: catalog.videos[name][video] for name in VIDEO_COLUMNS}
            path = Path(locate(about["file"], seen[source].get(key), source.folder))
            del about["fingerprint"]
            common[video] = {"video": about.pop("id"), "path": path, **about}
            ids |= self._ids(video)

        hits = []
        for place, (video, start, end, sure, corrected, _) in zip(places, segments, strict=True):
            reason = ranking.reason(place) if ranking else Reason(0.0, None, start, None)
            caption, other = catalog.texts["caption"][place], catalog.texts["other"][place]
            if ranking and other:
                wanted = terms(ranking.query)
                caption = max(caption, other, key=lambda text: len(terms(text) & wanted))
            hit = Hit(
                id=ids[place],
                start=start,
                end=end,
                caption=caption,
                confidence=None if math.isnan(sure) else sure,
                corrected=corrected,
                model=catalog.texts["model"][place],
                **reason._asdict(),
                **common[video],
            )
            hits.append(hit)
        return hits

    def embeddings(self, query: str) -> tuple[list[Embedded], Floats | None]:
        """The embeddings of the archive and of the query, if there are both."""
        spaces = {source: space for source in self.files if (space := source.index.space)}
        if not spaces:
            return [], None
        space = next(iter(spaces.values()))
        for source in (source for source in spaces if spaces[source] != space):
            raise UsageError(f"{source.path}: was made with another frame encoder; search it apart")
        if space not in self._encoders:
            from cliptell.onnx.text import load_text_encoder

            try:
                self._encoders[space] = load_text_encoder(*space)
            except CliptellError as error:
                self._encoders[space] = None
                _log.warning("searching the captions only: %s", error)
        if not (encoder := self._encoders[space]):
            return [], None
        embedded, first = [], 0
        with ThreadPoolExecutor(1) as pool:
            vectors = pool.submit(encoder.embed, [query])  # While the pictures load.
            for source in self.files:
                if source in spaces:
                    pictures, places = source.pictures(space[0])
                    covered = np.flatnonzero(places >= 0)
                    embedded.append(Embedded(pictures, first + covered, places[covered]))
                first += len(source.catalog.segments)
        return embedded, as_query(vectors.result()[0], space[0])
