"""A clip for each segment: loose, as a Hugging Face video folder, or in WebDataset shards."""

import hashlib
import io
import json
import os
import re
import shutil
import tarfile
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cliptell.archive.export.cutting import Cut, cut_clips
from cliptell.archive.export.destination import Folder, open_folder
from cliptell.archive.export.filters import columns
from cliptell.archive.export.job import Job, digest, key_by_path
from cliptell.archive.hits import Hit
from cliptell.errors import InputError
from cliptell.storage.atomic import replacing
from cliptell.storage.writers import encodable, one_line, timestamp
from cliptell.tracks import TRACKS

SHARD_CLIPS, SHARD_SECONDS = 1000, 1800
"""A shard is closed at either. Half an hour of 720p is about 1 GB."""

_METADATA = "metadata.jsonl"
_SHARD = re.compile(r"shard-\d+\.tar")
# `datasets` takes a file with one of these words in its name for a split, and drops the others.
_SPLIT_WORDS = re.compile("train|val|dev|test")


@dataclass(frozen=True, eq=False)
class _Clip:
    hit: Hit
    name: str
    """Without its extension."""
    key: str
    """Stands for its content."""

    @property
    def file(self) -> str:
        return f"{self.name}.mp4"


def write_clips(job: Job) -> None:
    with open_folder(job) as folder:
        clips = _name_clips(job, folder, {})
        with closing(_place(job, folder, clips, damaged_too=True)) as placed:
            for clip in placed:
                folder.offer_text(f"{clip.name}.txt", _text(clip) + "\n")


def write_videofolder(job: Job) -> None:
    with open_folder(job) as folder:
        folder.require(_METADATA)
        clips = _name_clips(job, folder, {})
        metadata = _metadata(job, clips)
        if placed := set(_place(job, folder, clips)):
            rows = ({"file_name": clip.file} | metadata[clip] for clip in clips if clip in placed)
            folder.offer_text(_METADATA, "".join(json.dumps(row) + "\n" for row in rows))


def write_webdataset(job: Job) -> None:
    with open_folder(job) as folder:
        # A clip in an earlier shard is not cut again: its disk may be unplugged.
        earlier = [
            name for name in folder.names() if _SHARD.fullmatch(name) and folder.key_of(name)
        ]
        packed = {file: shard for shard in earlier for file in _members(job.out / shard)}
        waiting = _name_clips(job, folder, packed)
        shards = {f"shard-{n:06}.tar": clips for n, clips in enumerate(_shards(waiting))}
        for name in shards:
            folder.require(name)
        metadata, written = _metadata(job, waiting), set()
        for name, clips in shards.items():
            waiting = waiting[len(clips) :]
            samples = {clip: metadata[clip] for clip in clips}
            if folder.key_of(name) == _shard_key(samples):
                _reuse(job, len(clips))
                written.add(name)
                continue
            _unpack(folder, packed, [*clips, *(c for c in waiting if packed.get(c.file) == name)])
            if ready := {c for c, file in _cut(job, folder, clips) if file == _scratch(folder, c)}:
                _write_shard(folder, name, {c: row for c, row in samples.items() if c in ready})
                written.add(name)
            job.left_out += len(clips) - len(ready)
        if written:  # A shard left from a larger export would repeat its samples.
            for name in set(earlier) - written:
                (job.out / name).unlink()


def _name_clips(job: Job, folder: Folder, packed: dict[str, str]) -> list[_Clip]:
    """A clip is known by its video's identity, or by its path where a row or a folder is older."""
    rows_at = Counter(hits[0].path for hits in job.groups.values())
    uses: Counter[str] = Counter()
    clips = []
    for hit in job.hits:
        name, key = _clip_name(hit, os.fsencode(hit.path)), key_by_path(hit)
        stored, identity = folder.key_of(f"{name}.mp4"), job.video(hit).row.identity
        unplugged = rows_at[hit.path] == 1 and not os.path.lexists(hit.path)
        if unplugged and (stored or f"{name}.mp4" in packed):
            key = stored or key
        elif identity and not (stored == key and job.archive.media(hit.id)):
            name, key = _clip_name(hit, identity.encode()), job.key(hit)
        elif f"{name}.mp4" in packed:  # Nothing says that it is of the video that is there now.
            del packed[f"{name}.mp4"]
        uses[name] += 1  # Copies of a video may have one name too.
        clips.append(_Clip(hit, name if uses[name] == 1 else f"{name}-{uses[name]}", key))
    return clips


def _clip_name(hit: Hit, video: bytes) -> str:
    """Such as `beach-00h01m12s480-3fa2c1d0`: the same in every export, and safe in any of them."""
    words = re.findall(r"[^\W_]+", encodable(hit.path.stem))
    stem = _SPLIT_WORDS.sub(lambda word: word[0].title(), "-".join(words)[:40]) or "clip"
    which = hashlib.sha256(video + f"\0{hit.end:.3f}".encode()).hexdigest()[:8]
    seconds, milliseconds = divmod(round(hit.start * 1000), 1000)
    time = f"{seconds // 3600:02}h{seconds // 60 % 60:02}m{seconds % 60:02}s{milliseconds:03}"
    return f"{stem}-{time}-{which}"


