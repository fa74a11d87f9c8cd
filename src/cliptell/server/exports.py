"""A selection, exported in a thread to one file that a browser can download."""

import logging
import secrets
import shutil
import threading
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path

from starlette.exceptions import HTTPException

from cliptell.archive.archive import Archive
from cliptell.archive.export import Exported
from cliptell.archive.export.formats import FORMATS
from cliptell.archive.hits import Hit
from cliptell.errors import CliptellError, InputError
from cliptell.server import schemas
from cliptell.server.captioning import Cancelled
from cliptell.storage.writers import encodable

log = logging.getLogger(__name__)

_RUNNING = 2
_KEPT = 8


class Export:
    def __init__(
        self, archive: Archive, hits: Sequence[Hit], selection: schemas.Selection, scratch: Path
    ) -> None:
        self.id = secrets.token_hex(16)
        self.file: Path | None = None
        self.ended_at: float | None = None
        self._folder = scratch / self.id
        self._progress = 0.0
        self._done: Exported | None = None
        self._error: str | None = None
        self._cancelled = threading.Event()
        threading.Thread(target=self._work, args=(archive, hits, selection), daemon=True).start()

    def report(self) -> schemas.Export:
        done = self._done
        return schemas.Export(
            id=self.id,
            state="running" if self.ended_at is None else "done" if self.file else "failed",
            progress=round(self._progress, 3),
            file=self.file.name if self.file else None,
            moments=done.segments if done else None,
            failures=[_named(failure) for failure in done.failures] if done else [],
            left_out=done.left_out if done else 0,
            error=self._error,
        )

    def discard(self) -> None:
        self._cancelled.set()
        if self.ended_at is not None:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _advance(self, done: int, total: int) -> None:
        if self._cancelled.is_set():
            raise Cancelled
        self._progress = done / (total or 1)

    def _work(self, archive: Archive, hits: Sequence[Hit], selection: schemas.Selection) -> None:
        format = FORMATS[selection.format]
        is_folder = not format.suffix or (format.per_video and len({h.video for h in hits}) > 1)
        out = self._folder / f"selection{f'-{selection.format}' if is_folder else format.suffix}"
        options = selection.model_dump(exclude={"moments"}, exclude_defaults=True)
        try:
            self._folder.mkdir()
            done = archive.export(out, hits=hits, progress=self._advance, **options)
            self._done = done
            if done.segments:
                self.file = _zipped(out) if is_folder else out
            else:
                self._error = "; ".join(map(_named, done.failures)) or "there is nothing to export"
        except Cancelled:
            pass
        except CliptellError as error:
            self._error = _named(error)
        except OSError as error:
            self._error = f"the export cannot be stored: {error.strerror}"
        except Exception:
            log.exception("an export failed")
            self._error = "the export failed; the service's log has the cause"
        self.ended_at = time.monotonic()
        if self._cancelled.is_set() or not self.file:
            shutil.rmtree(self._folder, ignore_errors=True)


def _named(error: CliptellError) -> str:
    text = (
        f"{Path(error.path).name}: {error.cause}" if isinstance(error, InputError) else str(error)
    )
    return encodable(text)


def _zipped(folder: Path) -> Path:
    """Not compressed, since video already is. Each file is deleted once it is in."""
    with zipfile.ZipFile(path := folder.with_suffix(".zip"), "w") as bundle:
        for file in sorted(folder.rglob("*")):
            if file.is_file() and not file.name.startswith("."):
                bundle.write(file, file.relative_to(folder))
                file.unlink()
    return path


class Exports:
    """The exports that are running or waiting to be downloaded. It belongs to the event loop."""

    def __init__(self, keep_seconds: float) -> None:
        self._keep_seconds = keep_seconds
        self._all: dict[str, Export] = {}

    def start(
        self, archive: Archive, hits: Sequence[Hit], selection: schemas.Selection, scratch: Path
    ) -> Export:
        self.expire()
        if sum(export.ended_at is None for export in self._all.values()) >= _RUNNING:
            reason = f"{_RUNNING} exports are running; try again when one ends"
            raise HTTPException(429, reason, {"Retry-After": "5"})
        export = Export(archive, hits, selection, scratch)
        self._all[export.id] = export
        return export

    def find(self, export_id: str) -> Export:
        if export_id not in self._all:
            raise HTTPException(404, "there is no such export; it may have been deleted or expired")
        return self._all[export_id]

    def drop(self, export: Export) -> None:
        self._all.pop(export.id).discard()

    def expire(self) -> None:
        oldest = time.monotonic() - self._keep_seconds
        for rank, export in enumerate(reversed(list(self._all.values()))):
            if export.ended_at is not None and (export.ended_at < oldest or rank >= _KEPT):
                self.drop(export)

    def close(self) -> None:
        for export in list(self._all.values()):
            self.drop(export)
