"""The rows of results files as columns, which load and filter far quicker than the rows do."""

import hashlib
import io
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cliptell.archive.search.word_scores import WordIndex
from cliptell.storage.rows import Row

VERSION = 1
"""Raise it with any change to the columns, `terms` or `Pictures`, so that caches are made again."""

Bounds = tuple[float | None, float | None]

VIDEO_COLUMNS = ("id", "file", "fingerprint", "duration", "width", "height", "frame_rate")
_SEGMENT = np.dtype(
    [
        ("video", "<i4"),
        ("start", "<f8"),
        ("end", "<f8"),
        ("confidence", "<f8"),  # NaN where there is none
        ("corrected", "?"),
        ("blank", "?"),  # whether a person has emptied the caption
    ]
)
_PHRASE = np.dtype([("segment", "<i4"), ("start", "<f8"), ("end", "<f8")])


def video_id(row: Row, source: int = 0) -> str:
    """`source` counts the results files of an archive, which may name the same videos."""
    name = "\0".join((str(source), *row.key)).encode(errors="replace")
    return hashlib.blake2b(name, digest_size=8).hexdigest()


def segment_ids(video: str, starts: Iterable[float]) -> Iterator[str]:
    """By start rather than by position, so that an id never comes to mean a neighbour."""
    earlier: Counter[int] = Counter()
    for start in (round(1000 * start) for start in starts):
        yield f"{video}-{start:x}" + (f"-{earlier[start]}" if earlier[start] else "")
        earlier[start] += 1


