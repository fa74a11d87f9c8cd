"""What crosses the wire. These docstrings are the descriptions in the OpenAPI document."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from cliptell.archive.export import FORMATS as EXPORT_FORMATS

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
    thumbnails: bool = False
    """Add only each cue's `picture`. False unless given."""


class AddForm(_Schema):
    folder: str = ""
    """Where to keep it under `added`, such as `holiday/day 1`."""


class Segment(_Schema):
    """One span of a video and its caption."""

    start: float
    """Seconds, as a player counts them."""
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
    """A segment as a job streams it. All that follows `blank` needs `explain` or `thumbnails`."""

    blank: bool
    """The span shows nothing, and `text` says so."""
    picture: str | None = None
    """The span's middle frame, a JPEG as a data URL."""
    aspect: float | None = None
    """Width over height, as displayed."""
    picture_start: float | None = None
    """When the video's first picture comes, which may be after its sound."""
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
    video: str | None = None
    """For a job of `POST /v1/videos` that is done: its id in the archive."""


class Query(_Schema):
    q: str = Field("", max_length=1000)
    """A few words, or a sentence."""
    top: int = Field(10, ge=1, le=1000)
    """How many to list: 10 unless given, and at most 1,000."""
    offset: int = Field(0, ge=0, le=10**9)
    """How many to pass over first."""
    folder: str | None = None
    """One of `GET /v1/folders`, with its subfolders."""
    min_duration: float | None = Field(None, ge=0)
    """Of the moment, in seconds."""
    max_duration: float | None = Field(None, ge=0)
    min_confidence: float | None = Field(None, ge=0, le=1)
    """From 0 to 1. A corrected caption counts as 1."""
    max_confidence: float | None = Field(None, ge=0, le=1)
    order: Literal["best", "doubtful"] = "best"
    """`doubtful` lists the least confident first."""


class Hit(_Schema):
    """One moment of an archive, as `cliptell search --json` prints it."""

    model_config = ConfigDict(extra="allow")

    id: str
    video: str
    """The id by which its video's file and pictures are reached."""
    file: str
    path: str
    """On the service's machine."""
    time: float
    """When the best frame is shown or the words are said; otherwise `start`."""
    start: float
    end: float
    caption: str
    confidence: float | None
    corrected: bool
    score: float
    matched: str | None
    """`caption`, `speech` or `picture`."""
    speech: str | None
    """What was said, where that matched."""


class Moments(_Schema):
    """A page of hits."""

    total: int
    moments: list[Hit]


class Correction(_Schema):
    caption: str
    """An empty one leaves the moment out of searches and exports."""
    start: float | None = Field(None, ge=0, le=1e9)
    """Unchanged unless given."""
    end: float | None = Field(None, ge=0, le=1e9)


class Speech(_Schema):
    """A few words that are said."""

    start: float
    end: float
    text: str


class Video(_Schema):
    """A video or an image of an archive."""

    id: str
    file: str
    duration: float | None
    warnings: list[str]
    moments: list[Hit]
    speech: list[Speech]
    playback: Literal["original", "preview", "still"] | None
    """What a browser should try first: its `media`, its `preview` or its `thumbnail`."""
    picture_start: float
    """When its first picture comes, which may be after its sound."""
    problem: str | None
    """Why it cannot be shown, where `playback` is null."""


class Selection(_Schema):
    format: Literal[EXPORT_FORMATS]  # type: ignore[valid-type]
    moments: list[str] = Field(min_length=1, max_length=5000)
    """The ids of at most 5,000 hits."""


class Export(_Schema):
    """A selection on its way to a file."""

    id: str
    state: Literal["running", "done", "failed"]
    progress: float
    """From 0 to 1."""
    file: str | None
    """Its name, once it is done."""
    failures: list[str]
    """The videos that were left out, and why."""
    error: str | None


class Archive(_Schema):
    """The results file that a service was started with."""

    id: str
    name: str


class Session(_Schema):
    """What a page needs to know at its start."""

    archive: Archive | None
    suffixes: list[str]
    """The extensions by which videos and images are picked out of a folder."""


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
