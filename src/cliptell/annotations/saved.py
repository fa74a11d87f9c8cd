"""Reads back what `Dataset.write_jsonl` wrote."""

from pathlib import Path
from typing import Any

from cliptell.annotations import cells
from cliptell.annotations.dataset import VERSION, VERSION_KEY, Dataset, Example
from cliptell.annotations.sources import UnreadableError


def saved_dataset(values: list[tuple[int, Any]]) -> Dataset | None:
    """The dataset on these numbered lines, or None if they are another kind of file."""
    versions = [row.get(VERSION_KEY) if isinstance(row, dict) else None for _, row in values]
    if any(version not in (None, VERSION) for version in versions):
        raise UnreadableError("was written by a newer cliptell; upgrade to read it")
    if None in versions:
        return None
    examples: dict[str, Example] = {}
    for line, row in values:
        try:
            example = _example(row)
        except UnreadableError as error:
            raise UnreadableError(f"line {line}: {error}") from None
        if examples.setdefault(example.id, example) is not example:
            raise UnreadableError(f"line {line}: the id {example.id!r} appears twice")
    return Dataset(tuple(examples.values()))


def _example(row: dict[str, Any]) -> Example:
    return Example(
        id=_text(row, "id"),
        video=_text(row, "video"),
        captions=_texts(row, "captions"),
        split=cells.as_split(row.get("split")),
        span=cells.as_span(row.get("start"), row.get("end")),
        path=None if row.get("path") is None else Path(_text(row, "path")),
        names=_texts(row, "names"),
    )


def _text(row: dict[str, Any], key: str) -> str:
    if not isinstance(value := row.get(key), str):
        raise UnreadableError(f"{key!r} should be text")
    return value


def _texts(row: dict[str, Any], key: str) -> tuple[str, ...]:
    value = row.get(key)
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise UnreadableError(f"{key!r} should be a list of texts")
    return tuple(value)
