"""The tables that search reads, and how rows fill them."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

from cliptell.archive.search.words import TOKENIZER, folded, name_words
from cliptell.results import SPEECH, Span, segments_of
from cliptell.rows.file import ResultFile, read_rows
from cliptell.rows.row import Caption, Row
from cliptell.storage.safeguards import version_of
from cliptell.storage.writers import encodable
from cliptell.tracks import TRACKS
from cliptell.video.workers import Task, Worker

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
_MARKS = {  # None and bool take several times as long to bind as text and int.
    "videos": "(?,?,?,?,?,?,?,?,nullif(?,''),?,?)",
    "segments": "(?,?,?,?,?,?,?,?,?,?,?)",
    "spans": "(NULL,?,?,?,?,?,?)",
}
_WORDS_OF = {
    "name_words": "id, name_words(file) FROM catalog_videos WHERE id >= :videos",
    "caption_words": """id, iif(
        other = '' AND length(caption) = length(CAST(caption AS BLOB)),  -- ASCII is as it is
        caption, folded(caption || ' ' || other)
    ) FROM catalog_segments WHERE id >= :segments""",
    "span_words": """id, folded(text) FROM catalog_spans
        WHERE id >= :spans AND is_searched(track)""",
}
_BATCH, _STATEMENT = 5000, 80
"""Segments that are indexed together, and records in one INSERT."""
_WORTH_A_PROCESS = 2**25
"""Bytes. A larger file is parsed by a second process, while this one fills the tables."""
_PAUSE = 2.0
"""Seconds. A sentence may run on from one phrase of speech into a next that starts so soon."""

Record = tuple[Any, ...]
Batch = dict[str, list[Any]]
"""For each table, the values of its records, one after another."""


class _RepeatedKey(Exception):
    """A video's row comes in parts, as where a spreadsheet has been sorted."""


def label_of(database: sqlite3.Connection) -> str | None:
    if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'catalog_label'").fetchone():
        return database.execute("SELECT max(label) FROM catalog_label").fetchone()[0]
    return None


def build(database: sqlite3.Connection, results: Path, label: str) -> None:
    if label_of(database) == label:
        return  # Another process has built them while this one waited.
    _define_functions(database)
    _create(database)
    with closing(Worker()) as worker:
        if large := (version_of(results) or (0,))[0] >= _WORTH_A_PROCESS:
            worker.submit(Task(_read, str(results)))
        for batch in worker.collect() if large else _read(str(results)):
            if batch:
                _add(database, batch)
            else:
                _create(database)
    database.execute("INSERT INTO catalog_label VALUES (?)", (label,))


def reword(database: sqlite3.Connection, video: int, row: Row, label: str) -> bool:
    """Store a video's new captions, unless their times have changed too."""
    query = """SELECT segment.id, idle, start, end FROM catalog_videos video
        JOIN catalog_segments segment ON segment.id >= first AND segment.id < stop
        WHERE video.id = ? ORDER BY segment.id"""
    old = database.execute(query, (video,)).fetchall()
    if [values[2:] for values in old] != [caption[:2] for caption in row.captions]:
        return False
    _define_functions(database)
    words = f"{_WORDS_OF['caption_words']} AND id = :segments"
    insert = "INSERT INTO catalog_caption_words (catalog_caption_words, rowid, words) SELECT"
    for (id, idle, _, _), caption in zip(old, row.captions, strict=True):
        database.execute(f"{insert} 'delete', {words}", {"segments": id})
        database.execute("DELETE FROM catalog_segments WHERE id = ?", (id,))
        _insert(database, "segments", _segment(id, video, idle, caption))
        database.execute(f"{insert} NULL, {words}", {"segments": id})
    database.execute("UPDATE catalog_label SET label = ?", (label,))
    return True


def _define_functions(database: sqlite3.Connection) -> None:
    # With it, "home" would find every video whose path is absolute.
    home = os.path.expanduser(f"~{os.sep}")  # noqa: PTH111 - unlike Path.home, it never raises
    database.create_function("name_words", 1, lambda file: name_words(file.removeprefix(home)))
    database.create_function("folded", 1, folded)
    database.create_function("is_searched", 1, lambda track: bool(TRACKS[track].weight))


