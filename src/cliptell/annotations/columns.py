"""What people call their columns and their splits."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

SPLITS = ("train", "val", "test")
"""In the order of how carefully each is kept from the model."""

# Best first, so that a file's name wins over an `id` that only numbers the rows.
VIDEO = (
    *("file_name", "file", "file_path", "video_file", "video_file_name", "video_path", "path"),
    *("clip_file", "clip_path", "clip_name", "clip_id", "clip", "video_name", "video_id", "video"),
    *("videos", "vid", "vid_id", "image_id", "image", "image_path", "media", "media_path"),
    *("name", "id", "key", "video_url", "url"),
)
CAPTION = (
    *("caption", "captions", "en_cap", "sentence", "sentences", "description", "descriptions"),
    *("text", "texts", "caption_text", "video_caption", "video_description", "caption_en", "desc"),
    *("reference", "references", "ground_truth", "annotation", "summary", "prompt", "label"),
)
PREDICTION = ("prediction", "predicted_caption", "pred", "hypothesis", "generated_caption")
SPLIT = ("split", "subset", "set", "partition", "data_split")
START = ("start", "start_time", "begin", "begin_time", "time_start", "from", "in")
END = ("end", "end_time", "stop", "stop_time", "time_end", "finish", "to", "out")
SPAN = ("timestamp", "segment", "span")

_MSR_VTT = frozenset(("videoid", "category", "url", "starttime", "endtime"))
"""In rows with these, the times say where the clip was cut from, so they are not a span."""

_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "restval"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev", "development"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout"), "test"),
}
_UNITS = {
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds", "hhmmss", "mmss"), 1.0),
    **dict.fromkeys(("ms", "milliseconds"), 0.001),
    **dict.fromkeys(("min", "minutes"), 60.0),
    **dict.fromkeys(("frame", "frames"), 0.0),
}


@dataclass(frozen=True)
class Columns:
    """Which positions of a row hold what. Any of them may be missing."""

    video: int | None
    vague: bool
    """Whether `video` is only a `name`, `id` or `key`, which a file's name elsewhere outranks."""
    files: tuple[int, ...]
    """Other columns that may hold the file's name."""
    sources: tuple[int, ...]
    """Other columns that name the video, within which `video` may only name the clips."""
    ids: tuple[int, ...]
    """Other columns that may tell videos apart, or only rows."""
    captions: tuple[int, ...]
    rivals: tuple[int, ...]
    """Columns that might have been the captions too, but have a less usual name."""
    split: int | None
    start: int | None
    end: int | None
    units: tuple[float, float]
    """Seconds in one unit of `start` and of `end`; 0 for frames, whose length is unknown."""
    span: int | None

    @property
    def complete(self) -> bool:
        return self.video is not None and bool(self.captions)


def plain(name: str) -> str:
    """A name without the case, spaces and punctuation in which its spellings differ."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold()


@lru_cache(maxsize=64)
def split_named(name: str) -> str | None:
    return _SPLIT_NAMES.get(plain(name).removesuffix("set"))


@lru_cache(maxsize=256)
def find_columns(header: tuple[str, ...], predictions: bool = False) -> Columns:
    """Recognise a header. Numbered columns (caption_1, caption_2) all hold captions."""
    whole = [plain(name) for name in header]
    names = [plain(re.sub(r"\([^()]*\)", "", name)) for name in header]
    unnumbered = [name.rstrip("0123456789") for name in names]
    accepted = (*PREDICTION, *CAPTION) if predictions else (*CAPTION, *PREDICTION)
    found = [name for name in map(plain, accepted) if name in unnumbered]
    timed = [] if _MSR_VTT.issubset(whole) else whole
    start, start_unit = _time_column(timed, START)
    end, end_unit = _time_column(timed, END)
    video = _first(names, VIDEO)

    def others(*accepted: str) -> tuple[int, ...]:
        places = (_first(names, (name,)) for name in accepted)
        return tuple(place for place in places if place is not None and place != video)

    vague = video is not None and names[video] in ("name", "id", "key")
    return Columns(
        video=video,
        vague=vague,
        files=others("video", "video_name", "clip", "name", *(("id", "key") if vague else ())),
        sources=others("video_name", "video_id", "video", "vid", "vid_id"),
        ids=others("id", "key") if vague else (),
        captions=tuple(i for i, name in enumerate(unnumbered) if name in found[:1]),
        rivals=tuple(i for i, name in enumerate(unnumbered) if name in found[1:]),
        split=_first(names, SPLIT),
        start=start,
        end=end,
        units=(start_unit, end_unit),
        span=_first(names, SPAN),
    )


def missing_column(header: Sequence[str], columns: Columns) -> str:
    """Say what a header lacks, and which names would do."""
    wanted = []
    if columns.video is None:
        wanted.append("the video (name it video, video_id, file, file_name, path, clip or id)")
    if not columns.captions:
        wanted.append("the caption (name it caption, captions, text, sentence or description)")
    seen = ", ".join(repr(name[:30]) for name in header[:12] if name)
    return f"no column for {' nor for '.join(wanted)}; found {seen or 'none'}"


def _first(names: Sequence[str], accepted: Sequence[str]) -> int | None:
    return next((names.index(name) for name in map(plain, accepted) if name in names), None)


def _time_column(names: Sequence[str], accepted: Sequence[str]) -> tuple[int | None, float]:
    bases = [plain(name) for name in accepted]
    for unit, seconds in _UNITS.items():
        for base in bases:
            if base + unit in names:
                return names.index(base + unit), seconds
    return None, 1.0
