"""A caption file beside each video: `a.v2.mp4` gets `a.v2.txt`."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from cliptell.archive.identity import fingerprint_of, sampled
from cliptell.archive.ledger import Ledger
from cliptell.errors import InputError
from cliptell.rows.file import is_results_file
from cliptell.rows.row import Row
from cliptell.storage.safeguards import keep_backup
from cliptell.storage.writers import SUBTITLES, cues, encodable, one_line
from cliptell.video.discover import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_log = logging.getLogger(__name__)


class Sidecars:
    """The ledger has each under its video's fingerprint. `failed` hears what cannot be written."""

    def __init__(self, format: str, discard_edits: bool, failed: Callable[[str], None]) -> None:
        self._format = format if format in SUBTITLES else "txt"
        self._discard_edits, self._failed = discard_edits, failed
        self._kept: list[Path] = []
        self._owners = cache(_owners)
        self._ledger = cache(Ledger)

    def exists(self, file: str) -> bool:
        """Whether `file` has a sidecar, other than one for a video that had its path before."""
        path = self._path(file)
        with suppress(OSError):
            status, video = path.lstat(), Path(file).stat()
            if status.st_size and max(video.st_mtime, video.st_ctime) >= status.st_mtime:
                if key := self._ledger(path.parent).key_of(path.name):
                    return key == fingerprint_of(file)
                if video.st_mtime > status.st_mtime:
                    self._kept.append(path)
            return status.st_size > 0
        return False

    def add(self, file: str, row: Row) -> None:
        """Write the sidecar of a file that has a caption."""
        if not (text := self._text(row)):
            return
        path = self._path(file)
        try:
            ledger = self._ledger(path.parent)
            if not (ledger.is_free(path.name) or _holds(path, "") or _holds(path, text)):
                if not self._discard_edits or is_results_file(path):
                    self._kept.append(path)
                    return
                keep_backup(path)
            ledger.put_text(path.name, text, sampled(row.fingerprint) or fingerprint_of(file))
        except InputError as error:
            self._failed(str(error))

    def recognise(self, file: str, rows: Iterable[Row]) -> None:
        """Enter in the ledger a sidecar from before there was one, if it is just a row's text."""
        path = self._path(file)
        with suppress(InputError):
            if not (ledger := self._ledger(path.parent)).is_free(path.name):
                for row in rows:
                    if _holds(path, self._text(row)):
                        ledger.record(path.name, sampled(row.fingerprint))

    def report(self) -> None:
        if self._kept:
            others = f" and {len(self._kept) - 1} more" if len(self._kept) > 1 else ""
            _log.warning(
                "kept %s%s, edited or out of date; "
                "--overwrite --discard-edits replaces such sidecars and keeps the old ones",
                self._kept[0],
                others,
            )

    def _path(self, file: str) -> Path:
        """Of files that share a stem, all but the first keep their extension: `a.jpg.txt`."""
        path = Path(file)
        owner = self._owners(path.parent).setdefault(path.stem, path.name)
        plain = owner == path.name and path.suffix.lower() != f".{self._format}"
        return path.parent / f"{path.stem if plain else path.name}.{self._format}"

    def _text(self, row: Row) -> str:
        if not (line := one_line(row.summary or "")):
            return ""
        if self._format == "txt":
            return encodable(line) + "\n"
        return cues((caption.segment() for caption in row.captions), self._format)


def _owners(folder: Path) -> dict[str, str]:
    """The file that has first claim on each stem: videos before images, then by name."""
    with suppress(OSError):
        paths = sorted(folder.iterdir(), reverse=True)
        return {
            path.stem: path.name
            for suffixes in (IMAGE_SUFFIXES, VIDEO_SUFFIXES)
            for path in paths
            if path.suffix.lower() in suffixes
        }
    return {}


def _holds(path: Path, text: str) -> bool:
    data = text.encode()
    with suppress(OSError):
        return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data
    return False
