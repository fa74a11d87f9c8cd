"""A caption file beside each video: `a.v2.mp4` gets `a.v2.txt`. One that exists is its owner's."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cliptell.archive.inputs import absolute
from cliptell.errors import InputError
from cliptell.results import Result
from cliptell.storage.atomic import write_text
from cliptell.storage.writers import SUBTITLES, encodable, header, one_line, render
from cliptell.video.discover import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_log = logging.getLogger(__name__)


class Sidecars:
    def __init__(self, files: Iterable[str], format: str, overwrite: bool) -> None:
        """`files` are those of all shards, so that every shard settles a clash the same way."""
        self._format = format if format in SUBTITLES else "txt"
        self._overwrite = overwrite
        self._kept: list[Path] = []
        self._owners: dict[str, str] = {}
        for file in sorted(files, key=_precedence):
            self._owners.setdefault(self._path(absolute(file)), file)

    def spare(self, file: str) -> bool:
        """Whether `file` has a sidecar that will be left as it is."""
        path = Path(self._path(file))
        if self._overwrite or path == Path(file) or self._rival(file) or not _has_content(path):
            return False
        with suppress(OSError):
            if Path(file).stat().st_mtime > path.stat().st_mtime:
                self._kept.append(path)
        return True

    def add(self, file: str, result: Result) -> None:
        """Write the sidecar of a file that has a caption. Raises `InputError`."""
        if not (text := self._text(result)):
            return
        path = Path(self._path(file))
        if path == Path(file):
            raise InputError(file, "gets no sidecar, as it has that name itself; rename it")
        if rival := self._rival(file):
            raise InputError(file, f"gets no sidecar, as {rival} has {path.name}; rename one")
        if self._overwrite or not _has_content(path):
            write_text(path, text)
        elif not _holds(path, text):
            self._kept.append(path)

    def retire(self, file: str, result: Result) -> None:
        """Remove the sidecar of an outdated result, if it is still just as it was written."""
        path = Path(self._path(file))
        if not self._rival(file) and _holds(path, self._text(result)):
            with suppress(OSError):
                path.unlink()

    def report(self) -> None:
        if self._kept:
            others = f" and {len(self._kept) - 1} more" if len(self._kept) > 1 else ""
            _log.warning(
                "kept %s%s, edited or out of date; --overwrite replaces sidecars",
                self._kept[0],
                others,
            )

    def _path(self, file: str) -> str:
        return f"{os.path.splitext(file)[0]}.{self._format}"  # noqa: PTH122 - never raises

    def _rival(self, file: str) -> str | None:
        owner = self._owners[self._path(absolute(file))]
        return None if absolute(owner) == absolute(file) else owner

    def _text(self, result: Result) -> str:
        if not (line := one_line(result.caption or "")):
            return ""
        if self._format == "txt":
            return encodable(line) + "\n"
        return header(self._format) + render(result, self._format)


def _precedence(file: str) -> tuple[bool, bool]:
    """Videos, then images, then whatever else a shell's `*` has named, such as old sidecars."""
    suffix = Path(file).suffix.lower()
    return suffix not in VIDEO_SUFFIXES, suffix not in IMAGE_SUFFIXES


def _has_content(path: Path) -> bool:
    try:
        return path.lstat().st_size > 0
    except OSError:
        return False


def _holds(path: Path, text: str) -> bool:
    data = text.encode()
    try:
        return bool(data) and path.stat().st_size == len(data) and path.read_bytes() == data
    except OSError:
        return False
