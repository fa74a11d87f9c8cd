"""Folders that are made once, appear whole or not at all, and are checked on every use."""

import hashlib
import json
import logging
import os
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

import platformdirs

from cliptell.errors import InputError
from cliptell.storage.atomic import replacing

logger = logging.getLogger(__name__)

# Part of every key, so that versions of cliptell can share a cache without reading each other's.
_FORMAT = 1
_CHECKSUMS = "checksums.json"


def cache_dir() -> Path:
    """Where cliptell keeps what it can make again. `CLIPTELL_CACHE` overrides it."""
    chosen = os.environ.get("CLIPTELL_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("cliptell")


def cached(kind: str, key: object, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills, which it does only if there is no sound one for `key`.

    `key` is JSON that covers all that the contents depend on. Of several processes that ask at
    once, one builds and the rest wait. A sound entry needs no lock, so it may be read-only.
    """
    digest = hashlib.sha256(json.dumps([_FORMAT, key], sort_keys=True).encode()).hexdigest()
    entry = cache_dir() / kind / digest[:20] / "files"
    if _is_sound(entry):
        return entry

    from filelock import FileLock

    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.parent.with_suffix(".lock")):
            if not _is_sound(entry):
                _rebuild(entry, build)
    except OSError as error:
        cause = f"{error.strerror or error}; CLIPTELL_CACHE can name another folder"
        raise InputError(cache_dir(), f"the cache cannot be written: {cause}") from error
    return entry


def _rebuild(entry: Path, build: Callable[[Path], None]) -> None:
    if entry.exists():
        logger.warning("%s is damaged, so it is being made again", entry)
    shutil.rmtree(entry.parent)  # with whatever a killed build left
    with replacing(entry) as scratch:
        scratch.mkdir()
        build(scratch)
        (scratch / _CHECKSUMS).write_text(json.dumps(_checksums(scratch)), encoding="utf-8")


def _is_sound(entry: Path) -> bool:
    try:
        return json.loads((entry / _CHECKSUMS).read_bytes()) == _checksums(entry)
    except (OSError, ValueError):
        return False


def _checksums(folder: Path) -> dict[str, int]:
    checksums = {}
    for file in folder.iterdir():
        if file.name != _CHECKSUMS and not file.name.startswith("."):
            checksum = 0
            with file.open("rb") as stream:
                while chunk := stream.read(1 << 18):
                    checksum = zlib.crc32(chunk, checksum)
            checksums[file.name] = checksum
    return checksums
