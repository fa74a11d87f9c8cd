"""The tables that search reads, and how rows fill them."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from cliptell.archive.search.words import TOKENIZER, folded, name_words
from cliptell.results import SPEECH, Span, segments_of
from cliptell.rows.file import read_rows
from cliptell.rows.row import Caption, Key, Row
from cliptell.storage.writers import encodable
from cliptell.tracks import TRACKS

VERSION = 2
"""Raise it with any change to the tables or to `folded`, so that they are made again."""

SEGMENTS = "catalog_segments segment LEFT JOIN catalog_videos video ON video.id = segment.video"

_WORDS = f'USING fts5(words, columnsize = 0, tokenize = "{TOKENIZER}"'
_TABLES = {
    "videos": """(
        id INTEGER PRIMARY KEY,
        file, fingerprint,  -- the row's key
        spelling,           -- JSON of its `file` and `place`, unless both are as in the key
        duration, width, height, frame_rate, recorded,
        first, stop         -- the range of its segments' ids
    )""",
    "segments": """(
        id INTEGER PRIMARY KEY,     -- from 0, by video and then by time
        video,
        idle,                       -- whether its video has events, and it has none
        start, end, caption, other, confidence, corrected, model, hidden
    )""",
    "spans": """(
        id INTEGER PRIMARY KEY,     -- a span has a row for each segment that it belongs to
        segment, track, start, end, text,
        joined                      -- whether it is the rows before and after it together
    )""",
    "name_words": f"{_WORDS}, content = '')",  # These three share the ids of the three above.
    "caption_words": f"{_WORDS}, content = '')",
    "span_words": f"{_WORDS})",
    "label": "(label)",  # Which version of the results file they hold.
}
_BATCH = 20_000
"""Records. Inserting a few hundred at a time takes twice as long."""
_PAUSE = 2.0
"""Seconds. A sentence may run on from one phrase of speech into a next that starts so soon."""

Record = tuple[Any, ...]


class _RepeatedKey(Exception):
    """A video's row comes in parts, as where a spreadsheet has been sorted."""


def label_of(database: sqlite3.Connection) -> str | None:
    if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'catalog_label'").fetchone():
        return database.execute("SELECT max(label) FROM catalog_label").fetchone()[0]
    return None


def build(database: sqlite3.Connection, results: Path, label: str) -> None:
    if label_of(database) == label:
        return  # Another process has built them while this one waited.
    try:
        _fill(database, _distinct(read_rows(results)))
    except _RepeatedKey:
        parts: dict[Key, list[Row]] = {}
        for row in read_rows(results):
            parts.setdefault(row.key, []).append(row)
        _fill(database, map(Row.joined, parts.values()))
    _insert(database, "label", [(label,)])


def reword(database: sqlite3.Connection, video: int, row: Row, label: str) -> bool:
    """Store a video's new captions, unless their times have changed too."""
    query = """SELECT segment.id, idle, start, end, caption, other FROM catalog_videos video
        JOIN catalog_segments segment ON segment.id >= first AND segment.id < stop
        WHERE video.id = ? ORDER BY segment.id"""
    old = database.execute(query, (video,)).fetchall()
    if [values[2:4] for values in old] != [caption[:2] for caption in row.captions]:
        return False
    for (id, idle, _, _, *wordings), caption in zip(old, row.captions, strict=True):
        database.execute("DELETE FROM catalog_segments WHERE id = ?", (id,))
        database.execute(
            "INSERT INTO catalog_caption_words (catalog_caption_words, rowid, words)"
            " VALUES ('delete', ?, ?)",
            (id, folded(" ".join(wordings))),
        )
        segment, words = _segment(id, video, idle, caption)
        _insert(database, "segments", [segment])
        _insert(database, "caption_words", [words])
    database.execute("UPDATE catalog_label SET label = ?", (label,))
    return True


def _distinct(rows: Iterable[Row]) -> Iterator[Row]:
    seen = set()
    for row in rows:
        if (key := hash(row.key)) in seen:
            raise _RepeatedKey
        seen.add(key)
        yield row


