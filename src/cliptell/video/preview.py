"""One picture from a long file at once, for thumbnails. `Video` would first read every packet."""

import os
from contextlib import suppress

import av

from cliptell.video.clip import Pixels, Sampling
from cliptell.video.footage import converter_for, has_alpha_layer
from cliptell.video.index import clock_origin
from cliptell.video.opening import DECODER_OPTIONS, MediaFile, open_stream
from cliptell.video.reader import Video

_WORTH_SEEKING = 20_000_000  # bytes; a smaller file is indexed in milliseconds


def preview(path: str | os.PathLike[str], time: float, side: int) -> Pixels:
    """The picture on display at `time`, or the nearest, at most `side` pixels each way."""
    sampling = Sampling(frames=1, size=side, keep_aspect=True)
    with MediaFile(path) as file, suppress(av.FFmpegError, OSError):
        if file.size >= _WORTH_SEEKING and (pixels := _seek(file, time, sampling)) is not None:
            return pixels
    with Video(path) as video:
        start = max(float(video.source.times[0]), min(time, float(video.source.times[-1])))
        return video.clip(sampling, (start, start + 1e-4)).frames[0]


def _seek(file: MediaFile, time: float, sampling: Sampling) -> Pixels | None:
    """By the container's own index, or None where that cannot be relied on."""
    head = file.peek(12)
    is_movie = head[4:8] == b"ftyp" and head[8:11] not in (b"hei", b"mif", b"avi")
    if not (is_movie or head.startswith(b"\x1a\x45\xdf\xa3")):
        return None
    container, stream = open_stream(file)
    with container:
        if stream.start_time is None or not stream.time_base or has_alpha_layer(stream):
            return None
        origin = clock_origin(container, float(stream.start_time * stream.time_base))
        target = round((time + origin) / stream.time_base)
        stream.codec_context.options = dict(DECODER_OPTIONS)
        container.seek(target, stream=stream)
        shown = None
        for frame in container.decode(stream):
            if frame.pts is None or frame.pts > target:
                break
            shown = frame
        return converter_for(container, stream).picture(shown, sampling) if shown else None
