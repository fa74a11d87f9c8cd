"""What captioning returns. Times are seconds on the clock that a player shows."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SPEECH = "speech"
"""The one track that has a field of its own, in a result and in a row."""


@dataclass(frozen=True)
class Word:
    """Where the model looked while it wrote one word."""

    text: str
    frames: tuple[float, ...]
    """Its attention over the segment's `frame_times`, summing to one."""
    syntax: float | None
    """The share that went to language rather than video; None without a syntax-aware decoder."""


@dataclass(frozen=True)
class Segment:
    """One span of a video and its caption."""

    start: float
    end: float
    text: str
    confidence: float | None
    """From 0 to 1; None where the model gives none."""
    frame_times: tuple[float, ...] = field(default=(), repr=False, compare=False)
    words: tuple[Word, ...] = field(default=(), repr=False, compare=False)
    """Filled on request (`explain=True`)."""
    embeddings: NDArray[np.float32] | None = field(default=None, repr=False, compare=False)
    """One row for each of `frame_times`, where the model has a frame encoder."""
    candidates: tuple[str, ...] = field(default=(), repr=False)
    """The captions that the model considered, best first. Filled on request (`candidates=N`)."""


@dataclass(frozen=True)
class Span:
    """One item of a track: a spoken phrase, a slide's text, a movement of the camera."""

    start: float
    end: float
    text: str
    values: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Whatever else its track, or a person, says of it."""

    def to_row(self) -> dict[str, Any]:
        times = {"start": _rounded(self.start), "end": _rounded(self.end)}
        return {**times, "text": self.text, **self.values}

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> Span:
        values = dict(row)
        return cls(values.pop("start"), values.pop("end"), values.pop("text"), values)


Speech = Span


@dataclass(frozen=True)
class Result:
    """The outcome for one file. A failed file has no caption, no segments and an `error`."""

    file: str
    duration: float | None
    caption: str | None
    segments: tuple[Segment, ...]
    model: str
    warnings: tuple[str, ...] = ()
    error: str | None = None
    width: int | None = None
    height: int | None = None
    """Of the picture as it is displayed, in pixels."""
    frame_rate: float | None = None
    speech: tuple[Span, ...] | None = None
    """None where speech was not asked for; empty where nobody speaks."""
    tracks: Mapping[str, tuple[Span, ...]] = field(default_factory=dict, hash=False)
    """The other tracks, by name."""
    track_errors: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Why a track that was asked for is missing. A row has these among its warnings."""

    @property
    def all_tracks(self) -> dict[str, tuple[Span, ...]]:
        return {**({} if self.speech is None else {SPEECH: self.speech}), **self.tracks}

    def with_tracks(self, tracks: Mapping[str, Iterable[Span]]) -> Result:
        joined = self.all_tracks | {name: tuple(spans) for name, spans in tracks.items()}
        return replace(self, speech=joined.pop(SPEECH, None), tracks=joined)

    @classmethod
    def failed(cls, file: str, model: str, error: str) -> Result:
        return cls(file, None, None, (), model, error=error)

    def to_row(self) -> dict[str, Any]:
        """The JSONL row, with times to the millisecond."""
        causes = self.track_errors.items()  # In CSV, a semicolon ends a warning.
        missing = (f"no {name} track: {cause.replace('; ', ', ')}" for name, cause in causes)
        row: dict[str, Any] = {
            "file": self.file,
            "duration": _rounded(self.duration),
            "caption": self.caption,
            "segments": [
                {
                    "start": _rounded(segment.start),
                    "end": _rounded(segment.end),
                    "text": segment.text,
                    "confidence": _rounded(segment.confidence),
                }
                | ({"candidates": list(segment.candidates)} if segment.candidates else {})
                for segment in self.segments
            ],
            "model": self.model,
            "warnings": [*self.warnings, *missing],
            "error": self.error,
            "width": self.width,
            "height": self.height,
            "frame_rate": _rounded(self.frame_rate),
        }
        for name, spans in self.all_tracks.items():
            holder = row if name == SPEECH else row.setdefault("tracks", {})
            holder[name] = [span.to_row() for span in spans]
        return row

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Result:
        """The inverse of `to_row`. Keys that it does not know are ignored."""
        segments = tuple(
            Segment(
                part["start"],
                part["end"],
                part["text"],
                part.get("confidence"),
                candidates=tuple(part.get("candidates", ())),
            )
            for part in row["segments"]
        )
        tracks = {SPEECH: row.get(SPEECH)}
        tracks |= row["tracks"] if isinstance(row.get("tracks"), dict) else {}
        return cls(
            row["file"],
            row["duration"],
            row["caption"],
            segments,
            row["model"],
            tuple(row["warnings"]),
            row["error"],
            row.get("width"),
            row.get("height"),
            row.get("frame_rate"),
        ).with_tracks({n: map(Span.from_row, own) for n, own in tracks.items() if own is not None})


class Timed(Protocol):
    @property
    def start(self) -> float: ...

    @property
    def end(self) -> float: ...


def segments_of(track: str, span: Timed, segments: Sequence[Timed]) -> range:
    """Which of `segments`, in order of time, a span belongs to: the one that holds its middle.

    A phrase is said once. What stays on view, as a slide does, also belongs to every segment
    whose middle it holds.
    """
    home = max(bisect_right(segments, _middle(span), key=lambda segment: segment.start) - 1, 0)
    if track == SPEECH:
        return range(home, min(home + 1, len(segments)))
    first = bisect_left(segments, span.start, key=_middle)
    last = bisect_left(segments, span.end, key=_middle)
    return range(min(first, home), min(max(last, home + 1), len(segments)))


def spans_by_segment(
    track: str, spans: Iterable[Span], segments: Sequence[Timed]
) -> list[list[Span]]:
    """For each segment, the spans that belong to it."""
    groups: list[list[Span]] = [[] for _ in segments]
    for span in spans:
        for place in segments_of(track, span, segments):
            groups[place].append(span)
    return groups


def _middle(span: Timed) -> float:
    return (span.start + span.end) / 2


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), 3)
