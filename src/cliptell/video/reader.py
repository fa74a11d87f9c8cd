"""The one reader: frames by presentation time, from any video or image, in bounded memory."""

import math
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Self

import numpy as np
from PIL import Image, ImageOps

from cliptell.errors import CliptellError, UsageError
from cliptell.video.clip import LONGEST_CLIP, Clip, Interval, Pixels, Sampling
from cliptell.video.footage import Footage
from cliptell.video.images import Images
from cliptell.video.index import DEFAULT_RATE, Seconds
from cliptell.video.motion.measure import measure, view_rate
from cliptell.video.opening import MediaFile
from cliptell.video.photo import open_photo
from cliptell.video.pictures import stack
from cliptell.video.views import VIEW
from cliptell.video.watching import Audience, Frame

Source = Footage | Images
Frames = Pixels | Image.Image | Sequence[Pixels | Image.Image]

_ROUNDING = 0.0006  # seconds; Matroska and others store times to the nearest millisecond


class Video:
    """An open file, indexed once for any number of clips. Not for use from several threads.

    Times are on a player's clock. Raises `InputError`, here or when frames are read, for a file
    that has nothing to show.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path
        with ExitStack() as resources:
            self._file = resources.enter_context(MediaFile(path))
            self.source: Source = open_photo(self._file) or Footage(self._file)
            resources.callback(self.source.close)
            self._resources = resources.pop_all()

    @property
    def duration(self) -> float:
        """When the last frame ends."""
        return self.source.duration

    @property
    def origin(self) -> float:
        """The file's own timestamp, in seconds, at which a player's clock shows 0."""
        return self.source.origin

    @property
    def seekable(self) -> bool:
        """Whether the file's own timestamps are `origin` ahead of the clock throughout."""
        return self.source.seekable

    @property
    def frame_rate(self) -> float | None:
        return self.source.frame_rate

    @property
    def warnings(self) -> tuple[str, ...]:
        """The damage found so far; decoding may find more."""
        return self.source.warnings

    def clip(
        self,
        sampling: Sampling,
        span: Interval | None = None,
        *,
        any_bars: bool = False,
        audience: Audience | None = None,
    ) -> Clip:
        """Sample `span`, trimmed to the video, or else the whole video."""
        span = _trim(self.source, span, self._file.refuse)
        return _sample(self.source, sampling, span, any_bars, audience)

    def count_frames(self, span: Interval | None = None) -> int:
        first, last = _frames_in(self.source.times, _trim(self.source, span, self._file.refuse))
        return last - first + 1

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def read_clip(
    path: str | os.PathLike[str], sampling: Sampling, span: Interval | None = None
) -> Clip:
    """One clip of a file. For several, keep a `Video` open."""
    with Video(path) as video:
        return video.clip(sampling, span)


def clip_from_frames(
    frames: Frames,
    sampling: Sampling,
    span: Interval | None = None,
    frame_rate: float | None = None,
) -> Clip:
    """The clip that a file of these frames would give. Raises `UsageError`."""
    single = isinstance(frames, Image.Image) or (isinstance(frames, np.ndarray) and frames.ndim < 4)
    pictures: list[object] = [frames] if single else list(frames)  # type: ignore[arg-type]
    if not pictures:
        raise UsageError("there are no frames to caption")
    if frame_rate is not None and not 0 < frame_rate <= 100_000:
        raise UsageError(f"the frame rate must be above 0 and at most 100,000, not {frame_rate}")
    lengths = [1 / (frame_rate or DEFAULT_RATE)] * len(pictures)
    source = Images(lambda number: _as_image(pictures[number]), lengths)
    span = _trim(source, span, lambda cause: UsageError(f"the clip {cause}"))
    clip = _sample(source, sampling, span, any_bars=False)
    return replace(clip, frame_rate=frame_rate if len(pictures) > 1 else None)


def sample_times(sampling: Sampling, span: Interval) -> Seconds:
    """One moment in each equal part of `span`: its middle, or with a seed a random one."""
    if sampling.frames < 1:
        raise UsageError(f"at least 1 frame is needed from each clip, not {sampling.frames}")
    start, end = span
    parts = sampling.frames
    if sampling.rate is not None:
        parts = min(parts, max(1, math.ceil((end - start - _ROUNDING) * sampling.rate)))
    within = 0.5 if sampling.seed is None else np.random.default_rng(sampling.seed).random(parts)
    return start + (np.arange(parts) + within) * (end - start) / parts


