"""Several results files, searched as one. Their segments are numbered throughout."""

import hashlib
import json
import math
import os
import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cliptell.archive.hits import Hit, Hits, segment_ids, video_id
from cliptell.archive.identity import locate
from cliptell.archive.search.catalog import Catalog, each_segment, numbered
from cliptell.archive.search.embeddings import Embeddings
from cliptell.archive.search.encoder import embed_picture, load_query_encoder
from cliptell.archive.search.matches import Holders
from cliptell.archive.search.options import SORT_KEYS, SearchOptions
from cliptell.archive.search.query import Query, negates
from cliptell.archive.search.ranking import Ranking, Reason
from cliptell.archive.search.words import phrase
from cliptell.errors import UsageError
from cliptell.results import SPEECH
from cliptell.rows.row import Key
from cliptell.storage.safeguards import version_of

_ID = re.compile(r"[0-9a-f]{16}(-[0-9a-f]+)+")


class Collection:
    """The part of `Archive` that needs only the index. Nothing is read until it is needed."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._catalogs = [Catalog(path, number) for number, path in enumerate(paths)]
        self._embeddings = Embeddings(self._catalogs)
        self._encoder = cache(load_query_encoder)
        self._lock = threading.RLock()

    def search(
        self, query: str = "", top: int | None = 10, *, offset: int = 0, **options: Any
    ) -> Hits:
        """The `top` segments that fit after the first `offset`; all of them if `top` is None.

        Without a query they come in the files' order. The options are those of `SearchOptions`.
        """
        return self._search(query, top, offset, SearchOptions(**options))

    def _search(self, text: str, top: int | None, offset: int, options: SearchOptions) -> Hits:
        if offset < 0 or (top is not None and top < 0):
            raise UsageError("top and offset cannot be negative")
        query, (left_out, parameters), like = Query.parse(text), options.left_out(), options.like
        if isinstance(like, str) and _ID.fullmatch(like) and not os.path.lexists(like):
            try:
                like = self.segment(like)
            except KeyError:
                raise UsageError(f"no moment has the id {like}") from None
        # Encoders may have to be downloaded, for which no writer of the index should wait.
        with self._lock:
            describes = bool(query.description or query.exclusions)
            space = self._embeddings.space if describes or like is not None else None
            encoder = self._encoder(space) if space and describes else None
        if like is not None and not space:
            raise UsageError(
                "a picture is compared with embeddings, and there are none; "
                "run cliptell caption again with --keep-embeddings"
            )
        example = embed_picture(like, space) if space and not isinstance(like, Hit | None) else None

        with self._current():
            if negates(text) and Holders(self._catalogs, phrase(text)).spans:
                query = Query.parse(text, negation=False)  # Such as "to be or not to be".
            if space:
                self._embeddings.refresh()
            allowed = each_segment(self._catalogs, left_out, *parameters) == 0
            if isinstance(like, Hit):
                first, catalog, segment = self._find_segment(like.id)
                example = self._embeddings.files[catalog.number].mean_frame(segment)
                allowed[first + segment] = False
            ranking, groups = None, [np.flatnonzero(allowed)]
            if text.strip() or like is not None:
                ranking = Ranking(
                    self._catalogs, query, allowed, self._embeddings, encoder, example
                )
                groups = [np.flatnonzero(ranking.fits), np.flatnonzero(ranking.near)]
            keys = [-ranking.scores] if ranking else []
            if order := SORT_KEYS[options.order]:
                keys.append(each_segment(self._catalogs, order))
            listed = np.concatenate(
                [
                    group[np.lexsort([key[group] for key in keys])] if keys else group
                    for group in groups[: None if options.weak else 1]
                ]
            )
            page = listed[offset : None if top is None else offset + top].tolist()
            return Hits(self._hits(page, ranking), len(listed), sum(map(len, groups[1:])))

    def segment(self, id: str) -> Hit:
        with self._current():
            first, _, segment = self._find_segment(id)
            return self._hits([first + segment])[0]

    def segments(self, video: str) -> list[Hit]:
        with self._current():
            first, catalog, number = self._find_video(video)
            return self._hits(first + segment for segment in _Video(catalog, number).ids)

    def _home(self, id: str) -> tuple[int, Key]:
        """Which results file holds a video or a segment, and the key of its row."""
        with self._current():
            _, catalog, number = self._find_video(id.partition("-")[0])
            query = "SELECT file, fingerprint FROM catalog_videos WHERE id = ?"
            return catalog.number, catalog.select(query, number).fetchone()

    def folders(self) -> dict[str, int]:
        """The number of segments in or below each folder, as the rows spell it."""
        # Trimming every character but the slash leaves the folder.
        query = r"""SELECT rtrim(name, replace(name, '/', '')) AS folder, count(*) FROM (
            SELECT replace(file, '\', '/') AS name FROM catalog_segments segment
            JOIN catalog_videos video ON video.id = segment.video WHERE NOT hidden
        ) GROUP BY folder"""
        totals: Counter[str] = Counter()
        with self._current():
            for folder, count in (row for own in self._catalogs for row in own.select(query)):
                while folder := folder.rpartition("/")[0]:
                    totals[folder] += count
        return dict(sorted(totals.items()))

    @property
    def without_pictures(self) -> list[Path]:
        """The results files in which some videos have captions but no embeddings."""
        with self._current():
            self._embeddings.refresh()
            lacking = [own.catalog for own in self._embeddings.files if not own.complete]
            return [catalog.path for catalog in lacking if len(catalog)]

    @property
    def revision(self) -> str:
        """Changes whenever the rows do."""
        versions = repr([version_of(catalog.path) for catalog in self._catalogs])
        return hashlib.blake2b(versions.encode(), digest_size=8).hexdigest()

    def __len__(self) -> int:
        left_out, parameters = SearchOptions().left_out()
        with self._current():
            return int((each_segment(self._catalogs, left_out, *parameters) == 0).sum())

    @contextmanager
    def _current(self) -> Iterator[None]:
        with self._lock, ExitStack() as stack:
            # In one order, so that two processes never wait for each other.
            for catalog in sorted(self._catalogs, key=lambda catalog: catalog.path):
                stack.enter_context(catalog.current())
            yield

    def _find_video(self, id: str) -> tuple[int, Catalog, int]:
        for first, catalog in numbered(self._catalogs):
            if (number := catalog.video(id)) is not None:
                return first, catalog, number
        raise KeyError(id)

    def _find_segment(self, id: str) -> tuple[int, Catalog, int]:
        first, catalog, number = self._find_video(id.partition("-")[0])
        segments = {own: segment for segment, own in _Video(catalog, number).ids.items()}
        return first, catalog, segments[id]

    def _hits(self, segments: Iterable[int], ranking: Ranking | None = None) -> list[Hit]:
        query = """SELECT video, start, end, caption, other, confidence, corrected, model
            FROM catalog_segments WHERE id = ?"""
        sources, videos = list(numbered(self._catalogs))[::-1], dict[tuple[int, int], _Video]()
        hits = []
        for segment in segments:
            first, catalog = next(source for source in sources if source[0] <= segment)
            values = catalog.select(query, segment - first).fetchone()
            number, start, end, caption, other, confidence, corrected, model = values
            if not (video := videos.get((first, number))):
                video = videos[first, number] = _Video(catalog, number)
            matched, time, words, until = ranking.reason(segment) if ranking else Reason()
            if until is None or matched != SPEECH:  # Words may be said just before their segment.
                time = start if math.isnan(time) else min(max(time, start), end)
            if ranking and other:
                caption = ranking.nearer(caption, other)
            facts = {"name": video.file, "recorded": video.fields["recorded"]}
            hit = Hit(
                id=video.ids[segment - first],
                file=video.file,
                start=start,
                end=end,
                caption=caption,
                confidence=confidence,
                corrected=bool(corrected),
                model=model,
                score=float(ranking.scores[segment]) if ranking else 0.0,
                weak=bool(ranking and not ranking.fits[segment]),
                matched=matched,
                time=time,
                until=until,
                words=words or facts.get(matched or "") or None,
                speech=words if matched == SPEECH else None,
                **video.fields,
            )
            hits.append(hit)
        return hits


class _Video:
    """What the hits of one video have in common, and their ids."""

    def __init__(self, catalog: Catalog, number: int) -> None:
        names = "duration", "width", "height", "frame_rate", "recorded"
        query = f"""SELECT file, fingerprint, spelling, first, stop, {", ".join(names)}
            FROM catalog_videos WHERE id = ?"""
        file, fingerprint, spelling, first, stop, *about = catalog.select(query, number).fetchone()
        key, id = (file, fingerprint), video_id((file, fingerprint), catalog.number)
        self.file, place = json.loads(spelling) if spelling else (file, file)
        path = locate(place, catalog.index.locations([key]).get(key), str(catalog.path.parent))
        self.fields: dict[str, Any] = dict(zip(names, about, strict=True))
        self.fields |= {"video": id, "path": Path(path)}
        query = "SELECT start FROM catalog_segments WHERE id >= ? AND id < ? ORDER BY id"
        starts = [start for (start,) in catalog.select(query, first, stop)]
        self.ids = dict(enumerate(segment_ids(id, starts), first))
