"""Decoding the frames that are asked for, and as few others as possible."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import cast

import av
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from cliptell.video.hdr import LINEAR
from cliptell.video.index import NO_STAMP, ignore_other_streams, scan
from cliptell.video.opening import DECODER_OPTIONS, MAX_SIDE, MediaFile, open_stream
from cliptell.video.pictures import BLACK, WHITE, FrameConverter

Numbered = tuple[int, VideoFrame]

# Nothing leans on the frames that these decoders skip. HEVC's may be needed by a higher layer.
_CAN_SKIP = frozenset({"h264", "mpeg1video", "mpeg2video"})
# FFmpeg's own decoders ignore the transparency that WebM stores beside each frame.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
_LINEAR_LIGHT = frozenset({"exr", "hdr", "pfm", "phm"})  # whether or not their frames say so
_WORTH_SEEKING = 32  # packets; fewer are quicker to read past
_DAMAGED = "part of the video is damaged; the nearest readable frames were used"


class Footage:
    """The moving pictures of one file, by frame number."""

    def __init__(self, file: MediaFile) -> None:
        self._file = file
        self._container, self._stream = open_stream(file)
        try:
            self._index = scan(file, self._container, self._stream)
        except BaseException:
            self.close()
            raise
        self.times = self._index.times
        self.duration = self._index.duration
        self.origin = self._index.origin
        self.frame_rate = self._index.frame_rate
        self.converter = converter_for(self._container, self._stream)
        self.seekable = self._index.seekable
        """Whether the file's own timestamps run with `times`, so that it can be entered by them."""
        # In a program stream frames share a stamp, so after a seek they are given the wrong ones.
        self._seekable = self.seekable and self._container.format.name != "mpeg"
        self.damaged: set[int] = set()
        """The frames that have been found so, by number."""
        self._packets: Iterator[av.Packet[av.VideoStream]] = iter(())
        self._position = len(self._index.pts)  # the number of the packet that comes next
        ignore_other_streams(self._container, self._stream)

    @property
    def warnings(self) -> tuple[str, ...]:
        return self._index.warnings or ((_DAMAGED,) if self.damaged else ())

    def close(self) -> None:
        self._container.close()

    def keyframe_of(self, number: int) -> int:
        """The earliest frame on which frame `number` may lean."""
        return max(int(self._index.frame_of[self._index.entry_of[number]]), 0)

    def all_frames(self) -> Iterator[Numbered]:
        """Every frame that can be decoded, in display order."""
        found = False
        for numbered in self._decode_from(int(self._index.entry_of[0])):
            found = True
            yield numbered
        if not found:
            raise self._file.refuse(self._why_no_frames())

    def frames(self, wanted: Sequence[int]) -> Iterator[Numbered]:
        """The wanted frames, in rising order. A damaged one is replaced by the nearest."""
        needed = frozenset(wanted)
        run: Iterator[Numbered] | None = None
        before: Numbered | None = None
        after: Numbered | None = None
        for target in wanted:
            entry = int(self._index.entry_of[target])
            if run is None or entry > self._position:
                run = self._decode_from(entry, needed)
                before, after = after or before, next(run, None)
                if after is None or after[0] > target:
                    # With intra refresh, the picture is whole only some way past a "keyframe".
                    earlier = self._index.entry_of[self._index.entry_of < entry]
                    if len(earlier):
                        run = self._decode_from(int(earlier.max()), needed)
                        after = next(run, None)
            while after is not None and after[0] < target:
                before = after if before is None or after[0] > before[0] else before
                after = next(run, None)
            found = [numbered for numbered in (before, after) if numbered is not None]
            if not found:
                raise self._file.refuse(self._why_no_frames())
            yield min(found, key=lambda numbered: abs(numbered[0] - target))

    def _decode_from(self, entry: int, needed: frozenset[int] | None = None) -> Iterator[Numbered]:
        """Frames from a keyframe on. With `needed`, others come only if later ones lean on them."""
        index = self._index
        latest = -1
        for frame in self._decode_packets(entry, needed):
            if index.stamped and frame.pts is not None and 0 <= frame.pts < self._position:
                number = int(index.frame_of[frame.pts])
            else:
                # Frames come out in display order, a fixed number of packets behind the input.
                packet = max(self._position - 1 - self._stream.codec_context.reorder_depth, 0)
                number = max(latest + 1, int(index.frame_of[packet]))
            if latest < number < len(index.times):
                self._file.check_size(frame.width, frame.height)
                if frame.is_corrupt:
                    self.damaged.add(number)
                latest = number
                yield number, frame

    def _decode_packets(self, entry: int, needed: frozenset[int] | None) -> Iterator[VideoFrame]:
        self._go_to(entry)
        decoder = self._decoder()
        if decoder.is_open:
            decoder.flush_buffers()
        else:
            decoder.options = dict(DECODER_OPTIONS)
            decoder.thread_count = 1  # threads hide errors, and files are read side by side
        skips = needed is not None and self._index.stamped and decoder.name in _CAN_SKIP
        decoder.skip_frame = "DEFAULT"
        while True:
            packet = self._next_packet()
            if packet is not None:
                # The decoder hands this stamp on to the frame, which is thereby identified.
                packet.pts, packet.dts = self._position - 1, None
                if skips:
                    spare = self._index.frame_of[self._position - 1] not in (needed or ())
                    decoder.skip_frame = "NONREF" if spare else "DEFAULT"
            try:
                for frame in decoder.decode(packet):
                    if decoder.name in _LINEAR_LIGHT:
                        frame.color_trc = LINEAR
                    yield frame
            except av.FFmpegError:
                self.damaged.add(int(self._index.frame_of[self._position - 1]))
            if packet is None:
                return

    def _decoder(self) -> VideoCodecContext:
        own = self._stream.codec_context
        if has_alpha_layer(self._stream):
            return cast(VideoCodecContext, av.CodecContext.create(_ALPHA_DECODERS[own.name], "r"))
        return own

    def _next_packet(self) -> "av.Packet[av.VideoStream] | None":
        if self._position < len(self._index.pts):
            try:
                packet = next(self._packets)
            except (StopIteration, av.FFmpegError, OSError, IndexError):
                self.damaged.add(int(self._index.frame_of[self._position]))
                self._position = len(self._index.pts)
            else:
                self._position += 1
                return packet
        return None

    def _go_to(self, entry: int) -> None:
        """Make packet `entry` the next one, by seeking if that lands where it should."""
        near = 0 <= entry - self._position < _WORTH_SEEKING
        if self._seekable and not near:
            self._seekable = self._seek(entry)
            if not self._seekable:
                self._rewind()
        elif entry < self._position:
            self._rewind()
        while self._position < entry and self._next_packet() is not None:
            pass

    def _seek(self, entry: int) -> bool:
        pts, dts = int(self._index.pts[entry]), int(self._index.dts[entry])
        stamp = pts if dts == NO_STAMP else dts  # broadcast formats are searched by DTS
        try:
            self._container.seek(stamp, stream=self._stream)
            packets = self._demux()
            for packet in packets:
                if packet.is_keyframe and (packet.pts == pts or packet.dts == dts):
                    self._packets, self._position = chain([packet], packets), entry
                    return True
                if packet.dts is not None and packet.dts > max(pts, dts):
                    break
        except (av.FFmpegError, OSError, IndexError):
            pass
        return False

    def _rewind(self) -> None:
        self._container.close()
        self._container, self._stream = open_stream(self._file)
        ignore_other_streams(self._container, self._stream)
        self._packets, self._position = self._demux(), 0

    def _demux(self) -> "Iterator[av.Packet[av.VideoStream]]":
        return (packet for packet in self._container.demux(self._stream) if packet.size)

    def _why_no_frames(self) -> str:
        return (
            f"its {self._stream.codec_context.name} frames cannot be decoded: they are damaged, "
            f"encrypted, or larger than the limit of {MAX_SIDE} pixels a side (8K)"
        )


def converter_for(container: InputContainer, stream: VideoStream) -> FrameConverter:
    return FrameConverter(
        backdrop=WHITE if container.format.name in ("gif", "apng") else BLACK,
        pixel_aspect=float(stream.sample_aspect_ratio or 1),
    )


def has_alpha_layer(stream: VideoStream) -> bool:
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    return stream.codec_context.name in _ALPHA_DECODERS and tags.get("alpha_mode") == "1"
