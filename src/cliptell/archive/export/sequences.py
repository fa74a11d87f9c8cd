"""The segments end to end, for an editing program. Each points at its original file."""

from __future__ import annotations

import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from cliptell.archive.export.destination import new_file
from cliptell.archive.export.job import Job
from cliptell.archive.export.timecode import Clock, Original, read_original
from cliptell.archive.hits import Hit
from cliptell.errors import UsageError
from cliptell.storage.writers import encodable, one_line

_T = TypeVar("_T")

_EDL_EVENTS = 999
_RESERVED_REELS = {"AX", "BL", "BLK", "BLACK", "BARS"}


@dataclass(frozen=True)
class _Cut:
    """One segment, on whole frames of its original. Times are in seconds."""

    caption: str
    path: Path
    original: Original
    offset: Fraction
    """From the original's first frame."""
    length: Fraction
    available: Fraction
    """The length of the whole original."""

    @classmethod
    def of(cls, hit: Hit, original: Original) -> _Cut:
        rate = original.rate
        times = hit.start, hit.end, hit.duration or 0
        start, end, available = (max(round((t - original.delay) * rate), 0) / rate for t in times)
        end = max(end, start + 1 / rate)
        if hit.width and hit.height:  # as displayed, which a header alone does not tell
            original = replace(original, size=(hit.width, hit.height))
        return cls(_plain(hit.caption), hit.path, original, start, end - start, max(available, end))

    @property
    def start(self) -> Fraction:
        """As the original's timecode counts."""
        return self.original.start + self.offset

    @property
    def file_name(self) -> str:
        return _plain(self.path.name)

    def frames(self, rate: Fraction) -> int:
        """Its length in a sequence: rounded down, so that it shows no frame of the next shot."""
        return max(int(self.length * rate), 1)


@dataclass(frozen=True)
class _Sequence:
    title: str
    cuts: list[_Cut]
    clock: Clock
    size: tuple[int, int]
    editor: str | None

    @classmethod
    def read(cls, job: Job, editor: str | None) -> _Sequence:
        """A file that cannot be read keeps its place, without timecode, so it can be relinked."""
        found = job.read(read_original, job.hits, lambda hit: (hit.frame_rate, editor))
        originals = {hit.id: original for hit, original in found}
        cuts = [_Cut.of(h, originals.get(h.id) or Original.assumed(h.frame_rate)) for h in job.hits]
        clock = _commonest(cuts, lambda o: Clock.at(o.rate, o.clock.drop).for_sequence())
        size = _commonest(cuts, lambda original: original.size)
        return cls(_plain(job.out.stem), cuts, clock, size, editor)

    @property
    def names_by_file(self) -> bool:
        """Resolve finds a clip's file by the clip's name, so the caption goes into a marker."""
        return self.editor == "resolve"


def write_otio(job: Job) -> None:
    with new_file(job) as out:
        timeline = _otio_timeline(_Sequence.read(job, job.options.editor))
        out.write_text(json.dumps(timeline, indent=2, ensure_ascii=False), encoding="utf-8")


def write_edl(job: Job) -> None:
    """CMX 3600. It has one frame rate, and no escapes: a name is safe because it is one line."""
    with new_file(job) as out:
        sequence = _Sequence.read(job, job.options.editor)
        if sum(cut.length for cut in sequence.cuts) >= 23.9 * 3600:
            raise UsageError("an EDL holds under 24 hours; filter the segments, or use otio")
        lines = [f"TITLE: {sequence.title}", *_edl_events(sequence)]
        out.write_text("\n".join(lines) + "\n", encoding="utf-8")
    rate = sequence.clock.rate
    job.note(
        f"The EDL does not store its frame rate: import it at {float(rate):.5g}.", logging.INFO
    )
    if others := sum(cut.original.rate != rate for cut in sequence.cuts):
        job.note(f"{others} segments at other rates may be a frame off; otio and fcpxml mix rates")
    if len(sequence.cuts) > _EDL_EVENTS:
        job.note(f"some programs read only the first {_EDL_EVENTS} events of an EDL")


