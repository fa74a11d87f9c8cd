"""The tables that scoring can leave behind: result rows, and each clip's scores."""

import csv
import io
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from cliptell.annotations import Example
from cliptell.errors import InputError, UsageError
from cliptell.metrics import Scores
from cliptell.results import Result
from cliptell.storage import writers
from cliptell.storage.atomic import write_text

TABLES = (".jsonl", ".csv")
PAGES = (".html", ".htm")


def check_target(path: Path | None, suffixes: Sequence[str], others: Iterable[Path | None]) -> None:
    """Refuse, before the work, a file that could not be written or that is one of `others`."""
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{path}: the name must end in {' or '.join(suffixes)}")
    if any(other and os.path.realpath(other) == os.path.realpath(path) for other in others):
        raise UsageError(f"{path}: this command uses that file already; choose another name")
    folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        raise InputError(path, "is a folder")
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(path, f"cannot be written: {folder} is not a writable folder")


def write_rows(path: Path, results: Iterable[tuple[Example, Result]]) -> None:
    """The rows that `caption` writes. In JSONL, a row for part of a video also has its `span`."""
    format = path.suffix.lower()[1:]
    rows = (
        json.dumps(result.to_row() | {"span": clip.span}) + "\n"
        if clip.span
        else writers.render(result, format)
        for clip, result in results
    )
    write_text(path, writers.header(format) + "".join(rows))


def write_per_clip(path: Path, scores: Scores) -> None:
    rows = [
        {"id": clip, "caption": scores.captions[clip]}
        | {name: round(value, 4) for name, value in values.items()}
        for clip, values in scores.per_clip().items()
    ]
    text = io.StringIO()
    if path.suffix.lower() == ".csv":
        table = csv.writer(text)
        table.writerow(rows[0])
        for row in rows:
            table.writerow(writers.to_cell(v) if isinstance(v, str) else v for v in row.values())
    else:
        text.writelines(f"{json.dumps(row)}\n" for row in rows)
    write_text(path, writers.encodable(text.getvalue()))
