"""When each frame is shown and where decoding can start, from one pass over the packets.

Headers are not believed: frame counts and durations are often absent or wrong. A *packet number*
counts in file order and a *frame number* in display order. The index keeps under 50 bytes a frame.
"""

import re
from array import array
from dataclasses import dataclass

import av
import numpy as np
from av.container import InputContainer
from av.stream import Discard
from av.video.stream import VideoStream
from numpy.typing import NDArray

from cliptell.video.opening import MediaFile

Numbers = NDArray[np.int64]
Seconds = NDArray[np.float64]

NO_STAMP = -(2**63)
DEFAULT_RATE = 25
"""Frames a second, where a file does not say."""

_CLOCK_JUMP = 10.0  # seconds between broadcast packets that mean a new recording, as in FFmpeg
_BRIEFEST = 0.002  # seconds; a last frame that claims less has no length recorded
_LATE = 0.5  # seconds; a first frame that comes sooner than this is shown from 0
_B_FRAMES = 4  # the most that are expected in a row
_SLACK = 0.5  # seconds by which a whole file may fall short of its header
_DECLARE_LENGTH = frozenset({"matroska", "flv"})  # of all their streams together
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")  # the part with the file's size


@dataclass(frozen=True, eq=False)
class Index:
    times: Seconds
    """(frames,) when each comes on display, on a player's clock."""
    duration: float
    """When the last frame ends."""
    origin: float
    """The timestamp, in seconds, at which that clock shows 0."""
    frame_rate: float | None
    frame_of: Numbers
    """(packets,) the frame that each holds, or -1 if it is never shown."""
    entry_of: Numbers
    """(frames,) the packet at which decoding must begin to reach each."""
    pts: Numbers
    dts: Numbers
    """(packets,) as the file has them, for seeking."""
    stamped: bool
    """Whether packets tell their display order. If not, only the decoder's output does."""
    seekable: bool
    warnings: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _Packets:
    pts: Numbers
    dts: Numbers
    lengths: Numbers
    key: NDArray[np.bool_]
    hidden: NDArray[np.bool_]
    others_end: float
    """When the last of the other streams ends, in seconds."""
    broken_off: bool


def scan(file: MediaFile, container: InputContainer, stream: VideoStream) -> Index:
    """Index `stream` without decoding it. This leaves the container at its end."""
    packets = _read_packets(container, stream)
    # A broadcast may be recorded from between two keyframes. Elsewhere, that is damage.
    first = int(packets.key.argmax()) if packets.key.any() and _is_broadcast(container) else 0
    shown = ~packets.hidden
    shown[:first] = False
    if not shown.any():
        raise file.refuse("has no complete frame")

    tick = float(stream.time_base or 1)
    step = 1 / float(stream.guessed_rate or stream.average_rate or DEFAULT_RATE)
    stamps, stamped = _display_stamps(packets, stream)
    if stamps is None:
        clock, jumps = np.arange(len(shown), dtype=np.float64) * step, False
    else:
        shown &= stamps != NO_STAMP
        clock, jumps = _steady_clock(stamps, packets.dts, tick, step, container)
        if packets.key[first] and stamps[first] != NO_STAMP:
            shown &= clock >= clock[first]  # these lean on a frame that was cut off
    if not shown.any():
        raise file.refuse("has no complete frame")

    numbers = np.flatnonzero(shown)
    times, frames = np.unique(clock[numbers], return_inverse=True)
    frame_of = np.full(len(shown), -1)
    frame_of[numbers] = frames
    packet_of = np.empty(len(times), np.int64)
    packet_of[frames] = numbers

    last = float(packets.lengths[packet_of[-1]]) * tick if stamps is not None else step
    if last < _BRIEFEST:
        last = float(np.diff(times[-5:]).min()) if len(times) > 1 else 1 / DEFAULT_RATE
    end = float(times[-1]) + last
    length = end - float(times[0])
    origin = float(times[0]) if stamps is None else clock_origin(container, float(times[0]))
    duration = round(end - origin, 6)
    times = np.round(times - origin, 6)
    if times[0] < _LATE:
        times[0] = 0
    # A palette travels with one early packet, so the frames after it cannot be entered alone.
    layout = stream.codec_context.format
    paletted = layout is not None and layout.has_palette
    keys = np.union1d(np.flatnonzero(packets.key & (not paletted)), [first])
    cut_short = packets.broken_off or _ends_early(file, container, stream, packets, length, end)
    warning = f"the file is truncated or damaged; only its first {duration:.1f} s can be read"
    return Index(
        times=times,
        duration=duration,
        origin=origin,
        frame_rate=_frame_rate(stream, len(times) / length) if len(times) > 1 else None,
        frame_of=frame_of,
        entry_of=_entries(keys, clock, packet_of, stamped),
        pts=packets.pts,
        dts=packets.dts,
        stamped=stamped,
        seekable=stamps is not None and not jumps and not paletted,
        warnings=(warning,) if cut_short else (),
    )


def clock_origin(container: InputContainer, first_frame: float) -> float:
    """A player's clock starts with the earliest stream, which may be the sound."""
    if container.start_time is None:
        return first_frame
    start = container.start_time / av.time_base
    if start < 0 <= first_frame:  # sound before 0 only primes its decoder
        return 0.0
    return min(start, first_frame)


def _frame_rate(stream: VideoStream, mean: float) -> float:
    """The declared rate where it is true, since timestamps are rounded; otherwise the mean."""
    declared = float(stream.guessed_rate or 0)
    return declared if abs(declared - mean) < 0.01 * mean else round(mean, 3)


