"""Finding the videos and images under a folder."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

log = logging.getLogger(__name__)

# fmt: off
VIDEO_SUFFIXES = frozenset({
    ".264", ".265", ".3g2", ".3gp", ".asf", ".avi", ".divx", ".dv", ".f4v", ".flv", ".gif",
    ".h264", ".h265", ".hevc", ".ivf", ".m2t", ".m2ts", ".m2v", ".m4v", ".mjpeg", ".mjpg", ".mkv",
    ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".qt", ".rm", ".rmvb", ".ts", ".vob",
    ".webm", ".wmv", ".y4m",
})
IMAGE_SUFFIXES = frozenset({
    ".apng", ".avif", ".bmp", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp",
})
# fmt: on

# Archivers, Windows and NAS boxes fill these with thumbnails and deleted files.
_CLUTTER = frozenset(
    {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir", "#recycle", "lost+found"}
)


def find_videos(folder: Path) -> Iterator[Path]:
    """The videos and images under `folder`, by extension, lazily and sorted by name.

    Hidden entries and system clutter are passed over. Links are followed, but no folder is
    entered twice. A link to a missing video is listed, so that reading it reports the fault.
    """
    visited: set[str] = set()
    pending = [_entries(folder, visited)]
    while pending:
        entry = next(pending[-1], None)
        if entry is None:
            pending.pop()
        elif _is_folder(entry):
            pending.append(_entries(Path(entry.path), visited))
        elif _is_media(entry):
            yield Path(entry.path)


def _entries(folder: Path, visited: set[str]) -> Iterator[os.DirEntry[str]]:
    real = os.path.realpath(folder)
    if real in visited:
        return
    visited.add(real)
    try:
        with os.scandir(folder) as listing:
            entries = [e for e in listing if not e.name.startswith(".") and e.name not in _CLUTTER]
    except OSError as error:
        log.warning("%s: folder skipped: %s", folder, error.strerror)
        return
    yield from sorted(entries, key=lambda entry: entry.name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _is_media(entry: os.DirEntry[str]) -> bool:
    path = Path(entry.path)
    suffix = path.suffix.lower()
    if suffix not in VIDEO_SUFFIXES and suffix not in IMAGE_SUFFIXES:
        return False
    try:
        if not entry.is_file():
            path.stat()
            return False  # a pipe, a socket or a device
        return suffix not in (".ts", ".mts") or not _is_typescript(path)
    except (FileNotFoundError, PermissionError):
        return True
    except OSError:
        return not entry.is_symlink()  # a link that leads back to itself


def _is_typescript(path: Path) -> bool:
    """TypeScript shares two extensions with transport streams, which always hold zero bytes."""
    with path.open("rb") as file:
        head = file.read(1024)
    return bool(head) and b"\0" not in head
