"""Finding the videos and images under a folder, and keeping count of what is left out."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from enum import Enum
from pathlib import Path

log = logging.getLogger(__name__)


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


VIDEO_SUFFIXES = _suffixes(
    "264 265 360 3g2 3gp 3gpp amv asf avi dav divx dv dvr-ms f4v flv gif h264 h265 hevc insv ivf "
    "m1v m2t m2ts m2v m4v mjpeg mjpg mkv mov mp4 mpe mpeg mpg mts mxf nut ogm ogv qt rm rmvb tod "
    "trp ts vob vro webm wmv wtv y4m"
)
IMAGE_SUFFIXES = _suffixes(
    "apng avif avifs bmp dng exr heic heif hif insp jfif jp2 jpe jpeg jpg mpo png tif tiff webp"
)


class Reason(Enum):
    """Why something was left out, as it ends the phrase "skipped 3 ..."."""

    SYSTEM = "that {is} hidden, or a system's thumbnails, snapshots or deleted files"
    COPY = "that {is} a camera's preview, a backup or an unfinished download"
    UNSUPPORTED = "in a format that cannot be read (export as JPEG or MP4)"
    OTHER = "that {is} neither video nor image"


_LEFT_OUT = {
    **dict.fromkeys(_suffixes("lrf lrv thm bak crdownload download part partial tmp"), Reason.COPY),
    **dict.fromkeys(
        _suffixes("arw braw cr2 cr3 crm gpr jxl nef nrw orf pef psd r3d raf rw2 srw svg"),
        Reason.UNSUPPORTED,
    ),
    # Sound comes in the same containers as video.
    **dict.fromkeys(_suffixes("aac m4a m4b m4p m4r mka weba wma"), Reason.OTHER),
}
# Captions, results and a photo's notes are expected beside media, so they go unmentioned.
_TEXT = _suffixes("aae csv embeddings index json jsonl lock md nfo srt tsv txt vtt xml xmp")
_SYSTEM_NAMES = re.compile(
    r"\..*"
    r"|__macosx|network trash folder|temporary items|backups\.backupdb"  # macOS
    r"|\$recycle\.bin|recycle[dr]|system volume information|found\.\d{3}"  # Windows
    r"|lost\+found|lost\.dir|~snapshot|thmbnl"  # Linux, Android, NetApp, Sony cameras
    r"|@eadir|@tmp|@sharesnap|#recycle|#snapshot|@recycle|@recently-snapshot"  # Synology, QNAP
    r"|@__thumb|@transcode|@gmt-[\d.-]+",
    re.IGNORECASE | re.DOTALL,
)
_VIDEO_START = re.compile(
    rb"....(ftyp(?!M4A|M4B)|moov|mdat)"  # MP4 and QuickTime
    rb"|\x1a\x45\xdf\xa3|RIFF....(AVI |CDXA)|FLV\x01|DHAV|\x30\x26\xb2\x75"  # Matroska ... ASF
    rb"|\0\0\x01[\xba\xb3]|(....)?\x47[\x40-\x5f].{186}((....)?\x47.{187}){4}"  # MPEG
    rb"|\0\0\0\x01([\x27\x47\x67][\x42\x4d\x64]|\x40\x01\x0c)",  # bare H.264 and H.265
    re.DOTALL,
)


class Skipped:
    """How many files and folders were left out for each reason, and the first of each."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[Reason, str]] = Counter()
        self._examples: dict[Reason, str] = {}

    def add(self, path: str, reason: Reason, kind: str = "file") -> None:
        self._counts[reason, kind] += 1
        self._examples.setdefault(reason, path)

    def lines(self) -> list[str]:
        """One for each reason."""
        lines = []
        for reason, example in self._examples.items():
            counts = {kind: n for (why, kind), n in self._counts.items() if why is reason}
            what = " and ".join(f"{n:,} {kind}{'s' * (n > 1)}" for kind, n in counts.items())
            one = sum(counts.values()) == 1
            why = reason.value.format_map({"is": "is" if one else "are"})
            lines.append(f"skipped {what} {why}{':' if one else ', such as'} {example}")
        return lines


def find_videos(folder: Path, skipped: Skipped | None = None) -> Iterator[Path]:
    """The videos and images under `folder`, lazily and sorted by name.

    A file with an unknown extension is found if it begins as a video does. Links are followed,
    but no folder is entered twice. A link to a missing video is listed, so that reading it
    reports the fault.
    """
    skipped = skipped or Skipped()
    visited: set[str] = set()
    pending = [_entries(folder, visited)]
    while pending:
        entry = next(pending[-1], None)
        if entry is None:
            pending.pop()
            continue
        suffix = os.path.splitext(entry.name)[1].lower()  # noqa: PTH122 - far quicker
        system = _SYSTEM_NAMES.fullmatch(entry.name)
        if _is_folder(entry):
            if system:
                skipped.add(entry.path, Reason.SYSTEM, "folder")
            else:
                pending.append(_entries(Path(entry.path), visited))
        elif system:
            if suffix in VIDEO_SUFFIXES or suffix in IMAGE_SUFFIXES:
                skipped.add(entry.path, Reason.SYSTEM)
        elif suffix in _LEFT_OUT:
            skipped.add(entry.path, _LEFT_OUT[suffix])
        elif suffix not in _TEXT and not suffix.startswith(".backup-"):
            if _is_media(entry, suffix):
                yield Path(entry.path)
            else:
                skipped.add(entry.path, Reason.OTHER)


def _entries(folder: Path, visited: set[str]) -> Iterator[os.DirEntry[str]]:
    real = os.path.realpath(folder)
    if real in visited:
        return
    visited.add(real)
    try:
        with os.scandir(folder) as listing:
            entries = list(listing)
    except OSError as error:
        log.warning("%s: folder skipped: %s", folder, error.strerror)
        return
    yield from sorted(entries, key=lambda entry: entry.name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _is_media(entry: os.DirEntry[str], suffix: str) -> bool:
    known = suffix in VIDEO_SUFFIXES or suffix in IMAGE_SUFFIXES
    try:
        if not entry.is_file():
            entry.stat()
            return False  # a pipe, a socket or a device
        if known and suffix not in (".ts", ".mts"):
            return True
        with Path(entry.path).open("rb") as file:
            head = file.read(1024)
    except (FileNotFoundError, PermissionError):
        return known
    except OSError:
        return known and not entry.is_symlink()  # a link that leads back to itself
    if known:  # TypeScript shares two extensions with transport streams, which hold zero bytes
        return not head or b"\0" in head
    return bool(_VIDEO_START.match(head))
