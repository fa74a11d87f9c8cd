"""Anything timed that is known of a video, beside its captions, is a track: a list of spans.

A track is one module and one line of `TRACKS`. Planning, search, export and the page loop over
that table, and a results file keeps any track without knowing it.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Protocol

from cliptell.results import Span


@dataclass(frozen=True)
class TrackOptions:
    """What the command line tells a track."""

    threads: int | None = None
    timeout: float | None = None
    speech_model: str | None = None
    speech_language: str | None = None


class Reader(Protocol):
    """Reads one track from each file of a run."""

    def read(self, path: str, captions: Collection[str]) -> Iterable[Span]:
        """Raises `InputError` if the file is at fault. `captions` are the video's own."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Track:
    """Code is named as "module:attribute", and imported on use.

    A track with neither a reader nor a watcher comes with the captions.
    """

    name: str
    """Its key in a row, its column, and `Hit.matched`."""
    label: str
    weight: float
    """Of its words in search, where speech has 1."""
    flag: str | None = None
    """The flag of `cliptell caption` that asks for it. Without one, every new row has it."""
    reader: str | None = None
    """`(TrackOptions) -> Reader`, for a track that opens the file by itself."""
    watcher: str | None = None
    """`(TrackOptions) -> a factory of Watchers`, for one that joins the pass over the frames."""
    revise: str | None = None
    """`(segments, spans) -> segments`, for one that knows better than the model's captions."""
    help: str = ""
    """Of its flag."""


TRACKS = {
    track.name: track
    for track in (
        Track(
            "speech",
            "Speech",
            1,
            "speech",
            reader="speech:Reader",
            help="Store what is said, from subtitles or else with Whisper.",
        ),
        Track(
            "screen",
            "On screen",
            1,
            "text",
            watcher="screen:prepare",
            revise="screen:retitle",
            help="Store the text on screen, and caption slides by their titles.",
        ),
        Track("events", "Event", 1),
        Track("camera", "Camera", 0),
        Track("recorded", "Recorded", 0, reader="recorded:Reader"),
    )
}


def load(name: str) -> Any:
    """The reader, watcher or reviser that a line of the table names."""
    return resolve_name(f"{__name__}.{name}")
