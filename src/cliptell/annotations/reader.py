"""Recognises an annotation file by its content, and reads it."""

import os
from pathlib import Path

from cliptell.annotations import documents, folders, msvd, sources, tables, workbooks
from cliptell.annotations.dataset import Dataset
from cliptell.annotations.entries import Entry, gather
from cliptell.annotations.names import clip_id
from cliptell.annotations.outputs import result_records
from cliptell.annotations.pairing import paired_videos
from cliptell.annotations.rows import RowReader
from cliptell.annotations.saved import saved_dataset
from cliptell.annotations.sources import UnreadableError
from cliptell.errors import InputError


def read_annotations(path: str | os.PathLike[str]) -> Dataset:
    """Read a file, gzipped or not, or a folder, in any format that cliptell knows.

    Clips without a caption are left out, with a warning. Raises `InputError`.
    """
    return _read(Path(path), predictions=False)


def read_predictions(
    path: str | os.PathLike[str], references: Dataset | None = None
) -> dict[str, str]:
    """One caption for each clip, by id. An empty caption or a failed file gives "".

    Given the `references`, a clip takes the id that they have for it, even where the two files
    name it differently: by COCO number and by file name, say. Raises `InputError`.
    """
    dataset = _read(Path(path), predictions=True)
    videos = paired_videos(dataset, references or Dataset(()))
    predictions: dict[str, str] = {}
    for example in dataset:
        key = clip_id(videos[example.video], example.span)
        if len(captions := {*example.captions, predictions.get(key, "")} - {""}) > 1:
            raise InputError(
                path,
                f"has {len(captions)} captions for {key}, but a prediction is one caption a clip; "
                "are these the references?",
            )
        predictions[key] = next(iter(captions), "")
    return predictions


def _read(path: Path, *, predictions: bool) -> Dataset:
    if os.path.isdir(path):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        entries = _read_folder(path, predictions)
    elif isinstance(content := _read_file(path, predictions), Dataset):
        return content
    elif folders.is_metadata(path):
        entries = [folders.placed(entry, Path()) for entry in content]
    else:
        entries = msvd.with_lists_beside(content, path)
    dataset = gather(entries, path, keep_empty=predictions)
    if not dataset:
        raise InputError(path, "holds no captions")
    return dataset


def _read_file(path: Path, predictions: bool) -> Dataset | list[Entry]:
    reader = RowReader(predictions=predictions)
    try:
        content: Dataset | list[Entry] = []
        if (records := result_records(path)) is not None:
            for record in records:
                reader.record(
                    f"the row of {record['file']}", {"model": None, "error": None} | record
                )
        elif (data := sources.read_bytes(path)).startswith(b"PK\x03\x04"):
            content = list(workbooks.workbook_entries(data, reader))
        else:
            content = _read_text(sources.decode(data), reader)
    except UnreadableError as error:
        raise InputError(path, str(error)) from None
    return content if isinstance(content, Dataset) else [*content, *reader.finish(path)]


def _read_text(text: str, reader: RowReader) -> Dataset | list[Entry]:
    if not sources.looks_like_json(text):
        return list(tables.text_entries(text, reader))
    try:
        values = sources.json_values(text)
    except UnreadableError:
        if tables.find_header(text):  # under a title such as "[Draft] Captions"
            return list(tables.text_entries(text, reader))
        raise
    return saved_dataset(values) or list(documents.json_entries(values, reader))


def _read_folder(folder: Path, predictions: bool) -> list[Entry]:
    entries: list[Entry] = []
    for table in folders.metadata_files(folder):
        content = _read_file(table, predictions)
        if isinstance(content, Dataset):
            raise InputError(table, "is a saved dataset; name the file rather than its folder")
        entries += (folders.placed(entry, table.parent.relative_to(folder)) for entry in content)
    entries = entries or list(folders.sidecar_entries(folder))
    if not entries:
        raise InputError(
            folder,
            "has no metadata.jsonl or metadata.csv, and no .txt files named after its videos; "
            "if the captions are in one file, name that file",
        )
    return entries