def _create(database: sqlite3.Connection) -> None:
    for name, columns in _TABLES.items():
        kind = "VIRTUAL TABLE" if columns.startswith("USING") else "TABLE"
        database.execute(f"DROP TABLE IF EXISTS catalog_{name}")
        database.execute(f"CREATE {kind} catalog_{name} {columns}")


def _add(database: sqlite3.Connection, batch: Batch) -> None:
    firsts = {}
    for table, values in batch.items():
        query = f"SELECT coalesce(max(id) + 1, 0) FROM catalog_{table}"
        (firsts[table],) = database.execute(query).fetchone()
        _insert(database, table, values)
    for table, words in _WORDS_OF.items():
        database.execute(f"INSERT INTO catalog_{table} (rowid, words) SELECT {words}", firsts)


def _insert(database: sqlite3.Connection, table: str, values: Sequence[Any]) -> None:
    width = _MARKS[table].count("?")
    for start in range(0, len(values), _STATEMENT * width):
        part = values[start : start + _STATEMENT * width]
        query = f"INSERT OR FAIL INTO catalog_{table} VALUES "
        query += ",".join([_MARKS[table]] * (len(part) // width))
        try:
            database.execute(query, part)
        except UnicodeEncodeError:
            database.execute(query, [encodable(v) if isinstance(v, str) else v for v in part])


def _read(results: str) -> Iterator[Batch]:
    """An empty batch means that all begins again."""
    try:
        yield from _batches(read_rows(Path(results)))
    except _RepeatedKey:
        yield {}
        yield from _batches(map(Row.joined, ResultFile(Path(results)).rows.values()))


def _batches(rows: Iterable[Row]) -> Iterator[Batch]:
    videos, segments, spans = list[Any](), list[Any](), list[Any]()
    segment, sent, keys = 0, 0, set()
    for video, row in enumerate(rows):
        keys.add(hash(row.key))
        if len(keys) <= video:
            raise _RepeatedKey
        first, (file, fingerprint), events, recorded = segment, row.key, None, ""
        if tracks := row.tracks:
            spans += chain.from_iterable(_spans(tracks, row.captions, first))
            events, recorded = tracks.get("events"), _iso(tracks.get("recorded"))
        for caption in row.captions:
            idle = events is not None and not any(_overlap(event, caption) for event in events)
            segments += _segment(segment, video, 1 if idle else 0, caption)
            segment += 1
        spelling = "" if (place := row.place) == file else json.dumps([row.file, place])
        videos += video, file, fingerprint, spelling, row.duration
        videos += row.picture
        videos += recorded, first, segment
        if segment >= sent + _BATCH:
            yield {"videos": videos, "segments": segments, "spans": spans}
            videos, segments, spans, sent = [], [], [], segment
    yield {"videos": videos, "segments": segments, "spans": spans}


def _overlap(event: Span, caption: Caption) -> bool:
    return event.start < caption.end and event.end >= caption.start


def _iso(dates: Sequence[Span] | None) -> str:
    """A person may have typed anything."""
    try:
        moment = datetime.fromisoformat(text := dates[0].text.strip() if dates else "")
    except ValueError:
        return ""
    return (moment if len(text) > 10 else moment.date()).isoformat()


def _segment(id: int, video: int, idle: int, caption: Caption) -> Record:
    start, end, text, confidence, corrected, model, other, _ = caption
    edited, hidden = 1 if corrected else 0, 0 if text.strip() else 1
    return id, video, idle, start, end, text, other, confidence, edited, model, hidden


def _spans(
    tracks: Mapping[str, Sequence[Span]], captions: Sequence[Caption], first: int
) -> Iterator[Record]:
    for track, spans in tracks.items():
        if track not in TRACKS or track == "recorded":
            continue
        last, last_place = None, 0
        for span in spans:
            for place in segments_of(track, span, captions):
                if track == SPEECH and last and span.start - last.end < _PAUSE:
                    both = f"{last.text} {span.text}"
                    yield first + last_place, track, last.start, span.end, both, 1
                yield first + place, track, span.start, span.end, span.text, 0
                last, last_place = span, place