def _fill(database: sqlite3.Connection, rows: Iterable[Row]) -> None:
    for name, columns in _TABLES.items():
        kind = "VIRTUAL TABLE" if columns.startswith("USING") else "TABLE"
        database.execute(f"DROP TABLE IF EXISTS catalog_{name}")
        database.execute(f"CREATE {kind} catalog_{name} {columns}")
    home = os.path.expanduser(f"~{os.sep}")  # noqa: PTH111 - unlike Path.home, it never raises
    new: dict[str, list[Record]] = {name: [] for name in _TABLES}
    videos, segments, spans, name_index, caption_index, span_index, _ = new.values()
    segment = span = 0
    for video, row in enumerate(rows):
        first, tracks, captions = segment, row.tracks, row.captions
        for place, track, start, end, text, joined in _spans(tracks, captions) if tracks else ():
            spans.append((span, first + place, track, start, end, text, joined))
            if TRACKS[track].weight:
                span_index.append((span, folded(text)))
            span += 1
        events = tracks.get("events")
        for caption in captions:
            idle = events is not None and not any(_overlap(event, caption) for event in events)
            values, words = _segment(segment, video, 1 if idle else 0, caption)
            segments.append(values)
            caption_index.append(words)
            segment += 1
        videos.append(_video(video, row, tracks.get("recorded"), first, segment))
        # Otherwise "home" would find every video whose path is absolute.
        name_index.append((video, name_words(row.file.removeprefix(home))))
        if len(segments) + len(spans) >= _BATCH:
            _move(new, database)
    _move(new, database)


def _move(new: Mapping[str, list[Record]], database: sqlite3.Connection) -> None:
    for name, records in new.items():
        _insert(database, name, records)
        records.clear()


def _overlap(event: Span, caption: Caption) -> bool:
    return event.start < caption.end and event.end >= caption.start


def _video(id: int, row: Row, dates: Sequence[Span] | None, first: int, stop: int) -> Record:
    file, fingerprint = row.key
    spelling = "" if (place := row.place) == file else json.dumps([row.file, place])
    (width, height, rate), recorded = row.picture, _iso(dates[0].text) if dates else None
    about = row.duration, width, height, rate, recorded
    return id, file, encodable(fingerprint), spelling, *about, first, stop


def _iso(text: str) -> str | None:
    """A person may have typed anything."""
    try:
        moment = datetime.fromisoformat(text := text.strip())
    except ValueError:
        return None
    return (moment if len(text) > 10 else moment.date()).isoformat()


def _segment(id: int, video: int, idle: int, caption: Caption) -> tuple[Record, Record]:
    """Its records among the segments and among their words."""
    start, end, text, confidence, corrected, model, other, _ = caption
    text, other, model = encodable(text), encodable(other), encodable(model)
    about = confidence, 1 if corrected else 0, model, 0 if text.strip() else 1
    return (id, video, idle, start, end, text, other, *about), (id, folded(f"{text} {other}"))


def _spans(tracks: Mapping[str, Sequence[Span]], captions: Sequence[Caption]) -> Iterator[Record]:
    for track, spans in tracks.items():
        if track not in TRACKS or track == "recorded":
            continue
        last, last_place = None, 0
        for span in spans:
            text = encodable(span.text)
            for place in segments_of(track, span, captions):
                if track == SPEECH and last and span.start - last.end < _PAUSE:
                    both = f"{encodable(last.text)} {text}"
                    yield last_place, track, last.start, span.end, both, 1
                yield place, track, span.start, span.end, text, 0
                last, last_place = span, place


def _insert(database: sqlite3.Connection, table: str, records: Sequence[Record]) -> None:
    if records:
        columns = "(rowid, words)" if table.endswith("_words") else ""
        marks = ",".join("?" * len(records[0]))
        database.executemany(f"INSERT INTO catalog_{table} {columns} VALUES ({marks})", records)
