"""What a browser is shown of a video: pictures, and short pieces in a codec that it plays.

All reading happens in worker processes, so a file that stalls or crashes costs one request.
"""

from __future__ import annotations

import base64
import hashlib
import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from PIL import Image

from cliptell.errors import InputError
from cliptell.storage.atomic import replacing
from cliptell.storage.cache import cache_dir
from cliptell.video.clip import Interval, Pixels, Sampling
from cliptell.video.pool import Decoders
from cliptell.video.workers import Task

if TYPE_CHECKING:
    from cliptell.video.reader import Video

Playback = Literal["original", "preview", "still"]

_PREVIEW_SIDE = 854
_CACHED_THUMBNAILS = 20_000
_SEEKABLE = (".mp4", ".m4v", ".mov", ".mkv", ".webm")
_BROWSER_SOUND = ("aac", "mp3", "opus", "vorbis", "flac", "pcm_s16", "pcm_s24", "pcm_f32le")


@dataclass(frozen=True)
class Probe:
    playback: Playback | None
    picture_start: float = 0.0
    """Seconds from the file's earliest stream to its first picture."""
    has_sound: bool = False


def jpeg(pixels: Pixels, side: int) -> bytes:
    """A JPEG of at most `side` pixels each way."""
    image = Image.fromarray(pixels)
    image.thumbnail((side, side))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=75)
    return encoded.getvalue()


def data_url(picture: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(picture).decode()


class Media:
    """Its methods block, and raise `InputError` for a bad file."""

    def __init__(self, timeout: float | None) -> None:
        self._decoders = Decoders(timeout, width=1)
        self._thumbnails = cache_dir() / "thumbnails"
        self._thumbnails_made = count()
        self._probes = lru_cache(1024)(lambda path, stamp: self._run(_probe, path))

    def probe(self, path: Path) -> Probe:
        return self._probes(path, _stamp(path))

    def still(self, path: Path, time: float, side: int) -> tuple[bytes, float]:
        """The frame on display as a JPEG, and its width over its height."""
        return self._run(_still, path, time, side)

    def cached_thumbnail(self, path: Path, time: float, side: int) -> bytes | None:
        try:
            return self._thumbnail_file(path, time, side).read_bytes()
        except OSError:
            return None

    def thumbnail(self, path: Path, time: float, side: int) -> bytes:
        picture, _ = self.still(path, time, side)
        with suppress(OSError, InputError):  # Without a cache it is only slower.
            with replacing(self._thumbnail_file(path, time, side)) as scratch:
                scratch.write_bytes(picture)
            if next(self._thumbnails_made) % 1000 == 0:
                oldest_first = sorted(self._thumbnails.iterdir(), key=os.path.getmtime)
                for file in oldest_first[:-_CACHED_THUMBNAILS]:
                    file.unlink()
        return picture

    def preview(self, path: Path, span: Interval, out: Path) -> bytes:
        """`span` as a small H.264 MP4, by way of the file `out`."""
        self._run(_preview, path, span, out)
        return out.read_bytes()

    def forget(self, path: Path) -> None:
        """Delete a file's thumbnails."""
        for file in self._thumbnails.glob(f"{_digest(str(path))}-*"):
            file.unlink(missing_ok=True)

    def close(self) -> None:
        self._decoders.close()

    def _thumbnail_file(self, path: Path, time: float, side: int) -> Path:
        frame = _stamp(path), round(time, 3), side
        return self._thumbnails / f"{_digest(str(path))}-{_digest(frame)}.jpg"

    def _run(self, function: Callable[..., Iterable[Any]], path: Path, *arguments: object) -> Any:
        with closing(self._decoders.run([Task(function, str(path), arguments)])) as running:
            _, worker = next(running)
            return [None, *worker.collect()][-1]


def _digest(key: object) -> str:
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:16]


def _stamp(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(path, f"cannot be read: {error.strerror}") from None
    return status.st_size, status.st_mtime_ns


# What follows runs in the workers.


@lru_cache(4)
def _opened(path: str, stamp: tuple[int, int]) -> Video:
    from cliptell.video.reader import Video

    return Video(path)


def _still(path: str, time: float, side: int) -> Iterator[tuple[bytes, float]]:
    from cliptell.video.preview import preview

    if path.lower().endswith(_SEEKABLE):
        pixels = preview(path, time, side)
    else:  # These must be read through to be indexed, so the index is kept for the next frame.
        video = _opened(path, _stamp(Path(path)))
        time = float(min(max(time, video.source.times[0]), video.source.times[-1]))
        (pixels,) = video.clip(Sampling(1, side, keep_aspect=True), (time, time + 1e-4)).frames
    yield jpeg(pixels, side), pixels.shape[1] / pixels.shape[0]


def _preview(path: str, span: Interval, out: Path) -> Iterator[None]:
    from cliptell.archive.export.cutting import cut_clip

    video = _opened(path, _stamp(Path(path)))
    return cut_clip(video, path, span, out, longest_side=_PREVIEW_SIDE, preset="ultrafast")


def _probe(path: str) -> Iterator[Probe]:
    """Reads only the header, so that a large file starts to play at once."""
    from av.stream import Disposition

    from cliptell.video.index import clock_origin
    from cliptell.video.opening import MediaFile, open_stream
    from cliptell.video.photo import open_photo

    with MediaFile(path) as file:
        if photo := open_photo(file):
            photo.close()
            yield Probe("preview" if len(photo.times) > 1 else "still")
            return
        container, picture = open_stream(file)
        with container:
            # A browser says when it cannot show a picture, but drops unknown sound in silence.
            # Some take the first track, and some the one that is marked as the default.
            sounds = container.streams.audio
            chosen = [*sounds[:1], *(s for s in sounds if s.disposition & Disposition.default)][:2]
            codecs = [sound.codec_context for sound in chosen]
            audible = all(codec and codec.name.startswith(_BROWSER_SOUND) for codec in codecs)
            first = float((picture.start_time or 0) * (picture.time_base or 0))
            picture_start = first - clock_origin(container, first)
    yield Probe("original" if audible else "preview", picture_start, bool(chosen))
