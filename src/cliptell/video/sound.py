"""A video's sound on the same clock as its frames."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Self

import av
import numpy as np
from av.stream import Discard, Disposition
from numpy.typing import NDArray

from cliptell.video.clip import Interval
from cliptell.video.footage import Footage
from cliptell.video.opening import MediaFile, open_stream
from cliptell.video.reader import Video

Samples = NDArray[np.float32]
"""(channels, samples), from -1 to 1."""

_LEAD = 2.0  # seconds read before a span: decoders need to settle, and streams interleave loosely
_DRIFT = 0.04  # seconds by which timestamps may stray from the count of samples
_CLOCK_JUMP = (-1.0, 10.0)  # outside these seconds, a broadcast file has joined two recordings


class Sound:
    """One sound track of `video`, which is the file at `path`. Read it once."""

    def __init__(self, path: str, video: Video, track: int = 0) -> None:
        """`track` is a position in `tracks`, of which the first is a player's choice."""
        self._origin, self._seekable = video.origin, video.seekable
        self.tracks: list[av.AudioStream] = []
        self.damaged = False
        """Whether something that was read could not be decoded."""
        self.end = video.duration
        """The latest that a player may stop. Sound can go on under a last, still picture."""
        with ExitStack() as stack:
            if isinstance(video.source, Footage):
                self._container, _ = open_stream(stack.enter_context(MediaFile(path)))
                self.tracks = sound_tracks(stack.enter_context(self._container))
                self.end = max(self.end, (self._container.duration or 0) / av.time_base)
            self.track = self.tracks[track] if self.tracks else None
            self._resources = stack.pop_all()

    def read(
        self, span: Interval, rate: int, layout: str | av.AudioLayout, *, pad: bool = True
    ) -> Iterator[Samples]:
        """Exactly `span`, in pieces. Where the track has a gap or is damaged, there is silence.

        Without `pad`, it stops where the track ends.
        """
        layout = av.AudioLayout(layout)
        total, done = round((span[1] - span[0]) * rate), 0

        def silence(until: int) -> Iterator[Samples]:
            for start in range(done, until, rate):
                yield np.zeros((layout.nb_channels, min(rate, until - start)), np.float32)

        for time, samples in self._resampled(span[0], rate, layout):
            first = round((time - span[0]) * rate)
            if first >= total:
                break
            yield from silence(first)
            done = max(done, first)
            if (fresh := samples[:, done - first : total - first]).size:
                yield fresh
                done += fresh.shape[1]
        if pad:
            yield from silence(total)

    def _resampled(
        self, start: float, rate: int, layout: av.AudioLayout
    ) -> Iterator[tuple[float, Samples]]:
        """Converted samples and their times. A gap or a change of format starts a new stretch."""
        resampler = av.AudioResampler()
        kind, expected, clock = None, 0.0, 0.0

        def convert(frame: av.AudioFrame | None) -> Iterator[tuple[float, Samples]]:
            nonlocal clock
            for converted in resampler.resample(frame):
                samples = np.asarray(converted.to_ndarray(), np.float32)
                yield clock, np.ascontiguousarray(samples.reshape(-1, layout.nb_channels).T)
                clock += converted.samples / rate

        for time, frame in self._decoded(start):
            own = frame.format.name, frame.layout.name, frame.sample_rate
            if own != kind or abs(time - expected) > _DRIFT:
                yield from convert(None)
                # Interleaved, because PyAV miscounts the planes of eight channels or more.
                resampler = av.AudioResampler("flt", layout, rate, options={"rematrix_maxval": "1"})
                kind, expected, clock = own, time, time
            expected += frame.samples / frame.sample_rate
            yield from convert(frame)
        yield from convert(None)

    def _decoded(self, start: float) -> Iterator[tuple[float, av.AudioFrame]]:
        if (track := self.track) is None:
            return
        if self._seekable and start > _LEAD:
            with suppress(av.FFmpegError):  # Reading from the beginning gets there too.
                self._container.seek(round((self._origin + start - _LEAD) * av.time_base))
        for stream in self._container.streams:
            if stream.index != track.index:
                stream.discard = Discard.all
        may_jump = av.format.Flags.ts_discont in av.format.Flags(self._container.format.flags)
        zero, following = self._origin, None
        for frame in self._frames(track, start):
            time = following or 0.0 if frame.time is None else frame.time - zero
            if may_jump and following is not None:
                jump = time - following
                if not _CLOCK_JUMP[0] < jump < _CLOCK_JUMP[1]:
                    zero, time = zero + jump, following
            following = time + frame.samples / frame.sample_rate
            if following > start - _LEAD:
                yield time, frame

    def _frames(self, track: av.AudioStream, start: float) -> Iterator[av.AudioFrame]:
        """As far as the file can be read, without the packets that are damaged."""
        with suppress(av.FFmpegError, OSError, IndexError):
            for packet in self._container.demux(track):
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    # A seek can land within a packet, so only those from `start` count.
                    self.damaged |= (
                        packet.pts is None or packet.pts * packet.time_base >= self._origin + start
                    )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()


def sound_tracks(container: av.container.InputContainer) -> list[av.AudioStream]:
    """The tracks that can be decoded, beginning with the one that a player would choose."""
    tracks = (
        s
        for s in container.streams.audio
        if s.codec_context is not None and s.codec_context.sample_rate
    )
    return sorted(tracks, key=lambda track: not track.disposition & Disposition.default)
