"""A row: what is known of one video, as the object that JSONL holds.

The object is kept as it was read, so a key that cliptell does not know survives at any level.
Its `checksum` lists the values that cliptell wrote, and any other is known to be a person's.
"""

import json
import math
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

from cliptell.results import SPEECH, Result, Segment, Span, segments_of
from cliptell.storage.writers import encodable, main_caption

Key = tuple[str, str]
"""A row's `file` and `fingerprint`. Old rows and typed ones have "" for the second."""
Fields = dict[str, Any]

VERSION = 2
FACTS = "cliptell"
"""The one key for all that cliptell notes for itself, so that no user's key is taken for it."""
TRACK, OTHER, HIDDEN = "track:", f"{FACTS}:other", f"{FACTS}:hidden"
PICTURE = ("width", "height", "frame_rate")
_ROW_FIELDS = {
    *("file", "duration", "caption", "segments", "model", "warnings", "error", *PICTURE),
    *(SPEECH, "fingerprint", "checksum", FACTS),
}
_TIMING = ("start", "end", "confidence")
_CAPTION_FIELDS = frozenset((*_TIMING, "text", "model", "candidates", OTHER, HIDDEN))

MODEL, PERSON, SUMMARY, VALUE = "m", "p", "s", "t"
"""What a checksum begins with: a model's caption, a person's, the row's own `caption`, and a
track or warning. The letter also keeps a spreadsheet from reading a number."""

_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):(\d\d(?:[.,]\d+)?)")


class DamageError(Exception):
    """Part of a results file cannot be understood. Whoever opened the file adds its name."""


class Caption(NamedTuple):
    """A segment as a row holds it."""

    start: float
    end: float
    text: str
    confidence: float | None
    corrected: bool | None
    """Whether a person wrote or confirmed it; None in a row from before checksums."""
    model: str
    other: str
    """A second wording, where a row's `caption` and segment disagree and either may be the
    correction."""
    fields: Fields
    """Its object among the row's `segments`."""

    @property
    def hidden(self) -> str:
        """What it said before a person emptied it."""
        return str(self.fields.get(HIDDEN) or "")

    @property
    def extra(self) -> Fields:
        """The user's own fields."""
        return {name: value for name, value in self.fields.items() if name not in _CAPTION_FIELDS}

    def segment(self) -> Segment:
        candidates = _texts(self.fields.get("candidates"))
        return Segment(self.start, self.end, self.text, self.confidence, candidates=candidates)


