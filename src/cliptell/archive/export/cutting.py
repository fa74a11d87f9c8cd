"""Cuts a span out of a video as an MP4 that plays anywhere: upright H.264, with AAC sound.

Clips are encoded afresh, because copying a stream can only start at a keyframe.
"""

import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from cliptell.archive.export.timecode import standard_rate
from cliptell.cpu import available_cores
from cliptell.errors import InputError
from cliptell.storage.atomic import replacing
from cliptell.video.clip import Span
from cliptell.video.hdr import HDR_TRANSFERS, LINEAR
from cliptell.video.pictures import FrameConverter
from cliptell.video.reader import Video
from cliptell.video.sound import Sound

_QUALITY = "18"  # x264's CRF, at which the loss is hard to see
_SAMPLE_RATE = 48_000
_BITS_PER_CHANNEL = 96_000
_FINE_TICK = Fraction(1, 90_000)
_ROUNDING = 0.0012  # seconds; rows and Matroska both keep times to the millisecond
_HEARTBEAT = 5  # frames
_YUV = re.compile(r"yuvj?4\d\dp(\d+le)?")
_USUAL_MATRICES = (1, 2, 5, 6)  # FFmpeg's numbers for BT.709, none given, and the two of BT.601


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
    if span[0] >= video.duration:
        raise InputError(path, f"has nothing at {span[0]:g} s; it lasts {video.duration:g} s")
    source, timing = video.source, _Timing(video, span)
    with (
        out.open("wb") as file,
        Sound(path, video) as sound,
        # Opened by name, since moving the index to the front reads the file again.
        av.open(
            f"file:{file.name}", "w", "mp4", container_options={"movflags": "+faststart"}
        ) as mp4,
    ):
        pictures = _PictureTrack(mp4, source.converter, timing, longest_side, preset)
        speaker = _SoundTrack(mp4, sound, timing.span) if sound.track else None
        for number, (_, frame) in zip(timing.frames, source.frames(timing.frames), strict=True):
            pictures.add(time := float(source.times[number]), frame)
            if speaker:
                speaker.write_until(time - timing.span[0])
            if number % _HEARTBEAT == 0:
                yield
        pictures.finish()
        if speaker:
            speaker.finish()


class _Timing:
    """Which frames a clip shows, and when. A steady rate stays exact, and a varying one varies."""

    def __init__(self, video: Video, span: Span) -> None:
        self.rate = rate = standard_rate(video.frame_rate)
        edges = np.append(video.source.times, video.duration)
        first = int(np.clip(np.searchsorted(edges, span[0] + _ROUNDING / 2) - 1, 0, len(edges) - 2))
        last = max(int(np.searchsorted(edges[:-1], span[1] - _ROUNDING / 2)), first + 1)
        self.frames = range(first, last)
        edges = edges[first : last + 1]
        strays = edges - edges[0] - np.arange(len(edges)) / float(rate)
        self.steady = bool(abs(strays).max() <= _ROUNDING)
        self.tick = 1 / rate if self.steady else _FINE_TICK
        self.span = float(edges[0]), float(edges[-1])
        if not self.steady:  # A slide may have come on display long before the span.
            self.span = max(self.span[0], span[0]), min(self.span[1], span[1])

    def stamp(self, time: float) -> int:
        return round(max(time - self.span[0], 0) / self.tick)


class _PictureTrack:
    def __init__(
        self,
        mp4: OutputContainer,
        converter: FrameConverter,
        timing: _Timing,
        side: int | None,
        preset: str,
    ) -> None:
        self._mp4, self._converter, self._timing, self._side = mp4, converter, timing, side
        options = {"crf": _QUALITY, "preset": preset} | ({} if timing.steady else {"bf": "0"})
        self._stream = mp4.add_stream("libx264", timing.rate, options)
        self._stream.pix_fmt = "yuv420p"
        codec = self._stream.codec_context
        codec.time_base = timing.tick
        codec.thread_type, codec.thread_count = "FRAME", min(available_cores(), 8)
        self._scaler = VideoReformatter()
        self._as_stored = False
        self._held: tuple[int, av.VideoFrame] | None = None
        self._lengths: dict[int | None, int] = {}

    def add(self, time: float, frame: av.VideoFrame) -> None:
        if not self._held:
            self._set_up(frame)
        if not self._as_stored:
            pixels = np.ascontiguousarray(self._converter.whole(frame))
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        frame = self._scaler.reformat(
            frame,
            self._stream.width,
            self._stream.height,
            "yuv420p",
            dst_colorspace=None if self._as_stored else Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            interpolation="BICUBIC",
            threads=1,
        )
        self._release(stamp := self._timing.stamp(time))
        self._held = stamp, frame

    def finish(self) -> None:
        assert self._held
        self._release(max(self._timing.stamp(self._timing.span[1]), self._held[0] + 1))
        self._encode(None)

    def _set_up(self, first: av.VideoFrame) -> None:
        shape = self._converter.whole(first).shape[:2]
        scale = min(1.0, (self._side or np.inf) / max(shape))
        # 4:2:0 needs even sides.
        self._stream.height, self._stream.width = (max(round(n * scale) // 2 * 2, 2) for n in shape)
        # Going through RGB is slower, and has to guess the colours of a file that names none.
        self._as_stored = (
            bool(_YUV.fullmatch(first.format.name))
            and first.colorspace in _USUAL_MATRICES
            and first.color_trc not in (*HDR_TRANSFERS, LINEAR)
            and first.side_data.get("DISPLAYMATRIX") is None
        )
        codec = self._stream.codec_context
        codec.color_range = ColorRange.MPEG
        codec.colorspace, codec.color_primaries, codec.color_trc = (
            (first.colorspace, first.color_primaries, first.color_trc)
            if self._as_stored
            else (Colorspace.ITU709, ColorPrimaries.BT709, ColorTrc.BT709)
        )

    def _release(self, until: int) -> None:
        """Encode the frame before, now that its length is known."""
        if self._held and until > self._held[0]:
            stamp, frame = self._held
            frame.pts, frame.time_base = stamp, self._timing.tick
            frame.pict_type = PictureType.NONE  # The encoder would copy the original's keyframes.
            self._lengths[stamp] = until - stamp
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
