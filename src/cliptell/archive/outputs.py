"""The outputs that cannot be resumed: a stream, and a text or subtitle file written whole."""

import hashlib
import io
import logging
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from cliptell.archive.plan import Flags
from cliptell.archive.state import Maker, State
from cliptell.errors import InputError, UsageError
from cliptell.results import Result
from cliptell.storage.atomic import write_text
from cliptell.storage.safeguards import keep_backup
from cliptell.storage.sniffing import is_results_file
from cliptell.storage.writers import header, render

_log = logging.getLogger(__name__)


class Stream:
    """Standard output, or a pipe or device at `path`."""

    def __init__(self, path: Path | None, stdout: TextIO, format: str, named: bool) -> None:
        self._path = path
        self._stdout = stdout
        self._format = format
        self._named = named
        self._pending = header(format)
        try:
            self._file = path.open("a", encoding="utf-8") if path else None
        except OSError as error:
            raise self._failure(error) from error
        if not path and isinstance(stdout, io.TextIOWrapper):
            # Plain text is for the user's terminal; the other formats are UTF-8 by definition.
            encoding = None if format == "text" else "utf-8"
            stdout.reconfigure(encoding=encoding, errors="backslashreplace")

    def add(self, result: Result) -> None:
        # On a terminal, a progress bar swaps `sys.stdout` so as to stay below our lines.
        stream = self._file or (sys.stdout if self._stdout.isatty() else self._stdout)
        if text := render(result, self._format, named=self._named):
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

    def close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()

    def _failure(self, error: OSError) -> InputError:
        return InputError(self._path or "standard output", f"cannot be written: {error.strerror}")


class Document:
    """Replaces only what cliptell wrote there and nobody has edited, or else keeps a backup."""

    def __init__(self, path: Path, format: str, named: bool, flags: Flags) -> None:
        self._path = path
        self._format = format
        self._named = named
        self._flags = flags
        self._parts: list[str] = []
        self._check()

    def add(self, result: Result) -> None:
        if not result.error:
            self._parts.append(render(result, self._format, named=self._named))

    def save(self, maker: Maker) -> None:
        """Write the file, unless every input failed."""
        if not self._parts:
            return
        if (previous := self._check()) is None:  # Again, as captioning may have taken hours.
            _log.info("The old %s is kept as %s", self._path, keep_backup(self._path).name)
        text = header(self._format) + "".join(self._parts)
        digests = (*(previous or ()), hashlib.sha256(text.encode()).hexdigest())
        timeline = self._flags.timeline
        State(maker.name, maker.fingerprint, timeline, digests=digests).save(self._path)
        write_text(self._path, text)

    def _check(self) -> tuple[str, ...] | None:
        """The digest of what is there, if anything; None if that is not cliptell's own."""
        try:
            if not self._path.exists() or not self._path.stat().st_size:
                return ()
            with self._path.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256").hexdigest()
        except OSError as error:
            raise InputError(self._path, f"cannot be read: {error.strerror}") from error
        state = State.load(self._path)
        if state and digest in state.digests:
            return (digest,)
        if is_results_file(self._path):
            raise UsageError(f"{self._path}: is a results file; choose another --output")
        flags = "--overwrite --discard-edits" if state else "--overwrite"
        if not (self._flags.discard_edits if state else self._flags.overwrite):
            raise UsageError(
                f"{self._path}: {'has been edited' if state else 'exists'}; choose another "
                f"--output, or replace it with {flags}, which keeps the old file"
            )
        return None
