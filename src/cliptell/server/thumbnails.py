"""Pictures for cues, as data URLs: they travel with the cue, and outlive the deleted upload."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from PIL import Image

from cliptell.errors import InputError
from cliptell.video.clip import Pixels, Sampling, Span
from cliptell.video.workers import Task, Worker

if TYPE_CHECKING:
    from cliptell.video.reader import Video

_STILL = Sampling(frames=1, size=640, keep_aspect=True)


def data_url(pixels: Pixels, side: int) -> str:
    """A JPEG of at most `side` pixels each way."""
    image = Image.fromarray(pixels)
    image.thumbnail((side, side))
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=75)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()


class Stills:
    """Middle frames from one file, read by a process of its own that keeps the file indexed."""

    def __init__(self, path: str, timeout: float | None) -> None:
        self._path = path
        self._worker = Worker(timeout)
        self._worker.start()
        self._broken = False

    def of(self, start: float, end: float) -> tuple[str, float] | None:
        """The picture and its width over height. A cue is worth having without one."""
        if not self._broken:
            self._worker.submit(Task(_still, self._path, ((start, end),)))
            try:
                (still,) = self._worker.collect()
            except InputError:
                self._broken = True  # A stall would otherwise be waited out for every cue.
            else:
                return still
        return None

    def close(self) -> None:
        self._worker.close()


@cache
def _opened(path: str) -> Video:
    from cliptell.video.reader import Video

    return Video(path)


def _still(path: str, span: Span) -> Iterator[tuple[str, float]]:
    (pixels,) = _opened(path).clip(_STILL, span).frames
    yield data_url(pixels, _STILL.size), pixels.shape[1] / pixels.shape[0]
