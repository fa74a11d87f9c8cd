import csv
import datetime
import gzip
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cliptell.errors import InputError
from tests.annotations.samples import CLEAN, EXPECTED, ROWS, read, summary, workbook

HEADER, BODY = CLEAN.split("\n", 1)
CELLS = [list(row.values()) for row in ROWS]


def table(rows, **dialect):
    csv.writer(stream := io.StringIO(), **dialect).writerows(rows)
    return stream.getvalue()


def separated(delimiter, **dialect):
    return table([HEADER.split(","), *CELLS], delimiter=delimiter, **dialect)


SAVED_AS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "tabs, unquoted": "\n".join("\t".join(row) for row in [HEADER.split(","), *CELLS]),
    "all quoted": separated(",", quoting=csv.QUOTE_ALL),
    "sep line": "sep=;\n" + separated(";"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": separated("\t").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "accents apart": CLEAN.replace("é", "e\u0301"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "header case": " Video ID , CAPTION ,Split\n" + BODY,
    "title": "Clips of March, final\n,,\n\n" + CLEAN,
    "title in brackets": "[Draft] captions\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "padded": CLEAN.replace("4,", "4 , ").replace('",', '" ,'),
    "joined files": CLEAN.replace("012", HEADER + "\n012"),
    "comment": CLEAN + "# checked\n",
    "no extensions": CLEAN.replace(".mp4", ""),
    "some extensions": CLEAN.replace(".mp4", "", 1),
    "upper-case extensions": CLEAN.replace(".mp4", ".MP4"),
    "Windows paths": re.sub(r"(?m)^(?=.*mp4)", r"C:\\clips\\", CLEAN),
    "zeros kept by formula": CLEAN.replace("007.mp4", '="007"'),
    "split words": CLEAN.replace("train", "Training").replace("val\n", "VALIDATION\n"),
    "row numbers": table([["id", "file", "text", "set"], *([n, *c] for n, c in enumerate(CELLS))]),
    "line break in a caption": CLEAN.replace("onion, slowly", "onion,\nslowly"),
    "numbered columns": table(
        [["clip", "split", "caption_1", "Caption 2"], *([k, *v] for k, v in EXPECTED.items())]
    ),
    "pandas lists": table(
        [["", "video", "split", "captions"], *([0, k, v[0], [*v[1:]]] for k, v in EXPECTED.items())]
    ),
    "Markdown": "|video|caption|split|\n|---|---|---|\n"
    + "".join(f"| {' | '.join(row)} |\n" for row in CELLS),
    "xlsx": workbook(about=[["Read me"]], data=[["Title"], [], HEADER.split(","), *CELLS]),
    "xlsx, a sheet a split": workbook(
        **{
            split: [["video", "caption"], *(c[:2] for c in CELLS if c[2] == split)]
            for split in ("train", "val", "test")
        }
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, form):
    assert summary(read(tmp_path, SAVED_AS[form])) == EXPECTED


@pytest.mark.parametrize("separator", ["\t", " ", ",", ";"])
def test_a_list_needs_no_header(tmp_path, separator):
    text = f"# ids and captions\nclip1{separator}A dog runs.\n\nclip2.mp4{separator}A cat.\n"
    assert read(tmp_path, text).references() == {"clip1": ("A dog runs.",), "clip2": ("A cat.",)}


def test_stray_quotes_in_a_tsv_swallow_no_rows(tmp_path):
    text = 'video\tcaption\na\t"Stop is said\nb\tA screen of 12"\nc\t"Hi" he says\n'
    assert read(tmp_path, text).references() == {
        "a": ('"Stop is said',),
        "b": ('A screen of 12"',),
        "c": ('"Hi" he says',),
    }


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    rows = [["id", "caption", "start", "end"], [7, "A dog.", 5, datetime.time(1, 15)]]
    (example,) = read(tmp_path, workbook({"A2": "000", "D2": "h:mm"}, clips=rows))
    assert (example.video, example.span) == ("007", (5, 75))


@pytest.mark.parametrize(
    ("text", "span"),
    [
        ("file,start,end,caption\na.mp4,1.5,4,Hi", (1.5, 4)),
        ("file;Start (s);End (s);caption\na.mp4;1,125;1.200,5;Hi", (1.125, 1200.5)),
        ('file,start_time,end_time,caption\na.mp4,1:02.5,"01:00:00,250",Hi', (62.5, 3600.25)),
        ("file,start_ms,end_ms,caption\na.mp4,500,1500,Hi", (0.5, 1.5)),
        ("file,start,end,caption\na.mp4,,,Hi", None),
        ('{"file": "a.mp4", "start": 0, "end": 2.5, "caption": "Hi"}', (0, 2.5)),
        ('{"file": "a.jpg", "start": 0, "end": 0, "caption": "Hi"}', None),
    ],
)
def test_start_and_end_make_a_span(tmp_path, text, span):
    (example,) = read(tmp_path, text)
    assert (example.video, example.span) == ("a", span)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\nvideo,blurb\na,Hi", r"row 2: no column for the caption .*sentence.*'blurb'"),
        ("film,caption\na,Hi", r"row 1: no column for the video .*file_name.*'film'"),
        ("film,blurb\na1,Hi", r"row 1: no column for the video .* nor for the caption"),
        (workbook(one=[[], ["video", "blurb"]]), "row 2: no column for the caption"),
        (workbook(one=[["video", "caption"], [None, "Hi"]]), "sheet 'one', row 2: .*no video"),
        ("video,caption\na,Hi\nb,A man, a dog", "row 3: has more cells"),
        ('video,caption\na1,"Hi\nb2,Ho\n', "row 2: a quote is never closed"),
        ('video,caption\na1,"Hi\nb2,Ho"\n', "row 2: a quote is never closed"),
        ("a1,Hi,train\n", "row 1: .*names the columns"),
        ("video,caption,split\na,Hi,trian", "row 2: unknown split 'trian'; use train, val"),
        ("video,caption\n#NAME?,Hi", "row 2: a spreadsheet has turned"),
        ("video,caption\n1.23457E+18,Hi", "row 2: a spreadsheet has turned"),
        ("video,caption,start,end\na,Hi,4,2", "row 2: ends at 2 s"),
        ("video,caption,start,end\na,Hi,4,", "row 2: has only one of"),
        ("video,caption,start\na,Hi,4", "row 2: has a start but no end"),
        ("video,caption,start,end\na,Hi,soon,9", "row 2: 'soon' is not a time"),
        ('video,caption,start,end\na,Hi,0,"1,200"', "row 2: .*could be 1.200 or 1200"),
        ("video,caption,start_frame,end_frame\na,Hi,0,90", "row 2: .*in frames"),
        ("video,caption\n", "holds no captions"),
        ("\n", "is empty"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "xlsx",
)
def test_a_mistake_is_named_with_its_row(tmp_path, content, message):
    with pytest.raises(InputError, match=f"captions: {message}"):
        read(tmp_path, content)


def test_what_is_left_out_is_reported(tmp_path, caplog):
    dataset = read(tmp_path, "video,description,caption\na,Long,Hi\nb,Long,\n")
    assert dataset.references() == {"a": ("Hi",)}
    assert "from 'caption', not from 'description'" in caplog.text
    assert "1 clip (b at row 3) with no caption" in caplog.text


@given(st.lists(st.text("ab ,;\t|\"'\né#", max_size=12), min_size=1, max_size=4))
def test_any_properly_quoted_caption_survives(tmp_path_factory, texts):
    rows = [[f"{n}.mp4", f"x{text}"] for n, text in enumerate(texts)]
    for delimiter in ",;":
        content = table([["video", "caption"], *rows], delimiter=delimiter)
        dataset = read(tmp_path_factory.getbasetemp(), content)
        assert [e.captions for e in dataset] == [(" ".join(row[1].split()),) for row in rows]


@pytest.mark.parametrize("number", ["video_id", "clip_id"])
def test_a_file_name_wins_over_a_number(tmp_path, number):
    dataset = read(tmp_path, f"{number},video,caption\n1,a.mp4,A dog.\n2,b.mp4,A cat.\n")
    assert dataset.references() == {"a": ("A dog.",), "b": ("A cat.",)}
    assert list(read(tmp_path, f"{number},video,caption\n007,My dog,A dog.\n").references()) == [
        "007"
    ]


def test_clips_numbered_within_each_video_are_not_merged(tmp_path):
    rows = "abc,0,A dog.\nabc,1,A cat.\nabc,1,A kitten.\n"
    assert list(read(tmp_path, f"video_id,clip_id,caption\n{rows}").references()) == ["0", "1"]
    rows += "xyz,0,A cow.\n"
    with pytest.raises(InputError, match=r"row 5: clip_id 0 belongs to both 'abc' and 'xyz'"):
        read(tmp_path, f"video_id,clip_id,caption\n{rows}")
    assert list(read(tmp_path, f"file,clip_id,caption\n{rows}").references()) == ["abc", "xyz"]


@pytest.mark.parametrize("header", ["video_id,clip_id", "video_id,video_name", "video,clip"])
def test_rows_of_different_videos_never_merge_under_a_shared_name(tmp_path, header):
    with pytest.raises(InputError, match=r"row 4: \w+ c1 belongs to both 'A' and 'B'"):
        read(tmp_path, f"{header},caption\nA,c1,A dog.\nA,c2,A cat.\nB,c1,A car.\n")


def test_a_file_name_wins_over_a_title(tmp_path, caplog):
    table = "id,name,caption\na.mp4,Holiday,A dog.\nb.mp4,Holiday,A car.\n"
    assert read(tmp_path, table).references() == {"a": ("A dog.",), "b": ("A car.",)}
    assert not caplog.text
    assert list(read(tmp_path, table.replace(".mp4", "x")).references()) == ["Holiday"]
    assert "rows whose 'id' differs merge by 'name': 1 video (Holiday)" in caplog.text


def test_minutes_that_a_spreadsheet_took_for_hours_are_refused(tmp_path):
    import datetime

    import openpyxl

    header = "video,start,end,caption\n"
    with pytest.raises(InputError, match=r"row 2: the time 24:10:00 may be .* such as 1450"):
        read(tmp_path, f"{header}a.mp4,23:50,24:10:00,A dog.\n")
    (example,) = read(tmp_path, f"{header}a.mp4,1:10:00,24:10:01,A dog.\n")
    assert example.span == (4200, 87001)

    book = openpyxl.Workbook()
    book.active.append(header.strip().split(","))
    book.active.append(["a.mp4", 1430, datetime.timedelta(hours=24, minutes=10), "A dog."])
    book.save(path := tmp_path / "typed.xlsx")
    with pytest.raises(InputError, match="the time 24:10:00 may be"):
        read(tmp_path, path.read_bytes())
