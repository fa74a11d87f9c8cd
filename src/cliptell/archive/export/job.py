"""What every writer is given, and what it reports."""

import hashlib
import json
import logging
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Protocol

from cliptell.archive.export.privacy import shared_names
from cliptell.archive.hits import Hit
from cliptell.errors import InputError
from cliptell.results import SPEECH, Span, spans_by_segment
from cliptell.rows.row import Row
from cliptell.storage.writers import timestamp
from cliptell.video.pool import Decoders
from cliptell.video.workers import Task

_log = logging.getLogger(__name__)


class Video(Protocol):
    """One row of an archive."""

    @property
    def id(self) -> str: ...
    @property
    def path(self) -> Path: ...
    @property
    def row(self) -> Row: ...
    def portable(self, folder: Path) -> Row: ...


class Source(Protocol):
    """What an export needs of an `Archive`."""

    paths: tuple[Path, ...]

    @property
    def search(self) -> Callable[..., list[Hit]]: ...
    def videos(self) -> Iterator[Video]: ...
    def video(self, id: str) -> Video: ...
    def media(self, id: str) -> Path | None: ...


@dataclass(frozen=True)
class Options:
    """Those of `cliptell export` that are not a search's."""

    track: str | None = None
    prefix: str | None = None
    editor: str | None = None
    min_motion: float | None = None
    min_sharpness: float | None = None
    without_text: bool = False
    distinct: bool = False
    overwrite: bool = False

    @property
    def measures(self) -> bool:
        """Whether any filter has to look at the frames."""
        limits = self.min_motion, self.min_sharpness
        return self.without_text or self.distinct or limits != (None, None)

    def caption(self, text: str) -> str:
        return f"{self.prefix.rstrip()} {text}".lstrip() if self.prefix and text else text


class Dropped(NamedTuple):
    """A segment that a measured filter left out."""

    hit: Hit
    filter: str
    """Its keyword, such as "min_motion"."""
    reason: str

    def __str__(self) -> str:
        return f"{place_of(self.hit)}: {self.reason}"


@dataclass(frozen=True)
class Exported:
    """How an export went."""

    format: str
    segments: int
    """How many the export holds, or was made from."""
    written: int
    """How many of `unit` it holds."""
    unit: str
    """One of "segment", "cue", "chapter", "line" and "row"."""
    reused: int
    """How many segments an earlier run had already cut."""
    kept: tuple[Path, ...]
    """Files of the user's that were in the way, and were left as they are."""
    failures: tuple[InputError, ...]
    """One for each video that could not be read, and each segment that is damaged."""
    left_out: int
    """How many segments those cost. None in a sequence or a page, where they keep their places."""
    dropped: tuple[Dropped, ...]
    notes: tuple[str, ...]
    """What whoever uses the export should know. They are logged too."""


