"""Cuts a span out of a video as an MP4 that plays anywhere: upright H.264, with AAC sound.

Clips are encoded afresh, because copying a stream can only start at a keyframe.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from cliptell.archive.export.timecode import standard_rate
from cliptell.cpu import available_cores
from cliptell.errors import InputError
from cliptell.storage.atomic import replacing
from cliptell.video.clip import Pixels, Span
from cliptell.video.reader import Video
from cliptell.video.sound import Sound

_QUALITY = "18"  # x264's CRF, at which the loss is hard to see
_SAMPLE_RATE = 48_000
_BITS_PER_CHANNEL = 96_000
_FINE_TICK = Fraction(1, 90_000)
_ROUNDING = 0.0012  # seconds; rows and Matroska both keep times to the millisecond
_HEARTBEAT = 5  # frames


def cut_clips(path: str, cuts: Sequence[tuple[Span, Path]]) -> Iterator[Path | None]:
    """For `Job.read`: each clip's file once it is whole."""
    with Video(path) as video:
        for span, out in cuts:
            with replacing(out) as scratch:
                yield from cut_clip(video, path, span, scratch)
            yield out


def cut_clip(
    video: Video,
    path: str,
    span: Span,
    out: Path,
    *,
    longest_side: int | None = None,
    preset: str = "veryfast",
) -> Iterator[None]:
    """Write the frames on display in `span` of `video`, which is the file at `path`, to `out`.

    It works as it is iterated, and yields every few frames to show that it has not stalled.
    """
    rate = standard_rate(video.frame_rate)
    with (
        out.open("wb") as file,
        Sound(path, video) as sound,
        # Opened by name, since moving the index to the front reads the file again.
        av.open(
            f"file:{file.name}", "w", "mp4", container_options={"movflags": "+faststart"}
        ) as mp4,
    ):
        timing = _Timing(video, span, rate)
        pictures = speaker = None
        for number, (time, pixels) in enumerate(video.frames(span)):
            if pictures is None:
                pictures = _PictureTrack(mp4, pixels, timing, longest_side, preset)
                speaker = _SoundTrack(mp4, sound, timing.span) if sound.track else None
            pictures.add(time, pixels)
            if speaker:
                speaker.write_until(time - timing.span[0])
            if number % _HEARTBEAT == 0:
                yield
        if pictures is None:
            raise InputError(path, f"has no frame from {span[0]:g} s to {span[1]:g} s")
        pictures.finish()
        if speaker:
            speaker.finish()


class _Timing:
    """When the frames of a clip are shown. A steady rate stays exact, and a varying one varies."""

    def __init__(self, video: Video, span: Span, rate: Fraction) -> None:
        edges = np.append(video.source.times, video.duration)
        first = int(np.clip(np.searchsorted(edges, span[0] + _ROUNDING / 2) - 1, 0, len(edges) - 2))
        last = max(int(np.searchsorted(edges, span[1] - _ROUNDING / 2)), first + 1)
        edges = edges[first : last + 1]
        strays = edges - edges[0] - np.arange(len(edges)) / float(rate)
        self.rate = rate
        self.steady = bool(abs(strays).max() <= _ROUNDING)
        self.tick = 1 / rate if self.steady else _FINE_TICK
        self.span = float(edges[0]), float(edges[-1])
        if not self.steady:  # A slide may have come on display long before the span.
            self.span = max(self.span[0], span[0]), min(self.span[1], span[1])

    def stamp(self, time: float) -> int:
        return round(max(time - self.span[0], 0) / self.tick)


class _PictureTrack:
    def __init__(
        self, mp4: OutputContainer, first: Pixels, timing: _Timing, side: int | None, preset: str
    ) -> None:
        self._mp4, self._timing = mp4, timing
        options = {"crf": _QUALITY, "preset": preset} | ({} if timing.steady else {"bf": "0"})
        self._stream = stream = mp4.add_stream("libx264", timing.rate, options)
        scale = min(1.0, (side or np.inf) / max(first.shape[:2]))
        # 4:2:0 needs even sides.
        stream.height, stream.width = (max(round(n * scale) // 2 * 2, 2) for n in first.shape[:2])
        stream.pix_fmt = "yuv420p"
        codec = stream.codec_context
        codec.time_base = timing.tick
        codec.thread_type, codec.thread_count = "FRAME", min(available_cores(), 8)
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        self._scaler = VideoReformatter()
        self._held: av.VideoFrame | None = None
        self._lengths: dict[int | None, int] = {}

    def add(self, time: float, pixels: Pixels) -> None:
        frame = self._scaler.reformat(
            av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24"),
            self._stream.width,
            self._stream.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            interpolation="BICUBIC",
            threads=1,
        )
        frame.pts, frame.time_base = self._timing.stamp(time), self._timing.tick
        self._release(frame.pts)
        self._held = frame

    def finish(self) -> None:
        assert self._held and self._held.pts is not None
        self._release(max(self._timing.stamp(self._timing.span[1]), self._held.pts + 1))
        self._encode(None)

    def _release(self, until: int) -> None:
        """Encode the frame before, now that its length is known."""
        if (frame := self._held) and frame.pts is not None and until > frame.pts:
            self._lengths[frame.pts] = until - frame.pts
            self._encode(frame)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._lengths.pop(packet.pts)
            self._mp4.mux(packet)


class _SoundTrack:
    def __init__(self, mp4: OutputContainer, sound: Sound, span: Span) -> None:
        assert sound.track
        self._layout = "mono" if sound.track.channels == 1 else "stereo"
        self._mp4 = mp4
        self._stream = mp4.add_stream("aac", _SAMPLE_RATE, layout=self._layout)
        self._stream.bit_rate = _BITS_PER_CHANNEL * self._stream.channels
        self._pieces = sound.read(span, _SAMPLE_RATE, self._layout)
        self._written = 0

    def write_until(self, seconds: float) -> None:
        """Keeping pace with the pictures lets the two be interleaved without holding either."""
        while self._written < seconds * _SAMPLE_RATE:
            if (samples := next(self._pieces, None)) is None:
                return
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", self._layout)
            frame.sample_rate, frame.pts = _SAMPLE_RATE, self._written
            frame.time_base = Fraction(1, _SAMPLE_RATE)
            self._written += frame.samples
            self._mp4.mux(self._stream.encode(frame))

    def finish(self) -> None:
        self.write_until(np.inf)
        self._mp4.mux(self._stream.encode(None))
