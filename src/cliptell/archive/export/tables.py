"""The results again: as rows, as subtitles, or as a Parquet table."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cliptell.archive.export.destination import new_file, open_folder
from cliptell.archive.export.job import Job, by_video
from cliptell.errors import UsageError
from cliptell.storage.writers import (
    CSV_COLUMNS,
    as_cell,
    csv_line,
    csv_records,
    encodable,
    header,
    json_line,
    main_caption,
    render,
)

if TYPE_CHECKING:
    from cliptell.archive.hits import Video


def write_rows(job: Job) -> None:
    """JSONL or CSV, with any fields that the user has added."""
    videos = list(_chosen(job))
    lines = _csv_lines(videos) if job.format == "csv" else map(_jsonl_line, videos)
    with new_file(job) as out, out.open("w", encoding="utf-8", newline="") as stream:
        stream.writelines(f"{line}\n" for line in lines)


def write_subtitles(job: Job) -> None:
    """One file, or if `job.out` has another extension, a folder laid out as the videos are."""
    videos = [video for video in _chosen(job) if video.result.segments]
    texts = (header(job.format) + render(video.result, job.format) for video in videos)
    if job.out.suffix.lower() == f".{job.format}":
        if len(videos) > 1:
            raise UsageError(
                f"a {job.format} file describes one video, and there are {len(videos):,}; "
                "give --out a folder, for a file each"
            )
        with new_file(job) as out:
            out.write_text(next(texts), encoding="utf-8", newline="")
        return
    top = Path(os.path.commonpath([video.path.parent for video in videos]))
    stems = Counter(video.path.with_suffix("") for video in videos)
    with open_folder(job) as folder:
        for video, text in zip(videos, texts, strict=True):
            stem = video.path.with_suffix("")
            name = (stem if stems[stem] == 1 else video.path).relative_to(top)
            folder.put_text(f"{name.as_posix()}.{job.format}", text)
            job.advance(len(video.result.segments))


def write_parquet(job: Job) -> None:
    """A record for each segment, as in CSV."""
    import pyarrow as pa
    from pyarrow import parquet

    text, number = pa.string(), pa.float64()
    columns = {
        "file": text,
        "start": number,
        "end": number,
        "caption": text,
        "confidence": number,
        "duration": number,
        "model": text,
        "warnings": pa.list_(text),
        "error": text,
        "width": pa.int32(),
        "height": pa.int32(),
        "frame_rate": number,
        "speech": pa.list_(pa.struct({"start": number, "end": number, "text": text})),
        "path": text,
    }
    with new_file(job) as out, out.open("wb") as stream:
        records = [_encodable(record) for video in _chosen(job) for record in _records(video)]
        parquet.write_table(pa.Table.from_pylist(records, pa.schema(columns)), stream)


def _chosen(job: Job) -> Iterator[Video]:
    """The rows of the hits, in the order of each one's first hit, without their other segments."""
    if job.whole:
        yield from job.videos.values()
        return
    for key, hits in by_video(job.hits).items():
        video, spans = job.videos[key], {(hit.start, hit.end) for hit in hits}
        result = video.result
        places = [n for n, part in enumerate(result.segments) if (part.start, part.end) in spans]
        if len(places) < len(result.segments):
            segments = tuple(result.segments[n] for n in places)
            speech = result.speech and tuple(
                said
                for said in result.speech
                if any(start < said.end and said.start < end for start, end in spans)
            )
            result = replace(
                result, segments=segments, caption=main_caption(segments), speech=speech
            )
        extras = tuple(video.segment_extras[n] for n in places)
        yield replace(video, result=result, segment_extras=extras)


def _jsonl_line(video: Video) -> str:
    row = video.result.to_row()
    segments = zip(row["segments"], video.segment_extras, strict=True)
    row["segments"] = [segment | extra for segment, extra in segments]
    return json_line(row | video.extra)


def _csv_lines(videos: list[Video]) -> Iterator[str]:
    added = (name for v in videos for fields in (v.extra, *v.segment_extras) for name in fields)
    columns = dict.fromkeys((*CSV_COLUMNS, *added))
    yield csv_line(map(as_cell, columns))
    for video in videos:
        for record, own in zip(
            csv_records(video.result), video.segment_extras or [{}], strict=True
        ):
            yield csv_line(map(as_cell, map((video.extra | own | record).get, columns)))


def _records(video: Video) -> Iterator[dict[str, Any]]:
    own = {"path": str(video.path), "warnings": list(video.result.warnings)}
    return (record | own for record in csv_records(video.result))


def _encodable(value: Any) -> Any:
    """Parquet's text is strict UTF-8, which a file's name need not be."""
    if isinstance(value, dict):
        return {key: _encodable(part) for key, part in value.items()}
    if isinstance(value, list):
        return [*map(_encodable, value)]
    return encodable(value) if isinstance(value, str) else value
