"""MSVD's corpus table, and the id mapping and split lists that lie beside its captions."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cliptell.annotations import cells, sources
from cliptell.annotations.columns import plain, split_named
from cliptell.annotations.entries import Entry
from cliptell.annotations.names import Name
from cliptell.annotations.rows import RowReader
from cliptell.annotations.sources import UnreadableError
from cliptell.errors import InputError

_CORPUS = ("videoid", "start", "end", "language", "description", "workerid")
_NUMBERED = re.compile(r"vid(\d{1,4})")
_CLIP = re.compile(r"[\w-]{11}_\d+_\d+")
_SPLIT_LIST = re.compile(r"(?:msvd[_-])?([a-z]+)[_-]list\.txt")
_MAPPINGS = ("youtube_mapping.txt", "youtube_video_to_id_mapping.txt")

# The standard split numbers the clips in ASCII order, and cuts after the 1,200th and the 1,300th.
_CLIPS = 1970
_LAST_TRAIN, _LAST_VAL = (1200, "bQJQGoJF7_k_145_153"), (1300, "eyMYc-37Sk4_0_10")


def corpus_columns(header: Sequence[str]) -> list[int] | None:
    """Where the corpus table has its id, start, end, language and text; None for other tables."""
    names = [plain(name) for name in header]
    return [names.index(name) for name in _CORPUS[:5]] if set(_CORPUS) <= set(names) else None


def corpus_row(where: str, values: Sequence[Any], reader: RowReader) -> list[Entry]:
    """Start and end are part of a clip's name here: its file is already cut to them."""
    video, start, end, language, description = values
    if str(language).strip().lower() != "english" or cells.is_blank(description):
        return []
    (entry,) = reader.row(where, ("video", "caption"), (video, description))
    name = f"{entry.name}_{str(start).strip()}_{str(end).strip()}"
    return [entry._replace(name=name, split=_by_name(name))]


def read_mapping(folder: Path) -> dict[str, str]:
    """From `vid1` to the clip's YouTube name, if the folder has MSVD's mapping."""
    for path in (folder / name for name in _MAPPINGS):
        if path.is_file():
            pairs = [line.split() for line in _lines(path)]
            return {
                number: name
                for pair in pairs
                if len(pair) == 2
                for name, number in (pair, pair[::-1])
                if _NUMBERED.fullmatch(number)
            }
    return {}


def with_lists_beside(entries: list[Entry], source: Path) -> list[Entry]:
    """Apply the mapping, and give splits from lists or the standard rule where there are none."""
    stems = {name: Name.parse(name).stem for name in {entry.name for entry in entries}}
    is_msvd = all(_NUMBERED.fullmatch(stem) or _CLIP.fullmatch(stem) for stem in stems.values())
    mapping = read_mapping(source.parent) if is_msvd else {}
    numbers = {name: number for number, name in mapping.items()}
    splits: dict[str, list[str]] = {}
    if not any(entry.split for entry in entries):
        splits = _listed_splits(source.parent, mapping)
        if is_msvd and not any(mapping.get(stem, stem) in splits for stem in stems.values()):
            splits = _standard_splits(set(stems.values()), mapping)
    if not mapping and not splits:
        return entries
    result = []
    for entry in entries:
        stem = mapping.get(stems[entry.name], stems[entry.name])
        name = entry.name if stem == stems[entry.name] else stem
        alias = numbers.get(stem, entry.alias)
        claimed: Sequence[str | None] = splits.get(stem, ())
        for split in claimed or [entry.split]:
            result.append(Entry(entry.where, name, entry.captions, split, entry.span, alias))
    return result


def _listed_splits(folder: Path, mapping: dict[str, str]) -> dict[str, list[str]]:
    """From files such as `train_list.txt`. A clip may be in several, which is reported later."""
    splits: dict[str, list[str]] = {}
    for path in sorted(folder.glob("*list.txt")):
        if (match := _SPLIT_LIST.fullmatch(path.name)) and (split := split_named(match[1])):
            for stem in {Name.parse(line).stem for line in _lines(path)}:
                splits.setdefault(mapping.get(stem, stem), []).append(split)
    return splits


def _standard_splits(stems: set[str], mapping: dict[str, str]) -> dict[str, list[str]]:
    """Only on good evidence that this is MSVD: anyone may call their clips vid1 to vid8."""
    numbers = {stem: int(match[1]) for stem in stems if (match := _NUMBERED.fullmatch(stem))}
    if len(numbers) == len(stems) and _LAST_TRAIN[0] < max(numbers.values(), default=0) <= _CLIPS:
        return {
            mapping.get(stem, stem): [_split(number <= _LAST_TRAIN[0], number <= _LAST_VAL[0])]
            for stem, number in numbers.items()
        }
    if len(mapping) == _CLIPS or {_LAST_TRAIN[1], _LAST_VAL[1]} <= stems:
        names = (mapping.get(stem, stem) for stem in stems)
        return {name: [_by_name(name)] for name in names}
    return {}


def _by_name(name: str) -> str:
    return _split(name <= _LAST_TRAIN[1], name <= _LAST_VAL[1])


def _split(in_train: bool, in_val: bool) -> str:
    return "train" if in_train else "val" if in_val else "test"


def _lines(path: Path) -> list[str]:
    try:
        text = sources.decode(sources.read_bytes(path))
        sources.check_rows(text.count("\n"))
    except UnreadableError as error:
        raise InputError(path, str(error)) from None
    return [line.strip() for line in text.split("\n") if line.strip()]
