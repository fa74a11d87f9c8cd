"""The segments end to end, for an editing program. Each points at its original file."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from cliptell.archive.export.destination import new_file
from cliptell.archive.export.job import Job
from cliptell.archive.export.timecode import Clock, Original, read_original, standard_rate
from cliptell.errors import UsageError
from cliptell.storage.writers import encodable, one_line

if TYPE_CHECKING:
    from cliptell.archive.hits import Hit

_log = logging.getLogger(__name__)
_T = TypeVar("_T")

_EDL_EVENTS = 999
_RESERVED_REELS = {"AX", "BL", "BLK", "BLACK", "BARS"}


@dataclass(frozen=True)
class _Cut:
    """One segment, in frames of its original."""

    name: str
    path: Path
    original: Original
    available: int
    """The length of the whole original."""
    start: int
    """Counted as its timecode counts."""
    length: int

    @classmethod
    def of(cls, hit: Hit, original: Original) -> _Cut:
        rate = original.clock.rate
        times = hit.start, hit.end, hit.duration or 0
        start, end, available = (max(round((time - original.delay) * rate), 0) for time in times)
        end = max(end, start + 1)
        available = max(available, end)
        if hit.width and hit.height:  # as displayed, which a header alone does not tell
            original = replace(original, size=(hit.width, hit.height))
        name = _plain(hit.caption)
        return cls(name, hit.path, original, available, original.first + start, end - start)

    @property
    def rate(self) -> Fraction:
        return self.original.clock.rate

    def length_at(self, rate: Fraction) -> int:
        """Rounded down, so that it shows no frame of the next shot."""
        return max(self.length * rate // self.rate, 1)


def write_otio(job: Job) -> None:
    import opentimelineio as otio
    from opentimelineio.opentime import RationalTime, TimeRange

    def frames(cut: _Cut, start: int, length: int) -> TimeRange:
        return TimeRange(*(RationalTime(count, float(cut.rate)) for count in (start, length)))

    def clip(cut: _Cut) -> otio.schema.Clip:
        whole = frames(cut, cut.original.first, cut.available)
        media = otio.schema.ExternalReference(cut.path.as_uri(), whole)
        media.name = _plain(cut.path.name)
        return otio.schema.Clip(cut.name, media, frames(cut, cut.start, cut.length))

    with new_file(job) as out:
        cuts, main = _read_cuts(job)
        timeline = otio.schema.Timeline(_plain(job.out.stem))
        timeline.global_start_time = RationalTime(0, float(main.clock.rate))
        timeline.tracks.append(otio.schema.Track("V1", [clip(cut) for cut in cuts]))
        if any(cut.original.channels for cut in cuts):
            sounds = [
                clip(c)
                if c.original.channels
                else otio.schema.Gap(source_range=frames(c, 0, c.length))
                for c in cuts
            ]
            timeline.tracks.append(otio.schema.Track("A1", sounds, kind="Audio"))
        out.write_text(otio.core.serialize_json_to_string(timeline), encoding="utf-8")


def write_edl(job: Job) -> None:
    """CMX 3600. It has one frame rate, and no escapes: a name is safe because it is one line."""
    with new_file(job) as out:
        cuts, main = _read_cuts(job)
        if sum(cut.length / cut.rate for cut in cuts) >= 23.9 * 3600:
            raise UsageError("an EDL holds under 24 hours; filter the segments, or use otio")
        lines = [f"TITLE: {_plain(job.out.stem)}", *_edl_events(cuts, main.clock)]
        out.write_text("\n".join(lines) + "\n", encoding="utf-8")
    _log.info("The EDL does not store its frame rate: import it at %.5g.", main.clock.rate)
    if others := sum(cut.rate != main.clock.rate for cut in cuts):
        _log.warning(
            "%d segments have another rate and may be a frame off; otio and fcpxml can mix rates",
            others,
        )
    if len(cuts) > _EDL_EVENTS:
        _log.warning("some programs read only the first %d events of an EDL", _EDL_EVENTS)


def write_fcpxml(job: Job) -> None:
    """Version 1.8, which Final Cut Pro and DaVinci Resolve both import."""
    with new_file(job) as out:
        root = _fcpxml(*_read_cuts(job), _plain(job.out.stem))
        ElementTree.indent(root)
        head = '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE fcpxml>\n'
        out.write_text(head + ElementTree.tostring(root, "unicode") + "\n", encoding="utf-8")


def _read_cuts(job: Job) -> tuple[list[_Cut], Original]:
    """The cuts, and an original with the rate and size that most of the sequence has.

    A file that cannot be read keeps its place, without timecode, so that it can be relinked.
    """
    read = {
        hit.id: found for hit, found in job.read(read_original, job.hits, lambda h: h.frame_rate)
    }
    cuts = [
        _Cut.of(hit, read.get(hit.id) or Original(Clock(standard_rate(hit.frame_rate))))
        for hit in job.hits
    ]
    clock = _commonest(cuts, lambda original: original.clock)
    return cuts, Original(clock, size=_commonest(cuts, lambda original: original.size))


def _commonest(cuts: list[_Cut], trait: Callable[[Original], _T]) -> _T:
    """The value that is on screen longest."""
    milliseconds: Counter[_T] = Counter()
    for cut in cuts:
        milliseconds[trait(cut.original)] += cut.length * 1000 // cut.rate
    return milliseconds.most_common(1)[0][0]


def _edl_events(cuts: list[_Cut], record: Clock) -> Iterator[str]:
    reels = _reels(cuts)
    position, mode = 0, None
    for number, cut in enumerate(cuts, start=1):
        source, start = cut.original.clock, cut.start
        if cut.rate != record.rate:  # The same hours, minutes and seconds, in the list's frames.
            *time, frames = map(int, re.split("[:;]", source.label(start)))
            hours, minutes, seconds = time
            frames = min(-(-frames * record.nominal // source.nominal), record.nominal - 1)
            source = Clock(record.rate)
            start = source.frame(hours, minutes, seconds, frames)
        for drop in (record.drop, source.drop) if mode is None else (source.drop,):
            if drop != mode:
                yield f"FCM: {'DROP' if drop else 'NON-DROP'} FRAME"
            mode = drop
        length = cut.length_at(record.rate)
        times = (
            *(source.label(frame) for frame in (start, start + length)),
            *(record.label(frame) for frame in (position, position + length)),
        )
        tracks = {0: "V", 1: "B"}.get(cut.original.channels, "AA/V")
        yield f"{number:03}  {reels[cut.path]:8} {tracks:5} C        {' '.join(times)}"
        yield f"* FROM CLIP NAME: {cut.name}"
        yield f"* FROM CLIP: {cut.path.as_uri()}"
        yield f"* SOURCE FILE: {_plain(cut.path.name)}"
        yield ""
        position += length


def _reels(cuts: list[_Cut]) -> dict[Path, str]:
    """A distinct name of at most eight letters and digits for each file."""
    reels: dict[Path, str] = {}
    taken = set(_RESERVED_REELS)
    for path in dict.fromkeys(cut.path for cut in cuts):
        reel = stem = re.sub("[^A-Z0-9]", "", path.stem.upper())[:8] or "REEL"
        number = len(reels)
        while reel in taken:
            number += 1
            reel = stem[: 8 - len(str(number))] + str(number)
        taken.add(reel)
        reels[path] = reel
    return reels


def _fcpxml(cuts: list[_Cut], main: Original, title: str) -> Element:
    root = Element("fcpxml", version="1.8")
    resources = SubElement(root, "resources")
    formats: dict[object, str] = {}
    assets: dict[Path, str] = {}

    def resource(tag: str, **attributes: str) -> str:
        name = f"r{len(resources) + 1}"
        SubElement(resources, tag, {"id": name} | attributes)
        return name

    def format_of(original: Original) -> str:
        rate, (width, height) = key = original.clock.rate, original.size
        if key not in formats:
            size = {"width": str(width), "height": str(height)}
            formats[key] = resource("format", frameDuration=_time(1, rate), **size)
        return formats[key]

    def asset_of(cut: _Cut) -> str:
        if cut.path not in assets:
            sound = {
                "hasAudio": "1",
                "audioSources": "1",
                "audioChannels": str(cut.original.channels),
                "audioRate": str(cut.original.sample_rate),
            }
            assets[cut.path] = resource(
                "asset",
                name=_plain(cut.path.stem),
                src=cut.path.as_uri(),
                start=_time(cut.original.first, cut.rate),
                duration=_time(cut.available, cut.rate),
                hasVideo="1",
                format=format_of(cut.original),
                **(sound if cut.original.channels else {}),
            )
        return assets[cut.path]

    rate = main.clock.rate
    event = SubElement(SubElement(root, "library"), "event", name=title)
    sequence = SubElement(
        SubElement(event, "project", name=title),
        "sequence",
        format=format_of(main),
        duration=_time(sum(cut.length_at(rate) for cut in cuts), rate),
        tcStart="0s",
        tcFormat="DF" if main.clock.drop else "NDF",
    )
    spine, position = SubElement(sequence, "spine"), 0
    for cut in cuts:
        clip = SubElement(
            spine,
            "asset-clip",
            name=cut.name,
            ref=asset_of(cut),
            offset=_time(position, rate),
            start=_time(cut.start, cut.rate),
            duration=_time(cut.length_at(rate), rate),
            format=format_of(cut.original),
            tcFormat="DF" if cut.original.clock.drop else "NDF",
        )
        if cut.rate != rate:  # Otherwise 24 is sped up to fit a sequence at 25.
            SubElement(clip, "conform-rate", scaleEnabled="0")
        position += cut.length_at(rate)
    return root


def _time(frames: int, rate: Fraction) -> str:
    return f"{frames * rate.denominator}/{rate.numerator}s"


def _plain(text: str) -> str:
    """One line, without the characters that XML forbids."""
    return encodable(one_line(re.sub("[\ufffe\uffff]", " ", text)))
