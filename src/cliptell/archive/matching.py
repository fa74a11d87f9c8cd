"""Pairs the files that a command names with the rows that a results file has. Changes nothing."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from cliptell.archive.identity import (
    FULLY_SAMPLED,
    Change,
    FileStat,
    Location,
    change_of,
    fingerprint_of,
    joined,
    locate,
    opening,
    relative,
    sampled,
    signature_among,
    signature_of,
    stat_of,
    stated_duration,
    twin_fingerprint,
    unfinished,
)
from cliptell.rows.row import Key, Row
from cliptell.storage.writers import encodable

_log = logging.getLogger(__name__)

_DEEPEST = 5
"""Of several copies that have moved, each keeps the row whose path ends most like its own, by up
to this many parts."""
_SMALLEST_TELLING_SIZE = 2**16
"""Bytes. Smaller files differ by no more than a tag, whatever they show."""


@dataclass(slots=True)
class Match:
    """One named file."""

    file: str
    """As typed; for a file that gets a new row or name, as its row will spell it."""
    path: str
    """Absolute."""
    stat: FileStat | None
    fingerprint: str
    """Empty if the file is gone or cannot be read."""
    rows: list[Row] = field(default_factory=list)
    """Its own. There are several where a person has typed one in."""
    moved: bool = False
    """Whether `rows` still have its old name."""
    change: Change | None = None
    """Why `rows` have another fingerprint."""
    original: list[Row] = field(default_factory=list)
    """For a copy that has no rows yet, those of the video that it is a copy of."""
    replaced: list[Row] = field(default_factory=list)
    """The rows of other videos that have had its path."""

    @property
    def captioned(self) -> list[Row]:
        return [row for row in self.rows if row.captions]

    @property
    def keys(self) -> list[Key]:
        """Of its rows, once they have been rearranged."""
        if self.moved or self.original:
            return [(encodable(self.file), self.fingerprint)]
        keys = [row.key for row in self.captioned or self.rows]
        if self.change == "retagged":
            keys = [(name, self.fingerprint) for name, _ in keys]
        return list(dict.fromkeys(keys))


class Matcher:
    """`here` is the folder that the files are named from."""

    def __init__(
        self, results: Path, rows: Sequence[Row], seen: Mapping[Key, Location], here: str
    ) -> None:
        self.folder, self.here = os.path.normpath(results.absolute().parent), here
        self._results, self._rows = results, rows
        self._written = (stat_of(str(results)) or FileStat(0, 0, 0)).modified
        self._seen = {row: location for row in rows if (location := seen.get(row.key))}
        self._contents = {
            row: row.fingerprint or (self._seen[row].fingerprint if row in self._seen else "")
            for row in rows
        }
        # Locations that have no row yet are from a run that was stopped, and spare a reading too.
        self._unchanged = {(s.path, s.stat): s.fingerprint for s in seen.values() if s.fingerprint}
        self._renamed = {(sampled(s.fingerprint), s.stat[:2]): r for r, s in self._seen.items()}
        self._alike: dict[str, dict[str, Row | str]] = defaultdict(dict)
        """For what is sampled, each video that has it: its fingerprint, and a row or a path."""
        for row, content in self._contents.items():
            if row.signature or content not in self._alike[sampled(content)]:
                self._alike[sampled(content)][content] = row
        self._read: dict[str, str] = {}
        self._claimed: set[Row] = set()
        self._paths: dict[Row, str] = {}
        self._at: dict[str, list[Row]] = {}
        self._named: set[str] = set()

    def match(self, files: Sequence[str]) -> list[Match]:
        paths = [joined(self.here, file) for file in files]
        self._named = set(paths)
        self._find_rows()
        matches = [
            self._match_in_place(file, path) for file, path in zip(files, paths, strict=True)
        ]
        if unmatched := [match for match in matches if not match.captioned]:
            readable = [match for match in unmatched if match.fingerprint]
            self._follow_moves(readable)
            self._find_originals(readable)
            self._name([match for match in unmatched if match.moved or not match.rows])
        return matches

    def gone(self, matches: Iterable[Match]) -> list[Row]:
        """The rows whose video is surely no longer where it was."""
        present = {row for match in matches if match.stat for row in match.rows}
        left = (row for row in self._rows if row not in present and self._has_left(row))
        return [row for row in left if self._has_left(row, self._locate(row))]

    def content(self, row: Row) -> str:
        """The fingerprint of the row's video, if that is known."""
        return self._contents[row]

    def _locate(self, row: Row) -> str:
        return locate(row.place, self._seen.get(row), self.folder)

    def _find_rows(self) -> None:
        for row in self._rows:
            path = joined(self.folder, seen.path) if (seen := self._seen.get(row)) else None
            if path is None or (path not in self._named and not os.path.lexists(path)):
                # The results may have been moved, or have come without their index.
                own = joined(self.folder, row.place)
                if row.settings and own in self._named:
                    path = own
                elif (spelt := joined(self.here, row.file)) in self._named:
                    path = spelt
                elif path is None or not seen or not Path(seen.folder, self._results.name).exists():
                    path = self._locate(row)
            self._paths[row] = path

        # A row that a person has added under a video's name belongs to that video.
        typed = [r for r in self._rows if not (self._contents[r] or r in self._seen or r.model)]
        namesakes = {row.file: row for row in self._rows if self._contents[row]} if typed else {}
        for row in typed:
            if other := namesakes.get(row.file):
                self._contents[row], self._paths[row] = self._contents[other], self._paths[other]
        for row, path in self._paths.items():
            self._at.setdefault(path, []).append(row)

    def _match_in_place(self, file: str, path: str) -> Match:
        stat = stat_of(path)
        match = Match(file, path, stat, self._content_at(path, stat))
        there = self._at.get(path, [])
        match.rows = [row for row in there if self._is_of(row, match, there)]
        if match.fingerprint and not any(row.model for row in match.captioned):
            for row in (row for row in reversed(there) if row.captions and row not in match.rows):
                if change := self._change(row, match):
                    same = [r for r in there if self._contents[r] == self._contents[row]]
                    match.rows, match.change = list(dict.fromkeys(same + match.rows)), change
                    break
        match.replaced = [row for row in there if row not in match.rows]
        self._claimed.update(match.rows)
        for row in match.captioned:
            self._contents[row] = self._contents[row] or match.fingerprint
        return match

    def _content_at(self, path: str, stat: FileStat | None) -> str:
        """The fingerprint that the row of this file has, or is to have."""
        if not stat:
            return ""
        if path not in self._read:
            if not (content := self._unchanged.get((relative(path, self.folder), stat))):
                content = fingerprint_of(path)
                if stat.size > FULLY_SAMPLED and content and self._alike.get(content):
                    content = self._told_apart(path, stat, content)
                if (len(self._read) + 1) % 20_000 == 0:
                    _log.info("Looked at %s files so far", f"{len(self._read) + 1:,}")
            self._read[path] = content
            self._alike[sampled(content)].setdefault(content, path)
        return self._read[path]

    def _told_apart(self, path: str, stat: FileStat, samples: str) -> str:
        """Which of the videos that have these samples it is. Only a doubt costs a full reading."""
        renamed = self._renamed.get((samples, stat[:2]))
        if renamed and (self._paths[renamed] == path or not os.path.lexists(self._paths[renamed])):
            return self._contents[renamed]
        there = [row for row in self._at.get(path, ()) if sampled(self._contents[row]) == samples]
        # As where the whole archive has been copied to another disk.
        if len(there) == 1 and len(self._alike[samples]) == 1:
            seen = self._seen.get(there[0])
            if not seen or seen.folder != self.folder:
                return self._contents[there[0]]
        signature = signature_of(path)
        for content, other in self._alike[samples].items():
            if isinstance(other, Row):
                if other.signature != unfinished(other.signature):
                    if other.signature == signature:
                        return content
                    continue
                other = self._paths[other]
            if fingerprint_of(other) != samples or signature_of(other) == signature:
                return content
        return twin_fingerprint(samples, signature)

    def _is_of(self, row: Row, match: Match, neighbours: Sequence[Row]) -> bool:
        """Whether a row that has the file's path describes the file that is there now."""
        if not match.fingerprint or not match.stat:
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
            return seen.stat.size == match.stat.size
        if match.stat.modified <= self._written or not (duration := row.duration):
            return True
        stated = stated_duration(match.path)  # The last clue, for a row that came with no other.
        return not stated or abs(stated - duration) <= max(0.5, 0.02 * duration)

    def _change(self, row: Row, match: Match) -> Change | None:
        """A row from before signatures is taken for retagged where the file is as long to the
        frame, and a tag's worth of bytes larger or smaller. That shows nothing where other videos
        are so alike, as a dash camera's are."""
        seen, duration = self._seen.get(row), row.duration
        change = change_of(row, seen, match.path)
        if change or row.signature or not (seen and duration and match.stat):
            return change
        size = seen.stat.size
        retagged = (
            size >= _SMALLEST_TELLING_SIZE
            and 0 < abs(match.stat.size - size) <= 512 + size / 1000
            and sum(abs(other - size) < size / 10 for other in self._sizes[duration]) == 1
            and abs(stated_duration(match.path) - duration) < 0.015
        )
        return "retagged" if retagged else None

    @cached_property
    def _sizes(self) -> dict[float | None, list[int]]:
        """Of the videos of each duration. Copies count once."""
        sizes = defaultdict(list)
        for row in {self._contents[row] or row.key: row for row in self._seen}.values():
            sizes[row.duration].append(self._seen[row].stat.size)
        return sizes

    def _follow_moves(self, unmatched: Sequence[Match]) -> None:
        """Give each file the rows of a video like it that has left its place."""
        videos = defaultdict(list)
        for row, path in self._paths.items():
            if row not in self._claimed:
                videos[path, self._contents[row]].append(row)
        by_content = [(content, rows) for (_, content), rows in videos.items() if content]
        self._pair(unmatched, lambda match: match.fingerprint, by_content)

        # All that 0.1 knew of a video was its size, time and name.
        old = [(s, r) for (_, own), r in videos.items() if not own and (s := self._seen.get(r[0]))]
        self._pair(unmatched, lambda m: m.stat and m.stat[:2], [(s.stat[:2], r) for s, r in old])
        named = [((seen.stat.size, _tail(seen.path, 1)), rows) for seen, rows in old]
        self._pair(unmatched, lambda m: m.stat and (m.stat.size, _tail(m.path, 1)), named)

        if rest := [match for match in unmatched if not match.moved and not match.rows]:
            signed = [(r[0].signature, r) for _, r in by_content if r[0].signature]
            openings = {opening(own) for own, rows in signed if self._is_free(rows)}
            self._pair(rest, lambda match: signature_among(match.path, openings), signed)
            for match in rest:
                match.change = "retagged" if match.moved else None

    def _pair(
        self,
        matches: Sequence[Match],
        clue_of: Callable[[Match], Hashable],
        videos: Sequence[tuple[Hashable, list[Row]]],
    ) -> None:
        """Give each file the rows of a video that has the same clue, and has left its place."""
        waiting = [(clue_of(match), match) for match in matches if videos and not match.moved]
        wanted = {clue for clue, _ in waiting}
        left = [(clue, rows) for clue, rows in videos if clue in wanted and self._is_free(rows)]
        for depth in range(_DEEPEST, -1, -1):
            free = defaultdict(list)
            for clue, rows in reversed(left):
                if rows[0] not in self._claimed:
                    free[clue, _tail(self._paths[rows[0]], depth)].append(rows)
            for clue, match in waiting if free else ():
                found = not match.moved and free.get((clue, _tail(match.path, depth)))
                # A file that has failed here gains nothing from another failure's row.
                if found and (not match.rows or any(row.captions for row in found[-1])):
                    self._claimed.update(found[-1])
                    match.rows, match.moved = [*found.pop(), *match.rows], True

    def _find_originals(self, unmatched: Sequence[Match]) -> None:
        """A copy gets the rows of the original in which a person has written most."""
        copies = [match for match in unmatched if not match.captioned]
        wanted = {match.fingerprint for match in copies}
        sources: dict[tuple[str, str], list[Row]] = defaultdict(list)
        for row, path in self._paths.items():
            if row.captions and self._contents[row] in wanted:
                sources[self._contents[row], path].append(row)
        sources |= {(m.fingerprint, m.path): m.captioned for m in unmatched if m.moved}
        best: dict[str, list[Row]] = {}
        for (content, _), rows in sources.items():
            best[content] = max(best.get(content, rows), rows, key=_worth)
        for match in copies:
            match.original = best.get(match.fingerprint, [])

    def _is_free(self, rows: list[Row]) -> bool:
        return rows[0] not in self._claimed and self._has_left(rows[0])

    def _has_left(self, row: Row, path: str | None = None) -> bool:
        path = path or self._paths[row]
        try:
            os.stat(path)  # noqa: PTH116
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return True
        except OSError:
            return False
        stat, seen = stat_of(path), self._seen.get(row)
        if not (content := self._contents[row]):
            return bool(stat and seen and seen.stat.size != stat.size)
        if self._content_at(path, stat) in ("", content):
            return False
        namesakes = [other for other in self._at.get(path, ()) if self._contents[other] == content]
        return path in self._named or not any(change_of(r, seen, path) for r in [row, *namesakes])

    def _name(self, matches: Sequence[Match]) -> None:
        """Another folder's file may have a row under the name as it was typed."""
        moving = {row for match in matches if match.moved for row in match.rows}
        taken = defaultdict(set)
        for row, path in self._paths.items():
            if row not in moving:
                taken[row.key[0]].add(path)
        for match in matches:
            if taken.get(encodable(match.file), set()) - {match.path}:
                match.file = match.path


def _tail(path: str, depth: int) -> tuple[str, ...]:
    return tuple((os.sep + path).rsplit(os.sep, depth)[1:])


def _worth(rows: Sequence[Row]) -> tuple[int, int]:
    captions = [caption for row in rows for caption in row.captions]
    return sum(bool(caption.corrected) for caption in captions), len(captions)
