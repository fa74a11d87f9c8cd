"""The one way to caption a video: the command line, the server and Ray all come through here."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self, TypeAlias, cast

from cliptell.describers.options import ModelOptions
from cliptell.errors import InputError, UsageError
from cliptell.results import Result, Segment
from cliptell.storage.writers import main_caption
from cliptell.video.pool import Decoded, Decoders, decoding_task
from cliptell.video.watching import Watched, Watchers

if TYPE_CHECKING:
    from PIL.Image import Image

    from cliptell.describers.protocols import Describer, Description
    from cliptell.video.clip import Clip, Interval, Pixels
    from cliptell.video.shots import Shot
    from cliptell.video.workers import Task

    Frames: TypeAlias = Pixels | Image | Sequence[Pixels | Image]
    Source: TypeAlias = str | os.PathLike[str] | IO[bytes] | bytes | Frames

MAX_CANDIDATES = 64

_FRAMES, _UNNAMED = "<frames>", "<file>"
_SECONDS_TO_JOIN = 0.1
"""How long a batch waits for one more clip. A lone clip's search leaves all cores but one idle."""


@dataclass(frozen=True)
class _Request:
    timeline: bool | None = None
    explain: bool = False
    candidates: int = 0
    span: Interval | None = None
    frame_rate: float | None = None
    watchers: Watchers | None = None

    def __post_init__(self) -> None:
        if self.timeline and self.span:
            raise UsageError("a timeline covers the whole video, so it cannot take a span")
        if self.candidates not in range(MAX_CANDIDATES + 1):
            raise UsageError(
                f"candidates must be from 0 to {MAX_CANDIDATES}, not {self.candidates}"
            )


