"""One small dataset, and helpers to save files and to look at what was read."""

import io
import json

import openpyxl

from cliptell.annotations import read_annotations

CLEAN = (
    "video,caption,split\n"
    '007.mp4,"A man slices an onion, slowly.",train\n'
    "007.mp4,Someone cooks in a café.,train\n"
    '012.mp4,"A sign says ""open"".",val\n'
    "beach day.mp4,Waves roll in.,test\n"
)
EXPECTED = {
    "007": ("train", "A man slices an onion, slowly.", "Someone cooks in a café."),
    "012": ("val", 'A sign says "open".'),
    "beach day": ("test", "Waves roll in."),
}
ROWS = [
    {"video": f"{video}.mp4", "caption": caption, "split": split}
    for video, (split, *captions) in EXPECTED.items()
    for caption in captions
]


def save(folder, content, name="captions"):
    """Write bytes, text or a JSON value. The name has no extension: only content may count."""
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(folder, content):
    return read_annotations(save(folder, content))


def summary(dataset):
    return {example.id: (example.split, *example.captions) for example in dataset}


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def workbook(formats=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell, number_format in (formats or {}).items():
            sheet[cell].number_format = number_format
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def touch(folder, *names):
    for name in names:
        save(folder, b"", name)
    return folder