@dataclass(frozen=True, eq=False)
class Catalog:
    """Videos in the file's order, their segments by time, and the phrases spoken in those."""

    videos: dict[str, list[Any]]
    segments: NDArray[np.void]
    texts: dict[str, list[str]]
    """For each segment its `caption`, `model` and `other` wording; for each phrase its `speech`."""
    phrases: NDArray[np.void]
    caption_words: WordIndex
    speech_words: WordIndex

    @classmethod
    def of(cls, rows: Iterable[Row], source: int = 0) -> Self:
        videos, segments, phrases = [], list[tuple[Any, ...]](), []
        texts: dict[str, list[str]] = {"caption": [], "model": [], "other": [], "speech": []}
        for number, row in enumerate(rows):
            videos.append((video_id(row, source), row.file, row.fingerprint, row.duration))
            videos[-1] += row.picture  # type: ignore[assignment]
            first = len(segments)
            for start, end, text, confidence, corrected, record, _, other in row.captions:
                sure = np.nan if confidence is None else confidence
                segments.append((number, start, end, sure, bool(corrected), not text.strip()))
                texts["caption"].append(text)
                texts["other"].append(other)
                texts["model"].append(str(record.get("model") or ""))
            if row.captions and (speech := row.speech):
                starts = [caption.start for caption in row.captions]
                middles = [(phrase.start + phrase.end) / 2 for phrase in speech]
                places = (np.searchsorted(starts, middles, "right") - 1).clip(0)
                for phrase, place in zip(speech, places, strict=True):
                    phrases.append((first + place, phrase.start, phrase.end))
                    texts["speech"].append(phrase.text)
        columns = {name: [video[n] for video in videos] for n, name in enumerate(VIDEO_COLUMNS)}
        wordings = [f"{a} {b}" for a, b in zip(texts["caption"], texts["other"], strict=True)]
        words = WordIndex.of(wordings), WordIndex.of(texts["speech"])
        return cls(columns, np.array(segments, _SEGMENT), texts, np.array(phrases, _PHRASE), *words)

    @classmethod
    def joined(cls, parts: Sequence["Catalog"]) -> "Catalog":
        if len(parts) == 1:
            return parts[0]
        segments, phrases, captions, speech = [], [], [], []
        video_count = segment_count = phrase_count = 0
        for part in parts:
            segments.append(part.segments.copy())
            segments[-1]["video"] += video_count
            phrases.append(part.phrases.copy())
            phrases[-1]["segment"] += segment_count
            captions.append((part.caption_words, segment_count + np.arange(len(part.segments))))
            speech.append((part.speech_words, phrase_count + np.arange(len(part.phrases))))
            video_count += len(part.videos["id"])
            segment_count += len(part.segments)
            phrase_count += len(part.phrases)
        return cls(
            {name: list(chain(*(part.videos[name] for part in parts))) for name in VIDEO_COLUMNS},
            np.concatenate(segments),
            {name: list(chain(*(part.texts[name] for part in parts))) for name in parts[0].texts},
            np.concatenate(phrases),
            WordIndex.merged(segment_count, captions),
            WordIndex.merged(phrase_count, speech),
        )

    def reworded(self, video: int, row: Row) -> "Catalog":
        """With new captions for one video, whose segments have the same times as before."""
        new, places = Catalog.of([row]), self.segments_of(video)
        segments, texts = self.segments.copy(), {name: list(t) for name, t in self.texts.items()}
        segments[places.start : places.stop] = new.segments
        segments["video"][places] = video
        for name in ("caption", "other"):
            texts[name][places.start : places.stop] = new.texts[name]
        kept = np.arange(len(segments))
        kept[places] = -1
        parts = (self.caption_words, kept), (new.caption_words, np.array(places))
        words = WordIndex.merged(len(segments), parts)
        return replace(self, segments=segments, texts=texts, caption_words=words)

    def select(self, folder: str | None, duration: Bounds, confidence: Bounds) -> NDArray[np.bool_]:
        """Which segments pass these filters. A corrected caption counts as sure."""
        segments = self.segments
        allowed = ~segments["blank"]
        allowed &= _within((segments["end"] - segments["start"]).round(3), *duration)
        allowed &= _within(np.where(segments["corrected"], 1, segments["confidence"]), *confidence)
        if folder:
            names, places = self.folders
            inside = [f"{name}/".startswith(f"{folder.rstrip('/')}/") for name in names]
            allowed &= np.array(inside, bool)[places]
        return allowed

    @property
    def review_order(self) -> NDArray[np.float64]:
        """A sort key: by confidence, then the segments that have none, then the corrected ones."""
        confidence = np.nan_to_num(self.segments["confidence"], nan=2)
        return np.where(self.segments["corrected"], 3, confidence)

    def segments_of(self, video: int) -> range:
        return range(*np.searchsorted(self._owners, [video, video + 1]))

    @cached_property
    def _owners(self) -> NDArray[np.int32]:
        return np.ascontiguousarray(self.segments["video"])

    @cached_property
    def folders(self) -> tuple[list[str], NDArray[np.intp]]:
        """The folders as the rows spell them, and which of them each segment is in."""
        numbers: dict[str, int] = {}
        names = (file.replace("\\", "/").rpartition("/")[0] for file in self.videos["file"])
        places = np.array([numbers.setdefault(name, len(numbers)) for name in names], np.intp)
        return list(numbers), places[self._owners]

    def to_bytes(self) -> bytes:
        indexes = self.caption_words, self.speech_words
        lists = self.videos, self.texts, [index.vocabulary for index in indexes]
        arrays = [array for index in indexes for array in (index.texts, index.terms)]
        text = np.frombuffer(json.dumps(lists).encode(), np.uint8)
        np.savez(stream := io.BytesIO(), text, self.segments, self.phrases, *arrays)
        return stream.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        text, segments, phrases, *arrays = np.load(io.BytesIO(data), allow_pickle=False).values()
        videos, texts, vocabularies = json.loads(text.tobytes())
        captions = WordIndex(len(segments), vocabularies[0], *arrays[:2])
        speech = WordIndex(len(phrases), vocabularies[1], *arrays[2:])
        return cls(videos, segments, texts, phrases, captions, speech)


def _within(
    values: NDArray[np.float64], low: float | None, high: float | None
) -> NDArray[np.bool_]:
    everything = np.ones(len(values), bool)
    return (everything if low is None else values >= low) & (
        everything if high is None else values <= high
    )
