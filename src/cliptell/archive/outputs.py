"""The outputs other than an archive: a stream, a text or subtitle file, and sidecars."""

import io
import logging
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TextIO

from cliptell.archive.identity import fingerprint_of, sampled
from cliptell.archive.ledger import Ledger, has_text
from cliptell.archive.options import RunOptions
from cliptell.errors import InputError, UsageError
from cliptell.results import SPEECH, Result, Timed
from cliptell.rows.file import is_results_file
from cliptell.rows.layouts import RESULT_COLUMNS, flatten
from cliptell.rows.row import TRACK, Row
from cliptell.storage.safeguards import keep_backup
from cliptell.storage.writers import (
    SUBTITLES,
    as_cell,
    csv_line,
    cues,
    encodable,
    json_line,
    one_line,
    shown,
    timestamp,
)
from cliptell.tracks import TRACKS
from cliptell.video.discover import IMAGE_SUFFIXES, VIDEO_SUFFIXES

_log = logging.getLogger(__name__)


class Renderer:
    """Results as text in one format. Only JSONL and CSV have a place for a failure.

    Plain text shows the `tracks` that were asked for, and the files' names if `named`.
    """

    def __init__(self, format: str, named: bool = False, tracks: Iterable[str] = ()) -> None:
        self.format, self._named, self._tracks = format, named, list(tracks)
        names = (t.name for t in TRACKS.values() if not t.flag or t.name in self._tracks)
        self._columns = [*RESULT_COLUMNS, *(TRACK + name for name in names if name != SPEECH)]
        self.header = csv_line(self._columns) + "\n" if format == "csv" else ""

    def __call__(self, result: Result) -> str:
        if self.format == "jsonl":
            return json_line(result.to_row()) + "\n"
        if self.format == "csv":
            records = flatten(Row(result.to_row()))
            cells = (map(as_cell, map(values.get, self._columns)) for values in records)
            return "".join(csv_line(own) + "\n" for own in cells)
        if result.error:
            return ""
        if self.format in SUBTITLES:
            return cues(result.segments, self.format)
        name, timed = f"{shown(result.file)}: " * self._named, len(result.segments) > 1
        lines = [_times(segment) * timed + segment.text for segment in result.segments]
        for track in self._tracks:
            spans = result.all_tracks.get(track, ())
            lines += (f"{_times(span)}{TRACKS[track].label}: {span.text}" for span in spans)
        return encodable("".join(f"{name}{one_line(line)}\n" for line in lines))


def _times(span: Timed) -> str:
    return f"[{timestamp(span.start)} --> {timestamp(span.end)}] "


class Stream:
    """Standard output, or a pipe or device at `path`."""

    def __init__(self, path: Path | None, stdout: TextIO, render: Renderer) -> None:
        self._path, self._stdout, self._render = path, stdout, render
        self._pending = render.header
        try:
            self._file = path.open("a", encoding="utf-8") if path else None
        except OSError as error:
            raise self._failure(error) from error
        if not path and isinstance(stdout, io.TextIOWrapper):
            # Plain text is for the user's terminal; the other formats are UTF-8 by definition.
            encoding = None if render.format == "text" else "utf-8"
            stdout.reconfigure(encoding=encoding, errors="backslashreplace")

    def add(self, result: Result) -> None:
        # On a terminal, a progress bar swaps `sys.stdout` so as to stay below our lines.
        stream = self._file or (sys.stdout if self._stdout.isatty() else self._stdout)
        if text := self._render(result):
            text, self._pending = self._pending + text, ""
            try:
                stream.write(text)
                stream.flush()
            except BrokenPipeError:
                raise
            except OSError as error:
                # Otherwise Python would fail again when it flushes at exit.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
                raise self._failure(error) from error

    def finish(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()

    def _failure(self, error: OSError) -> InputError:
        return InputError(self._path or "standard output", f"cannot be written: {error.strerror}")


class Document:
    """Replaces only what cliptell wrote there and nobody has edited, or else keeps a backup."""

    def __init__(self, path: Path, render: Renderer, run: RunOptions) -> None:
        self._path, self._render, self._run = path, render, run
        self._text = ""
        self._needs_backup(Ledger(path.parent))

    def add(self, result: Result) -> None:
        self._text += self._render(result)

    def finish(self) -> None:
        """Write the file, unless every input failed."""
        if self._text:
            if self._needs_backup(ledger := Ledger(self._path.parent)):  # Hours may have passed.
                _log.info("The old %s is kept as %s", self._path, keep_backup(self._path).name)
            ledger.put_text(self._path.name, self._text)

    def _needs_backup(self, ledger: Ledger) -> bool:
        """Raises unless the file may be replaced."""
        path = self._path
        if ledger.is_free(path.name) or not path.stat().st_size:
            return False
        if is_results_file(path):
            raise UsageError(f"{path}: is a results file; choose another --output")
        edited = path.name in ledger.names()
        flags = "--overwrite --discard-edits" if edited else "--overwrite"
        if not (self._run.discard_edits if edited else self._run.overwrite):
            raise UsageError(
                f"{path}: {'has been edited' if edited else 'exists'}; choose another --output, or "
                f"replace it with {flags}, which keeps the old file"
            )
        return True


class Sidecars:
    """A caption file beside each video: `a.v2.mp4` gets `a.v2.txt`.

    The ledger has each under its video's fingerprint. `failed` hears what cannot be written.
    """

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
            if not (ledger.is_free(path.name) or has_text(path, "") or has_text(path, text)):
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
                    if has_text(path, self._text(row)):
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
