"""`Archive`: reads, searches, corrects and exports the results of `cliptell caption`."""

import hashlib
import logging
import math
import os
import threading
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from cliptell.archive.hits import Hit, Hits, Video
from cliptell.archive.identity import (
    Sighting,
    content_at,
    fingerprint_of,
    locate,
    relative,
    stamp_of,
)
from cliptell.archive.index import frames_of
from cliptell.archive.search.catalog import VIDEO_COLUMNS, Catalog, video_id
from cliptell.archive.search.frame_scores import Floats, unit
from cliptell.archive.search.ranking import Ranking, Reason, Source
from cliptell.archive.search.shelf import Shelf
from cliptell.archive.search.word_scores import terms
from cliptell.errors import CliptellError, InputError, UsageError
from cliptell.results import Result, Segment
from cliptell.storage.result_files import ResultFile
from cliptell.storage.rows import Key, Row, new_records
from cliptell.storage.writers import encodable

if TYPE_CHECKING:
    from cliptell.archive.export import Exported
    from cliptell.onnx.text import OnnxTextEncoder

_log = logging.getLogger(__name__)

LONGEST_TEXT = 10_000
"""Characters in a query or a corrected caption."""


class Archive:
    """One or more JSONL or CSV results files.

    Every call sees the files as they are at that moment. Threads may share an archive, and it may
    be used while `cliptell caption` is adding to it.
    """

    def __init__(self, *results: str | os.PathLike[str], create: bool = False) -> None:
        if not results:
            raise UsageError("an archive needs a results file, such as results.jsonl")
        for name in results:
            if not os.path.exists(name):  # noqa: PTH110 - unlike Path.exists, it never raises
                if not create:
                    raise InputError(name, "no such file")
                ResultFile(Path(name)).mend()
        self.paths = tuple(dict.fromkeys(Path(os.path.realpath(name)) for name in results))
        self._shelves = [Shelf(path, number) for number, path in enumerate(self.paths)]
        self._lock = threading.RLock()
        self._parts: list[Catalog] = []
        self._encoders: dict[tuple[str, str], OnnxTextEncoder | None] = {}
        self._refresh()
        for shelf in self._shelves:
            shelf.store()

    def search(
        self,
        query: str = "",
        top: int | None = 10,
        *,
        offset: int = 0,
        folder: str | None = None,
        min_duration: float | None = None,
        max_duration: float | None = None,
        min_confidence: float | None = None,
        max_confidence: float | None = None,
        doubtful_first: bool = False,
    ) -> Hits:
        """The `top` segments after the first `offset`, best first; all of them if `top` is None.

        Without a query they come in the files' order. A corrected caption counts as sure, and
        `doubtful_first` orders by confidence, lowest first.
        """
        if offset < 0 or (top is not None and top < 0):
            raise UsageError("top and offset cannot be negative")
        if len(query) > LONGEST_TEXT:
            raise UsageError(f"a query has at most {LONGEST_TEXT:,} characters")
        with self._lock:
            catalog = self._refresh()
            segments = catalog.segments
            sureness = np.where(segments["corrected"], 1, segments["confidence"])
            allowed = ~segments["blank"]
            allowed &= _within(
                (segments["end"] - segments["start"]).round(3), min_duration, max_duration
            )
            allowed &= _within(sureness, min_confidence, max_confidence)
            if folder:
                names, places = catalog.folders
                inside = [f"{name}/".startswith(f"{folder.rstrip('/')}/") for name in names]
                allowed &= np.array(inside, bool)[places]

            ranking = (
                Ranking(catalog, query, allowed, *self._look(query)) if query.strip() else None
            )
            order = ranking.order if ranking else np.flatnonzero(allowed)
            if doubtful_first:
                doubt = np.where(segments["corrected"], 3, np.nan_to_num(sureness, nan=2))
                order = order[np.argsort(doubt[order], kind="stable")]
            page = order[offset : None if top is None else offset + top].tolist()
            return Hits(self._hits(page, ranking), len(order))

    def segment(self, id: str) -> Hit:
        """Raises `KeyError` for an unknown id, as the other calls that take one do."""
        with self._lock:
            return self._hits([self._segment(id)])[0]

    def segments(self, video: str) -> list[Hit]:
        with self._lock:
            number = self._video(video)
            return self._hits(self._catalog.segments_of(number))

    def video(self, id: str) -> Video:
        with self._lock:
            shelf, key = self._home(self._video(id))
            return _video(shelf, shelf.file.rows[key], shelf.index.sightings([key]).get(key))

    def videos(self) -> Iterator[Video]:
        """Every row in order, those of failed files too."""
        for shelf in self._shelves:
            with self._lock:
                rows, seen = list(shelf.file.rows.values()), shelf.index.sightings()
            for row in rows:
                yield _video(shelf, row, seen.get(row.key))

    def media(self, id: str) -> Path | None:
        """The file of a segment or video; None if it is gone, or another has taken its place."""
        with self._lock:
            number = self._video(id.partition("-")[0])
            shelf, key = self._home(number)
            file = self._catalog.videos["file"][number]
        seen = shelf.index.sightings([key]).get(key)
        path = locate(file, seen, shelf.folder)
        if expected := key[1] or (seen and seen.fingerprint):
            return Path(path) if content_at(path, seen) == expected else None
        stamp = stamp_of(path)
        return Path(path) if stamp and (not seen or seen.stamp.size == stamp.size) else None

    def folders(self) -> dict[str, int]:
        """The number of segments in or below each folder, as the rows spell it."""
        with self._lock:
            catalog = self._refresh()
            names, places = catalog.folders
            counts = np.bincount(places[~catalog.segments["blank"]], minlength=len(names))
        totals: Counter[str] = Counter()
        for name, count in zip(names, counts.tolist(), strict=True):
            while name and count:
                totals[name] += count
                name = name.rpartition("/")[0]
        return dict(sorted(totals.items()))

    def correct(
        self, id: str, caption: str, *, start: float | None = None, end: float | None = None
    ) -> Hit:
        """Save a person's caption. The same text confirms it, and "" hides the segment."""
        if len(caption := encodable(caption.strip())) > LONGEST_TEXT:
            raise UsageError(f"a caption has at most {LONGEST_TEXT:,} characters")
        with self._lock:
            number = self._video(id.partition("-")[0])
            shelf, key = self._home(number)
            file, saved = shelf.file, dict[str, Any]()

            def edit() -> None:
                row = file.rows[key]
                ids = _segment_ids(video_id(row, shelf.number), [c.start for c in row.captions])
                old = dict(zip(ids, row.captions, strict=True))[id]
                span = old.start if start is None else start, old.end if end is None else end
                if span != old[:2] and not 0 <= span[0] < span[1] < 1e9:
                    raise UsageError("a segment starts at 0 s or later, and ends after it starts")
                row.rewrite(old, Segment(*span, caption, None))
                saved.update(span=span, quick=span == old[:2] and file.version == shelf.version)

            file.change(edit)
            if saved["quick"] and key in file.rows:
                own = number - self._first_videos[shelf.number]
                new = shelf.catalog.reworded(own, file.rows[key])
                shelf.keep(new, file.version, same_times=True)
                return self.segment(id)
            hits = self.segments(id.partition("-")[0])
            return min(hits, key=lambda h: (h.caption != caption, abs(h.start - saved["span"][0])))

    def known(self, file: str | os.PathLike[str]) -> list[Hit]:
        """The segments of a captioned video that has the same content as `file`, if any."""
        if not stamp_of(path := os.fspath(file)) or not (content := fingerprint_of(path)):
            return []
        with self._lock:
            videos = self._refresh().videos
            same = [n for n, other in enumerate(videos["fingerprint"]) if other == content]
            playable = (n for n in same if self.media(videos["id"][n]))
            return next(filter(None, (self.segments(videos["id"][n]) for n in playable)), [])

    def add(self, result: Result, *, embedding_space: tuple[str, str] | None = None) -> list[Hit]:
        """Give the video at `result.file` a row in the first results file, unless it has one.

        With the `embedding_space` of the model that made `result`, its pictures are searched too.
        """
        path = os.path.realpath(result.file)
        if not (stamp := stamp_of(path)) or not (content := fingerprint_of(path)):
            raise InputError(result.file, "cannot be read")
        with self._lock:
            shelf = self._shelves[0]
            place = relative(path, shelf.folder)
            result = replace(result, file=path if place.startswith("..") else place)
            key, file = (encodable(result.file), content), shelf.file
            if key not in file.rows or not file.rows[key].captions:
                shelf.index.note({key: Sighting(place, shelf.folder, content, stamp)})
                if embedding_space and shelf.index.space in (None, embedding_space):
                    shelf.index.set_space(embedding_space)
                    shelf.index.put_frames([(content, frames_of(result))])
                file.append(partial(new_records, result, content))
            return self.segments(video_id(file.rows[key]))

    def export(
        self, out: str | os.PathLike[str], format: str | None = None, **options: Any
    ) -> "Exported":
        """Write the segments in another format. The options are those of `cliptell export`."""
        from cliptell.archive.export import export

        return export(self, out, format, **options)

    def warm(self) -> None:
        """Load now what the first search and the first correction would wait for."""
        with self._lock:
            self._refresh()
            self._look("a")
        for shelf in self._shelves:
            with self._lock:
                shelf.file.refresh()

    @property
    def without_pictures(self) -> list[Path]:
        """The results files that have captions but no embeddings."""
        return [s.path for s in self._shelves if len(s.catalog.segments) and not s.index.space]

    @property
    def revision(self) -> str:
        """Changes whenever the rows do."""
        with self._lock:
            self._refresh()
            versions = repr([shelf.version for shelf in self._shelves])
        return hashlib.blake2b(versions.encode(), digest_size=8).hexdigest()

    def __len__(self) -> int:
        with self._lock:
            return int((~self._refresh().segments["blank"]).sum())

    def close(self) -> None:
        """Optional: it lets the next process open a large, corrected archive sooner."""
        with self._lock:
            for shelf in self._shelves:
                shelf.store()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _refresh(self) -> Catalog:
        for shelf in self._shelves:
            shelf.refresh()
        if (parts := [shelf.catalog for shelf in self._shelves]) != self._parts:
            self._parts, self._catalog = parts, Catalog.joined(parts)
            self._first_videos = np.cumsum([0, *(len(p.videos["id"]) for p in parts)]).tolist()
            self._numbers: dict[str, int] = {}
        return self._catalog

    def _video(self, id: str) -> int:
        ids = self._refresh().videos["id"]
        self._numbers = self._numbers or dict(zip(ids, range(len(ids)), strict=True))
        return self._numbers[id]

    def _segment(self, id: str) -> int:
        number = self._video(id.partition("-")[0])
        return {own: place for place, own in self._ids(number).items()}[id]

    def _ids(self, video: int) -> dict[int, str]:
        places = self._catalog.segments_of(video)
        starts = self._catalog.segments["start"][places.start : places.stop].tolist()
        ids = _segment_ids(self._catalog.videos["id"][video], starts)
        return dict(zip(places, ids, strict=True))

    def _home(self, video: int) -> tuple[Shelf, Key]:
        shelf = self._shelves[bisect_right(self._first_videos, video) - 1]
        videos = self._catalog.videos
        return shelf, (encodable(videos["file"][video]), videos["fingerprint"][video])

    def _hits(self, places: Sequence[int], ranking: Ranking | None = None) -> list[Hit]:
        catalog = self._catalog
        segments = catalog.segments[np.array(places, np.intp)].tolist()
        homes = {video: self._home(video) for video, *_ in segments}
        keys: dict[Shelf, list[Key]] = {}
        for shelf, key in homes.values():
            keys.setdefault(shelf, []).append(key)
        seen = {shelf: shelf.index.sightings(own) for shelf, own in keys.items()}
        ids, common = dict[int, str](), {}
        for video, (shelf, key) in homes.items():
            about = {name: catalog.videos[name][video] for name in VIDEO_COLUMNS}
            path = Path(locate(about["file"], seen[shelf].get(key), shelf.folder))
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

    def _look(self, query: str) -> tuple[list[Source], Floats | None]:
        """The embeddings of the archive and of the query, if there are both."""
        spaces = {shelf: space for shelf in self._shelves if (space := shelf.index.space)}
        if not spaces:
            return [], None
        space = next(iter(spaces.values()))
        for shelf in (shelf for shelf in spaces if spaces[shelf] != space):
            raise UsageError(f"{shelf.path}: was made with another frame encoder; search it apart")
        if space not in self._encoders:
            from cliptell.onnx.text import load_text_encoder

            try:
                self._encoders[space] = load_text_encoder(*space)
            except CliptellError as error:
                self._encoders[space] = None
                _log.warning("searching the captions only: %s", error)
        if not (encoder := self._encoders[space]):
            return [], None
        sources, first = [], 0
        for shelf in self._shelves:
            if shelf in spaces:
                pictures, places = shelf.pictures(space[0])
                covered = np.flatnonzero(places >= 0)
                sources.append(Source(pictures, first + covered, places[covered]))
            first += len(shelf.catalog.segments)
        return sources, unit(encoder.embed([query])[0])


def _segment_ids(video: str, starts: Iterable[float]) -> Iterator[str]:
    """By start rather than by position, so that an id never comes to mean a neighbour."""
    earlier: Counter[int] = Counter()
    for start in (round(1000 * start) for start in starts):
        yield f"{video}-{start:x}" + (f"-{earlier[start]}" if earlier[start] else "")
        earlier[start] += 1


def _video(shelf: Shelf, row: Row, seen: Sighting | None) -> Video:
    path = Path(locate(row.file, seen, shelf.folder))
    return Video(video_id(row, shelf.number), path, row.result(), *row.extras())


def _within(
    values: NDArray[np.float64], low: float | None, high: float | None
) -> NDArray[np.bool_]:
    everything = np.ones(len(values), bool)
    return (everything if low is None else values >= low) & (
        everything if high is None else values <= high
    )
