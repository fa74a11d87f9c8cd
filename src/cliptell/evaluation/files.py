"""The tables that scoring can leave behind: result rows, and each clip's scores."""

import csv
import io
import json
import logging
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from cliptell.annotations import Example
from cliptell.errors import InputError, UsageError
from cliptell.metrics import Scores
from cliptell.results import Result
from cliptell.rows.file import is_results_file
from cliptell.rows.layouts import render
from cliptell.rows.row import Row
from cliptell.storage import writers
from cliptell.storage.atomic import write_text
from cliptell.storage.safeguards import keep_backup

_log = logging.getLogger(__name__)

TABLES = (".jsonl", ".csv")
PAGES = (".html", ".htm")


def check_target(
    path: Path | None, suffixes: Sequence[str], others: Iterable[Path | None], *, rows: bool = False
) -> None:
    """Refuse, before the work, a file that could not be written or that is one of `others`.

    Only new `rows` may take the place of a results file.
    """
    if path is None:
        return
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{path}: the name must end in {' or '.join(suffixes)}")
    if any(other and os.path.realpath(other) == os.path.realpath(path) for other in others):
        raise UsageError(f"{path}: this command uses that file already; choose another name")
    if not rows and is_results_file(path):
        raise UsageError(f"{path}: is a results file; choose another name")
    folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        raise InputError(path, "is a folder")
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(path, f"cannot be written: {folder} is not a writable folder")


def write_rows(path: Path, results: Iterable[tuple[Example, Result]]) -> None:
    """The rows that `caption` writes. In JSONL, a row for part of a video also has its `span`."""
    rows = (Row(r.to_row() | ({"span": clip.span} if clip.span else {})) for clip, r in results)
    _replace(path, "".join(render(rows, path.suffix.lower()[1:])), ours=False)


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
    _replace(path, writers.encodable(text.getvalue()), ours=_is_per_clip(path))


def _is_per_clip(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as stream:
        return bool(re.match(rb'(id,caption,|\{"id": ).*CIDEr', stream.readline(2**16)))
    return False


def _replace(path: Path, text: str, *, ours: bool) -> None:
    """Anything but an earlier table of scores may hold a person's work, so it is kept."""
    if not ours and path.is_file() and path.read_bytes() not in (b"", text.encode()):
        _log.info("The old %s is kept as %s", path, keep_backup(path).name)
    write_text(path, text)
