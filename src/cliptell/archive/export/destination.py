"""Where an export goes. Files appear whole, and none of the user's is replaced unasked."""

import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from cliptell.archive.export.job import Job
from cliptell.archive.inputs import is_media
from cliptell.archive.ledger import Ledger
from cliptell.errors import InputError
from cliptell.storage.atomic import replacing

_HIDDEN = ".cliptell-export"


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
    return not job.options.overwrite and os.path.isfile(job.out) and job.out.stat().st_size > 0  # noqa: PTH113


def already_there(path: Path) -> InputError:
    return InputError(path, "already exists; choose another --out, or replace it with --overwrite")


class Folder(Ledger):
    """`job.out`, where a file of the user's is left as it is and reported."""

    def __init__(self, job: Job) -> None:
        super().__init__(job.out)
        self._job = job
        self.scratch = (job.out / f"{_HIDDEN}.partial").absolute()
        """For unfinished files. It outlives an interrupted export."""

    def may_write(self, name: str) -> bool:
        return self._job.options.overwrite or self.is_free(name)

    def require(self, name: str) -> None:
        """For a file without which the export makes no sense."""
        if not self.may_write(name):
            raise already_there(self.folder / name)

    def offer_text(self, name: str, text: str) -> None:
        path = self.folder / name
        if self.may_write(name) or (path.is_file() and path.read_bytes() == text.encode()):
            self.put_text(name, text)
        else:
            self._job.kept.append(path)


@contextmanager
def open_folder(job: Job) -> Iterator[Folder]:
    """`job.out` as a folder, for one export at a time. System errors become `InputError`."""
    try:
        if job.out.is_file():
            raise InputError(job.out, f"is a file, and this {job.format} export needs a folder")
        job.out.mkdir(parents=True, exist_ok=True)
        with FileLock(job.out / f"{_HIDDEN}.lock", timeout=0):
            folder = Folder(job)
            folder.scratch.mkdir(exist_ok=True)
            yield folder
            shutil.rmtree(folder.scratch)
    except Timeout:
        raise InputError(job.out, "another export is writing to it") from None
    except OSError as error:
        raise InputError(job.out, f"cannot be written: {error.strerror or error}") from error