def write_fcpxml(job: Job) -> None:
    """Version 1.8, which Final Cut Pro and DaVinci Resolve both import."""
    with new_file(job) as out:
        sequence = _Sequence.read(job, job.options.editor or "final-cut")
        ElementTree.indent(root := _fcpxml(sequence))
        head = '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE fcpxml>\n'
        out.write_text(head + ElementTree.tostring(root, "unicode") + "\n", encoding="utf-8")
    if not job.options.editor and any(cut.original.sony_timecode for cut in sequence.cuts):
        job.note("Sony footage is timed for Final Cut; for Resolve, give --editor resolve")


def _commonest(cuts: list[_Cut], trait: Callable[[Original], _T]) -> _T:
    """The value that is on screen longest."""
    milliseconds: Counter[_T] = Counter()
    for cut in cuts:
        milliseconds[trait(cut.original)] += int(cut.length * 1000)
    return milliseconds.most_common(1)[0][0]


def _otio_timeline(sequence: _Sequence) -> dict[str, Any]:
    """All times have the sequence's rate, since Kdenlive takes the highest for its project."""
    rate = sequence.clock.rate

    def node(schema: str, **fields: object) -> dict[str, Any]:
        return {"OTIO_SCHEMA": schema, **fields}

    def time(seconds: Fraction) -> dict[str, Any]:
        return node("RationalTime.1", rate=float(rate), value=float(seconds * rate))

    def span(start: Fraction, length: Fraction) -> dict[str, Any]:
        return node("TimeRange.1", start_time=time(start), duration=time(length))

    def item(schema: str, name: str, **fields: object) -> dict[str, Any]:
        blank: dict[str, Any] = {"metadata": {}, "effects": [], "markers": [], "source_range": None}
        return node(schema, name=name, **(blank | fields))

    def clip(cut: _Cut) -> dict[str, Any]:
        first, clock = cut.original.start, cut.original.clock
        if sequence.editor == "kdenlive":  # It reads a file's timecode at the project's rate.
            first = clock.relabel(first, Clock.at(rate, clock.drop)) / rate
        used = span(first + cut.offset, cut.frames(rate) / rate)
        media = node(
            "ExternalReference.1",
            name=cut.file_name,
            target_url=cut.path.as_uri(),
            available_range=span(first, cut.available),
        )
        marker = node("Marker.2", name=cut.caption, color="GREEN", marked_range=used)
        return item(
            "Clip.2",
            cut.file_name if sequence.names_by_file else cut.caption,
            source_range=used,
            markers=[marker] if sequence.names_by_file else [],
            media_references={"DEFAULT_MEDIA": media},
            active_media_reference_key="DEFAULT_MEDIA",
        )

    def gap(cut: _Cut) -> dict[str, Any]:
        return item("Gap.1", "", source_range=span(Fraction(0), cut.frames(rate) / rate))

    tracks = [item("Track.1", "V1", kind="Video", children=[*map(clip, sequence.cuts)])]
    if any(cut.original.channels for cut in sequence.cuts):
        sounds = [clip(cut) if cut.original.channels else gap(cut) for cut in sequence.cuts]
        tracks.append(item("Track.1", "A1", kind="Audio", children=sounds))
    stack = item("Stack.1", "tracks", children=tracks)
    start = time(Fraction(0))
    return node(
        "Timeline.1", name=sequence.title, metadata={}, global_start_time=start, tracks=stack
    )


def _edl_events(sequence: _Sequence) -> Iterator[str]:
    record, reels = sequence.clock, _reels(sequence.cuts)
    position, mode = 0, None
    for number, cut in enumerate(sequence.cuts, start=1):
        source = Clock.at(record.rate, cut.original.clock.drop and record.rate.denominator == 1001)
        for drop in (record.drop, source.drop) if mode is None else (source.drop,):
            if drop != mode:
                yield f"FCM: {'DROP' if drop else 'NON-DROP'} FRAME"
            mode = drop
        start, length = cut.original.clock.relabel(cut.start, source), cut.frames(record.rate)
        times = (
            *(source.label(frame) for frame in (start, start + length)),
            *(record.label(frame) for frame in (position, position + length)),
        )
        # For the reel AX, Premiere goes by the clip's name. "FROM CLIP:" would cost it the names.
        reel = "AX" if sequence.editor == "premiere" else reels[cut.path]
        tracks = {0: "V", 1: "B"}.get(sum(cut.original.channels), "AA/V")
        yield f"{number:03}  {reel:8} {tracks:5} C        {' '.join(times)}"
        yield f"* FROM CLIP NAME: {cut.file_name}"
        yield f"* COMMENT: {cut.caption}"
        yield f"* OTIO REFERENCE FROM: {cut.path.as_uri()}"
        yield ""
        position += length


