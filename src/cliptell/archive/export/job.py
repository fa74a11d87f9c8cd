"""What every writer is given, and what it reports."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cliptell.errors import InputError
from cliptell.video.pool import Decoders
from cliptell.video.workers import Task

if TYPE_CHECKING:
    from cliptell.archive.hits import Hit, Video
    from cliptell.archive.library import Archive
    from cliptell.results import Speech


@dataclass(frozen=True)
class Exported:
    """How an export went."""

    format: str
    segments: int
    """How many the export holds."""
    reused: int
    """How many of those an earlier run had already cut."""
    kept: tuple[Path, ...]
    """Files of the user's that were in the way, and were left as they are."""
    failures: tuple[InputError, ...]
    """One for each video that could not be read."""


@dataclass
class Job:
    archive: Archive
    hits: list[Hit]
    out: Path
    format: str
    whole: bool
    """Whether nothing was filtered out, so that the rows of failed files belong in it too."""
    overwrite: bool
    progress: Callable[[int, int], None] | None
    done: int = 0
    reused: int = 0
    left_out: int = 0
    kept: list[Path] = field(default_factory=list)
    failures: dict[Path, InputError] = field(default_factory=dict)

    @cached_property
    def videos(self) -> dict[str, Video]:
        """The rows that the hits come from, by id."""
        rows = self.archive.videos() if self.whole else map(self.archive.video, by_video(self.hits))
        return {video.id: video for video in rows}

    def spoken(self, hit: Hit) -> str | None:
        """What is said during a segment; None if nobody listened."""
        speech: Sequence[Speech] | None = self.videos[hit.video].result.speech
        if speech is None:
            return None
        return " ".join(s.text for s in speech if hit.start <= (s.start + s.end) / 2 < hit.end)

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
        groups = {
            video: sorted(own, key=lambda h: h.start) for video, own in by_video(hits).items()
        }
        present = []
        for video, own in groups.items():
            if self.archive.media(video):
                present.append(own)
            else:
                replaced = own[0].path.exists()
                cause = "has changed since it was captioned" if replaced else "no such file"
                self._fail(own, InputError(own[0].path, cause))

        tasks = (Task(function, str(own[0].path), ([*map(argument, own)],)) for own in present)
        with closing(Decoders()) as decoders, closing(decoders.run(tasks)) as running:
            for own, (_, worker) in zip(present, running, strict=True):
                with closing(_outcomes(worker.collect())) as outcomes:
                    for outcome in outcomes:
                        if isinstance(outcome, InputError):
                            self._fail(own, outcome)
                        elif outcome is None:
                            self.advance(0)
                        else:
                            yield own.pop(0), outcome
                            self.advance(1)

    def advance(self, segments: int) -> None:
        self.done += segments
        if self.progress:
            self.progress(self.done, len(self.hits))

    def finish(self) -> Exported:
        self.advance(len(self.hits) - self.done)
        segments = len(self.hits) - self.left_out
        failures = tuple(self.failures.values())
        return Exported(self.format, segments, self.reused, tuple(self.kept), failures)

    def _fail(self, hits: list[Hit], error: InputError) -> None:
        self.failures.setdefault(Path(error.path), error)
        self.advance(len(hits))


def by_video(hits: Iterable[Hit]) -> dict[str, list[Hit]]:
    groups: dict[str, list[Hit]] = {}
    for hit in hits:
        groups.setdefault(hit.video, []).append(hit)
    return groups


def _outcomes(results: Generator[Any, None, None]) -> Generator[Any, None, None]:
    """A worker's results and then its error, apart from the errors of whoever consumes them."""
    try:
        yield from results
    except InputError as error:
        yield error
