"""What the records of a results file say about each video, and the ways to change them.

A row is all the records with the same `file` and `fingerprint`, wherever a sort has put them.
Its `checksum` lists the captions that cliptell wrote, so any other is known to be a person's.
"""

import json
import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from cliptell.results import Result, Segment, Speech
from cliptell.storage.records import COLUMNS, DamageError, Lines, Record, Table
from cliptell.storage.writers import csv_records, encodable, main_caption

Key = tuple[str, str]
"""A row's `file` and `fingerprint`. Older rows and typed ones have "" for the second."""

_ROW_FIELDS = frozenset((*COLUMNS, "segments"))
_SEGMENT_FIELDS = frozenset(("start", "end", "text", "confidence", "candidates"))
_MODEL, _PERSON = "m", "p"
"""A checksum begins with who wrote the caption, which also keeps spreadsheets off its digits."""


class Caption(NamedTuple):
    """A segment, with who wrote it and where it stands."""

    start: float
    end: float
    text: str
    confidence: float | None
    corrected: bool | None
    """Whether a person wrote or confirmed it; None in a row from before checksums."""
    record: Record
    part: dict[str, Any] | None = None
    """Its object among the `segments` of a JSONL record."""
    other: str = ""
    """The record's other wording, where its `caption` and segment disagree and either may be
    the correction."""


@dataclass(eq=False, slots=True)
class Row:
    file: str
    fingerprint: str
    records: list[Record]
    captions: list[Caption]
    """By time. Empty for a file that failed."""

    @property
    def key(self) -> Key:
        return encodable(self.file), self.fingerprint

    @property
    def model(self) -> str:
        return str(self.first("model") or "")

    @property
    def error(self) -> str | None:
        return None if self.captions else str(self.first("error") or "") or None

    @property
    def duration(self) -> float | None:
        return _number(self.first("duration"))

    @property
    def picture(self) -> tuple[int | None, int | None, float | None]:
        """Width, height and frame rate."""
        width, height, rate = (_number(self.first(n)) for n in ("width", "height", "frame_rate"))
        return round(width) if width else None, round(height) if height else None, rate

    @property
    def speech(self) -> tuple[Speech, ...] | None:
        cells = [cell for record in self.records if not _is_blank(cell := record.get("speech"))]
        phrases = {phrase: None for cell in cells for phrase in _phrases(cell)}
        return tuple(sorted(phrases, key=lambda phrase: phrase.start)) if cells else None

    def first(self, name: str) -> Any:
        for record in self.records:
            if not _is_blank(value := record.get(name)):
                return value
        return None

    def result(self) -> Result:
        """With the corrections in place."""
        segments = tuple(
            Segment(*caption[:4], candidates=_texts((caption.part or {}).get("candidates")))
            for caption in self.captions
        )
        summary = main_caption(segments) if segments else None
        if len(segments) > 1 and self.captions[0].part:
            stated = _text(self.captions[0].record.get("caption"))
            if stated and any(stated in (c.text, c.other) for c in self.captions):
                summary = stated
        warnings = _texts(self.first("warnings"))
        common = self.file, self.duration, summary, segments, self.model, warnings, self.error
        return Result(*common, *self.picture, self.speech)

    def extras(self) -> tuple[dict[str, Any], tuple[dict[str, Any], ...]]:
        """The user's own fields: those of the row, and those of each caption."""
        own = tuple(
            _without(caption.part, _SEGMENT_FIELDS)
            if caption.part
            else _without(caption.record.fields, _ROW_FIELDS)
            for caption in self.captions
        )
        return _without(self.records[0].fields, _ROW_FIELDS), own

    def set(self, **values: Any) -> None:
        for record in self.records:
            record.set(**values)

    def set_speech(self, speech: Iterable[Speech]) -> None:
        """In CSV, each record holds the phrases that start in its segment."""
        left = sorted(speech, key=lambda phrase: phrase.start, reverse=True)
        holders = {caption.record: caption.start for caption in reversed(self.captions)}
        for place, (record, start) in enumerate(holders.items(), 1):
            own = [phrase for phrase in left if phrase.start >= start or place == len(holders)]
            left = left[len(own) :]
            record.set(speech=[phrase.to_row() for phrase in reversed(own)])

    def rewrite(self, caption: Caption, new: Segment, model: str | None = None) -> None:
        """Put `new` in the place of `caption`: as `model` wrote it, or else as a person did."""
        record, span = caption.record, (round(new.start, 3), round(new.end, 3))
        values: dict[str, Any] = {}
        if span != caption[:2]:
            values |= {"start": span[0], "end": span[1]}
        if model is not None:
            values["confidence"] = None if new.confidence is None else round(new.confidence, 3)
            record.set(model=model)
        if caption.part is None:
            record.set(caption=new.text, **values)
        else:
            alone = len(record.fields["segments"]) == 1
            summarised = alone or record.fields.get("caption") == caption.text
            caption.part.update(text=new.text, **values)
            if summarised:
                record.set(caption=main_caption([Segment(*c[:4]) for c in _parts(record)]))

        sums = _checksums(record) - {checksum(*caption[:3], _PERSON)}
        if model is not None:
            sums = sums - {checksum(*caption[:3])} | {checksum(*span, new.text)}
        elif (*span, new.text) == caption[:3] or checksum(*span, new.text) not in sums:
            sums.add(checksum(*span, new.text, _PERSON))
        record.set(checksum=" ".join(sorted(sums)))