@dataclass
class Job:
    archive: Source
    out: Path
    format: str
    options: Options
    progress: Callable[[int, int], None] | None
    hits: list[Hit] = field(default_factory=list)
    """Empty for a table of the whole archive, the rows of failed files included."""
    total: int = 0
    done: int = 0
    written: tuple[int, str] | None = None
    """A count and its unit, where the export holds something other than segments."""
    reused: int = 0
    left_out: int = 0
    kept: list[Path] = field(default_factory=list)
    failures: dict[str, InputError] = field(default_factory=dict)
    dropped: list[Dropped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    measured: dict[str, dict[str, Any]] = field(default_factory=dict)
    _videos: dict[str, Video] = field(default_factory=dict)
    _spans: dict[str, dict[tuple[float, float], dict[str, list[Span]]]] = field(
        default_factory=dict
    )

    @cached_property
    def groups(self) -> dict[str, list[Hit]]:
        return _by_video(self.hits)

    @cached_property
    def names(self) -> dict[Path, PurePosixPath]:
        """What to call each video where others will see it."""
        return shared_names(hit.path for hit in self.hits)

    def video(self, hit: Hit) -> Video:
        if hit.video not in self._videos:
            self._videos[hit.video] = self.archive.video(hit.video)
        return self._videos[hit.video]

    def key(self, hit: Hit) -> str:
        """Stands for a segment's frames."""
        identity = self.video(hit).row.identity
        return digest([identity, hit.start, hit.end]) if identity else key_by_path(hit)

    def spans(self, hit: Hit) -> dict[str, list[Span]]:
        """Those of each of its video's tracks that belong to a segment."""
        if hit.video not in self._spans:
            row = self.video(hit).row
            own = self._spans[hit.video] = {(s.start, s.end): {} for s in row.captions}
            for name, spans in row.tracks.items():
                groups = spans_by_segment(name, spans, row.captions)
                for segment, group in zip(row.captions, groups, strict=True):
                    own[segment.start, segment.end][name] = group
        return self._spans[hit.video].get((hit.start, hit.end), {})

    def tracks(self, hit: Hit) -> dict[str, str]:
        """The text of each of its video's tracks during a segment."""
        texts = {name: [span.text for span in spans] for name, spans in self.spans(hit).items()}
        return {
            name: " ".join(parts) if name == SPEECH else "\n".join(dict.fromkeys(parts))
            for name, parts in texts.items()
        }

    def read(
        self,
        function: Callable[..., Iterable[Any]],
        hits: Iterable[Hit],
        argument: Callable[[Hit], object],
    ) -> Iterator[tuple[Hit, Any]]:
        """Each hit with what `function` makes of it, leaving out those of unreadable videos.

        `function(path, arguments)` runs in a worker process, once for each video. It yields a
        value for each argument, and may yield None at any time to show that it is still working.
        """
        present = []
        for video, own in _by_video(hits).items():
            if self.archive.media(video):
                present.append(sorted(own, key=lambda hit: hit.start))
            else:
                replaced = own[0].path.exists()
                cause = "has changed since it was captioned" if replaced else "no such file"
                self.fail(InputError(own[0].path, cause), len(own))

        tasks = (Task(function, str(own[0].path), ([*map(argument, own)],)) for own in present)
        with closing(Decoders()) as decoders, closing(decoders.run(tasks)) as running:
            for own, (_, worker) in zip(present, running, strict=True):
                with closing(_outcomes(worker.collect())) as outcomes:
                    for outcome in outcomes:
                        if isinstance(outcome, InputError):
                            self.fail(outcome, len(own))
                        elif outcome is None:
                            self.advance(0)
                        else:
                            yield own.pop(0), outcome
                            self.advance(1)

    def begin(self, segments: int) -> None:
        """Start a pass over so many segments."""
        self.done, self.total = 0, segments
        self.advance(0)

    def advance(self, segments: int) -> None:
        self.done += segments
        if self.progress:
            self.progress(self.done, self.total)

    def fail(self, error: InputError, segments: int = 0) -> None:
        self.failures.setdefault(str(error), error)
        self.advance(segments)

    def note(self, text: str, level: int = logging.WARNING) -> None:
        self.notes.append(text)
        _log.log(level, "%s", text)

    def finish(self, segments: int) -> Exported:
        """`segments` were chosen, those that are left out included."""
        self.advance(self.total - self.done)
        segments -= self.left_out
        return Exported(
            self.format,
            segments,
            *(self.written or (segments, "segment")),
            self.reused,
            tuple(self.kept),
            tuple(self.failures.values()),
            self.left_out,
            tuple(self.dropped),
            tuple(self.notes),
        )


def _by_video(hits: Iterable[Hit]) -> dict[str, list[Hit]]:
    groups: dict[str, list[Hit]] = {}
    for hit in hits:
        groups.setdefault(hit.video, []).append(hit)
    return groups


def place_of(hit: Hit) -> str:
    return f"{hit.file} at {timestamp(hit.start)}" if hit.start else hit.file


def key_by_path(hit: Hit) -> str:
    try:
        status = hit.path.stat()
        source = [status.st_size, status.st_mtime_ns]
    except (OSError, ValueError):
        source = []
    return digest([str(hit.path), source, hit.start, hit.end])


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32]


def _outcomes(results: Generator[Any, None, None]) -> Generator[Any, None, None]:
    """A worker's results and then its error, apart from the errors of whoever consumes them."""
    try:
        yield from results
    except InputError as error:
        yield error
