"""Cuts a span out of a video as an MP4 that plays anywhere: upright, progressive H.264 with AAC.

Clips are encoded afresh, because copying a stream can only start at a keyframe.
"""

import re
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC
from fractions import Fraction
from itertools import chain, groupby
from pathlib import Path

import av
import av.filter
import av.logging
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from cliptell.archive.export.timecode import exact_rate, time_after
from cliptell.cpu import available_cores
from cliptell.errors import InputError
from cliptell.storage.atomic import replacing
from cliptell.tracks.recorded import read_recorded
from cliptell.video.clip import Interval
from cliptell.video.footage import Footage, Numbered
from cliptell.video.hdr import HDR_TRANSFERS, LINEAR
from cliptell.video.pictures import FrameConverter
from cliptell.video.reader import Video
from cliptell.video.sound import Samples, Sound

_QUALITY = "18"  # x264's CRF, at which the loss is hard to see
_SAMPLE_RATE = 48_000
_BITS_PER_CHANNEL = 96_000
_FINE_TICK = Fraction(1, 90_000)
_ROUNDING = 0.0012  # seconds; rows and Matroska both keep times to the millisecond
_LONGEST_FRAME = 0.5  # seconds by which a segment may outlast a whole video
_SILENCE = 0.003  # of full scale: -50 dB
_HEARTBEAT = 5  # frames
_YUV = re.compile(r"yuvj?4\d\dp(\d+le)?")
_USUAL_MATRICES = (1, 2, 5, 6)  # FFmpeg's numbers for BT.709, none given, and the two of BT.601


@dataclass(frozen=True)
class Cut:
    span: Interval
    out: Path
    recorded: str | None
    """When the whole video was shot, in ISO 8601, if its row says."""


def cut_clips(path: str, cuts: Sequence[Cut]) -> Iterator[Path | None]:
    """For `Job.read`: each clip's file once it is written. A damaged one gets another name."""
    video, lost_packets = _open(path)
    with video:
        in_file = "".join(span.text for span in read_recorded(path))
        for cut in cuts:
            with replacing(out := cut.out.with_suffix(".unchecked")) as scratch:
                tags = _date_tags(cut.recorded or in_file, cut.span[0])
                whole = yield from cut_clip(video, path, cut.span, scratch, tags=tags)
            whole &= not (lost_packets and _has_gap(video, cut.span))
            yield out.replace(cut.out) if whole else out


def cut_clip(
    video: Video,
    path: str,
    span: Interval,
    out: Path,
    *,
    longest_side: int | None = None,
    preset: str = "veryfast",
    tags: Mapping[str, str] = {},
) -> Generator[None, None, bool]:
    """Write the frames on display in `span` of `video`, which is the file at `path`, to `out`.

    It works as it is iterated, yields every few frames to show that it has not stalled, and
    returns whether all could be decoded. None of the original's tags is copied, such as its place.
    """
    if span[0] >= video.duration:
        raise InputError(path, f"has nothing at {span[0]:g} s; it lasts {video.duration:g} s")
    source, timing = video.source, _Timing(video, span)
    whole = span[1] < video.duration + _LONGEST_FRAME or not video.warnings
    flags = {"movflags": "+faststart+use_metadata_tags"}
    with ExitStack() as stack:
        # Opened by name, since moving the index to the front reads the file again.
        name = f"file:{stack.enter_context(out.open('wb')).name}"
        mp4 = stack.enter_context(av.open(name, "w", "mp4", container_options=flags))
        mp4.metadata.update(tags)
        pictures = _PictureTrack(mp4, source.converter, timing, longest_side, preset)
        sounds = [stack.enter_context(Sound(path, video, n)) for n in _tracks(path, video, span)]
        speakers = [_SoundTrack(mp4, sound, timing.span) for sound in sounds]
        frames = _progressive(source.frames(timing.frames))
        for number, (found, frame) in zip(timing.frames, frames, strict=True):
            whole &= found == number
            pictures.add(time := float(source.times[number]), frame)
            for speaker in speakers:
                speaker.write_until(time - timing.span[0])
            if number % _HEARTBEAT == 0:
                yield
        pictures.finish()
        for speaker in speakers:
            speaker.finish()
    if isinstance(source, Footage):
        needed = range(source.keyframe_of(timing.frames.start), timing.frames.stop)
        whole &= source.damaged.isdisjoint(needed)
    return whole and not any(sound.damaged for sound in sounds)


def _open(path: str) -> tuple[Video, bool]:
    """The video, and whether its demuxer skipped damage, which FFmpeg only logs."""
    av.logging.set_level(av.logging.WARNING)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as log:
            video = Video(path)
    finally:
        av.logging.set_level(None)
    return video, any(level <= av.logging.ERROR or "corrupt" in text for level, _, text in log)