class Captioner:
    """Says what happens in videos and images.

    Files are decoded in child processes, which end with `close`, with a `with` block, or when
    the captioner is dropped. Threads may share one captioner.
    """

    def __init__(self, describer: Describer, decoders: Decoders | None = None) -> None:
        self.describer = describer
        self._decoders = decoders or Decoders()

    @classmethod
    def from_pretrained(
        cls,
        model: str | os.PathLike[str] = ModelOptions.model,
        *,
        timeout: float | None = None,
        **options: Any,
    ) -> Self:
        """Load a bundled model, a folder or a Hub id. The options are the command line's."""
        from cliptell.describers.loading import load_describer

        return cls(load_describer(ModelOptions(os.fspath(model), **options)), Decoders(timeout))

    @property
    def name(self) -> str:
        """The `model` of every result."""
        return self.describer.name

    def caption(
        self,
        video: Source,
        *,
        timeline: bool | None = None,
        explain: bool = False,
        span: Interval | None = None,
        candidates: int = 0,
        frame_rate: float | None = None,
        watchers: Watchers | None = None,
    ) -> Result:
        """Caption one video, or the `span` of it in seconds. Raises `InputError` for a bad file.

        `video` is a path, a binary file object, a file's bytes, or frames: a uint8 RGB array of
        (frames, height, width, 3), or PIL images. Frames are timed at `frame_rate`, or at 25.

        With `timeline` there is a segment for each shot, and the result's caption is the one
        that is on screen longest. By default a file longer than a minute gets one, unless there
        is a `span`. `explain` fills each segment's `words`, and `candidates` lists up to that many
        sentences for it, the caption first. `watchers` make further tracks from a file's frames.
        """
        request = _Request(timeline, explain, candidates, span, frame_rate, watchers)
        return self._last(video, request)

    def stream(
        self,
        video: Source,
        *,
        timeline: bool | None = True,
        explain: bool = False,
        candidates: int = 0,
        watchers: Watchers | None = None,
    ) -> Generator[Segment | Result, None, None]:
        """Each segment as soon as it is known, then the result. Closing it stops the work."""
        return self._stream(video, _Request(timeline, explain, candidates, watchers=watchers))

    def caption_many(
        self,
        videos: Iterable[Source],
        *,
        timeline: bool | None = None,
        candidates: int = 0,
        watchers: Watchers | None = None,
    ) -> Generator[Result, None, None]:
        """One result for each video, lazily and in order. A bad file gives one with an `error`."""
        if isinstance(videos, str | os.PathLike | bytes) or getattr(videos, "ndim", 0) in (3, 4):
            raise UsageError("caption_many takes a list of videos; for one, use caption")
        request = _Request(timeline, candidates=candidates, watchers=watchers)
        for kind, group in groupby(videos, _kind):
            if kind == "path":
                yield from self._many_paths(cast("Iterator[str]", group), request)
            elif kind == "frames":
                decoded = ((_FRAMES, self._from_frames(frames, request)) for frames in group)
                while batch := list(islice(decoded, self.describer.batch)):
                    yield from self._flush([*batch], request)
            else:
                for file in group:
                    try:
                        yield self._last(file, request)
                    except InputError as error:
                        yield self._failure(error.path, error.cause)

    def close(self) -> None:
        """End the decoding processes. They start again if needed."""
        self._decoders.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _last(self, video: Source, request: _Request) -> Result:
        *_, result = self._stream(video, request)
        assert isinstance(result, Result)
        return result

    def _task(self, path: str, request: _Request) -> Task:
        sampling = self.describer.sampling
        return decoding_task(path, sampling, request.timeline, request.span, request.watchers)

    def _stream(self, video: Source, request: _Request) -> Generator[Segment | Result, None, None]:
        kind = _kind(video)
        if kind == "frames":
            yield from self._whole(_FRAMES, self._from_frames(video, request), request)
        elif request.frame_rate is not None:
            raise UsageError("frame_rate is for frames in memory; a file has its own")
        elif kind == "path":
            path = os.fspath(cast(str, video))
            yield from self._from_file(path, path, request)
        else:
            with _on_disk(video) as (name, path):
                yield from self._from_file(name, path, request)

    def _from_file(self, name: str, path: str, request: _Request) -> Iterator[Segment | Result]:
        with closing(self._decoders.run([self._task(path, request)])) as decoded:
            _, worker = next(decoded)
            with closing(worker.collect()) as parts:
                item = next(parts)
                if not isinstance(item, Decoded):
                    yield from self._timeline(name, chain([item], parts), request)
                    return
                next(parts, None)  # reading to the end keeps the worker
        yield from self._whole(name, item, request)

    def _from_frames(self, frames: Any, request: _Request) -> Decoded:
        from cliptell.video.reader import clip_from_frames

        if request.timeline:
            raise UsageError("a timeline needs a video file; caption frames one shot at a time")
        sampling = self.describer.sampling
        return Decoded.of(clip_from_frames(frames, sampling, request.span, request.frame_rate))

    def _many_paths(self, paths: Iterable[str], request: _Request) -> Iterator[Result]:
        tasks = (self._task(os.fspath(path), request) for path in paths)
        batch: list[tuple[str, Decoded | Result]] = []
        with closing(self._decoders.run(tasks)) as decoded:
            for task, worker in decoded:
                if batch and not worker.ready_within(_SECONDS_TO_JOIN):
                    yield from self._flush(batch, request)
                try:
                    with closing(worker.collect()) as parts:
                        if isinstance(outcome := next(parts), Decoded):
                            next(parts, None)  # reading to the end keeps the worker
                        else:
                            yield from self._flush(batch, request)
                            shots = chain([outcome], parts)
                            *_, outcome = self._timeline(task.path, shots, request)
                except InputError as error:
                    outcome = self._failure(task.path, error.cause)
                assert not isinstance(outcome, Segment)
                batch.append((task.path, outcome))
                if isinstance(batch[0][1], Result) or len(batch) == self.describer.batch:
                    yield from self._flush(batch, request)
            yield from self._flush(batch, request)

    def _whole(self, file: str, item: Decoded, request: _Request) -> Iterator[Segment | Result]:
        (said,) = self._describe([item], request)
        if said.error:
            raise InputError(file, said.error)
        result = self._result(file, item, said, request)
        yield from result.segments
        yield result

    def _flush(self, batch: list[tuple[str, Decoded | Result]], request: _Request) -> list[Result]:
        """Empty `batch`, describing its clips in one call."""
        said = iter(self._describe([i for _, i in batch if isinstance(i, Decoded)], request))
        results = [
            item if isinstance(item, Result) else self._result(file, item, next(said), request)
            for file, item in batch
        ]
        batch.clear()
        return results

    def _describe(self, items: list[Decoded], request: _Request) -> list[Description]:
        from cliptell.describers.protocols import Description
        from cliptell.describers.wording import reword
        from cliptell.timeline import blank_caption

        clips = [item.clip for item in items if not item.blank]
        describe = partial(self.describer.describe, explain=request.explain)
        said = iter(describe(clips, candidates=request.candidates) if clips else ())
        return [
            Description(blank_caption(i.blank)) if i.blank else reword(next(said), i.clip.motion)
            for i in items
        ]

    def _result(self, file: str, item: Decoded, said: Description, request: _Request) -> Result:
        from cliptell.tracks.camera import CameraTrack

        clip = item.clip
        if said.error:
            return self._failure(file, said.error)
        segment = Segment(
            clip.start,
            clip.end,
            said.text,
            said.confidence,
            clip.times,
            said.words,
            said.embeddings,
            said.candidates,
        )
        segments = [_with_candidates(segment, request)]
        result = self._row(file, clip, segments, clip.warnings, item.watched)
        camera = CameraTrack()
        if not item.blank:
            camera.add(clip)
        return result.with_tracks({"camera": camera.spans}) if camera.spans else result

    def _row(
        self,
        file: str,
        clip: Clip,
        segments: list[Segment],
        warnings: Iterable[str],
        watched: Watched,
    ) -> Result:
        return Result(
            file,
            clip.duration,
            main_caption(segments),
            tuple(segments),
            self.name,
            tuple(warnings),
            width=clip.width,
            height=clip.height,
            frame_rate=clip.frame_rate,
            tracks=watched.tracks,
            track_errors=watched.errors,
        )

    def _failure(self, file: str, cause: str) -> Result:
        return Result.failed(file, self.name, f"{file}: {cause}")

    def _timeline(
        self, file: str, parts: Iterable[Shot | Watched], request: _Request
    ) -> Iterator[Segment | Result]:
        from cliptell.timeline import DescriptionError, Timeline

        warnings: dict[str, None] = {}
        latest: Clip | None = None
        watched = Watched()

        def noted() -> Iterator[Shot]:
            nonlocal latest, watched
            for part in parts:
                if isinstance(part, Watched):
                    watched = part
                else:
                    warnings.update(dict.fromkeys(part.clip.warnings))
                    latest = part.clip
                    yield part

        timeline = Timeline(self.describer, explain=request.explain, candidates=request.candidates)
        segments = []
        try:
            for segment in timeline.segments(noted()):
                segments.append(_with_candidates(segment, request))
                yield segments[-1]
        except DescriptionError as error:
            raise InputError(file, str(error)) from error
        assert latest
        yield self._row(file, latest, segments, warnings, watched).with_tracks(timeline.tracks())


