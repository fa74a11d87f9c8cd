"""The shapes that annotations take in JSON."""

from collections.abc import Iterator
from typing import Any, TypeGuard

from cliptell.annotations import cells
from cliptell.annotations.columns import find_columns, split_named
from cliptell.annotations.entries import Entry
from cliptell.annotations.rows import RowReader
from cliptell.annotations.sources import UnreadableError

_WRAPPERS = ("annotations", "results", "database", "data", "captions", "predictions", "videos")
_ABOUT_THE_FILE = ("info", "version", "metadata", "meta", "licenses", "$schema", "_comment")


def json_entries(values: list[tuple[int, Any]], reader: RowReader) -> Iterator[Entry]:
    """Entries from one JSON document, or from the lines of a JSON Lines file."""
    for line, value in values:
        if len(values) > 1 and not _is_keyed(value):
            yield from _item(f"line {line}", value, reader, None)
        else:
            yield from _document(f"line {line}", value, reader, None)


def _is_keyed(value: Any) -> bool:
    """Whether a line is `{"a.mp4": "A caption."}` rather than a row."""
    if not isinstance(value, dict) or len(value) != 1:
        return False
    columns = find_columns(tuple(value))
    return columns.video is None and not columns.captions


def _document(where: str, value: Any, reader: RowReader, split: str | None) -> Iterator[Entry]:
    if isinstance(value, list):
        for number, item in enumerate(value, 1):
            yield from _item(f"item {number}", item, reader, split)
    elif not isinstance(value, dict):
        raise UnreadableError(f"{where}: expected a list or an object")
    elif linked := _linked_lists(value):
        yield from _linked(*linked, reader)
    elif (records := _transposed(value)) is not None:
        yield from _document(where, records, reader, split)
    elif _is_row(value):
        yield from reader.record(where, value, split=split)
    elif splits := _splits(value):
        for key, name in splits.items():
            yield from _document(repr(key), value[key], reader, name)
    elif (wrapper := _wrapper(value)) is not None:
        yield from _document(repr(wrapper), value[wrapper], reader, split)
    else:
        yield from _by_id(value, reader, split)


def _item(where: str, item: Any, reader: RowReader, split: str | None) -> list[Entry]:
    if isinstance(item, dict):
        return reader.record(where, item, split=split) if item else []
    if isinstance(item, list) and len(item) == 2 and not isinstance(item[0], list | dict):
        if find_columns(tuple(map(str, item))).complete:
            return []
        return reader.row(where, ("video", "caption"), item, split=split)
    raise UnreadableError(f'{where}: expected an object such as {{"video": ..., "caption": ...}}')


def _are_rows(value: Any) -> TypeGuard[list[dict[str, Any]]]:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _is_row(value: dict[str, Any]) -> bool:
    """Whether an object describes one video, if perhaps with a wrongly named column."""
    columns = find_columns(_keys(value))
    if columns.video is None:
        values = list(value.values())
        return any(isinstance(values[i], str) for i in columns.captions) and not _wrapper(value)
    if not isinstance(list(value.values())[columns.video], str | int):
        return False
    wrapped = value.get(_wrapper(value) or "")
    # A collection may have a `name` too; then its rows name videos of their own.
    return not (_are_rows(wrapped) and _names_video(wrapped[0]))


def _keys(value: dict[str, Any]) -> tuple[str, ...]:
    """The keys, where they are few enough to be column names rather than ids."""
    return tuple(value) if len(value) <= 200 else ()


def _names_video(row: dict[str, Any]) -> bool:
    return find_columns(tuple(key for key in row if key != "id")).video is not None


def _splits(value: dict[str, Any]) -> dict[str, str]:
    """The splits of `{"train": [...], "test": [...]}`, by key."""
    parts = [key for key in _keys(value) if isinstance(value[key], list | dict)]
    named = {key: split_named(key) for key in parts if key not in _ABOUT_THE_FILE}
    return {key: name for key, name in named.items() if name} if all(named.values()) else {}


def _wrapper(value: dict[str, Any]) -> str | None:
    """The key under which an object holds the whole collection."""
    for key in _WRAPPERS:
        if _are_rows(value.get(key)) or isinstance(value.get(key), dict):
            return key
    lists = [key for key in _keys(value) if _are_rows(value[key]) and key not in _ABOUT_THE_FILE]
    if len(lists) == 1 and find_columns(tuple(value[lists[0]][0])).video is not None:
        return lists[0]
    return None


def _transposed(value: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The rows of a table that pandas or `datasets` wrote by column."""
    if isinstance(header := value.get("columns"), list) and isinstance(value.get("data"), list):
        if not all(isinstance(row, list) and len(row) == len(header) for row in value["data"]):
            raise UnreadableError("each row of 'data' needs a value for each of 'columns'")
        return [dict(zip(map(str, header), row, strict=True)) for row in value["data"]]
    if not find_columns(_keys(value)).complete:
        return None
    if all(isinstance(column, dict) for column in value.values()):
        labels = next(iter(value.values()))
        return [{key: column.get(label) for key, column in value.items()} for label in labels]
    if all(isinstance(column, list) for column in value.values()):
        if len({len(column) for column in value.values()}) > 1:
            raise UnreadableError("its columns are lists of different lengths")
        return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    return None


def _by_id(value: dict[str, Any], reader: RowReader, split: str | None) -> Iterator[Entry]:
    """`{id: caption}`, where the caption may be a list, an object or a list of objects."""
    for key, content in value.items():
        if key in _ABOUT_THE_FILE:
            continue
        parts = content if _are_rows(content) else [content]
        for part in parts:
            record = part if isinstance(part, dict) else {"caption": part}
            # Keys that only count the rows give way to a name inside.
            name = None if key.isdigit() and _names_video(record) else key
            yield from reader.record(repr(key[:60]), record, name, split)


def _linked_lists(value: dict[str, Any]) -> tuple[Any, Any] | None:
    videos = value.get("videos", value.get("images"))
    captions = value.get("sentences", value.get("annotations"))
    return (videos, captions) if _are_rows(videos) and _are_rows(captions) else None


def _linked(
    videos: list[dict[str, Any]], captions: list[dict[str, Any]], reader: RowReader
) -> Iterator[Entry]:
    """MSR-VTT and COCO: a list of videos, and a list of captions that point into it.

    MSR-VTT's "start time" says where a clip was cut from, so it is not a span.
    """
    known: dict[str, tuple[str, str | None]] = {}
    for number, video in enumerate(videos, 1):
        try:
            key = cells.as_name(video.get("video_id", video.get("id")))
            file = video.get("file_name") or video.get("filename") or key
            known[key] = cells.as_name(file), cells.as_split(video.get("split"))
        except UnreadableError as error:
            raise UnreadableError(f"video {number}: {error}") from None
    for number, caption in enumerate(captions, 1):
        for entry in reader.record(f"caption {number}", caption):
            name, split = known.get(entry.name, (entry.name, None))
            alias = None if name == entry.name else entry.name
            yield Entry(entry.where, name, entry.captions, entry.split or split, entry.span, alias)
