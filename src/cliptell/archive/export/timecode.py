"""Frame rates and SMPTE timecode, and what an editing program needs to know of an original file."""

import math
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from fractions import Fraction

import av
from av.container import InputContainer

from cliptell.video.index import DEFAULT_RATE
from cliptell.video.opening import MediaFile, open_stream
from cliptell.video.photo import open_photo
from cliptell.video.sound import sound_tracks

_NTSC = Fraction(1000, 1001)
_USUAL_RATES = (24 * _NTSC, 30 * _NTSC, 60 * _NTSC, *map(Fraction, (24, 25, 30, 50, 60)))
_SMPTE_RATES = (*_USUAL_RATES, 48 * _NTSC, Fraction(48))
_TIMECODE = re.compile(r"(\d\d):(\d\d):(\d\d)([:;.,])(\d{2,3})")
_SAMPLE_DESCRIPTION = (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd")


@dataclass(frozen=True)
class Clock:
    """A way to label frames. Drop-frame skips labels, so that 29.97 keeps up with real time."""

    rate: Fraction
    drop: bool = False

    @classmethod
    def at(cls, rate: Fraction, drop: bool) -> "Clock":
        """Drop-frame only where the rate has such labels: cameras also claim it at 24."""
        return cls(rate, drop and cls(rate).nominal % 30 == 0)

    @property
    def nominal(self) -> int:
        """Labels in a second."""
        return max(round(self.rate), 1)

    def for_sequence(self) -> "Clock":
        """The nearest that SMPTE has. Drop-frame at 30, as iPhones write it, means 29.97."""
        return Clock.at(smpte_rate(self.nominal * _NTSC if self.drop else self.rate), self.drop)

    def label(self, frame: int) -> str:
        """Such as 01:00:10:05, or 01:00:10;05 in drop-frame. The hours go on past 23."""
        hours, minutes, seconds, frames = self._fields(frame)
        return f"{hours:02}:{minutes:02}:{seconds:02}{';' if self.drop else ':'}{frames:02}"

    def frame(self, hours: int, minutes: int, seconds: int, frames: int) -> int:
        """The inverse of `label`."""
        minutes += 60 * hours
        skipped = self._skipped * (minutes - minutes // 10)
        return (60 * minutes + seconds) * self.nominal + frames - skipped

    def relabel(self, time: Fraction, other: "Clock") -> int:
        """The first frame of `other` with the time of day that this clock shows at `time`."""
        whole, part = divmod(time * self.rate, 1)
        hours, minutes, seconds, frames = self._fields(whole)
        frames = math.ceil((frames + part) * other.nominal / self.nominal)
        return other.frame(hours % 24, minutes, seconds, frames)

    def _fields(self, frame: int) -> tuple[int, int, int, int]:
        minute = 60 * self.nominal - self._skipped
        tens, rest = divmod(frame, 10 * minute + self._skipped)
        frame += self._skipped * (9 * tens + max(rest - self._skipped, 0) // minute)
        seconds, frames = divmod(frame, self.nominal)
        return seconds // 3600, seconds // 60 % 60, seconds % 60, frames

    @property
    def _skipped(self) -> int:
        """Labels left out at each minute but the tenth."""
        return self.nominal // 15 if self.drop else 0


@dataclass(frozen=True)
class Original:
    rate: Fraction
    """Of the picture. The timecode may have another."""
    clock: Clock
    start: Fraction = Fraction(0)
    """The timecode of its first frame, in seconds."""
    size: tuple[int, int] = (1920, 1080)
    channels: tuple[int, ...] = ()
    """Of each sound track."""
    sample_rate: int = 0
    delay: float = 0.0
    """When its first frame is shown, on the clock of the segments."""
    sony_timecode: bool = False
    """Whether the timecode is in an `rtmd` track, on which editing programs disagree."""

    @classmethod
    def assumed(cls, rate: float | None) -> "Original":
        """For a photo, or a file that cannot be read."""
        exact = exact_rate(rate)
        return cls(exact, Clock(smpte_rate(exact)))


def time_after(recorded: str | None, seconds: float) -> datetime | None:
    """When the moment so far into a video was shot, given the video's time in ISO 8601."""
    try:
        return datetime.fromisoformat(recorded or "") + timedelta(seconds=int(seconds))
    except (ValueError, OverflowError):
        return None


def exact_rate(rate: Fraction | float | None) -> Fraction:
    """The nearest whole or NTSC rate, if `rate` is all but one. Files round 30000/1001."""
    rate = Fraction(rate or DEFAULT_RATE)
    whole = Fraction(max(round(rate), 1))
    usual = [whole, whole * _NTSC] if whole in (24, 30, 48, 60, 120, 240) else [whole]
    nearest = min(usual, key=lambda each: abs(each - rate))
    return nearest if abs(nearest / rate - 1) < 0.002 else rate.limit_denominator(1001)


def smpte_rate(rate: Fraction) -> Fraction:
    """The nearest standard rate, by choice a multiple or a part: 30 for 15, and 50 for 100."""
    even = [each for each in _SMPTE_RATES if 1 in (each / rate).as_integer_ratio()]
    return _nearest(rate, even or _USUAL_RATES)


def read_original(
    path: str, requests: Sequence[tuple[float | None, str | None]]
) -> Iterator[Original]:
    """For `Job.read`, given each segment's mean frame rate and the editor.

    Only the header is read, which is what editing programs go by.
    """
    with MediaFile(path) as file:
        if photo := open_photo(file):
            photo.close()
            original = Original.assumed(None)
        else:
            original = _read_header(file, *requests[0])
    yield from (original for _ in requests)


def _read_header(file: MediaFile, mean_rate: float | None, editor: str | None) -> Original:
    container, stream = open_stream(file)
    with container:
        entries = _sample_entries(file) if container.format.name.startswith("mov") else {}
        counter = _read_tmcd(file, container, *entries[b"tmcd"]) if b"tmcd" in entries else None
        mean = Fraction(mean_rate or stream.average_rate or stream.guessed_rate or DEFAULT_RATE)
        rate = _picture_rate(stream.guessed_rate, mean, counter[0] if counter else None)

        sony = b"rtmd" in entries and not counter
        if not counter and not (sony and editor == "final-cut"):
            counter = _read_tag(container, rate, ntsc_drops=sony and editor in (None, "resolve"))
        clock, first = counter or (Clock(smpte_rate(rate)), 0)

        delay = 0.0
        if stream.start_time and stream.time_base:
            origin = max(container.start_time or 0, 0) / av.time_base
            delay = max(float(stream.start_time * stream.time_base) - origin, 0)
        sounds = [track.codec_context for track in sound_tracks(container)]
        picture = stream.codec_context
        return Original(
            rate,
            clock,
            first / clock.rate,
            (picture.width, picture.height),
            tuple(track.channels for track in sounds),
            sounds[0].sample_rate if sounds else 0,
            delay,
            sony,
        )


def _picture_rate(declared: Fraction | None, mean: Fraction, timecode: Clock | None) -> Fraction:
    """Where the rate varies, FFmpeg declares one that fits every timestamp: 120, or 179/6."""
    usual = _nearest(mean, _USUAL_RATES)
    if declared and abs(declared / mean - 1) < 0.01:
        rate = exact_rate(declared)
        if rate in _SMPTE_RATES or abs(rate / usual - 1) > 0.02:
            return rate
    return timecode.rate * max(round(mean / timecode.rate), 1) if timecode else usual


def _nearest(rate: Fraction, choices: Sequence[Fraction]) -> Fraction:
    return min(choices, key=lambda each: abs(math.log(each / rate)))


def _read_tag(
    container: InputContainer, rate: Fraction, ntsc_drops: bool
) -> tuple[Clock, int] | None:
    """The clock and the first frame's number, from the label that FFmpeg found."""
    for tags in (container.metadata, *(stream.metadata for stream in container.streams)):
        if found := _TIMECODE.fullmatch(tags.get("timecode") or tags.get("TIMECODE", "")):
            hours, minutes, seconds, mark, frames = found.groups()
            clock = Clock.at(rate, mark != ":" or (ntsc_drops and rate.denominator == 1001))
            return clock, clock.frame(int(hours), int(minutes), int(seconds), int(frames))
    return None


def _read_tmcd(
    file: MediaFile, container: InputContainer, track: int, entry: bytes
) -> tuple[Clock, int] | None:
    """The same from QuickTime's timecode track. FFmpeg's label omits the track's own rate."""
    flags, timescale, frame_duration, per_second = struct.unpack_from(">IIIB", entry, 20)
    samples = container.streams[track].index_entries
    if not (timescale and frame_duration and len(samples)):
        return None
    rate = exact_rate(Fraction(timescale, frame_duration))
    if per_second and abs(per_second - rate) > 1:  # Fast footage may count only every nth frame.
        rate *= Fraction(per_second, Clock(rate).nominal)
    first = int.from_bytes(file.peek(4, samples[0].pos), signed=True)
    return Clock.at(rate, bool(flags & 1)), max(first, 0)


def _sample_entries(file: MediaFile) -> dict[bytes, tuple[int, bytes]]:
    """The number and sample description of a QuickTime file's first track of each kind."""
    boxes = _find_boxes(file, _SAMPLE_DESCRIPTION, 0, file.size)
    entries = [file.peek(40, start + 8).ljust(40, b"\0") for start in boxes]
    return {entry[4:8]: (track, entry) for track, entry in reversed(list(enumerate(entries)))}


def _find_boxes(file: MediaFile, path: Sequence[bytes], start: int, end: int) -> Iterator[int]:
    """Where the content begins of each box at the end of `path`."""
    while start + 8 <= end:
        header = file.peek(16, start)
        size, content = int.from_bytes(header[:4]), start + 8
        if size == 1:
            size, content = int.from_bytes(header[8:]), start + 16
        size = size or end - start
        if header[4:8] == path[0]:
            stop = min(start + size, end)
            yield from _find_boxes(file, path[1:], content, stop) if path[1:] else [content]
        start += max(size, 8)
