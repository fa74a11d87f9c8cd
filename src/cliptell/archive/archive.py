"""`Archive`: reads, searches, corrects and exports the results of `cliptell caption`."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cliptell.archive.hits import Hit, segment_ids, video_id
from cliptell.archive.identity import (
    Location,
    fingerprint_of,
    holds,
    locate,
    relative,
    sampled,
    signature_of,
)
from cliptell.archive.index import frames_of, removed_path
from cliptell.archive.matching import Match, Matcher
from cliptell.archive.search.collection import Collection
from cliptell.archive.tracking import TrackReader, tracks_to_read
from cliptell.errors import Conflict, InputError, UsageError
from cliptell.results import Result
from cliptell.rows.file import Change, ResultFile
from cliptell.rows.merge import correct
from cliptell.rows.row import Caption, Row
from cliptell.storage.writers import encodable
from cliptell.tracks import TrackOptions

if TYPE_CHECKING:
    from cliptell.archive.export import Exported

LONGEST_TEXT = 10_000
"""Characters in a corrected caption."""


@dataclass
class Video:
    """One row of a results file."""

    id: str
    row: Row
    _seen: Location | None = field(repr=False)
    _folder: str = field(repr=False)

    @property
    def path(self) -> Path:
        """Absolute: where its file is, or else was."""
        return Path(self._path)

    @cached_property
    def result(self) -> Result:
        """With a person's corrections in place."""
        return self.row.result()

    @property
    def extra(self) -> dict[str, Any]:
        """The user's own fields or columns."""
        return self.row.extra

    def media(self) -> Path | None:
        """None if the file is gone, or another video has taken its place."""
        return self.path if holds(self._path, self.row, self._seen) else None

    def portable(self, folder: Path) -> Row:
        """Its row as a results file in `folder` must have it, to find the video.

        `folder` is absolute, and has no symbolic link.
        """
        row, home = self.row, str(folder)
        if not self._seen and home == self._folder:
            return row
        if not row.fingerprint and self._seen and self._seen.fingerprint:
            row = row.updated(fingerprint=self._seen.fingerprint)
        name = os.path.normpath(row.file)
        up = name.count(f"..{os.sep}")
        tail = os.sep + name[3 * up :]
        if os.path.isabs(name) or not self._path.endswith(tail):  # noqa: PTH117
            return row
        # Any folder at the right depth will do for a name that climbs out of it.
        return row.with_facts(base=_base(self._path.removesuffix(tail) + "/_" * up, home))

    @cached_property
    def _path(self) -> str:
        return locate(self.row.place, self._seen, self._folder)


@lru_cache(64)
def _base(start: str, folder: str) -> str:
    base = relative(start or os.sep, folder)
    return "" if base == "." else base


