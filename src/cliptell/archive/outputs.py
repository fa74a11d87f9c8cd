"""The outputs that cannot be resumed: a stream, and a text or subtitle file written whole."""

import hashlib
import io
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from cliptell.archive.state import Maker, State, refusal
from cliptell.errors import InputError
from cliptell.results import Result
from cliptell.storage.atomic import write_text
from cliptell.storage.writers import header, render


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
    """Replaces only what the same model wrote there and nobody has edited since."""

    def __init__(
        self, path: Path, format: str, named: bool, maker: Maker, timeline: bool, overwrite: bool
    ) -> None:
        self._path = path
        self._format = format
        self._named = named
        self._maker = maker
        self._timeline = timeline
        self._parts: list[str] = []
        self._previous = () if overwrite else self._check()

    def add(self, result: Result) -> None:
        if not result.error:
            self._parts.append(render(result, self._format, named=self._named))

    def save(self) -> None:
        """Write the file, unless every input failed."""
        if not self._parts:
            return
        text = header(self._format) + "".join(self._parts)
        digests = (*self._previous, hashlib.sha256(text.encode()).hexdigest())
        maker = self._maker
        State(maker.name, maker.fingerprint, self._timeline, digests=digests).save(self._path)
        write_text(self._path, text)

    def _check(self) -> tuple[str, ...]:
        try:
            if not self._path.exists() or not self._path.stat().st_size:
                return ()
            if state := State.load(self._path):
                with self._path.open("rb") as stream:
                    digest = hashlib.file_digest(stream, "sha256").hexdigest()
                if digest in state.digests:
                    state.check(self._path, self._maker)
                    return (digest,)
        except OSError as error:
            raise InputError(self._path, f"cannot be read: {error.strerror}") from error
        raise refusal(self._path, "exists, and is not as cliptell left it" if state else "exists")