def _reels(cuts: list[_Cut]) -> dict[Path, str]:
    """Each file's name as one distinct word. Resolve finds an EDL's files by reel alone."""
    reels: dict[Path, str] = {}
    taken = set(_RESERVED_REELS)
    for path in dict.fromkeys(cut.path for cut in cuts):
        reel = stem = _plain(path.stem).replace(" ", "_") or "REEL"
        number = 1
        while reel.upper() in taken:
            reel = f"{stem}_{(number := number + 1)}"
        taken.add(reel.upper())
        reels[path] = reel
    return reels


def _fcpxml(sequence: _Sequence) -> Element:
    root = Element("fcpxml", version="1.8")
    resources = SubElement(root, "resources")
    formats: dict[object, str] = {}
    assets: dict[Path, str] = {}

    def resource(tag: str, **attributes: str) -> str:
        name = f"r{len(resources) + 1}"
        SubElement(resources, tag, {"id": name} | attributes)
        return name

    def format_of(rate: Fraction, size: tuple[int, int]) -> str:
        if (rate, size) not in formats:
            sides = {"width": str(size[0]), "height": str(size[1])}
            formats[rate, size] = resource("format", frameDuration=_time(1 / rate), **sides)
        return formats[rate, size]

    def asset_of(cut: _Cut) -> str:
        if cut.path not in assets:
            original = cut.original
            sound = {
                "hasAudio": "1",
                "audioSources": str(len(original.channels)),
                "audioChannels": str(sum(original.channels)),
                "audioRate": str(original.sample_rate),
            }
            assets[cut.path] = resource(
                "asset",
                name=cut.file_name,
                src=cut.path.as_uri(),
                start=_time(original.start),
                duration=_time(cut.available),
                hasVideo="1",
                format=format_of(original.rate, original.size),
                **(sound if original.channels else {}),
            )
        return assets[cut.path]

    rate = sequence.clock.rate
    event = SubElement(SubElement(root, "library"), "event", name=sequence.title)
    timeline = SubElement(
        SubElement(event, "project", name=sequence.title),
        "sequence",
        format=format_of(rate, sequence.size),
        duration=_time(sum(cut.frames(rate) for cut in sequence.cuts) / rate),
        tcStart="0s",
        tcFormat="DF" if sequence.clock.drop else "NDF",
    )
    spine, position = SubElement(timeline, "spine"), 0
    for cut in sequence.cuts:
        original, start = cut.original, _time(cut.start)
        clip = SubElement(
            spine,
            "asset-clip",
            name=cut.file_name if sequence.names_by_file else cut.caption,
            ref=asset_of(cut),
            offset=_time(position / rate),
            start=start,
            duration=_time(cut.frames(rate) / rate),
            format=format_of(original.rate, original.size),
            tcFormat="DF" if original.clock.drop else "NDF",
        )
        if original.rate != rate:  # Otherwise 24 is sped up to fit a sequence at 25.
            SubElement(clip, "conform-rate", scaleEnabled="0")
        if sequence.names_by_file:
            frame = _time(1 / original.rate)
            SubElement(clip, "marker", start=start, duration=frame, value=cut.caption)
        position += cut.frames(rate)
    return root


def _time(seconds: Fraction) -> str:
    return f"{seconds.numerator}/{seconds.denominator}s"


def _plain(text: str) -> str:
    """One line, without the characters that XML forbids."""
    return encodable(one_line(re.sub("[\ufffe\uffff]", " ", text)))