def _read_packets(container: InputContainer, stream: VideoStream) -> _Packets:
    # The other streams matter only where the container's length is all there is to check.
    everything = _family(container) in _DECLARE_LENGTH
    if not everything:
        ignore_other_streams(container, stream)
    rows = array("q")
    ends: dict[int, int] = {}
    broken_off = False
    own = stream.index
    try:
        for packet in container.demux() if everything else container.demux(stream):
            if not packet.size:
                continue
            pts, dts, length = packet.pts, packet.dts, packet.duration or 0
            if packet.stream_index != own:
                ends[packet.stream_index] = (pts or 0) + length
                continue
            broken_off = packet.is_corrupt  # stays set only if the last packet is incomplete
            rows.extend(
                (
                    NO_STAMP if pts is None else pts,
                    NO_STAMP if dts is None else dts,
                    length,
                    packet.is_keyframe,
                    packet.is_discard,
                )
            )
    except (av.FFmpegError, OSError):
        broken_off = True
    except IndexError:
        pass  # PyAV trips, at the very end, over streams that appeared after the header
    else:
        if broken_off:
            del rows[-5:]
    table = np.frombuffer(rows, np.int64).reshape(-1, 5).T
    others = (end * (container.streams[n].time_base or 0) for n, end in ends.items())
    return _Packets(
        pts=table[0].copy(),
        dts=table[1].copy(),
        lengths=table[2],
        key=table[3] > 0,
        hidden=table[4] > 0,
        others_end=float(max(others, default=0)),
        broken_off=broken_off,
    )


def ignore_other_streams(container: InputContainer, stream: VideoStream) -> None:
    for other in container.streams:
        if other.index != stream.index:
            other.discard = Discard.all


def _display_stamps(packets: _Packets, stream: VideoStream) -> tuple[Numbers | None, bool]:
    """The best timestamps that there are, and whether they give the display order."""

    def usable(stamps: Numbers) -> bool:
        # The second field of an interlaced frame may be a packet with no stamp of its own.
        return len(np.unique(stamps[stamps != NO_STAMP])) * 3 >= len(stamps)

    # AVI stores no presentation times, so with B-frames the ones that FFmpeg offers are guesses.
    reorders = stream.codec_context.has_b_frames
    if usable(packets.pts) and not (reorders and _family(stream.container) == "avi"):
        in_file_order = bool((packets.pts[1:] >= packets.pts[:-1]).all())
        return packets.pts, not (reorders and in_file_order)
    return (packets.dts if usable(packets.dts) else None), not reorders


def _steady_clock(
    stamps: Numbers, dts: Numbers, tick: float, step: float, container: InputContainer
) -> tuple[Seconds, bool]:
    """Stamps in seconds, with the jumps between joined recordings closed; and if there were any."""
    clock = np.where(stamps == NO_STAMP, np.nan, stamps * tick)
    if not _is_broadcast(container):
        return clock, False
    known = np.flatnonzero((dts != NO_STAMP) & (stamps != NO_STAMP))
    gaps = np.diff(dts[known] * tick)
    usual = float(np.median(gaps)) if len(gaps) else step
    jumped = (gaps < -2 * step) | (gaps > max(_CLOCK_JUMP, 2 * usual))
    shifts = np.zeros(len(clock))
    shifts[known[1:][jumped]] = max(usual, step) - gaps[jumped]
    return clock + shifts.cumsum(), bool(jumped.any())


def _entries(keys: Numbers, clock: Seconds, packet_of: Numbers, stamped: bool) -> Numbers:
    nearest = np.searchsorted(keys, packet_of, side="right") - 1
    # In an open GOP, frames stored after a keyframe but shown before it need the one before.
    if stamped:
        leading = clock[packet_of] < clock[keys[nearest]]
    else:
        leading = packet_of - keys[nearest] < _B_FRAMES
    return keys[np.maximum(nearest - leading, 0)]


def _ends_early(
    file: MediaFile,
    container: InputContainer,
    stream: VideoStream,
    packets: _Packets,
    length: float,
    end: float,
) -> bool:
    """Whether the header promises more than was read, which most demuxers pass over in silence."""
    family = _family(container)
    if family == "avi":
        return _riff_ends_early(file)
    if family == "asf":
        _, found, properties = file.peek(4096).partition(_ASF_PROPERTIES)
        return bool(found) and int.from_bytes(properties[24:32], "little") > file.size
    if family == "mov":
        declared = float((stream.duration or 0) * (stream.time_base or 0))
        return declared > length + _SLACK and len(packets.pts) < stream.frames
    if family not in _DECLARE_LENGTH or not container.duration:
        return False
    declared = container.duration / av.time_base
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        hours, minutes, seconds = map(float, tag.groups())
        return min(declared, 3600 * hours + 60 * minutes + seconds) > end + _SLACK
    return declared > max(end, packets.others_end) + _SLACK


def _riff_ends_early(file: MediaFile) -> bool:
    """An AVI's frame count is often wrong in a whole file, but its chunk sizes are not."""
    offset = 0
    while (header := file.peek(8, offset)).startswith(b"RIFF"):
        size = int.from_bytes(header[4:], "little")
        if size == 0xFFFFFFFF:  # written to a pipe, with the size left open
            return False
        offset += 8 + size
    return offset > file.size


def _is_broadcast(container: InputContainer) -> bool:
    """Whether the format can be entered at any byte, and its clock may jump, as in MPEG-TS."""
    return bool(av.format.Flags(container.format.flags) & av.format.Flags.ts_discont)


def _family(container: av.container.Container) -> str:
    return container.format.name.partition(",")[0]