class Row:
    """Never changed, nor is its `data`: each edit gives a new row. Raises `DamageError`."""

    __slots__ = ("captions", "data", "file", "fingerprint", "key", "model")

    def __init__(self, data: Fields) -> None:
        self.data = data
        if not isinstance(file := data["file"], str):
            raise DamageError("its file is not text")
        self.file = file
        self.fingerprint = str(data.get("fingerprint") or "").strip()
        self.key: Key = file if file.isascii() else encodable(file), self.fingerprint
        self.model = str(data.get("model") or "")
        self.captions = self._read_captions()
        """By time. Empty for a file that failed."""

    @classmethod
    def of(cls, result: Result, fingerprint: str = "", **facts: Any) -> Self:
        """The row of what cliptell has just found out."""
        data = result.to_row()
        sums = [checksum(MODEL, s["start"], s["end"], s["text"]) for s in data["segments"]]
        sums += [_crc(SUMMARY, result.caption)] if result.caption else []
        sums += [track_checksum(name, spans) for name, spans in result.all_tracks.items()]
        sums += [warning_checksum(part) for text in data["warnings"] for part in text.split("; ")]
        noted = {"version": VERSION} | {name: value for name, value in facts.items() if value}
        return cls(data | {"fingerprint": fingerprint, "checksum": " ".join(sums), FACTS: noted})

    @classmethod
    def joined(cls, rows: Sequence["Row"]) -> "Row":
        """One row for several lines with one key, as where a person has repeated a line."""
        if len(rows) == 1:
            return rows[0]
        main = next((row for row in rows if row.captions), rows[0])
        captions = [
            c if row is main else c._replace(fields=row.extra | c.fields)
            for row in rows
            for c in row.captions
        ]
        return main.with_captions(captions)

    @property
    def error(self) -> str | None:
        return None if self.captions else str(self.data.get("error") or "") or None

    @property
    def warnings(self) -> tuple[str, ...]:
        return _texts(self.data.get("warnings"))

    @property
    def duration(self) -> float | None:
        return number(self.data.get("duration"))

    @property
    def picture(self) -> tuple[int | None, int | None, float | None]:
        """Width, height and frame rate."""
        get = self.data.get
        return _pixels(get("width")), _pixels(get("height")), number(get("frame_rate"))

    @property
    def checksums(self) -> list[str]:
        return str(self.data.get("checksum") or "").split()

    @property
    def facts(self) -> Fields:
        facts = self.data.get(FACTS)
        return facts if isinstance(facts, dict) else {}

    @property
    def settings(self) -> Fields:
        """The options that wrote its captions, and a `digest` of those and of the model."""
        settings = self.facts.get("settings")
        return settings if isinstance(settings, dict) else {}

    @property
    def place(self) -> str:
        """`file` as seen from the folder of the results, which need not be where `caption` ran."""
        base = FACTS in self.data and self.facts.get("base")
        return f"{base}/{self.file}" if base and not self.file.startswith("/") else self.file

    @property
    def signature(self) -> str:
        """Of its video's picture and sound; empty in an old row."""
        return str(self.facts.get("signature") or "")

    @property
    def identity(self) -> str:
        """Stays the same when its video is moved or retagged."""
        return self.signature or self.fingerprint

    @property
    def extra(self) -> Fields:
        """The user's own fields."""
        if self.data.keys() <= _ROW_FIELDS:
            return {}
        own = {
            name: value
            for name, value in self.data.items()
            if name not in _ROW_FIELDS and not name.startswith(TRACK)
        }
        if isinstance(tracks := own.get("tracks"), dict):
            own["tracks"] = {name: value for name, value in tracks.items() if not _is_track(value)}
            if not own["tracks"]:
                del own["tracks"]
        return own

    @property
    def tracks(self) -> dict[str, tuple[Span, ...]]:
        """By name, speech included, each in order of time."""
        if SPEECH not in self.data and "tracks" not in self.data:
            return {}
        return {
            name: tuple(sorted(map(_span, items), key=lambda span: span.start))
            for name, items in self._track_items().items()
        }

    @property
    def summary(self) -> str | None:
        """The one caption for the whole video."""
        if len(self.captions) < 2:
            return self.captions[0].text if self.captions else None
        stated = self.data.get("caption")
        if stated and any(stated in (caption.text, caption.other) for caption in self.captions):
            return str(stated)
        return _main(self.captions)

    def result(self) -> Result:
        """With the corrections in place."""
        segments = tuple(caption.segment() for caption in self.captions)
        about = self.file, self.duration, self.summary, segments, self.model, self.warnings
        result = Result(*about, self.error, *self.picture)
        return result.with_tracks(tracks) if (tracks := self.tracks) else result

    def tracks_by_caption(self) -> dict[str, list[list[Fields]]]:
        """For each track and caption, the objects of the spans that belong to it."""
        tracks = {}
        for name, items in self._track_items().items():
            groups: list[list[Fields]] = [[] for _ in range(len(self.captions) or 1)]
            for item in items:
                for place in segments_of(name, _span(item), self.captions) or [0]:
                    groups[place].append(item)
            tracks[name] = groups
        return tracks

    def updated(self, **fields: Any) -> Self:
        return type(self)(self.data | fields)

    def with_facts(self, **facts: Any) -> Self:
        """An empty value removes its fact."""
        noted = {name: value for name, value in (self.facts | facts).items() if value}
        return (
            self if noted == self.facts else self.updated(**{FACTS: {"version": VERSION} | noted})
        )

    def with_captions(self, captions: Iterable[Caption], model: str | None = None) -> Self:
        """These in place of its own, each marked as its `corrected` says."""
        captions = sorted(captions, key=lambda caption: caption[:2])
        model = self.model if model is None else model
        # A model's checksum outlives a correction, so that its text can be put back.
        gone = {checksum(MODEL, *c[:3]) for c in self.captions if c.corrected is False}
        if any(caption.corrected for caption in captions):
            gone -= {checksum(MODEL, *c[:3]) for c in _at_spans(self.captions, captions)}
        sums = [s for s in self.checksums if s[0] not in (PERSON, SUMMARY) and s not in gone]
        marked = (c for c in captions if c.corrected is not None)
        sums += [checksum(PERSON if c.corrected else MODEL, *c[:3]) for c in marked]

        summary = self.summary
        if not any(summary in (caption.text, caption.other) for caption in captions) or not summary:
            summary = _main(captions) if captions else None
        sums += [_crc(SUMMARY, summary)] if summary and sums else []
        flat = () if self.data.get("segments") else _TIMING
        data = {name: value for name, value in self.data.items() if name not in flat}
        data |= {"caption": summary, "segments": [_object(caption, model) for caption in captions]}
        data |= {"model": model} if model else {}
        data |= {"checksum": " ".join(dict.fromkeys(sums))} if sums else {}
        return type(self)(data)

    def only(self, captions: Iterable[Caption]) -> Self:
        """Those of its captions, with the spans that belong to them."""
        wanted = {caption[:3] for caption in captions}
        places = [place for place, caption in enumerate(self.captions) if caption[:3] in wanted]
        if len(places) == len(self.captions):
            return self
        data = self.with_captions(self.captions[place] for place in places).data
        for name, groups in self.tracks_by_caption().items():
            data = with_track(data, name, distinct(item for n in places for item in groups[n]))
        return type(self)(data)

    def _track_items(self) -> dict[str, list[Fields]]:
        data, found = self.data, {}
        if not is_blank(speech := data.get(SPEECH)):
            found[SPEECH] = items_of(speech, 0.0, self.duration or 0.0)
        if isinstance(tracks := data.get("tracks"), dict):
            found |= {name: value for name, value in tracks.items() if _is_track(value)}
        elif "tracks" in data:
            named = ((n, v) for n, v in data.items() if n.startswith(TRACK) and _is_track(v))
            found |= {name.removeprefix(TRACK): value for name, value in named}
        return found

    def _read_captions(self) -> list[Caption]:
        data = self.data
        sums = str(data.get("checksum") or "")  # Searched as text, which is quicker.
        if type(summary := data.get("caption")) is not str:
            summary = _text(summary)
        if not (parts := data.get("segments")):
            if not summary and is_blank(data.get("end")):
                return []
            parts = [{name: data.get(name) for name in _TIMING} | {"text": summary}]
        elif not isinstance(parts, list):
            raise DamageError("its segments are not a list of objects")
        if len(parts) > 1:
            captions = sorted((self._read_caption(p, sums) for p in parts), key=lambda c: c[:2])
        elif (captions := [self._read_caption(parts[0], sums)])[0].text == summary:
            return captions
        if not summary or any(summary in (caption.text, caption.other) for caption in captions):
            return captions

        # A row says its main caption twice, and a person corrects one of the two.
        stale = {checksum(who, *c[:2], summary) for c in captions for who in (MODEL, PERSON)}
        if not {_crc(SUMMARY, summary), *stale}.isdisjoint(sums.split()):
            return captions
        main = _main(captions)
        return [
            _reworded(c, summary, len(captions) == 1) if c.text == main else c for c in captions
        ]

    def _read_caption(self, part: Any, sums: str) -> Caption:
        if not isinstance(part, dict):
            raise DamageError("its segments are not a list of objects")
        start, end, text = part.get("start"), part.get("end"), part.get("text")
        if not (type(start) is type(end) is float and 0 <= start <= end < 1e9):
            start, end = _time(part, "start") or 0.0, _time(part, "end")
            end = max(start, self.duration or 0.0) if end is None else end
        text = text if type(text) is str else _text(text)
        model = str(part["model"] or "") if "model" in part else self.model
        own = checksum(MODEL, start, end, text)
        corrected: bool | None
        if own == sums:
            corrected = False
        elif own[1:] in sums:
            corrected = PERSON + own[1:] in sums or own not in sums
        else:
            corrected = True if MODEL in sums or not model or self.data.get("error") else None
        confidence, other = number(part.get("confidence")), str(part.get(OTHER) or "")
        return Caption(start, end, text, confidence, corrected, model, other, part)


