"""`Archive`: reads, searches, corrects and exports the results of `cliptell caption`."""

import hashlib
import os
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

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
from cliptell.archive.search.catalog import segment_ids, video_id
from cliptell.archive.search.collection import Collection
from cliptell.archive.search.indexed_file import IndexedFile
from cliptell.archive.search.ranking import Ranking
from cliptell.errors import InputError, UsageError
from cliptell.results import Result, Segment
from cliptell.storage.result_files import ResultFile
from cliptell.storage.rows import Row, new_records
from cliptell.storage.writers import encodable

if TYPE_CHECKING:
    from cliptell.archive.export import Exported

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
        self._all = Collection(self.paths)
        self._lock = threading.RLock()
        self._all.store()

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
            catalog = self._all.refresh()
            durations, confidences = (min_duration, max_duration), (min_confidence, max_confidence)
            allowed = catalog.select(folder, durations, confidences)
            ranking = None
            if query.strip():
                ranking = Ranking(catalog, query, allowed, *self._all.embeddings(query))
            order = ranking.order if ranking else np.flatnonzero(allowed)
            if doubtful_first:
                order = order[np.argsort(catalog.review_order[order], kind="stable")]
            page = order[offset : None if top is None else offset + top].tolist()
            return Hits(self._all.hits(page, ranking), len(order))

    def segment(self, id: str) -> Hit:
        """Raises `KeyError` for an unknown id, as the other calls that take one do."""
        with self._lock:
            return self._all.hits([self._all.segment_number(id)])[0]

    def segments(self, video: str) -> list[Hit]:
        with self._lock:
            number = self._all.video_number(video)
            return self._all.hits(self._all.catalog.segments_of(number))

    def video(self, id: str) -> Video:
        with self._lock:
            source, key = self._all.home(self._all.video_number(id))
            return _video(source, source.file.rows[key], source.index.sightings([key]).get(key))

    def videos(self) -> Iterator[Video]:
        """Every row in order, those of failed files too."""
        for source in self._all.files:
            with self._lock:
                rows, seen = list(source.file.rows.values()), source.index.sightings()
            for row in rows:
                yield _video(source, row, seen.get(row.key))

    def media(self, id: str) -> Path | None:
        """The file of a segment or video; None if it is gone, or another has taken its place."""
        with self._lock:
            number = self._all.video_number(id.partition("-")[0])
            source, key = self._all.home(number)
            file = self._all.catalog.videos["file"][number]
        seen = source.index.sightings([key]).get(key)
        path = locate(file, seen, source.folder)
        if expected := key[1] or (seen and seen.fingerprint):
            return Path(path) if content_at(path, seen) == expected else None
        stamp = stamp_of(path)
        return Path(path) if stamp and (not seen or seen.stamp.size == stamp.size) else None

    def folders(self) -> dict[str, int]:
        """The number of segments in or below each folder, as the rows spell it."""
        with self._lock:
            catalog = self._all.refresh()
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
            number = self._all.video_number(id.partition("-")[0])
            source, key = self._all.home(number)
            file, saved = source.file, dict[str, Any]()

            def edit() -> None:
                row = file.rows[key]
                ids = segment_ids(video_id(row, source.number), [c.start for c in row.captions])
                old = dict(zip(ids, row.captions, strict=True))[id]
                span = old.start if start is None else start, old.end if end is None else end
                if span != old[:2] and not 0 <= span[0] < span[1] < 1e9:
                    raise UsageError("a segment starts at 0 s or later, and ends after it starts")
                row.rewrite(old, Segment(*span, caption, None))
                saved.update(span=span, quick=span == old[:2] and file.version == source.version)

            file.change(edit)
            if saved["quick"] and key in file.rows:
                own = number - self._all.first_videos[source.number]
                new = source.catalog.reworded(own, file.rows[key])
                source.keep(new, file.version, same_times=True)
                return self.segment(id)
            hits = self.segments(id.partition("-")[0])
            return min(hits, key=lambda h: (h.caption != caption, abs(h.start - saved["span"][0])))

    def known(self, file: str | os.PathLike[str]) -> list[Hit]:
        """The segments of a captioned video that has the same content as `file`, if any."""
        if not stamp_of(path := os.fspath(file)) or not (content := fingerprint_of(path)):
            return []
        with self._lock:
            videos = self._all.refresh().videos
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
            source = self._all.files[0]
            place = relative(path, source.folder)
            result = replace(result, file=path if place.startswith("..") else place)
            key, file = (encodable(result.file), content), source.file
            if key not in file.rows or not file.rows[key].captions:
                source.index.note({key: Sighting(place, source.folder, content, stamp)})
                if embedding_space and source.index.space in (None, embedding_space):
                    source.index.set_space(embedding_space)
                    source.index.put_frames([(content, frames_of(result))])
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
            self._all.refresh()
            self._all.embeddings("a")
        for source in self._all.files:
            with self._lock:
                source.file.refresh()

    @property
    def without_pictures(self) -> list[Path]:
        """The results files that have captions but no embeddings."""
        return [s.path for s in self._all.files if len(s.catalog.segments) and not s.index.space]

    @property
    def revision(self) -> str:
        """Changes whenever the rows do."""
        with self._lock:
            self._all.refresh()
            versions = repr([source.version for source in self._all.files])
        return hashlib.blake2b(versions.encode(), digest_size=8).hexdigest()

    def __len__(self) -> int:
        with self._lock:
            return int((~self._all.refresh().segments["blank"]).sum())

    def close(self) -> None:
        """Optional: it lets the next process open a large archive sooner."""
        with self._lock:
            self._all.store()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _video(source: IndexedFile, row: Row, seen: Sighting | None) -> Video:
    path = Path(locate(row.file, seen, source.folder))
    return Video(video_id(row, source.number), path, row.result(), *row.extras())
