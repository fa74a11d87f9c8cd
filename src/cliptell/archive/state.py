"""What is remembered about an output beyond its rows, in a hidden file beside it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from cliptell.describers.protocols import Describer
from cliptell.errors import InputError, UsageError
from cliptell.storage.atomic import write_text

VERSION = 1


@dataclass(frozen=True)
class Maker:
    """The model behind an output."""

    name: str
    fingerprint: str
    embedding_space: tuple[str, str] | None = None

    @classmethod
    def of(cls, describer: Describer) -> Self:
        return cls(describer.name, describer.fingerprint, describer.embedding_space)


class Stamp(NamedTuple):
    """A file as it was before it was captioned."""

    path: str
    """From the output's folder, so that the two can move together."""
    size: int
    modified: int
    """In nanoseconds. Both numbers are -1 for a file that was not there."""

    @classmethod
    def take(cls, file: str, folder: Path) -> Self:
        try:
            path = os.path.relpath(file, folder)
        except ValueError:  # On another Windows drive, or empty.
            path = str(Path(file).absolute())
        try:
            status = Path(file).stat()
        except (OSError, ValueError):
            return cls(path, -1, -1)
        return cls(path, status.st_size, status.st_mtime_ns)


@dataclass(frozen=True)
class State:
    model: str
    fingerprint: str
    timeline: bool
    stamps: dict[str, Stamp] = field(default_factory=dict)
    """By the `file` of a row. A stamp without a row means nothing."""
    digests: tuple[str, ...] = ()
    """For an output that is written whole: the contents that are ours to replace."""

    @classmethod
    def load(cls, output: Path) -> Self | None:
        path = _beside(output, "cliptell")
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] > VERSION:
                raise UsageError(f"{path}: written by a newer cliptell; upgrade to carry on")
            stamps = {
                name: Stamp(str(place), int(size), int(modified))
                for name, (place, size, modified) in stored["stamps"].items()
            }
            digests = tuple(stored["digests"])
            return cls(stored["model"], stored["fingerprint"], stored["timeline"], stamps, digests)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(path, f"cannot be read: {error.strerror}") from error
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(path, "is damaged; delete it and run again") from error

    def save(self, output: Path) -> None:
        try:
            write_text(_beside(output, "cliptell"), json.dumps({"version": VERSION} | vars(self)))
        except InputError as error:
            raise InputError(output, error.cause) from error

    def check(self, output: Path, maker: Maker) -> None:
        """Refuse to mix two models' captions."""
        if self.model != maker.name:
            raise refusal(output, f"was made by the model {self.model}, not {maker.name}")
        if self.fingerprint != maker.fingerprint:
            raise refusal(output, f"was made by other weights or options of the model {self.model}")


def refusal(output: Path, reason: str) -> UsageError:
    return UsageError(
        f"{output}: {reason}; choose another --output, or replace it with --overwrite"
    )


@contextmanager
def locked(output: Path) -> Iterator[None]:
    """Keep other runs away from `output`. The system lets go if this one is killed."""
    from filelock import FileLock, Timeout  # Slow to import, and most runs have no --output.

    path = _beside(output, "lock")
    lock = FileLock(path, blocking=False)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UsageError(f"{output}: another run is writing to it") from None
    except OSError as error:
        raise InputError(output, f"cannot be written: {error.strerror or error}") from error
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()  # Safe while it is held: filelock lets go of a file that has no name.
        lock.release()


def _beside(output: Path, suffix: str) -> Path:
    return output.with_name(f".{output.name}.{suffix}")
