"""A caption file beside each video: `a.v2.mp4` gets `a.v2.txt`.

A hidden ledger in each folder lists the sidecars as they were written, so that only one that
nobody has edited is ever replaced.
"""

import hashlib
import logging
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from cliptell.errors import InputError
from cliptell.results import Result
from cliptell.storage.atomic import write_text
from cliptell.storage.safeguards import keep_backup
from cliptell.storage.sniffing import is_results_file
from cliptell.storage.writers import SUBTITLES, encodable, header, one_line, render
from cliptell.video.discover import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_log = logging.getLogger(__name__)

LEDGER = ".cliptell-sidecars"
_LEDGER_VERSION = "cliptell sidecars 1\n"
_LARGEST = 2**26


class Sidecars:
    def __init__(self, format: str, discard_edits: bool) -> None:
        self._format = format if format in SUBTITLES else "txt"
        self._discard_edits = discard_edits
        self._kept: list[Path] = []
        self._owners = cache(_owners)
        self._ledger = cache(_read_ledger)

    def exists(self, file: str) -> bool:
        """Whether `file` has a sidecar. One that is older than its video is reported."""
        path = self._path(file)
        with suppress(OSError):
            status = path.lstat()
            if status.st_size:
                if Path(file).stat().st_mtime > status.st_mtime:
                    self._kept.append(path)
                return True
        return False

    def add(self, file: str, result: Result) -> None:
        """Write the sidecar of a file that has a caption. Raises `InputError`."""
        if not (text := self._text(result)):
            return
        path = self._path(file)
        present = _content(path)
        if present and present != text and _entry(path, present) not in self._ledger(path.parent):
            if not self._discard_edits or is_results_file(path):
                self._kept.append(path)
                return
            keep_backup(path)
        self._record(path, text)
        if present != text:
            write_text(path, text.decode())

    def recognise(self, file: str, result: Result) -> None:
        """Enter in the ledger a sidecar from before there was one, if it is just this result."""
        path = self._path(file)
        if (text := self._text(result)) and _content(path) == text:
            with suppress(InputError):
                self._record(path, text)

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

    def _record(self, path: Path, text: bytes) -> None:
        entries = self._ledger(path.parent)
        if (entry := _entry(path, text)) not in entries:
            try:
                with (path.parent / LEDGER).open("a", encoding="ascii") as ledger:
                    ledger.write(f"{'' if ledger.tell() else _LEDGER_VERSION}{entry}\n")
            except OSError as error:
                raise InputError(path, f"cannot be written: {error.strerror}") from error
            entries.add(entry)

    def _text(self, result: Result) -> bytes:
        if not (line := one_line(result.caption or "")):
            return b""
        if self._format == "txt":
            return (encodable(line) + "\n").encode()
        return (header(self._format) + render(result, self._format)).encode()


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


def _read_ledger(folder: Path) -> set[str]:
    try:
        return set((folder / LEDGER).read_text("ascii", "replace").splitlines())
    except OSError:
        return set()


def _entry(path: Path, text: bytes) -> str:
    return hashlib.blake2b(os.fsencode(path.name) + b"/" + text, digest_size=12).hexdigest()


def _content(path: Path) -> bytes:
    """Empty only where nothing would be lost by writing there."""
    try:
        if not os.path.lexists(path):
            return b""
        if path.is_file() and path.stat().st_size < _LARGEST:
            return path.read_bytes()
    except OSError:
        pass
    return b"unreadable"
