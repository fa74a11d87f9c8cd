"""SMPTE timecode, and what an editing program needs to know of an original file."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import av

from cliptell.video.index import DEFAULT_RATE
from cliptell.video.opening import MediaFile, open_stream
from cliptell.video.photo import open_photo
from cliptell.video.sound import main_track

_TIMECODE = re.compile(r"(\d\d):(\d\d):(\d\d)([:;.,])(\d{2,3})")
_NTSC = Fraction(1000, 1001)
_FASTEST = 240  # A higher rate is the clock of a file with no fixed rate, such as a browser's.


@dataclass(frozen=True)
class Clock:
    """A way to label frames. Drop-frame skips labels, so that 29.97 keeps up with real time."""

    rate: Fraction
    drop: bool = False

    @property
    def nominal(self) -> int:
        """Labels in a second."""
        return max(round(self.rate), 1)

    def label(self, frame: int) -> str:
        """Such as 01:00:10:05, or 01:00:10;05 in drop-frame. It wraps at midnight."""
        minute = 60 * self.nominal - self._skipped
        tens, rest = divmod(frame, 10 * minute + self._skipped)
        frame += self._skipped * (9 * tens + max(rest - self._skipped, 0) // minute)
        seconds, frames = divmod(frame, self.nominal)
        time = f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        return f"{time}{';' if self.drop else ':'}{frames:02}"

    def frame(self, hours: int, minutes: int, seconds: int, frames: int) -> int:
        """The inverse of `label`."""
        minutes += 60 * hours
        skipped = self._skipped * (minutes - minutes // 10)
        return (60 * minutes + seconds) * self.nominal + frames - skipped

    @property
    def _skipped(self) -> int:
        """Labels left out at each minute but the tenth."""
        return self.nominal // 15 if self.drop else 0


@dataclass(frozen=True)
class Original:
    clock: Clock
    first: int = 0
    """The number that its timecode gives to its first frame."""
    size: tuple[int, int] = (1920, 1080)
    channels: int = 0
    sample_rate: int = 0
    delay: float = 0.0
    """When its first frame is shown, on the clock of the segments."""


def read_original(path: str, measured_rates: Sequence[float | None]) -> Iterator[Original]:
    """For `Job.read`. Only the header is read, which is what editing programs go by."""
    with MediaFile(path) as file:
        if photo := open_photo(file):
            photo.close()
            original = Original(Clock(Fraction(DEFAULT_RATE)))
        else:
            original = _read_header(file, measured_rates[0])
    yield from (original for _ in measured_rates)


def standard_rate(rate: Fraction | float | None) -> Fraction:
    """The nearest whole or NTSC rate, if `rate` is all but one. Files round 30000/1001."""
    rate = Fraction(rate or DEFAULT_RATE)
    whole = Fraction(max(round(rate), 1))
    usual = [whole, whole * _NTSC] if whole in (24, 30, 48, 60, 120, 240) else [whole]
    nearest = min(usual, key=lambda each: abs(each - rate))
    return nearest if abs(nearest / rate - 1) < 0.002 else rate.limit_denominator(1001)


def _read_header(file: MediaFile, measured_rate: float | None) -> Original:
    container, stream = open_stream(file)
    with container:
        declared = stream.guessed_rate
        rate = standard_rate(
            declared if declared and declared <= _FASTEST else round(measured_rate or 0)
        )
        clock, first = Clock(rate), 0
        # QuickTime keeps it in a track of its own, and MXF and DV in the container.
        for tags in (stream.metadata, container.metadata, *(s.metadata for s in container.streams)):
            if found := _TIMECODE.fullmatch(tags.get("timecode") or tags.get("TIMECODE", "")):
                hours, minutes, seconds, mark, frames = found.groups()
                clock = Clock(rate, mark != ":" and clock.nominal % 30 == 0)
                first = clock.frame(int(hours), int(minutes), int(seconds), int(frames))
                break
        delay = 0.0
        if stream.start_time and stream.time_base:
            origin = max(container.start_time or 0, 0) / av.time_base
            delay = max(float(stream.start_time * stream.time_base) - origin, 0)
        track = main_track(container)
        sound = (track.channels, track.sample_rate) if track else (0, 0)
        return Original(clock, first, (stream.width, stream.height), *sound, delay)