def _progressive(frames: Iterable[Numbered]) -> Iterator[Numbered]:
    """Interlaced frames, as from tapes and television, would show combs wherever they move."""
    kinds = groupby(
        frames, lambda n: (n[1].interlaced_frame, n[1].width, n[1].height, n[1].format.name)
    )
    for (interlaced, width, height, layout), run in kinds:
        if not interlaced:
            yield from run
            continue
        graph, numbers = av.filter.Graph(), deque[int]()
        source = graph.add_buffer(None, width, height, av.VideoFormat(layout), time_base=_FINE_TICK)
        graph.link_nodes(source, graph.add("bwdif", "send_frame"), graph.add("buffersink"))
        for number, frame in chain(run, [(-1, None)]):  # The filter runs a frame behind.
            numbers.append(number)
            graph.vpush(frame)
            with suppress(av.BlockingIOError, av.EOFError):
                while whole := graph.vpull():
                    yield numbers.popleft(), whole


def _has_gap(video: Video, span: Interval) -> bool:
    """Whether a frame is held too long, in `span` or among those on which its frames lean."""
    source, frames = video.source, _Timing(video, span).frames
    if not isinstance(source, Footage) or len(source.times) < 2:
        return False
    times = source.times[source.keyframe_of(frames.start) : frames.stop]
    lengths = np.diff(times, append=min(span[1], video.duration))
    return bool(lengths.max(initial=0) > 1.5 * np.median(np.diff(source.times)))


def _date_tags(recorded: str, offset: float) -> dict[str, str]:
    """MP4's own time is in UTC. Apple's tag keeps the time zone, or the lack of one."""
    # The first and last years may not fit once they are in UTC.
    if not (time := time_after(recorded, offset)) or not 1 < time.year < 9999:
        return {}
    utc = time.astimezone(UTC) if time.tzinfo else time
    return {
        "creation_time": f"{utc:%Y-%m-%dT%H:%M:%S}Z",
        "com.apple.quicktime.creationdate": f"{time:%Y-%m-%dT%H:%M:%S%z}",
    }


def _tracks(path: str, video: Video, span: Interval) -> list[int]:
    """Every sound track. Silent ones go last, because players and loaders take the first."""

    def is_silent(track: int) -> bool:
        with Sound(path, video, track) as sound:
            assert sound.track
            own = sound.track.codec_context
            pieces = sound.read(span, own.sample_rate, own.layout, pad=False)
            return not any(abs(samples).max() > _SILENCE for samples in pieces)

    with Sound(path, video) as first:
        tracks = list(range(len(first.tracks)))
    return sorted(tracks, key=is_silent) if len(tracks) > 1 else tracks


class _Timing:
    """Which frames a clip shows, and when. A steady rate stays exact, and a varying one varies."""

    def __init__(self, video: Video, span: Interval) -> None:
        self.rate = rate = exact_rate(video.frame_rate)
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
        self._codec = codec = self._stream.codec_context
        codec.pix_fmt = "yuv420p"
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
            self._codec.width,
            self._codec.height,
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
        self._codec.height, self._codec.width = (max(round(n * scale) // 2 * 2, 2) for n in shape)
        # Going through RGB is slower, and has to guess the colours of a file that names none.
        self._as_stored = (
            bool(_YUV.fullmatch(first.format.name))
            and first.colorspace in _USUAL_MATRICES
            and first.color_trc not in (*HDR_TRANSFERS, LINEAR)
            and first.side_data.get("DISPLAYMATRIX") is None
        )
        codec = self._codec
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
    def __init__(self, mp4: OutputContainer, sound: Sound, span: Interval) -> None:
        assert sound.track
        layout = sound.track.codec_context.layout
        self._layout = "mono" if layout.nb_channels == 1 else "stereo"
        self._mp4 = mp4
        # FFmpeg 9.1's other coders can loop for ever where a sound follows digital silence.
        coder = {"aac_coder": "fast"}
        self._stream = mp4.add_stream("aac", _SAMPLE_RATE, coder, layout=self._layout)
        codec = self._stream.codec_context
        codec.bit_rate = _BITS_PER_CHANNEL * codec.channels
        if re.fullmatch("[a-z]{3}", language := sound.track.language or ""):
            self._stream.metadata["language"] = language
        self._pieces = sound.read(span, _SAMPLE_RATE, layout)
        self._mix = _downmix(layout)
        self._written = 0

    def write_until(self, seconds: float) -> None:
        """Keeping pace with the pictures lets the two be interleaved without holding either."""
        while self._written < seconds * _SAMPLE_RATE:
            if (samples := next(self._pieces, None)) is None:
                return
            frame = av.AudioFrame.from_ndarray(self._mix @ samples, "fltp", self._layout)
            frame.sample_rate, frame.pts = _SAMPLE_RATE, self._written
            frame.time_base = Fraction(1, _SAMPLE_RATE)
            self._written += frame.samples
            self._mp4.mux(self._stream.encode(frame))

    def finish(self) -> None:
        self.write_until(np.inf)
        self._mp4.mux(self._stream.encode(None))


def _downmix(layout: av.AudioLayout) -> Samples:
    """A matrix to mono or stereo. FFmpeg's drops the subwoofer, where a camera may put a voice."""
    if layout.nb_channels <= 2:
        return np.eye(layout.nb_channels, dtype=np.float32)
    sides = {"L": (1, 0), "R": (0, 1)}
    weights = np.array([sides.get(each.name[-1:], (0.7, 0.7)) for each in layout.channels]).T
    return (weights / weights.sum(axis=1).max()).astype(np.float32)
