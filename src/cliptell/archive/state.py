"""Which model wrote an output, and the hidden file that records it for text and subtitles."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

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


@dataclass(frozen=True)
class State:
    model: str
    fingerprint: str
    timeline: bool
    stamps: dict[str, tuple[str, int, int]] = field(default_factory=dict)
    """Each video's path, size and time, as cliptell 0.1 kept them for JSONL and CSV."""
    digests: tuple[str, ...] = ()
    """Of the contents that cliptell wrote, and so may replace."""

    @classmethod
    def load(cls, output: Path) -> Self | None:
        path = state_path(output)
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] > VERSION:
                raise UsageError(f"{path}: written by a newer cliptell; upgrade to carry on")
            stamps = {
                name: (str(place), int(size), int(modified))
                for name, (place, size, modified) in stored["stamps"].items()
            }
            digests = tuple(stored["digests"])
            return cls(stored["model"], stored["fingerprint"], stored["timeline"], stamps, digests)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise InputError(path, f"cannot be read: {error.strerror}") from error
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(path, "is damaged, and can be deleted") from error

    def save(self, output: Path) -> None:
        try:
            write_text(state_path(output), json.dumps({"version": VERSION} | vars(self)))
        except InputError as error:
            raise InputError(output, error.cause) from error


def state_path(output: Path) -> Path:
    return output.with_name(f".{output.name}.cliptell")