class Archive(Collection):
    """One or more JSONL or CSV results files.

    Every call sees the files as they are at that moment, and raises `KeyError` for an id that is
    not in them. Threads may share an archive, and it may be used while a run is adding to it.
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
        super().__init__(self.paths)
        self._files: dict[int, ResultFile] = {}
        self._files_lock = threading.RLock()  # A search need not wait for a file to be saved.

    def video(self, id: str) -> Video:
        """By its own id, or by a segment's."""
        with self._files_lock:
            number, key = self._home(id)
            return next(self._videos(number, [self._file(number).rows[key]]))

    def videos(self) -> Iterator[Video]:
        """Every row in order, those of failed files too."""
        for number in range(len(self.paths)):
            with self._files_lock:
                rows = list(self._file(number).rows.values())
            yield from self._videos(number, rows)

    def media(self, id: str) -> Path | None:
        """The file of a segment or video; None if it is gone, or another has taken its place."""
        return self.video(id).media()

    def correct(
        self,
        id: str,
        caption: str | None = None,
        *,
        start: float | None = None,
        end: float | None = None,
        was: Mapping[str, Any] | None = None,
    ) -> Hit:
        """Save a person's caption or times. The same text confirms it, and "" hides the segment.

        `was` has the "caption", "start" or "end" that the person saw. If one has been changed
        since, this raises `Conflict` and saves nothing.
        """
        caption = caption and encodable(caption.strip())
        if len(caption or "") > LONGEST_TEXT:
            raise UsageError(f"a caption has at most {LONGEST_TEXT:,} characters")
        asked, saved = {"start": start, "end": end, "caption": caption}, dict[str, Any]()
        with self._files_lock:
            number, key = self._home(id)
            file = self._file(number)

            def edit() -> Iterator[Change]:
                old, row = _find(file.rows[key], id)
                now = {"start": old.start, "end": old.end, "caption": old.text}
                for name, seen in (was or {}).items():
                    # A search may have shown the caption's other wording.
                    if now[name] not in (seen, asked[name]) and not (seen and seen == old.other):
                        raise Conflict(f"its {name} has been changed meanwhile, to {now[name]!r}")
                given = {name: value for name, value in asked.items() if value is not None}
                saved.update(now | given, version=file.version)
                span = saved["start"], saved["end"]
                if span != old[:2] and not 0 <= span[0] < span[1] < 1e9:
                    raise UsageError("a segment starts at 0 s or later, and ends after it starts")
                yield row, correct(row, old, saved["caption"], *span)

            file.change(edit)
            with self._lock:
                row = Row.joined(file.rows[key])
                self._catalogs[number].reword(row, saved["version"], file.version)
            hits = (
                h for h in self.segments(video_id(key, number)) if h.caption == saved["caption"]
            )
            return min(hits, key=lambda hit: (abs(hit.start - saved["start"]), hit.id != id))

    def restore(self, id: str) -> Hit:
        """Give a hidden segment the text that it had."""
        with self._files_lock:
            caption, _ = _find([self.video(id).row], id)
            if caption.text:
                return self.segment(id)
            if not caption.hidden:
                raise UsageError("its old caption was not kept; write it a new one")
            return self.correct(id, caption.hidden)

    def remove(self, video: str) -> None:
        """Move a row to `NAME.removed`, where it keeps later runs from adding its video again."""
        with self._files_lock:
            number, key = self._home(video)
            gone, file = self.video(video), self._file(number)
            row = gone.portable(file.path.parent)
            if not row.fingerprint and (path := gone.media()):
                row = row.updated(fingerprint=fingerprint_of(str(path)))
            ResultFile(removed_path(file.path), "jsonl").append(row.with_captions(row.captions))
            file.change(lambda: [(row, None) for row in file.rows[key]])

    def known(self, file: str | os.PathLike[str]) -> list[Hit]:
        """The segments of a captioned video that is at hand, and of which `file` is a copy."""
        for number in range(len(self.paths)):
            match = self._match(number, os.path.realpath(file))
            if (rows := match.captioned or match.original) and not match.moved:
                return self.segments(video_id(rows[0].key, number))
        return []

    def add(
        self,
        result: Result,
        *,
        embedding_space: tuple[str, str] | None = None,
        corrected: Sequence[int] = (),
        replacing: str | None = None,
    ) -> list[Hit]:
        """Give the video at `result.file` a row in the first results file, unless it has one.

        With the `embedding_space` of the model that made `result`, its pictures are searched too.
        `corrected` numbers the segments that a person wrote, and `replacing` is a video whose row
        gives way. A file that is not there gets a row that shows it as missing.
        """
        index, folder = self._catalogs[0].index, str(self.paths[0].parent)
        path = os.path.realpath(result.file)
        place = relative(path, folder)
        with self._files_lock:
            match, file = self._match(0, path), self._file(0)
            row = _new_row(replace(result, file=path if place.startswith("..") else place), match)
            if corrected:
                captions = enumerate(row.captions)
                row = row.with_captions(c._replace(corrected=n in corrected) for n, c in captions)
            if match.stat:
                index.note({row.key: Location(place, folder, row.fingerprint, match.stat)})
                if embedding_space and index.space in (None, embedding_space):
                    index.set_space(embedding_space)
                    index.put_frames([(row.fingerprint, frames_of(result))])

            there = file.rows.get(row.key, [])
            if replacing or (there and not any(own.captions for own in there)):
                key = self._home(replacing)[1] if replacing else row.key
                file.change(lambda: _giving_way(file.rows[key], row))
            elif match.moved and match.captioned and not there:
                key = match.captioned[0].key
                file.change(lambda: [(own, _renamed(own, row)) for own in file.rows[key]])
            elif not any(match.stat or own.captions == row.captions for own in there):
                file.append(row)
            return self.segments(video_id(row.key))

    def export(
        self, out: str | os.PathLike[str], format: str | None = None, **options: Any
    ) -> "Exported":
        """Write the segments in another format. The options are those of `cliptell export`."""
        from cliptell.archive.export import export

        return export(self, out, format, **options)

    def warm(self) -> None:
        """Load now what the first search and the first correction would wait for."""
        self.search("a picture", 0)
        for number in range(len(self.paths)):
            with self._files_lock:
                self._file(number)

    def close(self) -> None:
        """Optional: it frees the rows."""
        self._files.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _file(self, number: int) -> ResultFile:
        """Read only when it is needed, which a search never does."""
        if number not in self._files:
            self._files[number] = ResultFile(self.paths[number])
        self._files[number].refresh()
        return self._files[number]

    def _videos(self, number: int, rows: list[list[Row]]) -> Iterator[Video]:
        index, folder = self._catalogs[number].index, str(self.paths[number].parent)
        seen = index.locations([own[0].key for own in rows] if len(rows) < 100 else None)
        for row in map(Row.joined, rows):
            yield Video(video_id(row.key, number), row, seen.get(row.key), folder)

    def _match(self, number: int, path: str) -> Match:
        """The file among the rows that could be of it, as a run would see it."""
        samples, signature = fingerprint_of(path), signature_of(path) or None
        with self._files_lock:
            every = self._file(number).rows if samples else {}
            keys = [
                key
                for key, (row, *_) in every.items()
                if sampled(key[1]) == samples or row.signature == signature
            ]
            rows = [row for key in keys for row in every[key]]
        results, seen = self.paths[number], self._catalogs[number].index.locations(keys)
        return Matcher(results, rows, seen, str(results.parent)).match([path])[0]


def _find(rows: list[Row], id: str) -> tuple[Caption, Row]:
    found = sorted(((c, row) for row in rows for c in row.captions), key=lambda pair: pair[0][:2])
    ids = segment_ids(id.partition("-")[0], [caption.start for caption, _ in found])
    return dict(zip(ids, found, strict=True))[id]


def _giving_way(old: list[Row], new: Row) -> list[Change]:
    """`new` takes the place of the first, with the user's own fields."""
    return [(old[0], new.updated(**old[0].extra)), *((row, None) for row in old[1:])]


def _renamed(old: Row, new: Row) -> Row:
    return old.updated(file=new.file, fingerprint=new.fingerprint).with_facts(base="")


def _new_row(result: Result, match: Match) -> Row:
    """As a run would write it."""
    if not match.stat:
        return Row.of(result)
    if not match.fingerprint:
        raise InputError(result.file, "cannot be read")
    with closing(TrackReader(names := tracks_to_read(()), TrackOptions())) as tracks:
        result = tracks.complete(result, match.path, names)
    facts = {"signature": signature_of(match.path), "timeline": len(result.segments) > 1}
    return Row.of(result, match.fingerprint, **facts)
