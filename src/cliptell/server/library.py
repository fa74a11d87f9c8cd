"""An archive as the service holds it, with the means to show it, add to it and export from it."""

import asyncio
import hashlib
import logging
import os
import re
import shutil
import threading
from dataclasses import replace
from itertools import count
from pathlib import Path, PurePosixPath

from cliptell.archive.library import Archive
from cliptell.cpu import available_cores
from cliptell.errors import CliptellError, InputError
from cliptell.results import Result
from cliptell.server.exports import Exports
from cliptell.server.media import Media
from cliptell.server.settings import Settings
from cliptell.server.uploads import Scratch, Upload

log = logging.getLogger(__name__)

ADDED = "added"
"""The folder, beside the results file, that holds the videos added through the service."""

_NAME_BYTES = 200
_DEEPEST = 16
_UNFIT = re.compile(
    r'[\x00-\x1f\x7f<>:"\\|?*]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I
)
"""What some file system refuses or hides. It also covers `..`."""


class Library:
    def __init__(self, archive: Archive, settings: Settings) -> None:
        self.archive = archive
        self.results = archive.paths[0]
        self.id = hashlib.sha256(os.fsencode(self.results)).hexdigest()[:16]
        self.media = Media(settings.decode_timeout)
        self.scratch = Scratch()
        self.exports = Exports(archive, self.scratch.path, settings.keep_seconds)
        # Apart, so that a page of thumbnails never holds up the video that was clicked.
        self.thumbnail_turns = asyncio.Semaphore(min(4, max(2, available_cores() // 2)))
        self.playback_turns = asyncio.Semaphore(2)
        threading.Thread(target=self._warm, daemon=True).start()

    def keep(
        self, upload: Upload, folder: str, result: Result, space: tuple[str, str] | None
    ) -> str:
        """Copy an upload in beside the results, add its row, and return the video's id."""
        folders = [_fit(name) for name in PurePosixPath(folder).parts if name.strip("/")]
        home = self.results.parent.joinpath(ADDED, *folders[:_DEEPEST])
        path = None
        try:
            path = _claim(home, _fit(upload.name))
            shutil.copyfile(upload.path, path)
            return self.archive.add(replace(result, file=str(path)), embedding_space=space)[0].video
        except BaseException as error:
            if path:
                path.unlink(missing_ok=True)
            if isinstance(error, OSError):
                raise InputError(home, f"cannot be written: {error.strerror}") from error
            raise

    def close(self) -> None:
        self.exports.close()
        self.media.close()
        self.scratch.remove()

    def _warm(self) -> None:
        try:
            self.archive.warm()
        except CliptellError as error:
            log.warning("%s", error)


def _fit(name: str) -> str:
    """`name` as one part of a path that any system takes. A long one keeps its extension."""
    return _UNFIT.sub("_", name.encode()[-_NAME_BYTES:].decode(errors="ignore"))


def _claim(folder: Path, name: str) -> Path:
    """Create an empty file with this name, or with a numbered one if that is taken."""
    folder.mkdir(parents=True, exist_ok=True)
    wanted = path = folder / name
    for number in count(2):
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            path = wanted.with_stem(f"{wanted.stem} ({number})")
        else:
            break
    return path
