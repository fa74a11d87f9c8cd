"""The one reader: frames by presentation time, from any video or image, in bounded memory."""

import math
import os
from contextlib import ExitStack
from typing import Self

import numpy as np

from cliptell.errors import UsageError
from cliptell.video.clip import Clip, Sampling, Span
from cliptell.video.footage import Footage
from cliptell.video.index import Seconds
from cliptell.video.opening import MediaFile
from cliptell.video.photo import Photo, open_photo

_ROUNDING = 0.0006  # seconds; Matroska and others store times to the nearest millisecond


class Video:
    """An open file, indexed once for any number of clips. Not for use from several threads.

    Raises `InputError`, here or from `clip`, for a file that has nothing to show.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        with ExitStack() as stack:
            self._file = stack.enter_context(MediaFile(path))
            self.source: Photo | Footage = open_photo(self._file) or Footage(self._file)
            stack.callback(self.source.close)
            self._resources = stack.pop_all()

    @property
    def duration(self) -> float:
        """Seconds from the first displayed frame to the end of the last."""
        return self.source.duration

    @property
    def warnings(self) -> tuple[str, ...]:
        """The damage found so far; decoding may find more."""
        return self.source.warnings

    def clip(self, sampling: Sampling, span: Span | None = None) -> Clip:
        """Sample `span`, trimmed to the video, or else the whole video."""
        start, end = self._trim(span)
        times = self.source.times
        first = max(int(np.searchsorted(times, start + _ROUNDING, side="right")) - 1, 0)
        last = max(int(np.searchsorted(times, end - _ROUNDING)) - 1, first)

        moments = sample_times(sampling, (start, end)) + _ROUNDING
        centres = (np.searchsorted(times, moments, side="right") - 1).clip(first, last)
        offsets = np.arange(sampling.window) - sampling.window // 2
        around = (centres[:, None] + offsets).clip(first, last)

        wanted = np.union1d(centres, around)
        numbers, pictures = zip(*self.source.pictures(wanted.tolist(), sampling), strict=True)
        pixels = np.stack(pictures)
        rows = np.searchsorted(wanted, centres)
        return Clip(
            start=start,
            end=end,
            times=tuple(float(times[numbers[row]]) for row in rows),
            frames=pixels[rows],
            duration=self.duration,
            warnings=self.warnings,
            windows=pixels[np.searchsorted(wanted, around)] if sampling.window else None,
        )

    def _trim(self, span: Span | None) -> Span:
        if span is None:
            return 0.0, self.duration
        start, end = max(float(span[0]), 0.0), min(float(span[1]), self.duration)
        if not start < end:
            raise self._file.refuse(
                f"has nothing from {span[0]:g} s to {span[1]:g} s; it lasts {self.duration:g} s"
            )
        return start, end

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def read_clip(path: str | os.PathLike[str], sampling: Sampling, span: Span | None = None) -> Clip:
    """One clip of a file. For several, keep a `Video` open."""
    with Video(path) as video:
        return video.clip(sampling, span)


def sample_times(sampling: Sampling, span: Span) -> Seconds:
    """One moment in each equal part of `span`: its middle, or with a seed a random one."""
    if sampling.frames < 1:
        raise UsageError(f"at least 1 frame is needed from each clip, not {sampling.frames}")
    start, end = span
    parts = sampling.frames
    if sampling.rate is not None:
        parts = min(parts, max(1, math.ceil((end - start - _ROUNDING) * sampling.rate)))
    within = 0.5 if sampling.seed is None else np.random.default_rng(sampling.seed).random(parts)
    return start + (np.arange(parts) + within) * (end - start) / parts
