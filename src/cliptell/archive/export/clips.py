"""A clip for each segment: loose, as a Hugging Face video folder, or in WebDataset shards."""

from __future__ import annotations

import hashlib
import io
import json
import os
import re
import tarfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cliptell.archive.export.cutting import cut_clips
from cliptell.archive.export.destination import Folder, already_there, open_folder
from cliptell.archive.export.job import Job
from cliptell.storage.writers import encodable, one_line

if TYPE_CHECKING:
    from cliptell.archive.hits import Hit

SHARD_CLIPS, SHARD_SECONDS = 1000, 1800
"""A shard is closed at either. Half an hour of 720p is about 1 GB."""

_METADATA = "metadata.jsonl"
_SHARD = re.compile(r"shard-\d+\.tar")
# `datasets` takes a file with one of these words in its name for a split, and drops the others.
_SPLIT_WORDS = re.compile("train|val|dev|test")


def write_clips(job: Job) -> None:
    with open_folder(job) as folder, closing(_place_clips(job, folder)) as placed:
        for hit in placed:
            folder.put_text(f"{clip_name(hit)}.txt", _text(hit) + "\n")


def write_videofolder(job: Job) -> None:
    with open_folder(job) as folder:
        if not folder.is_free(_METADATA):
            raise already_there(folder.path / _METADATA)
        placed = {hit.id for hit in _place_clips(job, folder)}
        rows = (
            {"file_name": f"{clip_name(hit)}.mp4"} | _metadata(job, hit)
            for hit in job.hits
            if hit.id in placed
        )
        if placed:
            folder.put_text(_METADATA, "".join(json.dumps(row) + "\n" for row in rows))


def write_webdataset(job: Job) -> None:
    shards = {f"shard-{n:06}.tar": hits for n, hits in enumerate(_shards(job.hits))}
    with open_folder(job) as folder:
        for name in shards:
            if not folder.is_free(name):
                raise already_there(folder.path / name)
        current = set()
        for name, hits in shards.items():
            if folder.has(name, _shard_key(job, hits)):
                _reuse(job, len(hits))
            elif not _write_shard(job, folder, name, hits):
                continue
            current.add(name)
        if current:  # A shard left from a larger export would repeat its samples.
            folder.remove(lambda name: bool(_SHARD.fullmatch(name)) and name not in current)


def clip_name(hit: Hit) -> str:
    """Such as `beach-00h01m12s480-3fa2c1d0`: the same in every export, and safe in any of them."""
    words = re.findall(r"[^\W_]+", encodable(hit.path.stem))
    stem = _SPLIT_WORDS.sub(lambda word: word[0].title(), "-".join(words)[:40]) or "clip"
    which = hashlib.sha256(os.fsencode(hit.path) + f"\0{hit.end:.3f}".encode()).hexdigest()[:8]
    seconds, milliseconds = divmod(round(hit.start * 1000), 1000)
    time = f"{seconds // 3600:02}h{seconds // 60 % 60:02}m{seconds % 60:02}s{milliseconds:03}"
    return f"{stem}-{time}-{which}"


def _place_clips(job: Job, folder: Folder) -> Generator[Hit, None, None]:
    """Cut the clips that `folder` lacks, and yield each hit once its clip is there."""
    missing = []
    for hit in job.hits:
        name = f"{clip_name(hit)}.mp4"
        if folder.has(name, _clip_key(hit)):
            _reuse(job, 1)
            yield hit
        elif folder.is_free(name):
            missing.append(hit)
        else:
            job.kept.append(folder.path / name)
            job.advance(1)
            yield hit
    for hit, clip in _cut(job, folder, missing):
        folder.put(f"{clip_name(hit)}.mp4", _clip_key(hit), clip)
        yield hit


def _cut(job: Job, folder: Folder, hits: list[Hit]) -> Iterator[tuple[Hit, Path]]:
    """Each hit that can be cut, with its clip in the scratch folder."""

    def scratch(hit: Hit) -> Path:
        return folder.scratch / f"{_clip_key(hit)}.mp4"

    missing = []
    for hit in hits:
        if scratch(hit).exists():
            _reuse(job, 1)
            yield hit, scratch(hit)
        else:
            missing.append(hit)
    job.left_out += len(missing)
    for hit, clip in job.read(cut_clips, missing, lambda h: ((h.start, h.end), scratch(h))):
        job.left_out -= 1
        yield hit, clip


def _shards(hits: Iterable[Hit]) -> Iterator[list[Hit]]:
    shard: list[Hit] = []
    seconds = 0.0
    for hit in hits:
        if len(shard) == SHARD_CLIPS or seconds >= SHARD_SECONDS:
            yield shard
            shard, seconds = [], 0.0
        shard.append(hit)
        seconds += hit.end - hit.start
    yield shard


def _write_shard(job: Job, folder: Folder, name: str, hits: list[Hit]) -> bool:
    """False if none of its clips could be cut."""
    clips = {hit.id: clip for hit, clip in _cut(job, folder, hits)}
    if not (hits := [hit for hit in hits if hit.id in clips]):
        return False
    with tarfile.open(folder.scratch / name, "w") as tar:
        for hit in hits:
            texts = {"txt": _text(hit), "json": json.dumps(_metadata(job, hit))}
            member = tarfile.TarInfo(f"{clip_name(hit)}.mp4")
            member.size = clips[hit.id].stat().st_size
            with clips[hit.id].open("rb") as clip:
                tar.addfile(member, clip)
            for suffix, text in texts.items():
                member = tarfile.TarInfo(f"{clip_name(hit)}.{suffix}")
                member.size = len(data := text.encode())
                tar.addfile(member, io.BytesIO(data))
    folder.put(name, _shard_key(job, hits), folder.scratch / name)
    for path in clips.values():
        path.unlink(missing_ok=True)
    return True


def _reuse(job: Job, segments: int) -> None:
    job.reused += segments
    job.advance(segments)


def _text(hit: Hit) -> str:
    return encodable(one_line(hit.caption))


def _metadata(job: Job, hit: Hit) -> dict[str, Any]:
    """The same keys and types for every clip, as loaders infer one schema from the first rows."""
    return {
        "text": encodable(hit.caption),
        "source": encodable(hit.file),
        "start": float(hit.start),
        "end": float(hit.end),
        "confidence": None if hit.confidence is None else float(hit.confidence),
        "corrected": hit.corrected,
        "speech": encodable(job.spoken(hit) or ""),
    }


def _clip_key(hit: Hit) -> str:
    try:
        status = hit.path.stat()
        source = [status.st_size, status.st_mtime_ns]
    except (OSError, ValueError):
        source = []
    return _digest([str(hit.path), source, hit.start, hit.end])


def _shard_key(job: Job, hits: list[Hit]) -> str:
    return _digest([[_clip_key(hit), _metadata(job, hit)] for hit in hits])


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32]