def rows_of(records: Iterable[Record]) -> dict[Key, Row]:
    """Raises `DamageError`. A record that names no file is the user's note, and is passed over."""
    rows: dict[Key, Row] = {}
    for record in records:
        if not (file := record.get("file")):
            continue
        try:
            if not isinstance(file, str):
                raise DamageError("its file is not text")
            captions = _captions(record)
        except DamageError as error:
            raise DamageError(f"line {record.line}: {error}") from None
        fingerprint = str(record.fields.get("fingerprint") or "").strip()
        if row := rows.get(key := (encodable(file), fingerprint)):
            row.records.append(record)
            row.captions += captions
        else:
            rows[key] = Row(file, fingerprint, [record], captions)
    for row in rows.values():
        if len(row.captions) > 1:
            row.captions.sort(key=lambda caption: caption[:2])
    return rows


def new_records(result: Result, fingerprint: str, layout: Lines | Table) -> list[Record]:
    """The records of a result that a model has just written."""
    row = result.to_row()
    sums = [checksum(part["start"], part["end"], part["text"]) for part in row["segments"]]
    if isinstance(layout, Lines):
        return [layout.record(row | {"fingerprint": fingerprint, "checksum": " ".join(sums)})]
    return [
        layout.record(values | {"fingerprint": fingerprint, "checksum": own})
        for values, own in zip(csv_records(result), sums or [""], strict=True)
    ]


def checksum(start: float, end: float, text: str, author: str = _MODEL) -> str:
    content = f"{start:.3f} {end:.3f} {' '.join(text.split())}"
    return f"{author}{zlib.crc32(content.encode(errors='replace')):08x}"


def _captions(record: Record) -> list[Caption]:
    summary = _text(record.get("caption"))
    if not record.fields.get("segments") or record.table:
        if not summary and _is_blank(record.fields.get("end")):
            return []
        return [_caption(record, record.fields, summary, None)]
    captions = _parts(record)
    if not summary or any(summary == caption.text for caption in captions):
        return captions

    # A JSONL row says its main caption twice, and a person corrects one of the two.
    if _checksums(record) & {checksum(*caption[:2], summary) for caption in captions}:
        return captions
    shown = main_caption([Segment(*caption[:4]) for caption in captions])
    place, main = next((n, caption) for n, caption in enumerate(captions) if caption.text == shown)
    if len(captions) > 1:
        captions[place] = main._replace(other=summary, corrected=True)
    else:
        other = "" if main.corrected is False else main.text
        captions[place] = main._replace(text=summary, other=other, corrected=True)
    return captions


def _parts(record: Record) -> list[Caption]:
    parts = record.fields["segments"]
    if not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
        raise DamageError("its segments are not a list of objects")
    sums = _checksums(record)
    return [_caption(record, part, _text(part.get("text")), part, sums) for part in parts]


def _caption(
    record: Record,
    values: dict[str, Any],
    text: str,
    part: dict[str, Any] | None,
    sums: set[str] | None = None,
) -> Caption:
    start, end = _time(values, "start") or 0.0, _time(values, "end")
    if end is None:
        end = max(start, _number(record.fields.get("duration")) or 0.0)
    sums = _checksums(record) if sums is None else sums
    corrected: bool | None
    if not sums:
        corrected = None if record.fields.get("model") and not record.fields.get("error") else True
    elif _PERSON + (own := checksum(start, end, text))[1:] in sums:
        corrected = True
    elif own in sums:
        corrected = False
    else:
        corrected = any(other.startswith(_MODEL) for other in sums) or None
    return Caption(start, end, text, _number(values.get("confidence")), corrected, record, part)


def _checksums(record: Record) -> set[str]:
    return set(str(record.fields.get("checksum") or "").split())


def _time(values: dict[str, Any], name: str) -> float | None:
    if type(value := values.get(name)) is float and 0 <= value < 1e9:
        return value
    seconds = _number(value)
    if (seconds is None and not _is_blank(value)) or not 0 <= (seconds or 0) < 1e9:
        raise DamageError(f"its {name}, {str(value)[:40]!r}, is not a number of seconds")
    return seconds


def _number(value: Any) -> float | None:
    if value is None or value == "":
        return None
    try:
        number = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise DamageError("its caption is not text; give each caption a row of its own")
    return "" if value is None else str(value)


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value if isinstance(value, list) else [value] if value else ()))


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _phrases(cell: Any) -> list[Speech]:
    """Anything but cliptell's list is taken for a transcript that a person has typed."""
    try:
        return [
            Speech(_time(part, "start") or 0.0, _time(part, "end") or 0.0, _text(part["text"]))
            for part in (json.loads(cell) if isinstance(cell, str) else cell)
        ]
    except (DamageError, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return [Speech(0.0, 0.0, str(cell))]


def _without(values: dict[str, Any], names: frozenset[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in names}
