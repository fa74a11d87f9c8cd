"""The results again: as JSONL or CSV, which open as an archive, or as a Parquet table."""

from collections.abc import Iterator
from typing import Any

from cliptell.archive.export.destination import new_file
from cliptell.archive.export.job import Job, Video
from cliptell.results import SPEECH, spans_by_segment
from cliptell.rows import file
from cliptell.rows.row import PICTURE, TRACK, Row
from cliptell.storage.writers import encodable
from cliptell.tracks import TRACKS


def write_rows(job: Job) -> None:
    with new_file(job) as out, file.without_garbage_collection():
        file.write_rows((row for _, row in _chosen(job)), out, job.format)


def write_parquet(job: Job) -> None:
    """A record for each segment, as in CSV."""
    import pyarrow as pa
    from pyarrow import parquet

    text, number = pa.string(), pa.float64()
    spans = pa.list_(pa.struct({"start": number, "end": number, "text": text}))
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
        **{_column(name): spans for name in TRACKS},
        "path": text,
        "corrected": pa.bool_(),
    }
    with new_file(job) as out, out.open("wb") as stream:
        records = [record for video, row in _chosen(job) for record in _records(video, row)]
        parquet.write_table(pa.Table.from_pylist(records, pa.schema(columns)), stream)


def _chosen(job: Job) -> Iterator[tuple[Video, Row]]:
    """The rows of the hits, in the order of each one's first hit, without their other segments."""
    groups, folder = job.groups, job.out.parent.resolve()
    videos = (job.video(hits[0]) for hits in groups.values()) if groups else job.archive.videos()
    for video in videos:
        row = video.portable(folder)
        if groups:
            spans = {(hit.start, hit.end) for hit in groups[video.id]}
            row = row.only(own for own in row.captions if (own.start, own.end) in spans)
        else:
            job.total += sum(bool(caption.text) for caption in row.captions)
        if job.options.prefix and row.captions:
            prefixed = job.options.caption
            row = row.with_captions(own._replace(text=prefixed(own.text)) for own in row.captions)
        yield video, row


def _records(video: Video, row: Row) -> Iterator[dict[str, Any]]:
    """Parquet's text is strict UTF-8, which a file's name need not be."""
    common: dict[str, Any] = {
        "file": encodable(row.file),
        "path": encodable(str(video.path)),
        "duration": row.duration,
        "model": encodable(row.model),
        "warnings": [*map(encodable, row.warnings)],
        "error": row.error and encodable(row.error),
        **dict(zip(PICTURE, row.picture, strict=True)),
    }
    if not row.captions:
        yield common
    tracks = {name: spans_by_segment(name, own, row.captions) for name, own in row.tracks.items()}
    for place, caption in enumerate(row.captions):
        record = common | {
            "start": caption.start,
            "end": caption.end,
            "caption": encodable(caption.text),
            "confidence": caption.confidence,
            "corrected": bool(caption.corrected),
        }
        for name, groups in tracks.items():
            record[_column(name)] = [(s.start, s.end, encodable(s.text)) for s in groups[place]]
        yield record


def _column(track: str) -> str:
    return track if track == SPEECH else TRACK + track
