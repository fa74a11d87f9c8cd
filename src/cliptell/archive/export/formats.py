"""The table of formats, and the choice of what goes into one."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from cliptell.archive.export.job import Exported, Job, Options, Source
from cliptell.archive.hits import Hit
from cliptell.errors import InputError, UsageError, require_extra


@dataclass(frozen=True)
class Format:
    label: str
    writer: str
    """Named rather than imported, so that the command line starts without it."""
    suffix: str | None
    """Of its file. None for a folder."""
    per_video: bool = False
    """Whether a file describes one video, so that several need a folder."""
    options: tuple[str, ...] = ()
    """Those that only some formats take."""


FORMATS = {
    "jsonl": Format("JSONL", "tables:write_rows", ".jsonl"),
    "csv": Format("CSV", "tables:write_rows", ".csv", options=("track",)),
    "parquet": Format("Parquet", "tables:write_parquet", ".parquet"),
    "text": Format("Plain text", "subtitles:write_text", ".txt", options=("track",)),
    "vtt": Format("WebVTT subtitles", "subtitles:write_subtitles", ".vtt", True, ("track",)),
    "srt": Format("SRT subtitles", "subtitles:write_subtitles", ".srt", True, ("track",)),
    "chapters": Format("Chapters", "subtitles:write_chapters", ".txt", True, ("track",)),
    "clips": Format("Clips", "clips:write_clips", None),
    "videofolder": Format("Hugging Face data set", "clips:write_videofolder", None),
    "webdataset": Format("WebDataset shards", "clips:write_webdataset", None),
    "otio": Format("OpenTimelineIO", "sequences:write_otio", ".otio", options=("editor",)),
    "edl": Format("EDL", "sequences:write_edl", ".edl", options=("editor",)),
    "fcpxml": Format("Final Cut Pro XML", "sequences:write_fcpxml", ".fcpxml", options=("editor",)),
    "html": Format("Web page", "gallery:write_html", ".html"),
}
FOLDER_FORMATS = tuple(name for name, format in FORMATS.items() if not format.suffix)
EDITORS = ("final-cut", "resolve", "premiere", "kdenlive")
DEFAULT_TOP = 10


def export(
    archive: Source,
    out: str | os.PathLike[str],
    format: str | None = None,
    *,
    query: str | None = None,
    top: int | None = None,
    hits: Iterable[Hit] | None = None,
    progress: Callable[[int, int], None] | None = None,
    **keywords: Any,
) -> Exported:
    """Write the segments that a search finds, or else `hits` in order, to `out`.

    `keywords` are the fields of `Options`, and the filters of a search.
    `progress` is told how many segments of a pass are done and how many it has, and may raise.
    A video that cannot be read is listed in the result's `failures`, and the rest goes on.
    """
    out = Path(out)
    format = choose_format(out, format)
    filters = {name: it for name, it in keywords.items() if it is not None and it is not False}
    options = Options(**{f.name: filters.pop(f.name) for f in fields(Options) if f.name in filters})
    _check(options, format)
    filtered = bool(filters) or query is not None or top is not None
    if hits is not None and filtered:
        raise UsageError("export takes either hits or a search's filters, not both")
    if query is not None and not any(map(str.isalnum, query)):
        raise UsageError('the query has no words; try something like "a dog in the snow"')
    if top is None and (query or "like" in filters):
        top = DEFAULT_TOP

    writer = FORMATS[format].writer
    if format == "csv" and options.track:
        writer = "subtitles:write_table"
    job = Job(archive, out, format, options, progress)
    narrowed = filtered or hits is not None or options.measures
    if narrowed or not writer.startswith("tables"):
        if hits is None:
            hits = archive.search(query or "", None if options.measures else top, **filters)
        job.hits = _select(job, hits, top)
        if not job.hits:
            raise _nothing(job, narrowed, bool(query) or "like" in filters)
    unread = job.left_out
    job.begin(len(job.hits))
    resolve_name(f"{__package__}.{writer}")(job)
    return job.finish(job.total + unread)


def _select(job: Job, found: Iterable[Hit], top: int | None) -> list[Hit]:
    hits = list({hit.id: hit for hit in found if hit.caption.strip()}.values())
    if job.options.measures:
        from cliptell.archive.export.filters import sift

        # A data set keeps the clips that it has, even of a video that cannot be measured now.
        hits = sift(job, hits, top, keep_unread=job.format in FOLDER_FORMATS)
    return [replace(hit, caption=job.options.caption(hit.caption)) for hit in hits]


def _nothing(job: Job, narrowed: bool, searched: bool) -> InputError:
    cause = "no segment matches" if narrowed else "holds no captions to export"
    if job.dropped:
        cause += f": the filters dropped {len(job.dropped):,}, such as {job.dropped[0]}"
    elif job.failures:
        return next(iter(job.failures.values()))
    elif searched:
        cause = "nothing fits the query, so no segment matches"
    return InputError(job.archive.paths[0], f"{cause}; nothing was written")


def choose_format(out: Path, format: str | None) -> str:
    """`format`, or the one that the extension of `out` names, provided that it can be written."""
    if str(out) == "-":
        raise UsageError("an export cannot go to standard output; give --out a file or a folder")
    choices = ", ".join(FORMATS)
    if format is None:
        format = next((name for name, f in FORMATS.items() if f.suffix == out.suffix.lower()), "")
        if not format:
            raise UsageError(f"{out}: its extension names no format; give --format: {choices}")
    elif format not in FORMATS:
        raise UsageError(f"unknown format {format!r}; choose from {choices}")
    if format == "parquet":
        require_extra("export", "the parquet format", "pyarrow")
    return format


def _check(options: Options, format: str) -> None:
    for name in ("track", "editor"):
        if getattr(options, name) and name not in FORMATS[format].options:
            takers = ", ".join(each for each in FORMATS if name in FORMATS[each].options)
            raise UsageError(f"--{name} is for the formats {takers}, not {format}")
    if options.editor and options.editor not in EDITORS:
        raise UsageError(f"unknown editor {options.editor!r}; choose from {', '.join(EDITORS)}")
