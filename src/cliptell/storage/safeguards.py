"""Locks, backups and change detection, for files that people and other runs also write."""

import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from cliptell.errors import InputError, UsageError
from cliptell.storage.atomic import replacing

Version = tuple[int, int, int, int] | None


def version_of(path: Path) -> Version:
    """Changes whenever the file does; None if there is none."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise InputError(path, f"cannot be read: {error.strerror}") from error
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def keep_backup(path: Path) -> Path:
    """Copy a file to the first free name of `NAME.backup-1`, `NAME.backup-2` and so on."""
    names = (path.with_name(f"{path.name}.backup-{number}") for number in count(1))
    backup = next(name for name in names if not os.path.lexists(name))
    with replacing(backup, owner=path) as scratch:
        shutil.copyfile(path, scratch)
        with suppress(OSError):  # Some mounts have no modes or times to set.
            shutil.copystat(path, scratch)
            scratch.chmod(scratch.stat().st_mode | 0o200)
    return backup


def has_locks(folder: Path) -> bool:
    """False on a mount that has none, such as NFS without its lock service."""
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)
    return True


@contextmanager
def locked(path: Path, name: str = "lock", wait: float = 0) -> Iterator[None]:
    """Keep other processes from taking the same lock. The system lets go if this one is killed."""
    # Slow to import, and most commands write no file.
    from filelock import FileLock, SoftFileLock, Timeout

    lock_path = path.with_name(f".{path.name}.{name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = (FileLock if has_locks(path.parent) else SoftFileLock)(lock_path, timeout=wait)
        lock.acquire()
    except Timeout:
        raise UsageError(f"{path}: another run is writing to it") from None
    except OSError as error:
        raise InputError(path, f"cannot be written: {error.strerror or error}") from error
    try:
        yield
    finally:
        if not isinstance(lock, SoftFileLock):
            with suppress(OSError):
                lock_path.unlink()  # Safe while it is held: filelock lets go of a nameless file.
        lock.release()
