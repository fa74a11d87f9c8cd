"""What crosses the wire. These docstrings are the descriptions in the OpenAPI document."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_core import from_json

from cliptell.archive.export.formats import EDITORS, FORMATS
from cliptell.archive.hits import Hit
from cliptell.archive.search.options import Order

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


class _Body(_Schema):
    model_config = ConfigDict(str_max_length=10_000)

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, body: object) -> object:
        """FastAPI parses only what is labelled as JSON, which `curl -d` does not do."""
        return from_json(body) if isinstance(body, bytes) else body


class _TimelineForm(_Schema):
    timeline: bool | None = None
    """Caption each shot rather than the whole video. Unless given, for one over a minute."""


class CaptionForm(_TimelineForm):
    format: Format = "json"
    """`json`, the default, is a result row. The others are the command line's."""


class JobForm(_TimelineForm):
    explain: bool = False
    """Add pictures, and where each word looked, to the cues. False unless given."""
    thumbnails: bool = False
    """Add only each cue's `picture`. False unless given."""


class AddForm(_Schema):
    timeline: bool = True
    """Caption each shot rather than the whole video. True unless given."""
    folder: str = ""
    """Where to keep it under `added`, such as `holiday/day 1`."""
    video: str | None = None
    """From `POST /v1/imports`: the video whose file this is."""


class Segment(_Schema):
    """One span of a video and its caption."""

    start: float
    """Seconds, as a player counts them."""
    end: float
    text: str
    confidence: float | None
    """From 0 to 1, where the model gives one."""


class Span(_Schema):
    """One entry of a track, such as a few words that are said. It may have values of its own."""

    model_config = ConfigDict(extra="allow")

    start: float
    end: float
    text: str


class Result(_Schema):
    """The row that `cliptell caption --format jsonl` writes, with any `tracks`."""

    model_config = ConfigDict(extra="allow")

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
    """For a job of `POST /v1/videos`: its id in the archive, even if it was there already."""
    stored_as: str | None = None
    """Its `file` there."""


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
    after: str | None = Field(None, max_length=40)
    """Recorded in or after this year, month or day: `2019`, `2019-07` or `2019-07-14`."""
    before: str | None = Field(None, max_length=40)
    camera: str | None = Field(None, max_length=40)
    """How the camera moves, such as `static`, `pan` or `pan left`."""
    eventful: bool = False
    """Leave out a fixed camera's moments in which nothing happens."""
    hidden: bool = False
    """List only the moments whose captions were emptied."""
    like: str | None = None
    """A hit's `id`: find the moments that look like it."""
    weak: bool = False
    """After the hits that fit, list the nearest others."""
    order: Order = "best"
    """`doubtful` lists the least confident first, and the last two go by the date of recording."""


class Moments(_Schema):
    """A page of hits."""

    total: int
    weak: int
    """How many hits `weak=true` adds."""
    moments: list[Hit]
    missing: list[str]
    """The ids of their videos whose files are gone."""


class Values(_Body):
    """What a person can change in a moment. What is not given stays as it is."""

    caption: str | None = None
    """An empty one hides the moment from searches and exports."""
    start: float | None = Field(default=None, ge=0, le=1e9)
    end: float | None = Field(default=None, ge=0, le=1e9)


class Correction(Values):
    was: Values = Values()
    """The values that you last saw. If one has changed since, nothing is saved."""


class ImportedSegment(_Body):
    start: float = Field(ge=0, le=1e8)
    end: float = Field(ge=0, le=1e8)
    text: str
    confidence: float | None = Field(None, ge=0, le=1)
    corrected: bool = False
    """A person wrote or confirmed it."""


class Import(_Body):
    """Captions that were kept somewhere else."""

    file: str = Field(min_length=1, max_length=4096)
    """The video's name, after any folders."""
    duration: float | None = Field(None, ge=0, le=1e8)
    frame_rate: float | None = Field(None, gt=0, le=1e6)
    warnings: list[str] = []
    segments: list[ImportedSegment] = Field(min_length=1)


class Video(_Schema):
    """A video or an image of an archive."""

    id: str
    file: str
    duration: float | None
    warnings: list[str]
    moments: list[Hit]
    tracks: dict[str, list[Span]]
    """By name, `speech` among them."""
    speech: list[Span]
    is_copy: bool
    """The service stored its file, and deletes that when the video is removed."""
    playback: Literal["original", "preview", "still"] | None
    """What a browser should try first: its `media`, its `preview` or its `thumbnail`."""
    picture_start: float
    """When its first picture comes, which may be after its sound."""
    has_sound: bool
    problem: str | None
    """Why it cannot be shown, where `playback` is null."""


class Selection(_Body):
    format: Literal[tuple(FORMATS)]  # type: ignore[valid-type]
    moments: list[str] = Field(min_length=1, max_length=5000)
    """The ids of at most 5,000 hits."""
    suffix: Literal[".vtt"] | None = None
    """Gives one video's `chapters` as WebVTT."""
    track: str | None = None
    """This and the rest are the options of `cliptell export`."""
    prefix: str = Field("", max_length=1000)
    editor: Literal[EDITORS] | None = None  # type: ignore[valid-type]
    min_motion: float | None = Field(None, ge=0, le=1)
    min_sharpness: float | None = Field(None, ge=0, le=1)
    without_text: bool = False
    distinct: bool = False


class Export(_Schema):
    """A selection on its way to a file."""

    id: str
    state: Literal["running", "done", "failed"]
    progress: float
    """From 0 to 1."""
    file: str | None
    """Its name, once it is done."""
    error: str | None
    moments: int | None = None
    """How many it holds, or was made from."""
    written: int | None = None
    """How many of `unit` it holds."""
    unit: str | None = None
    """`segment`, `cue`, `chapter`, `line` or `row`."""
    dropped: list[str] = []
    """The moments that a filter left out, and why."""
    notes: list[str] = []
    """What whoever uses the file should know."""
    failures: list[str] = []
    """The videos that could not be read, and why."""
    left_out: int = 0
    """How many moments those cost. In a sequence or a page, they keep their places."""


class Archive(_Schema):
    """The results file that the service shows."""

    id: str
    name: str
    path: str
    added: str
    """The folder into which uploads are copied."""
    watched: bool
    """The service captions a folder, and whatever arrives in it."""
    personal: bool
    """It is the user's own archive, and the service is open to this machine alone."""


class Session(_Schema):
    """What a page needs to know at its start."""

    archive: Archive
    tracks: dict[str, str]
    """Each track's name and label."""
    formats: dict[str, str]
    """The same for the formats of an export."""
    options: dict[str, tuple[str, ...]]
    """Which options each format takes, of those that only some do."""
    suffixes: list[str]
    """The extensions by which videos and images are picked out of a folder."""


class Folder(_Schema):
    """How the captioning of a served folder goes."""

    arriving: int
    """Files that are new, or may not be whole yet."""
    total: int
    """Files in the run that is under way."""
    done: int
    progress: float
    failures: list[str]
    """The last 100 files that cannot be captioned, and why."""
    error: str | None
    """Why captioning has paused. It is tried again."""


class Status(_Schema):
    """What a page watches."""

    revision: str
    """Changes whenever the archive does."""
    jobs: list[Job]
    """The uploads that are being added."""
    folder: Folder | None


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
