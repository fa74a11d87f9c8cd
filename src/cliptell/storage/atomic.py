"""Writes that either happen whole or leave what was there."""

import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cliptell.errors import InputError


@contextmanager
def replacing(path: Path, owner: Path | None = None) -> Iterator[Path]:
    """Yield a scratch path beside `path`; the file or folder made there then takes its place.

    A folder can only replace an absent or empty one. System errors become `InputError`.
    What a kill leaves is a leftover of `owner`, by default `path` itself.
    """
    scratch = path.with_name(f"{_prefix(owner or path)}{uuid.uuid4().hex[:8]}.partial")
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


def remove_leftovers(path: Path) -> None:
    """Delete the scratch files of killed writers of `path`. The caller holds its lock."""
    for scratch in path.parent.glob(f"{_prefix(path)}*.partial"):
        with suppress(OSError):
            scratch.unlink()


def _prefix(path: Path) -> str:
    """Not the name itself, which may be as long as a name can be."""
    return f".{zlib.crc32(os.fsencode(path.name)):08x}-"


def write_text(path: Path, text: str) -> None:
    """Replace `path` with `text` in UTF-8."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")
