"""A file of predictions, matched to its references, with confidences where it has them."""

import csv
import io
import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cliptell.annotations import Dataset, read_predictions, sources
from cliptell.annotations.columns import find_columns
from cliptell.annotations.names import Name, counted
from cliptell.annotations.outputs import result_records
from cliptell.errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Predictions:
    """By the ids of the references."""

    captions: Mapping[str, str]
    confidences: Mapping[str, float]


def load_predictions(path: Path, references: Dataset) -> Predictions:
    """Predictions for clips that have no references are counted in a warning and left out."""
    written = read_predictions(path, references)
    captions = {clip.id: written[clip.id] for clip in references if clip.id in written}
    if strays := [clip for clip in written if clip not in captions]:
        unpaired = {clip.id for clip in references} - captions.keys()
        if tied := [clip for clip in strays if Name.parse(clip).stem in unpaired]:
            raise InputError(
                path,
                f"has {counted(tied, 'prediction')} whose names fit the same references; "
                "keep one for each clip, or name the folder and extension in the references",
            )
        if not captions:
            known = counted([clip.id for clip in references], "clip")
            raise InputError(
                path, f"none of its {counted(strays, 'clip')} is among the references' {known}"
            )
        logger.warning("%s: skipped %s with no references", path, counted(strays, "prediction"))

    stated = dict(_confidences(path))
    confidences = {}
    for clip in references if stated else ():
        for name in (clip.video, *clip.names):
            if (key := _key(name, captions.get(clip.id, ""))) in stated:
                confidences[clip.id] = stated[key]
    return Predictions(captions, confidences)


def _key(name: str, caption: str) -> tuple[str, str]:
    """The caption tells apart the spans of one video, and files with one stem."""
    return Name.parse(name.replace("\\", "/")).stem, " ".join(caption.split())


def _confidences(path: Path) -> Iterator[tuple[tuple[str, str], float]]:
    for row in _rows(path):
        columns = find_columns(tuple(map(str, row)), predictions=True)
        if columns.video is None or not columns.captions:
            continue
        values = list(row.values())
        name, caption = values[columns.video], values[columns.captions[0]]
        confidence = row.get("confidence")
        if isinstance(segments := row.get("segments"), list):
            own = (part for part in segments if isinstance(part, dict))
            confidence = next((p.get("confidence") for p in own if p.get("text") == caption), None)
        with suppress(TypeError, ValueError, OverflowError):
            yield _key(str(name), str(caption)), float(confidence)  # type: ignore[arg-type]


def _rows(path: Path) -> list[dict[str, Any]]:
    """The objects of a JSON or JSONL file, or the rows of a CSV, if it mentions confidence."""
    if not path.is_file():  # A pipe cannot be read twice.
        return []
    if (records := result_records(path)) is not None:
        return records
    try:
        text = sources.decode(sources.read_bytes(path))
        if "confidence" not in text:
            return []
        if not sources.looks_like_json(text):
            return list(csv.DictReader(io.StringIO(text)))
        values = [value for _, value in sources.json_values(text)]
    except (sources.UnreadableError, csv.Error):
        return []  # The captions were read, so this is a workbook or the like.
    rows = (row for value in values for row in (value if isinstance(value, list) else [value]))
    return [row for row in rows if isinstance(row, dict)]
