"""A selection, exported in a thread to one file that a browser can download."""

import logging
import threading
import time
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException

from cliptell.archive.archive import Archive
from cliptell.archive.export.formats import FORMATS
from cliptell.archive.hits import Hit
from cliptell.errors import CliptellError, InputError
from cliptell.server import schemas
from cliptell.server.captioning import Cancelled
from cliptell.server.jobs import Kept, Work
from cliptell.server.library import safe_name
from cliptell.server.settings import Settings
from cliptell.server.uploads import Scratch
from cliptell.storage.writers import encodable

log = logging.getLogger(__name__)

_RUNNING, _KEPT = 2, 8


@dataclass(eq=False)
class Export(Work):
    scratch: Scratch = field(default_factory=Scratch)
    file: Path | None = None
    error: str | None = None
    summary: dict[str, Any] = field(default_factory=dict)

    def report(self) -> schemas.Export:
        return schemas.Export(
            id=self.id,
            state="running" if not self.ended else "done" if self.file else "failed",
            progress=round(self.progress, 3),
            file=self.file.name if self.file else None,
            error=self.error,
            **self.summary,
        )

    def run(self, archive: Archive, hits: Sequence[Hit], selection: schemas.Selection) -> None:
        out = self.scratch.folder / _name(hits, selection)
        options = selection.model_dump(exclude={"moments", "suffix"}, exclude_defaults=True)
        try:
            done = archive.export(out, hits=hits, progress=self.advance, **options)
            failures = [*map(_named, done.failures)]
            self.summary = {
                "moments": done.segments,
                "written": done.written,
                "unit": done.unit,
                "dropped": [encodable(str(each)) for each in done.dropped],
                "notes": done.notes,
                "failures": failures,
                "left_out": done.left_out,
            }
            if done.segments:
                self.file = _zipped(out) if out.is_dir() else out
            else:
                self.error = "; ".join(failures) or "there is nothing to export"
        except Cancelled:
            pass
        except CliptellError as error:
            self.error = _named(error)
        except OSError as error:
            self.error = f"the export cannot be stored: {error.strerror}"
        except Exception:
            log.exception("an export failed")
            self.error = "the export failed; the service's log has the cause"
        self.ended_at = time.monotonic()
        if self.cancelled or not self.file:
            self.scratch.remove()


class Exports(Kept[Export]):
    """Those that are running or waiting to be downloaded. It belongs to the event loop."""

    def __init__(self, settings: Settings) -> None:
        super().__init__("export", _KEPT, settings)

    def start(self, archive: Archive, hits: Sequence[Hit], selection: schemas.Selection) -> Export:
        self.expire()
        if sum(not export.ended for export in self.values()) >= _RUNNING:
            reason = f"{_RUNNING} exports are running; try again when one ends"
            raise HTTPException(429, reason, {"Retry-After": "5"})
        export = Export()
        self[export.id] = export
        threading.Thread(target=export.run, args=(archive, hits, selection), daemon=True).start()
        return export

    def drop(self, work: Export) -> None:
        super().drop(work)
        work.cancelled = True
        work.scratch.remove()

    def close(self) -> None:
        for export in list(self.values()):
            self.drop(export)


def _name(hits: Sequence[Hit], selection: schemas.Selection) -> str:
    """Such as `selection.csv`, or `talk.speech.srt` for one video's subtitles."""
    format, several = FORMATS[selection.format], len({hit.video for hit in hits}) > 1
    if not format.suffix or (format.per_video and several):
        return f"selection-{selection.format}"
    stem = "selection" if several or "track" not in format.options else hits[0].path.stem
    parts = stem, selection.track, "chapters" * (selection.format == "chapters")
    return safe_name(".".join(filter(None, parts)) + (selection.suffix or format.suffix))


def _named(error: CliptellError) -> str:
    if isinstance(error, InputError):
        return encodable(f"{Path(error.path).name}: {error.cause}")
    return encodable(str(error))


def _zipped(folder: Path) -> Path:
    """Not compressed, since video already is. Each file is deleted once it is in."""
    with zipfile.ZipFile(path := folder.with_suffix(".zip"), "w") as bundle:
        for file in sorted(folder.rglob("*")):
            if file.is_file() and not file.name.startswith("."):
                bundle.write(file, file.relative_to(folder))
                file.unlink()
    return path
