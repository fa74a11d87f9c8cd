"""The one type that every annotation format is read into."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cliptell.annotations.columns import SPLITS, split_named
from cliptell.errors import UsageError
from cliptell.storage import atomic

VERSION_KEY = "cliptell_annotations"
VERSION = 1


@dataclass(frozen=True)
class Example:
    """One clip, which is a whole video or a span of one, and its captions."""

    id: str
    """Unique in its dataset: `video`, followed by `@start-end` where there is a span."""
    video: str
    """The file's stem, with folders or the extension only where two files share a stem."""
    captions: tuple[str, ...]
    split: str | None = None
    """train, val or test."""
    span: tuple[float, float] | None = None
    """Start and end, in seconds."""
    path: Path | None = None
    """Filled by `locate_videos`."""
    names: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """What the annotations call the video, best first: a path as written, a corpus's number."""


@dataclass(frozen=True)
class Dataset:
    """Examples, in the order of the file that they came from."""

    examples: tuple[Example, ...]

    def __len__(self) -> int:
        return len(self.examples)

    def __iter__(self) -> Iterator[Example]:
        return iter(self.examples)

    def split(self, name: str) -> "Dataset":
        """The examples of one split, which may be none. "validation" and the like work too."""
        wanted = split_named(name)
        if wanted is None:
            raise UsageError(f"unknown split {name!r}: choose from {', '.join(SPLITS)}")
        return Dataset(tuple(example for example in self if example.split == wanted))

    def references(self) -> dict[str, tuple[str, ...]]:
        """Each clip's captions, by id."""
        return {example.id: example.captions for example in self}

    def write_jsonl(self, path: str | os.PathLike[str]) -> None:
        """Write a row for each example, which `read_annotations` reads back as it is."""
        atomic.write_text(Path(path), "".join(f"{json.dumps(_row(e))}\n" for e in self))


def _row(example: Example) -> dict[str, Any]:
    start, end = example.span or (None, None)
    return {
        VERSION_KEY: VERSION,
        "id": example.id,
        "video": example.video,
        "captions": example.captions,
        "split": example.split,
        "start": start,
        "end": end,
        "path": None if example.path is None else str(example.path),
        "names": example.names,
    }
