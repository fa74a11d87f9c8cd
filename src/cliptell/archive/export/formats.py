"""The table of formats, and the choice of what goes into one."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from cliptell.archive.export.job import Exported, Job
from cliptell.errors import InputError, UsageError, require_extra

if TYPE_CHECKING:
    from cliptell.archive.hits import Hit
    from cliptell.archive.library import Archive

# Writers are named rather than imported, so that the command line starts without them.
_WRITERS = {
    "jsonl": "tables.write_rows",
    "csv": "tables.write_rows",
    "vtt": "tables.write_subtitles",
    "srt": "tables.write_subtitles",
    "parquet": "tables.write_parquet",
    "clips": "clips.write_clips",
    "videofolder": "clips.write_videofolder",
    "webdataset": "clips.write_webdataset",
    "otio": "sequences.write_otio",
    "edl": "sequences.write_edl",
    "fcpxml": "sequences.write_fcpxml",
    "html": "gallery.write_html",
}
_LIBRARIES = {"parquet": "pyarrow", "otio": "opentimelineio"}

FORMATS = tuple(_WRITERS)
FOLDER_FORMATS = ("clips", "videofolder", "webdataset")
"""The others are one file, with the format's name for its extension."""
DEFAULT_TOP = 10
"""A search ranks every picture, so a query without a limit would export the whole archive."""


def export(
    archive: Archive,
    out: str | os.PathLike[str],
    format: str | None = None,
    *,
    query: str | None = None,
    top: int | None = None,
    folder: str | None = None,
    min_duration: float | None = None,
    max_duration: float | None = None,
    min_confidence: float | None = None,
    hits: Iterable[Hit] | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Exported:
    """Write the segments that pass the filters, or else `hits` in their order, to `out`.

    `progress` is told how many segments are done and how many there are, and may raise to stop.
    A video that cannot be read is listed in the result's `failures`, and the rest goes on.
    """
    out = Path(out)
    format = choose_format(out, format)
    filters = (query, top, folder, min_duration, max_duration, min_confidence)
    filtered = any(value is not None for value in filters)
    if hits is None:
        if query is not None and not any(map(str.isalnum, query)):
            raise UsageError('the query has no words; try something like "a dog in the snow"')
        hits = archive.search(
            query or "",
            DEFAULT_TOP if query and top is None else top,
            folder=folder,
            min_duration=min_duration,
            max_duration=max_duration,
            min_confidence=min_confidence,
        )
        whole = not filtered
    elif filtered:
        raise UsageError("export takes either hits or filters, not both")
    else:
        whole = False
    chosen = list({hit.id: hit for hit in hits}.values())
    if not chosen and not (whole and format in ("jsonl", "csv", "parquet")):
        cause = (
            "holds no captions to export" if whole else "no segment matches; nothing was written"
        )
        raise InputError(archive.paths[0], cause)

    job = Job(archive, chosen, out, format, whole, overwrite, progress)
    module, _, writer = _WRITERS[format].partition(".")
    job.advance(0)
    getattr(import_module(f"{__package__}.{module}"), writer)(job)
    return job.finish()


def choose_format(out: Path, format: str | None) -> str:
    """`format`, or the one that the extension of `out` names, provided that it can be written."""
    if str(out) == "-":
        raise UsageError("an export cannot go to standard output; give --out a file or a folder")
    choices = ", ".join(FORMATS)
    if format is None:
        format = out.suffix.lower().removeprefix(".")
        if format not in FORMATS:
            raise UsageError(f"{out}: its extension names no format; give --format: {choices}")
    elif format not in FORMATS:
        raise UsageError(f"unknown format {format!r}; choose from {choices}")
    if library := _LIBRARIES.get(format):
        require_extra("export", f"the {format} format", library)
    return format
