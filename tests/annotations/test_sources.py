import gzip
import io
import pickle
import zipfile

import pytest

from cliptell.annotations import read_annotations, sources
from cliptell.errors import InputError
from tests.annotations.samples import CLEAN, ROWS, jsonl, read, workbook


def rezipped(data, member, change):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out, "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return out.getvalue()


BOOK = workbook(one=[["video", "caption"], ["a", "Hi"]])
SHEET = "xl/worksheets/sheet1.xml"


@pytest.mark.parametrize("packing", ["none", "gzip", "xlsx"])
def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch, packing):
    monkeypatch.setattr(sources, "MAX_BYTES", 2**20)
    padding = b" " * 2**21
    content = {
        "none": padding,
        "gzip": gzip.compress(padding),
        "xlsx": rezipped(BOOK, SHEET, lambda xml: xml + padding),
    }[packing]
    with pytest.raises(InputError, match="over the limit of 1 MiB"):
        read(tmp_path, content)


@pytest.mark.parametrize("content", [CLEAN, jsonl(ROWS), ROWS], ids=["CSV", "JSONL", "JSON"])
def test_the_row_limit(tmp_path, monkeypatch, content):
    monkeypatch.setattr(sources, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="over the limit of 3 rows"):
        read(tmp_path, content)


def test_a_far_row_of_a_workbook_meets_the_row_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_ROWS", 1000)
    far = rezipped(BOOK, SHEET, lambda xml: xml.replace(b'<row r="2"', b'<row r="999999999"'))
    with pytest.raises(InputError, match="over the limit of 1,000 rows"):
        read(tmp_path, far)


@pytest.mark.parametrize("depth", [33, 100_000])
def test_the_nesting_limit(tmp_path, depth):
    with pytest.raises(InputError, match="limit of 32 levels"):
        read(tmp_path, "[" * depth + "]" * depth)


REFUSED = {
    "is a pickle": pickle.dumps({"a": ["Hi"]}),
    "old or password-protected Excel": b"\xd0\xcf\x11\xe0\xa1\xb1",
    "not a text file": b"\0\0\0\x18ftypmp42\0\0\0\x01mp42isom\0\0\0\x08free\0\x01\xd8\x02mdat",
    "damaged or incomplete gzip": gzip.compress(CLEAN.encode())[:-12],
    "damaged workbook": BOOK[:-40],
    "not xlsx": rezipped(BOOK, SHEET, lambda xml: b'<!DOCTYPE x [<!ENTITY a "b">]>' + xml),
    "incomplete UTF-16": CLEAN.encode("utf-16")[:-1],
    "number that is too long": "[" + "9" * 5000 + "]",
    "row 2: .*over the limit of 131,072": "video,caption\na," + "x" * 200_000,
}


@pytest.mark.parametrize("message", REFUSED)
def test_other_files_are_refused_by_what_they_are(tmp_path, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, REFUSED[message])


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: cannot be read: No such file"):
        read_annotations(tmp_path / "absent.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["A café", "A 20°C", "señor", "Crème brûlée, “£5”…", "a"])
def test_text_too_short_to_judge_by_its_looks_is_still_read_right(text, encoding):
    assert sources.decode(text.encode(encoding)) == text