def _with_candidates(segment: Segment, request: _Request) -> Segment:
    """A blank picture, or a model that writes one answer, has its caption as the only one."""
    if request.candidates and not segment.candidates:
        return replace(segment, candidates=(segment.text,))
    return segment


def _kind(video: object) -> str:
    if isinstance(video, str | os.PathLike):
        return "path"
    return "file" if isinstance(video, bytes | bytearray) or hasattr(video, "read") else "frames"


@contextmanager
def _on_disk(file: Any) -> Iterator[tuple[str, str]]:
    """A file object's name, and a temporary copy of it that a decoding process can open."""
    if isinstance(file, bytes | bytearray):
        file = io.BytesIO(file)
    name = file.name if isinstance(getattr(file, "name", None), str) else _UNNAMED
    with tempfile.TemporaryDirectory(prefix="cliptell-") as folder:
        # Only its extension tells a stream of JPEGs from a photo.
        copy = Path(
            folder, "video.mjpeg" if name.lower().endswith((".mjpeg", ".mjpg")) else "video"
        )
        try:
            if not isinstance(file.read(0), bytes):
                raise UsageError(f"{name}: is open as text; open it with mode 'rb'")
            if hasattr(file, "seekable") and file.seekable():
                file.seek(0)  # as Pillow does, since a buffer that was just filled is at its end
            with copy.open("wb") as stream:
                shutil.copyfileobj(file, stream)
        except (OSError, ValueError) as error:
            raise InputError(name, f"cannot be read: {error}") from error
        try:
            yield name, str(copy)
        except InputError as error:
            raise InputError(name, error.cause) from None