def _place(
    job: Job, folder: Folder, clips: list[_Clip], damaged_too: bool = False
) -> Generator[_Clip, None, None]:
    """Cut the clips that `folder` lacks, and yield each once it is there."""
    missing = []
    for clip in clips:
        if folder.key_of(clip.file) == clip.key:
            _reuse(job, 1)
            yield clip
        elif folder.may_write(clip.file):
            missing.append(clip)
        else:
            job.kept.append(job.out / clip.file)
            job.advance(1)
            yield clip
    job.left_out += len(missing)
    for clip, file in _cut(job, folder, missing):
        if (whole := file == _scratch(folder, clip)) or damaged_too:
            job.left_out -= 1
            folder.put(clip.file, file, clip.key if whole else "damaged")
            yield clip


def _cut(job: Job, folder: Folder, clips: list[_Clip]) -> Iterator[tuple[_Clip, Path]]:
    """Each clip that can be cut, with its file. That is its `_scratch` unless it is damaged."""
    missing = {}
    for clip in clips:
        if _scratch(folder, clip).exists():
            _reuse(job, 1)
            yield clip, _scratch(folder, clip)
        else:
            missing[clip.hit.id] = clip

    def request(hit: Hit) -> Cut:
        out = _scratch(folder, missing[hit.id])
        return Cut((hit.start, hit.end), out, job.tracks(hit).get("recorded"))

    for hit, file in job.read(cut_clips, [clip.hit for clip in missing.values()], request):
        if file != _scratch(folder, missing[hit.id]):
            times = " to ".join(timestamp(time) for time in (hit.start, hit.end))
            job.fail(InputError(hit.path, f"is damaged in the segment from {times}"))
        yield missing[hit.id], file


def _scratch(folder: Folder, clip: _Clip) -> Path:
    return folder.scratch / f"{clip.name}-{clip.key}.mp4"


def _shards(clips: Iterable[_Clip]) -> Iterator[list[_Clip]]:
    shard: list[_Clip] = []
    seconds = 0.0
    for clip in clips:
        if len(shard) == SHARD_CLIPS or seconds >= SHARD_SECONDS:
            yield shard
            shard, seconds = [], 0.0
        shard.append(clip)
        seconds += clip.hit.end - clip.hit.start
    yield shard


def _members(shard: Path) -> list[str]:
    with tarfile.open(shard) as tar:
        return tar.getnames()


def _unpack(folder: Folder, packed: dict[str, str], clips: list[_Clip]) -> None:
    """Copy to the scratch folder those of `clips` that earlier shards hold."""
    for shard in {packed[clip.file] for clip in clips if clip.file in packed}:
        with tarfile.open(folder.folder / shard) as tar:
            for clip in clips:
                if packed.get(clip.file) == shard and (member := tar.extractfile(clip.file)):
                    with replacing(_scratch(folder, clip)) as out, out.open("wb") as copy:
                        shutil.copyfileobj(member, copy)
                    del packed[clip.file]


def _write_shard(folder: Folder, name: str, samples: dict[_Clip, dict[str, Any]]) -> None:
    with tarfile.open(folder.scratch / name, "w") as tar:
        for clip, metadata in samples.items():
            member = tarfile.TarInfo(clip.file)
            member.size = _scratch(folder, clip).stat().st_size
            with _scratch(folder, clip).open("rb") as stream:
                tar.addfile(member, stream)
            for suffix, text in {"txt": _text(clip), "json": json.dumps(metadata)}.items():
                member = tarfile.TarInfo(f"{clip.name}.{suffix}")
                member.size = len(data := text.encode())
                tar.addfile(member, io.BytesIO(data))
    folder.put(name, folder.scratch / name, _shard_key(samples))
    for clip in samples:
        _scratch(folder, clip).unlink()


def _reuse(job: Job, segments: int) -> None:
    job.reused += segments
    job.advance(segments)


def _text(clip: _Clip) -> str:
    return encodable(one_line(clip.hit.caption))


def _metadata(job: Job, clips: list[_Clip]) -> dict[_Clip, dict[str, Any]]:
    """The same keys and types for every clip, as loaders infer one schema from the first rows."""
    measured = columns(job, {clip.hit.id: clip.file for clip in clips})
    job.begin(len(clips))

    def row(hit: Hit) -> dict[str, Any]:
        tracks = job.tracks(hit)
        return {
            "text": encodable(hit.caption),
            "source": encodable(str(job.names[hit.path])),
            "start": float(hit.start),
            "end": float(hit.end),
            "confidence": None if hit.confidence is None else float(hit.confidence),
            "corrected": hit.corrected,
            **{name: encodable(tracks.get(name, "")) for name in TRACKS},
            **measured[hit.id],
        }

    return {clip: row(clip.hit) for clip in clips}


def _shard_key(samples: dict[_Clip, dict[str, Any]]) -> str:
    return digest([[clip.name, clip.key, metadata] for clip, metadata in samples.items()])
