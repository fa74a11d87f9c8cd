"""`cliptell serve FOLDER`: captions what is new in a folder, and then whatever arrives in it."""

import logging
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from cliptell.archive.options import RunOptions
from cliptell.archive.run import Tally, run
from cliptell.captioner import Captioner
from cliptell.describers.options import ModelOptions
from cliptell.errors import CliptellError
from cliptell.results import Result
from cliptell.server import schemas
from cliptell.server.captioning import Cancelled, SharedModel, Turn
from cliptell.server.library import Library
from cliptell.storage.writers import encodable
from cliptell.video.discover import find_videos
from cliptell.video.pool import Decoders

log = logging.getLogger(__name__)

_SCAN_SECONDS = 2.0
_SETTLE_SECONDS = 4.0
"""A file counts as whole once it has not changed for this long."""
_RETRY_SECONDS = 30.0
_LISTED_FAILURES = 100

_Stat = tuple[int, int]


class FolderWatcher:
    """Runs `cliptell caption` on a folder's whole files whenever they change."""

    def __init__(
        self, library: Library, asked: RunOptions, options: ModelOptions, model: SharedModel
    ) -> None:
        self.changes = 0
        """How often files have come or gone."""
        assert library.folder
        self._folder, self._options, self._model = library.folder, options, model
        self._asked = replace(asked, output=library.results, base=library.results.parent)
        self._seen: dict[Path, tuple[_Stat, float]] = {}
        """Each file's size and time, and since when it has had them."""
        self._captioned: dict[Path, _Stat] = {}
        self._total = self._done = self._arriving = 0
        self._share = 0.0
        self._failures: list[str] = []
        self._error: str | None = None
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self.start = self._thread.start

    def report(self) -> schemas.Folder:
        return schemas.Folder(
            arriving=self._arriving,
            total=self._total,
            done=self._done,
            progress=min(1, round((self._done + self._share) / (self._total or 1), 3)),
            failures=self._failures[-_LISTED_FAILURES:],
            error=self._error,
        )

    def close(self) -> None:
        self._stopped.set()
        self._thread.join(10)  # A stalled decoder must not hold up an exit.

    def started(self, tally: Tally) -> None:
        self._total, self._arriving = tally.total, 0

    def advanced(self, tally: Tally, result: Result | None) -> None:
        self._done, self._share = self._done + 1, 0.0
        if self._stopped.is_set():
            raise Cancelled

    def failed(self, message: str) -> None:
        self._failures.append(encodable(message))

    def _watch(self) -> None:
        wait = 0.0
        while not self._stopped.wait(wait):
            began = time.monotonic()
            whole = self._scan()
            # A large folder is looked through less often, so that watching it costs little.
            wait = max(_SCAN_SECONDS, 20 * (time.monotonic() - began))
            if whole == self._captioned:
                continue
            # Until the run has begun, which may wait for a model's download.
            self._arriving += len(whole.items() - self._captioned.items())
            try:
                self._caption(list(whole))
                self._captioned, self._error = whole, None
            except Cancelled:
                return
            except Exception as error:
                known = isinstance(error, CliptellError)
                message = encodable(str(error)) if known else "the service's log has the cause"
                if message != self._error:
                    log.warning("Captioning has paused: %s", error, exc_info=not known)
                self._error, wait = message, _RETRY_SECONDS
            self.changes += 1

    def _scan(self) -> dict[Path, _Stat]:
        now, seen = time.monotonic(), {}
        for path in find_videos(self._folder):
            with suppress(OSError):
                status = path.stat()
                stat, before = (status.st_size, status.st_mtime_ns), self._seen.get(path)
                seen[path] = before if before and before[0] == stat else (stat, now)
        self._seen = seen
        whole = {
            path: stat
            for path, (stat, since) in seen.items()
            if stat[0] and now - since >= _SETTLE_SECONDS
        }
        self._arriving = sum(now - since < _SETTLE_SECONDS for _, since in seen.values())
        return whole

    def _caption(self, files: list[Path]) -> None:
        def advance(position: float, duration: float) -> None:
            if self._stopped.is_set():
                raise Cancelled
            self._share = position / (duration or 1)

        self._failures = []  # A run names those of earlier runs again.
        try:
            if files:
                asked = replace(self._asked, paths=list(map(str, files)))
                with closing(Decoders(asked.timeout)) as decoders:
                    captioner = Captioner(Turn(self._model, advance), decoders)
                    run(asked, self._options, self, captioner)
        finally:
            self._total = self._done = self._arriving = 0
