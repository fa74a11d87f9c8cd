"""A video is known by its content, so that its row follows it through moves and copies."""

import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_SAMPLES = 5
_SAMPLE_BYTES = 2**16


class Stamp(NamedTuple):
    """What the file system says of a file. While that stays the same, so does the content."""

    size: int
    modified: int
    changed: int
    """Both times are in nanoseconds. Unlike `modified`, this one cannot be copied or set."""


class Sighting(NamedTuple):
    """Where a row's video was last seen, and what it was like."""

    path: str
    """From the results file's folder, so that the two can move together."""
    folder: str
    """Where that folder was, in case the results have moved alone."""
    fingerprint: str
    """Empty for a video that only an earlier cliptell has seen."""
    stamp: Stamp
    settings: str = ""
    """The fingerprint of the model and options that captioned it, where that is known."""


def stamp_of(path: str) -> Stamp | None:
    """None unless there is a regular file."""
    try:
        status = os.stat(path)  # noqa: PTH116 - far quicker, over a whole archive
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def fingerprint_of(path: str) -> str:
    """A hash of the size and of 320 KiB from across the file; "" if it cannot be read."""
    try:
        with open(path, "rb", buffering=0) as stream:  # noqa: PTH123 - as above
            size = os.fstat(stream.fileno()).st_size
            digest = hashlib.blake2b(b"%d " % size, digest_size=10)
            if size <= _SAMPLES * _SAMPLE_BYTES:
                digest.update(stream.read())
            else:
                for sample in range(_SAMPLES):
                    stream.seek((size - _SAMPLE_BYTES) * sample // (_SAMPLES - 1))
                    digest.update(stream.read(_SAMPLE_BYTES))
    except OSError:
        return ""
    return f"v{digest.hexdigest()}"  # The letter keeps a spreadsheet from reading a number.


def content_at(path: str, seen: Sighting | None = None) -> str:
    """The fingerprint of the file at `path`, which is not read if it is as it was `seen`."""
    if not (stamp := stamp_of(path)):
        return ""
    if seen and seen.fingerprint and seen.stamp == stamp:
        return seen.fingerprint
    return fingerprint_of(path)


def relative(path: str, folder: str) -> str:
    """The absolute `path` as a `Sighting` keeps it."""
    if path.startswith(folder + os.sep):
        return path[len(folder) + 1 :]
    try:
        return os.path.relpath(path, folder)
    except ValueError:  # On another Windows drive.
        return path


def joined(folder: str, path: str) -> str:
    if os.sep == "/" and not path.startswith("/"):  # Far quicker than `join`.
        return os.path.normpath(f"{folder.rstrip('/')}/{path}")
    return os.path.normpath(os.path.join(folder, path))  # noqa: PTH118 - as above


def locate(file: str, seen: Sighting | None, folder: str) -> str:
    """The absolute path of a row's video: the first likely one that exists, or the likeliest."""
    likely = _likely_places(file, seen, folder)
    first = next(likely)
    return first if os.path.lexists(first) else next(filter(os.path.lexists, likely), first)


def _likely_places(file: str, seen: Sighting | None, folder: str) -> Iterator[str]:
    """A row names its file from the folder where `caption` ran, which only the index records."""
    if seen:
        yield joined(folder, seen.path)
        yield joined(seen.folder, seen.path)
    yield joined(folder, file)
    if not seen:
        for base in (Path.cwd(), *Path(folder).parents[:2]):
            yield joined(str(base), file)