def is_about_a_video(data: Mapping[str, Any]) -> bool:
    """Any other record is the user's note, or the "Total" that a spreadsheet adds."""
    if not (file := data.get("file")):
        return False
    if "." in str(file):
        return True
    said = (data.get(name) or "" for name in ("caption", "segments", "model", "fingerprint"))
    return any(letter.isalpha() for value in said for letter in str(value))


def checksum(author: str, start: float, end: float, text: str) -> str:
    return _crc(author, f"{_stamp(start)} {_stamp(end)} {' '.join(text.split())}")


def track_checksum(name: str, spans: Iterable[Span]) -> str:
    return _crc(VALUE, name + "".join(sorted({json.dumps(span.to_row()) for span in spans})))


def warning_checksum(text: str) -> str:
    return _crc(VALUE, text)


def with_track(data: Fields, name: str, items: list[Fields]) -> Fields:
    if name == SPEECH:
        return data | {SPEECH: items}
    if isinstance(tracks := data.get("tracks", {}), dict):
        return data | {"tracks": tracks | {name: items}}
    return data | {TRACK + name: items}  # The user has a field of that name.


def items_of(value: Any, start: Any, end: Any) -> list[Fields]:
    """A track's objects. Anything but a list of them is what a person typed for that time."""
    return value if _is_track(value) else [{"start": start, "end": end, "text": str(value)}]


