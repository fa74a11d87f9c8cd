"""The archive that the service shows: where it is, and how videos come into it and leave it."""

import hashlib
import logging
import os
import re
import shutil
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path, PurePosixPath

import numpy as np
import platformdirs
from starlette.exceptions import HTTPException

from cliptell.archive.archive import Archive, Video
from cliptell.archive.hits import Hit
from cliptell.archive.index import index_path
from cliptell.archive.ledger import Ledger
from cliptell.errors import CliptellError, InputError, UsageError
from cliptell.results import Result, Segment
from cliptell.server.schemas import AddForm, Import
from cliptell.server.uploads import Upload
from cliptell.storage.writers import encodable, main_caption

log = logging.getLogger(__name__)

ADDED = "added"
"""The folder, beside the results file, that holds the videos added through the service."""

_RESULTS_SUFFIXES = (".jsonl", ".ndjson", ".csv")
_UPLOADED = "upload"  # the ledger's key for a copy in ADDED
_NAME_BYTES = 200
_DEEPEST = 16
_UNFIT = re.compile(
    r'[\x00-\x1f\x7f<>:"\\|?*]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I
)
"""What some file system refuses or hides. It also covers `..`."""


class AlreadyThere(HTTPException):
    def __init__(self, hit: Hit) -> None:
        cause = f"the archive has this video already, as {encodable(hit.file)}"
        super().__init__(409, cause, {"Location": f"/v1/videos/{hit.video}"})
        self.hit = hit


class Library:
    """`source` is a results file, a folder of videos, or None for the user's own archive."""

    def __init__(self, source: Path | None) -> None:
        self.is_default = source is None
        self.folder = source.resolve() if source and source.is_dir() else None
        self.results = _results_in(self.folder) if self.folder else _results_file(source)
        self.id = hashlib.sha256(os.fsencode(self.results)).hexdigest()[:16]
        self._adding = threading.Lock()

    @property
    def exists(self) -> bool:
        """The user's own archive is made for its first video: the API alone keeps nothing."""
        return not self.is_default or self.results.exists()

    @cached_property
    def archive(self) -> Archive:
        if self.is_default:
            _private(self.results.parent)
        return Archive(self.results, create=True)

    def warm(self) -> None:
        try:
            if self.exists:
                self.archive.warm()
        except CliptellError as error:
            log.warning("%s", error)

    def refuse_a_copy(self, upload: Upload, form: AddForm) -> None:
        is_new = not self.exists or form.video in self._awaited
        if not is_new and (known := self.archive.known(upload.path)):
            raise AlreadyThere(known[0])

    def keep(
        self, upload: Upload, form: AddForm, result: Result, space: tuple[str, str] | None
    ) -> Hit:
        """Copy an upload in beside the results, and give it a row or the one that awaits it."""
        try:
            with self._adding, ExitStack() as undo:
                self.refuse_a_copy(upload, form)  # Its twin may have come in meanwhile.
                archive, corrected = self.archive, []
                if old := self._row_for(upload.name, result.duration, form.video):
                    segments = _continued(old.result.segments, result.segments)
                    result = replace(result, segments=segments, caption=main_caption(segments))
                    corrected = [n for n, each in enumerate(old.row.captions) if each.corrected]
                path = old.path if old else self._free_path(form.folder, upload.name)
                _copy(upload.path, path)
                undo.callback(path.unlink, missing_ok=True)
                hit, *_ = archive.add(
                    replace(result, file=str(path)),
                    embedding_space=space,
                    corrected=corrected,
                    replacing=old.id if old else None,
                )
                undo.pop_all()
                if old:
                    del self._awaited[old.id]
                return hit
        except CliptellError as error:
            raise HTTPException(507, encodable(f"{upload.name}: {error}")) from error

    def expect(self, video: Import) -> Hit:
        """Add the row of a video whose file is yet to be uploaded."""
        given = sorted(video.segments, key=lambda segment: segment.start)
        segments = tuple(Segment(**segment.model_dump(exclude={"corrected"})) for segment in given)
        corrected = [number for number, segment in enumerate(given) if segment.corrected]
        folder, _, name = video.file.rpartition("/")
        caption, warnings = main_caption(segments), tuple(video.warnings)
        with self._adding:
            path = self._free_path(folder, name)
            result = Result(str(path), video.duration, caption, segments, "unknown", warnings)
            result = replace(result, frame_rate=video.frame_rate)
            hit, *_ = self.archive.add(result, corrected=corrected)
            self._awaited[hit.video] = path
            return hit

    def is_copy(self, path: Path | None) -> bool:
        """Whether a file is one that the service stored, and still as it stored it."""
        return path is not None and Ledger(path.parent).key_of(path.name) == _UPLOADED

    def remove(self, video: str) -> None:
        with self._adding:
            path = self.archive.media(video)
            self.archive.remove(video)
            self._awaited.pop(video, None)
            if path and self.is_copy(path):
                path.unlink()

    @cached_property
    def _awaited(self) -> dict[str, Path]:
        """Where the file belongs, for each row that `expect` has added."""
        unseen = (video for video in self.archive.videos() if not video.row.fingerprint)
        added = (video for video in unseen if video.row.file.startswith(f"{ADDED}/"))
        return {video.id: video.path for video in added if not video.path.exists()}

    def _row_for(self, name: str, duration: float | None, video: str | None) -> Video | None:
        """The row that awaits an upload: the one named, or else one of its name and length."""
        for id, path in self._awaited.items():
            if (id == video or path.name == safe_name(name)) and not path.exists():
                with suppress(KeyError):  # It has been pruned.
                    row = self.archive.video(id)
                    same_length = abs((row.result.duration or 0) - (duration or 0)) < 0.1
                    if id == video or (video not in self._awaited and same_length):
                        return row
        return None

    def _free_path(self, folder: str, name: str) -> Path:
        """A place in ADDED for this name, with a number if it is taken."""
        folders = [safe_name(part) for part in PurePosixPath(folder).parts if part.strip("/")]
        wanted = self.results.parent.joinpath(
            ADDED, *folders[:_DEEPEST], safe_name(name) or "upload"
        )
        paths = (wanted.with_stem(f"{wanted.stem} ({n})") if n > 1 else wanted for n in count(1))
        return next(p for p in paths if not os.path.lexists(p) and p not in self._awaited.values())


