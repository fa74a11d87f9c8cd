"""What crosses the wire. These docstrings are the descriptions in the OpenAPI document."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Format = Literal["json", "jsonl", "text", "csv", "vtt", "srt"]
State = Literal["queued", "running", "done", "failed", "cancelled"]

MEDIA_TYPES: dict[Format, str] = {
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "text": "text/plain",
    "csv": "text/csv",
    "vtt": "text/vtt",
    "srt": "application/x-subrip",
}


class _Schema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


class CaptionForm(_Schema):
    timeline: bool = False
    """Caption each shot rather than the whole video. False unless given."""
    format: Format = "json"
    """`json`, the default, is a result row. The others are the command line's."""


class JobForm(_Schema):
    timeline: bool = False
    """Caption each shot rather than the whole video. False unless given."""
    explain: bool = False
    """Add pictures, and where each word looked, to the cues. False unless given."""


class Segment(_Schema):
    """One span of a video and its caption."""

    start: float
    """Seconds from the first displayed frame."""
    end: float
    text: str
    confidence: float | None
    """From 0 to 1, where the model gives one."""


class Result(_Schema):
    """The row that `cliptell caption --format jsonl` writes."""

    file: str
    """The upload's name, without any folders."""
    duration: float
    caption: str
    """With a timeline, the caption that is on screen longest."""
    segments: list[Segment]
    model: str
    warnings: list[str]
    error: None
    width: int | None = None
    height: int | None = None
    frame_rate: float | None = None


class Frame(_Schema):
    """A frame that the model saw."""

    time: float
    picture: str | None
    """A small JPEG as a data URL. Draw it at its cue's `aspect`."""


class Word(_Schema):
    """Where the model looked while it wrote one word."""

    text: str
    frames: list[float]
    """Its attention over the cue's frames, summing to one."""
    syntax: float | None
    """The share that went to syntax rather than video, where the model has one."""


class Cue(Segment):
    """A segment as a job streams it. All that follows `blank` is empty without `explain`."""

    blank: bool
    """The span shows nothing, and `text` says so."""
    picture: str | None = None
    """The span's middle frame, a JPEG as a data URL."""
    aspect: float | None = None
    """Width over height, as displayed."""
    frames: list[Frame] = []
    words: list[Word] = []


class Job(_Schema):
    """A video on its way through the service."""

    id: str
    file: str
    state: State
    progress: float
    """The share of the video that is captioned, from 0 to 1."""
    duration: float | None
    """Seconds, once known."""
    result: Result | None
    """Once it is done."""
    error: str | None
    """Why it failed."""


class Health(_Schema):
    """Whether the service takes uploads, and on what terms."""

    status: Literal["ok", "stopping"]
    version: str
    model: str
    max_upload_bytes: int
    needs_key: bool


class Error(_Schema):
    """Every refusal and failure."""

    error: str
    """One sentence for a person."""
