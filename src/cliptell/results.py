"""What captioning returns. Times are seconds on the clock that a player shows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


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
class Speech:
    """A subtitle or a spoken phrase."""

    start: float
    end: float
    text: str

    def to_row(self) -> dict[str, Any]:
        return {"start": _rounded(self.start), "end": _rounded(self.end), "text": self.text}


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
    speech: tuple[Speech, ...] | None = None
    """None where speech was not asked for; empty where nobody speaks."""

    @classmethod
    def failed(cls, file: str, model: str, error: str) -> Result:
        return cls(file, None, None, (), model, error=error)

    def to_row(self) -> dict[str, Any]:
        """The JSONL row, with times to the millisecond."""
        row = {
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
            "warnings": list(self.warnings),
            "error": self.error,
            "width": self.width,
            "height": self.height,
            "frame_rate": _rounded(self.frame_rate),
        }
        if self.speech is not None:
            row["speech"] = [phrase.to_row() for phrase in self.speech]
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
        speech = row.get("speech")
        if speech is not None:
            speech = tuple(Speech(part["start"], part["end"], part["text"]) for part in speech)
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
            speech,
        )


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(float(value), 3)