def _results_file(given: Path | None) -> Path:
    if given is None:
        return platformdirs.user_data_path("cliptell", appauthor=False).resolve() / "results.jsonl"
    if not given.exists() and given.suffix.lower() not in _RESULTS_SUFFIXES:
        raise InputError(given, "no such file or folder; a new archive ends in .jsonl or .csv")
    return given.resolve()


def _results_in(folder: Path) -> Path:
    """The archive that `cliptell caption` or the service has kept of a folder, or a new one."""
    files = sorted(file for suffix in _RESULTS_SUFFIXES for file in folder.glob(f"*{suffix}"))
    found = [file for file in files if file.stem == "results"]
    found = found or [file for file in files if index_path(file).exists()]
    if len(found) > 1 and folder / "results.jsonl" not in found:
        names = ", ".join(file.name for file in found)
        raise UsageError(f"{folder}: holds several archives ({names}); name the one to serve")
    if found:
        return max(found, key=lambda file: file.name == "results.jsonl")
    name = f"{safe_name(folder.name)[-60:]}-{hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]}"
    elsewhere = _results_file(None).parent / name / "results.jsonl"
    if os.access(folder, os.W_OK) and not elsewhere.exists():
        return folder / "results.jsonl"
    _private(elsewhere.parent)
    return elsewhere


def _private(folder: Path) -> None:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(folder, f"cannot be written: {error.strerror}") from error


def safe_name(name: str) -> str:
    """`name` as one part of a path that any system takes. A long one keeps its extension."""
    return _UNFIT.sub("_", name.encode(errors="replace")[-_NAME_BYTES:].decode(errors="ignore"))


def _copy(upload: Path, path: Path) -> None:
    """Under a hidden name until it is whole, so that nothing takes it for a video before."""
    scratch = path.with_name(f".{upload.parent.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            shutil.copyfile(upload, scratch)
            Ledger(path.parent).put(path.name, scratch, _UPLOADED)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(path.parent, f"cannot be written: {error.strerror}") from error


def _continued(old: Sequence[Segment], new: Sequence[Segment]) -> tuple[Segment, ...]:
    """The old segments with the new ones' frames, and then the new ones that come after them."""
    seen = [(s.frame_times, s.embeddings) for s in new if s.embeddings is not None]
    times = np.array([time for own, _ in seen for time in own])
    embeddings = np.array([row for _, own in seen for row in own])

    def with_frames(segment: Segment) -> Segment:
        own = (segment.start <= times) & (times < segment.end)
        found = embeddings[own] if own.any() else None
        return replace(segment, frame_times=tuple(times[own].tolist()), embeddings=found)

    end = max(segment.end for segment in old)
    rest = (replace(s, start=max(s.start, end)) for s in new if (s.start + s.end) / 2 > end)
    return tuple(map(with_frames, (*old, *rest)))
