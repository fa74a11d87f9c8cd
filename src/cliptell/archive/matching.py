"""Pairs the files that a command names with the rows that a results file has. Changes nothing."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from cliptell.archive.identity import (
    Sighting,
    Stamp,
    fingerprint_of,
    joined,
    locate,
    relative,
    stamp_of,
)
from cliptell.errors import InputError
from cliptell.storage.rows import Key, Row
from cliptell.storage.writers import encodable

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class Match:
    """One named file."""

    file: str
    """As typed; for a file that gets a new row or name, as its row will spell it."""
    place: str
    """The absolute path."""
    stamp: Stamp | None
    fingerprint: str
    """Empty if the file is gone or cannot be read."""
    rows: list[Row] = field(default_factory=list)
    """Its own. There are several where a person has typed one in."""
    moved: bool = False
    """Whether `rows` still have its old name."""
    original: list[Row] = field(default_factory=list)
    """For a copy that has no rows yet, those of the video that it is a copy of."""
    replaced: list[Row] = field(default_factory=list)
    """The rows of other videos that have had its path."""

    @property
    def keys(self) -> list[Key]:
        """Of its rows, once they have been rearranged."""
        if self.moved or self.original:
            return [(encodable(self.file), self.fingerprint)]
        return [row.key for row in [row for row in self.rows if row.captions] or self.rows]


class Matcher:
    def __init__(self, results: Path, rows: Sequence[Row], seen: Mapping[Key, Sighting]) -> None:
        self.folder = str(results.absolute().parent)
        self._written = (stamp_of(str(results)) or Stamp(0, 0, 0)).modified
        self._here = str(Path.cwd())
        self._rows = rows
        self._seen = {row: sighting for row in rows if (sighting := seen.get(row.key))}
        self._read: dict[str, str] = {}
        self._claimed: set[Row] = set()
        self._places: dict[Row, str] = {}
        self._contents = {
            row: row.fingerprint or (self._seen[row].fingerprint if row in self._seen else "")
            for row in rows
        }
        # Sightings that have no row yet are from a run that was stopped, and spare a reading too.
        self._stamped = {(s.path, s.stamp): s.fingerprint for s in seen.values() if s.fingerprint}

    def match(self, files: Sequence[str]) -> list[Match]:
        places = [joined(self._here, file) for file in files]
        self._place_rows(set(places))
        at: dict[str, list[Row]] = defaultdict(list)
        for row, place in self._places.items():
            at[place].append(row)

        matches = []
        for file, place in zip(files, places, strict=True):
            stamp = stamp_of(place)
            match = Match(file, place, stamp, self._content_at(place, stamp))
            for row in at.get(place, ()):
                (match.rows if self._is_of(row, match, at[place]) else match.replaced).append(row)
            self._claimed.update(match.rows)
            for row in match.rows:
                if row.captions and not self._contents[row]:
                    self._contents[row] = match.fingerprint
            matches.append(match)
        strangers = [match for match in matches if not any(row.captions for row in match.rows)]
        if strangers:
            self._recognise(strangers)
            self._name([match for match in strangers if match.moved or not match.rows])
        return matches

    def gone(self, matches: Iterable[Match]) -> list[Row]:
        """The rows whose video is surely no longer where it was."""
        present = {row for match in matches if match.stamp for row in match.rows}
        return [row for row in self._rows if row not in present and self._has_left(row)]

    def content(self, row: Row) -> str:
        """The fingerprint of the row's video, if that is known."""
        return self._contents[row]

    def _place_rows(self, named: set[str]) -> None:
        for row in self._rows:
            place = joined(self.folder, seen.path) if (seen := self._seen.get(row)) else None
            if place is None or (place not in named and not os.path.lexists(place)):
                # The results may have been moved, or have come without their index.
                if (spelt := joined(self._here, row.file)) in named:
                    place = spelt
                elif place is None:
                    place = locate(row.file, None, self.folder)
            self._places[row] = place

        # A row that a person has added under a video's name belongs to that video.
        typed = [row for row in self._rows if not self._contents[row] and row not in self._seen]
        if typed := [row for row in typed if not row.model]:
            namesakes = {row.file: row for row in self._rows if self._contents[row]}
            for row in typed:
                if other := namesakes.get(row.file):
                    self._contents[row] = self._contents[other]
                    self._places[row] = self._places[other]

    def _content_at(self, place: str, stamp: Stamp | None) -> str:
        if not stamp:
            return ""
        if known := self._stamped.get((relative(place, self.folder), stamp)):
            return known
        if place not in self._read:
            self._read[place] = fingerprint_of(place)
            if len(self._read) % 20_000 == 0:
                _log.info("Looked at %s files so far", f"{len(self._read):,}")
        return self._read[place]

    def _is_of(self, row: Row, match: Match, neighbours: Sequence[Row]) -> bool:
        """Whether a row that has the file's path describes the file that is there now."""
        if not match.fingerprint or not match.stamp:
            return True  # A file that has gone, perhaps with its drive, keeps its row.
        if row.error:
            return True  # If the file has changed, it is tried again in this row.
        if content := self._contents[row]:
            return content == match.fingerprint
        if not row.model:
            return True
        if any(self._contents[other] == match.fingerprint for other in neighbours):
            return False
        if seen := self._seen.get(row):
            return seen.stamp.size == match.stamp.size
        older = match.stamp.modified <= self._written
        return older or _may_last(match.place, row.duration)

    def _recognise(self, strangers: Sequence[Match]) -> None:
        """Find the rows of files that have been moved or copied."""
        # By what is known of a video, then by the place where it was.
        known: dict[object, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
        for row, place in self._places.items():
            seen = self._seen.get(row)
            if content := self._contents[row]:
                known[content][place].append(row)
            elif seen and row not in self._claimed:
                known[seen.stamp[:2]][place].append(row)
                known[seen.stamp.size, Path(place).name][place].append(row)
        stamped = [(match, match.stamp) for match in strangers if match.fingerprint and match.stamp]
        left: dict[object, dict[str, list[list[Row]]]] = {}
        # Where several copies have moved, each should keep its own corrections.
        for same_name in (True, False):
            for match, stamp in stamped:
                name = Path(match.place).name
                for clue in (match.fingerprint, stamp[:2], (stamp.size, name)):
                    if match.moved or clue not in known:
                        continue
                    if clue not in left:
                        left[clue] = self._departed(known[clue])
                    groups = left[clue].get(name, []) if same_name else chain(*left[clue].values())
                    self._move_to(match, groups)

        current = defaultdict(list)
        for match, _ in stamped:
            if match.moved:
                current[match.fingerprint].append(match.rows)
        best: dict[str, list[Row]] = {}
        for match, _ in stamped:
            if not any(row.captions for row in match.rows):
                if (content := match.fingerprint) not in best:
                    sources = [*known.get(content, {}).values(), *current[content]]
                    best[content] = max(sources, key=_worth, default=[])
                match.original = [row for row in best[content] if row.captions]

    def _departed(self, places: Mapping[str, list[Row]]) -> dict[str, list[list[Row]]]:
        """The rows of each place that its video has left, by the file's name."""
        groups = defaultdict(list)
        for place, rows in places.items():
            if self._has_left(rows[0]):
                groups[Path(place).name].append(rows)
        return groups

    def _move_to(self, match: Match, groups: Iterable[list[Row]]) -> None:
        free = [rows for rows in groups if self._claimed.isdisjoint(rows)]
        free = [rows for rows in free if not match.rows or any(row.captions for row in rows)]
        if rows := max(free, key=lambda rows: _likeness(rows[0].file, match.file), default=None):
            self._claimed.update(rows)
            match.rows, match.moved = [*rows, *match.rows], True

    def _has_left(self, row: Row) -> bool:
        place = self._places[row]
        try:
            os.stat(place)  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return True
        except OSError:
            return False
        stamp, seen = stamp_of(place), self._seen.get(row)
        if content := self._contents[row]:
            return self._content_at(place, stamp) not in ("", content)
        return bool(stamp and seen and seen.stamp.size != stamp.size)

    def _name(self, matches: Sequence[Match]) -> None:
        """Another folder's file may have a row under the name as it was typed."""
        moving = {row for match in matches if match.moved for row in match.rows}
        taken = defaultdict(set)
        for row, place in self._places.items():
            if row not in moving:
                taken[row.key[0]].add(place)
        for match in matches:
            if taken.get(encodable(match.file), set()) - {match.place}:
                match.file = match.place


def _worth(rows: Sequence[Row]) -> tuple[int, int]:
    captions = [caption for row in rows for caption in row.captions]
    return sum(bool(caption.corrected) for caption in captions), len(captions)


def _likeness(old: str, new: str) -> int:
    return len(os.path.commonprefix([old[::-1], new[::-1]]))  # noqa: RUF071 - of text, not paths


def _may_last(path: str, duration: float | None) -> bool:
    """The last clue, for a row that came with nothing else: the length in the file's header."""
    from cliptell.video.opening import MediaFile, open_stream

    try:
        with MediaFile(path) as file:
            container, stream = open_stream(file)
            with container:
                known = stream.duration and stream.time_base and stream.duration * stream.time_base
                stated = float(known or (container.duration or 0) / 1e6)
    except InputError:
        return True
    return not (stated and duration) or abs(stated - duration) <= max(0.5, 0.02 * duration)
