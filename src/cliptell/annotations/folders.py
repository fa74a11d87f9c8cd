"""Folders as annotations: Hugging Face's videofolder, and text files beside the videos."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from cliptell.annotations import cells, sources
from cliptell.annotations.columns import split_named
from cliptell.annotations.entries import Entry
from cliptell.annotations.names import counted
from cliptell.annotations.sources import UnreadableError
from cliptell.errors import InputError
from cliptell.video.discover import find_videos

logger = logging.getLogger(__name__)

_METADATA = ("metadata.jsonl", "metadata.csv", "metadata.jsonl.gz", "metadata.csv.gz")
_NOT_CAPTIONS = ("readme.txt", "license.txt", "notes.txt", "requirements.txt")


def is_metadata(file: Path) -> bool:
    return file.name.lower() in _METADATA


def metadata_files(folder: Path) -> list[Path]:
    """A videofolder's tables: one for each folder that has any."""
    first = {file.parent: file for file in _files(folder) if is_metadata(file)}
    return list(first.values())


def placed(entry: Entry, subfolder: Path) -> Entry:
    """An entry of a table in `subfolder`, named from the top and split by its folder's name."""
    name = (subfolder / entry.name).as_posix()
    return entry._replace(name=name, split=entry.split or _split_of(name))


def sidecar_entries(folder: Path) -> Iterator[Entry]:
    """A caption for each line of `a.txt` or `a.mp4.txt`. The videos may be in another folder."""
    owners: dict[Path, set[Path]] = {}
    for video in find_videos(folder):
        owners.setdefault(video.with_suffix(""), set()).add(video)
        owners[video] = {video}
    texts = [file for file in _files(folder) if file.suffix.lower() == ".txt"]
    owned = [file for file in texts if file.with_suffix("") in owners]
    others = [
        file
        for file in texts
        if file.with_suffix("") not in owners and file.name.lower() not in _NOT_CAPTIONS
    ]
    if owned and others:
        strays = counted([file.relative_to(folder).as_posix() for file in others], "text file")
        logger.warning("%s: skipped %s with no video beside it", folder, strays)
    for file in owned if owners else others:
        videos = owners.get(file.with_suffix(""), set())
        target = next(iter(videos)) if len(videos) == 1 else file.with_suffix("")
        try:
            name = cells.as_name(target.relative_to(folder).as_posix())
            text = sources.decode(sources.read_bytes(file))
            sources.check_rows(text.count("\n"))
            captions = cells.as_captions(text.split("\n"))
        except UnreadableError as error:
            raise InputError(file, str(error)) from None
        yield Entry(file.name, name, captions, _split_of(name))


def _split_of(name: str) -> str | None:
    return next(filter(None, map(split_named, name.split("/")[:-1])), None)


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        paths = (Path(parent, name) for name in sorted(files) if not name.startswith("."))
        yield from filter(Path.is_file, paths)