def _sample(
    source: Source,
    sampling: Sampling,
    span: Interval,
    any_bars: bool,
    audience: Audience | None = None,
) -> Clip:
    times = source.times
    first, last = _frames_in(times, span)
    moments = sample_times(sampling, span) + _ROUNDING
    centres = (np.searchsorted(times, moments, side="right") - 1).clip(first, last)
    offsets = (np.arange(sampling.window) - sampling.window // 2) * sampling.stride
    around = (centres[:, None] + offsets).clip(first, last)

    sampled = np.union1d(centres, around)
    measured = sampling.motion and span[1] - span[0] <= LONGEST_CLIP
    viewed = _on_ticks(times, span, view_rate(span[1] - span[0])) if measured else set()
    watched = {rate: _on_ticks(times, span, rate) for rate in audience.rates} if audience else {}
    wanted = sorted(viewed.union(sampled.tolist(), *watched.values()))
    numbers: list[int] = []  # those of stand-ins, where a sampled frame is damaged
    pictures: dict[int, Pixels] = {}
    views: dict[float, Pixels] = {}
    for target, (number, frame) in zip(wanted, source.frames(wanted), strict=True):
        time = max(float(times[target]), span[0])
        if target in viewed:
            views[time] = source.converter.resized(frame, VIEW)
        if audience:
            due = {rate for rate, frames in watched.items() if target in frames}
            audience.show(Frame(time, frame, source.converter), due)
        if target in sampled:
            numbers.append(number)
            if number not in pictures:
                pictures[number] = source.converter.picture(frame, sampling, any_bars=any_bars)
    pixels = stack([pictures[number] for number in numbers])
    rows = np.searchsorted(sampled, centres)
    width, height = source.converter.size
    return Clip(
        start=span[0],
        end=span[1],
        times=tuple(float(times[numbers[row]]) for row in rows),
        frames=pixels[rows],
        duration=source.duration,
        warnings=source.warnings,
        windows=pixels[np.searchsorted(sampled, around)] if sampling.window else None,
        width=width,
        height=height,
        frame_rate=source.frame_rate,
        motion=measure(views, span, width / height, any_bars) if len(views) > 1 else None,
    )


def _on_ticks(times: Seconds, span: Interval, rate: float) -> set[int]:
    """The numbers of the frames that are on display `rate` times a second."""
    ticks = np.arange(span[0], span[1], 1 / rate) + _ROUNDING
    numbers = np.searchsorted(times, ticks, side="right") - 1
    return set(numbers.clip(*_frames_in(times, span)).tolist())


def _trim(
    source: Source, span: Interval | None, refuse: Callable[[str], CliptellError]
) -> Interval:
    begins, ends = float(source.times[0]), source.duration
    if span is None:
        return begins, ends
    start, end = max(float(span[0]), begins), min(float(span[1]), ends)
    if not start < end:
        late = f", and its picture starts at {begins:g} s" if begins else ""
        raise refuse(f"has nothing from {span[0]:g} s to {span[1]:g} s; it lasts {ends:g} s{late}")
    return start, end


def _frames_in(times: Seconds, span: Interval) -> tuple[int, int]:
    """The numbers of the first and last frames on display."""
    first = max(int(np.searchsorted(times, span[0] + _ROUNDING, side="right")) - 1, 0)
    return first, max(int(np.searchsorted(times, span[1] - _ROUNDING)) - 1, first)


def _as_image(frame: object) -> Image.Image:
    if isinstance(frame, Image.Image) and min(frame.size):
        return ImageOps.exif_transpose(frame)
    if not isinstance(frame, np.ndarray):
        raise UsageError(f"a frame must be a PIL image or an array with pixels, not {frame!r:.60}")
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        raise UsageError(
            f"a frame must be uint8 of shape (height, width, 3), not {frame.dtype} {frame.shape}"
        )
    return Image.fromarray(frame)
