"""From what the user typed to a list of files."""

import codecs
import glob
import hashlib
import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from cliptell.archive.identity import joined
from cliptell.errors import InputError, UsageError
from cliptell.video.discover import IMAGE_SUFFIXES, VIDEO_SUFFIXES, Skipped, find_videos

_log = logging.getLogger(__name__)
_NOT_IN_A_LIST = re.compile(r"[\x01-\x08\x0e-\x1a]|\x00\x00|[^\x00\n]{4097}")


def find_inputs(paths: Iterable[str], *, may_be_empty: bool = False) -> list[str]:
    """Expand folders and patterns, keeping the order and naming each file once.

    A path that is given outright is kept whatever it is, so that it gets a row or an error.
    """
    files: dict[str, str] = {}
    barren, skipped, here = [], Skipped(), str(Path.cwd())
    for path in paths:
        found = False
        for file in _expand(path, skipped):
            # Links are not followed: each has a name and a row of its own.
            files.setdefault(joined(here, file), file)
            found = True
        if not found:
            barren.append(InputError(path, "no videos or images were found there"))
    for line in skipped.lines():
        _log.info("%s", line)
    if barren and not files and not may_be_empty:
        raise barren[0]
    for error in barren:
        _log.warning("%s", error)
    return list(files.values())


def read_list(stream: BinaryIO) -> list[str]:
    """Paths, one a line or separated by NUL as `find -print0` does it."""
    start = stream.read(8192)
    utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))

    def decode(data: bytes) -> str:
        if utf16:  # What Windows PowerShell writes.
            return data.decode("utf-16", "replace")
        return os.fsdecode(data.removeprefix(codecs.BOM_UTF8))

    if _NOT_IN_A_LIST.search(decode(start)):
        raise UsageError("standard input must be a list of paths, not the video itself")
    text = decode(start + stream.read())
    paths = text.split("\0") if "\0" in text else re.split(r"\r?\n", text)
    if not (paths := [path for path in paths if path.strip()]):
        raise InputError("standard input", "lists no paths")
    return paths


def is_media(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in VIDEO_SUFFIXES or suffix in IMAGE_SUFFIXES


def _expand(path: str, skipped: Skipped) -> Iterator[str]:
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        yield from map(str, find_videos(Path(path), skipped))
    elif os.path.lexists(path) or not re.search(r"[*?]|\[.+\]", path):
        yield path
    elif matches := list(_matches(path, skipped)):
        yield from matches
    elif not re.search(r"[*?]", path):
        yield path  # More likely a missing "talk [2019].mp4" than a pattern.


def _matches(pattern: str, skipped: Skipped) -> Iterator[str]:
    # `**` is answered by our own walk, because glob's follows symlink loops.
    top, deep, rest = pattern.partition("**")
    if not deep:
        for match in sorted(glob.glob(pattern)):  # noqa: PTH207
            if Path(match).is_dir():
                yield from map(str, find_videos(Path(match), skipped))
            elif is_media(Path(match)) and not Path(match).name.startswith("._"):
                yield match
        return
    tail = rest.lstrip("/") if rest.startswith("/") else f"*{rest}"
    for folder in map(Path, sorted(glob.glob(top or "."))):  # noqa: PTH207
        if folder.is_dir():
            yield from (str(file) for file in find_videos(folder) if file.match(tail or "*"))


@dataclass(frozen=True)
class Shard:
    """One of `count` parts. A file's part depends on its path alone, so adding files moves none."""

    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> Self:
        """Part N is part 0, so that job arrays may count from either 0 or 1."""
        match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text.strip())
        if not match or not (0 <= int(match[1]) <= int(match[2]) > 0):
            raise UsageError(f"--shard takes I/N with I at most N, such as 3/8, not {text!r}")
        return cls(int(match[1]) % int(match[2]), int(match[2]))

    def holds(self, file: str) -> bool:
        if self.count == 1:
            return True
        digest = hashlib.blake2b(os.fsencode(Path(file).as_posix()), digest_size=8).digest()
        return int.from_bytes(digest) % self.count == self.index