def distinct(items: Iterable[Fields]) -> list[Fields]:
    return list({repr(item): item for item in items}.values())


def number(value: Any) -> float | None:
    if type(value) is not float:
        if value is None or value == "":
            return None
        try:
            value = float(value.replace(",", ".") if isinstance(value, str) else value)
        except (TypeError, ValueError, OverflowError):
            return None
    return value if math.isfinite(value) else None


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _crc(letter: str, text: str) -> str:
    return letter + zlib.crc32(text.encode("utf-8", "replace")).to_bytes(4).hex()


@lru_cache(2**14)  # Writing a float is slow, and times fall on frames, so they recur.
def _stamp(seconds: float) -> str:
    return f"{seconds:.3f}"


def _pixels(value: Any) -> int | None:
    return value if type(value) is int and 0 < value < 2**31 else round(number(value) or 0) or None


def _main(captions: Sequence[Caption]) -> str:
    return main_caption([Segment(*caption[:4]) for caption in captions])


def _at_spans(old: Iterable[Caption], new: Iterable[Caption]) -> list[Caption]:
    """Those of `old` in whose place a person has written."""
    spans = {caption[:2] for caption in new if caption.corrected}
    return [caption for caption in old if caption[:2] in spans]


def _reworded(caption: Caption, summary: str, alone: bool) -> Caption:
    """Where the segment's own text may be a person's too, both wordings stay."""
    if caption.corrected is False:
        return caption._replace(text=summary, corrected=True)
    if alone:
        return caption._replace(text=summary, other=caption.text, corrected=True)
    return caption._replace(other=summary, corrected=True)


def _object(caption: Caption, model: str) -> Fields:
    fields = caption.fields | {"start": caption.start, "end": caption.end, "text": caption.text}
    if number(fields.setdefault("confidence")) != caption.confidence:
        fields["confidence"] = caption.confidence
    fields |= {"model": caption.model or None, OTHER: caption.other}
    for name, needed in ("model", caption.model != model), (OTHER, caption.other):
        if not needed:
            del fields[name]
    return fields


def _is_track(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(i, dict) and "text" in i for i in value)


def _span(item: Fields) -> Span:
    values = dict(item)
    start = _seconds(values.pop("start", None)) or 0.0
    end = _seconds(values.pop("end", None)) or start
    return Span(start, end, "" if (text := values.pop("text")) is None else str(text), values)


def _seconds(value: Any) -> float | None:
    """From a number, or from a time as people type it: 0:01."""
    if isinstance(value, str) and (clock := _CLOCK.fullmatch(value.strip())):
        hours, minutes, seconds = (number(part) or 0.0 for part in clock.groups())
        return 3600 * hours + 60 * minutes + seconds
    return number(value)


def _time(part: Fields, name: str) -> float | None:
    seconds = _seconds(value := part.get(name))
    if (seconds is None and not is_blank(value)) or not 0 <= (seconds or 0) < 1e9:
        raise DamageError(f"its {name}, {str(value)[:40]!r}, is not a number of seconds")
    return seconds


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise DamageError("its caption is not text; give each caption a row of its own")
    return "" if value is None else str(value)


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(str, value if isinstance(value, list) else [value] if value else ()))
