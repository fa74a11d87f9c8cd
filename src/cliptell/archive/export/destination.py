"""Where an export goes. Files appear whole, and none of the user's is replaced unasked."""

import filecmp
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from cliptell.archive.export.job import Job
from cliptell.archive.inputs import is_media
from cliptell.errors import InputError
from cliptell.storage.atomic import replacing

_RECORD = ".cliptell-export"
_VERSION = 1


@contextmanager
def new_file(job: Job) -> Iterator[Path]:
    """Yield a scratch path whose content becomes `job.out`, unless a different file is there."""
    out = job.out
    if os.path.isdir(out):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        raise InputError(out, f"is a folder; name a file, such as {out / f'export.{job.format}'}")
    if os.path.exists(out):  # noqa: PTH110
        if not out.is_file():
            raise InputError(out, "is a pipe or a device; name a file")
        if is_media(out) or any(map(out.samefile, job.archive.paths)):
            raise InputError(out, "is part of the archive itself; choose another name")
    with replacing(out) as scratch:
        yield scratch
        if is_in_the_way(job) and not filecmp.cmp(scratch, out, shallow=False):
            raise already_there(out)


def is_in_the_way(job: Job) -> bool:
    return not job.overwrite and os.path.isfile(job.out) and job.out.stat().st_size > 0  # noqa: PTH113


def already_there(path: Path) -> InputError:
    return InputError(path, "already exists; choose another --out, or replace it with --overwrite")


@dataclass(frozen=True)
class _Entry:
    name: str
    key: str
    """Stands for all that the content depends on."""
    size: int
    modified: int
    sha256: str


class Folder:
    """A folder with a record of the files that exports wrote, which are the only ones to replace.

    A file that has been edited since no longer matches its entry, and so is the user's.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self.path = job.out
        self.scratch = (job.out / f"{_RECORD}.partial").absolute()
        """For unfinished files. It outlives an interrupted export."""
        self._entries: dict[str, list[_Entry]] = {}
        with suppress(FileNotFoundError):
            for line in (self.path / _RECORD).read_bytes().splitlines():
                with suppress(ValueError, TypeError, LookupError, AttributeError):  # a torn line
                    fields = json.loads(line)
                    if fields.pop("version") > _VERSION:
                        raise InputError(self.path, "was exported by a newer cliptell; upgrade")
                    self._entries.setdefault(fields["name"], []).append(_Entry(**fields))

    def has(self, name: str, key: str) -> bool:
        """Whether an earlier export wrote this very file."""
        return (entry := self._entry(name)) is not None and entry.key == key

    def is_free(self, name: str) -> bool:
        """Whether a file of this name may be written."""
        return (
            self._job.overwrite or not os.path.lexists(self.path / name) or bool(self._entry(name))
        )

    def put(self, name: str, key: str, file: Path) -> None:
        """Move a finished file into place, unless the user's is there."""
        if not self.is_free(name):
            self._job.kept.append(self.path / name)
            return
        with file.open("rb+") as stream:
            os.fsync(stream.fileno())
        status = file.stat()
        entry = _Entry(name, key, status.st_size, status.st_mtime_ns, _sha256(file))
        # Recorded first: a file without its entry would pass for the user's after a crash.
        with (self.path / _RECORD).open("a", encoding="ascii") as record:
            record.write("\n" + json.dumps({"version": _VERSION} | asdict(entry)))
        self._entries.setdefault(name, []).append(entry)
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        file.replace(self.path / name)

    def put_text(self, name: str, text: str) -> None:
        data, path = text.encode(), self.path / name
        if path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data:
            return
        (scratch := self.scratch / "text").write_bytes(data)
        self.put(name, "", scratch)

    def remove(self, is_stale: Callable[[str], bool]) -> None:
        """Delete what earlier exports wrote under the names that `is_stale` picks."""
        for name in os.listdir(self.path):  # noqa: PTH208
            if is_stale(name) and self._entry(name):
                (self.path / name).unlink()

    def _entry(self, name: str) -> _Entry | None:
        path = self.path / name
        if name in self._entries and path.is_file():
            status = path.stat()
            for entry in reversed(self._entries[name]):
                if entry.size == status.st_size and (
                    entry.modified == status.st_mtime_ns or entry.sha256 == _sha256(path)
                ):
                    return entry
        return None


@contextmanager
def open_folder(job: Job) -> Iterator[Folder]:
    """`job.out` as a folder, for one export at a time. System errors become `InputError`."""
    try:
        if job.out.is_file():
            raise InputError(job.out, f"is a file, and this {job.format} export needs a folder")
        job.out.mkdir(parents=True, exist_ok=True)
        with FileLock(job.out / f"{_RECORD}.lock", timeout=0):
            folder = Folder(job)
            folder.scratch.mkdir(exist_ok=True)
            yield folder
            shutil.rmtree(folder.scratch)
    except Timeout:
        raise InputError(job.out, "another export is writing to it") from None
    except OSError as error:
        raise InputError(job.out, f"cannot be written: {error.strerror or error}") from error


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
