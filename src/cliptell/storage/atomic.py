"""Writes that either happen whole or leave what was there."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cliptell.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`; the file or folder made there then takes its place.

    A folder can only replace an absent or empty one. System errors become `InputError`.
    """
    scratch = path.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        for file in scratch.rglob("*") if scratch.is_dir() else [scratch]:
            if file.is_file():
                with file.open("rb+") as stream:
                    os.fsync(stream.fileno())
        scratch.replace(path)
    except OSError as error:
        raise InputError(path, f"cannot be written: {error.strerror or error}") from error
    finally:
        if os.path.isdir(scratch):  # noqa: PTH112 - unlike Path.is_dir, it never raises
            shutil.rmtree(scratch, ignore_errors=True)
        elif os.path.lexists(scratch):
            scratch.unlink()


def write_text(path: Path, text: str) -> None:
    """Replace `path` with `text` in UTF-8."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")
