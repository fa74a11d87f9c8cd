"""What a person wrote survives every command and flag."""

import codecs
import json
from pathlib import Path

import pytest

from cliptell.archive.archive import Archive
from cliptell.errors import InputError, UsageError
from tests.archive.pretend import Model, caption, captions, edit, film, load, save

HEADER = "file,start,end,caption,confidence,duration,model,warnings,error"


@pytest.mark.parametrize(
    "flag", ["overwrite", "recaption", "keep_embeddings", "retry_failed", "prune", "sidecar"]
)
def test_corrections_added_rows_own_fields_and_order_survive(out, flag):
    caption(out)
    a, b, c = load(out)
    typed = {"file": "v/a.mp4", "caption": "A second caption"}
    save(out, [{"mine": "=1+1"} | c, b | {"caption": "Corrected"}, typed, {"mine": "A note"}, a])
    film("v/d.mp4", "white")
    caption(out, model=Model("new"), **{flag: True})

    records = load(out)
    model = "new" if flag in ("overwrite", "recaption") else "d2"
    assert [(r.get("file", ""), r.get("caption", ""), r.get("mine", "")) for r in records] == [
        ("v/c.mp4", f"cyan by {model}", "=1+1"),
        ("v/b.mp4", "Corrected", ""),
        ("v/a.mp4", "A second caption", ""),
        ("", "", "A note"),
        ("v/a.mp4", f"red by {model}", ""),
        ("v/d.mp4", "white by new", ""),
    ]
    assert next(iter(records[0])) == "mine"


def test_corrections_are_known_without_the_index(out):
    caption(out)
    edit(out, 0, caption="Mine")
    Path(f"{out}.index").unlink()
    assert caption(out, model=Model("new"), overwrite=True) == ["v/b.mp4", "v/c.mp4"]
    assert [text for _, text in captions(out)] == ["Mine", "green by new", "cyan by new"]


def test_corrections_go_only_on_request_and_then_the_old_file_is_kept(out):
    caption(out)
    edit(out, 0, caption="Mine", note="Stays")
    before = out.read_bytes()
    caption(out, overwrite=True, discard_edits=True)
    assert (load(out)[0]["caption"], load(out)[0]["note"]) == ("red by d2", "Stays")
    assert Path(f"{out}.backup-1").read_bytes() == before


def test_a_timeline_is_captioned_again_round_its_corrections(out):
    caption(out, timeline=True)
    archive = Archive(out)
    archive.correct(archive.search("white")[0].id, "Mine")
    archive.correct(archive.search("grey")[0].id, "grey by d2")  # Confirmed.
    caption(out, model=Model("new"), timeline=True, recaption=True)
    assert [hit.caption for hit in archive.search()][3:] == ["cyan by new", "Mine", "grey by d2"]
    assert caption(out, model=Model("new"), timeline=True, recaption=True) == []


def test_whole_videos_become_timelines_on_request_unless_corrected(out):
    caption(out)
    edit(out, 1, caption="Mine")
    edit(out, 2, note="Stays")
    assert caption(out, timeline=True) == ["v/a.mp4", "v/c.mp4"]
    videos = list(Archive(out).videos())
    assert [len(video.result.segments) for video in videos] == [1, 1, 3]
    assert (videos[1].result.caption, videos[2].extra["note"]) == ("Mine", "Stays")
    assert caption(out, timeline=True) == caption(out) == []
    caption(out, overwrite=True)
    assert [len(video.result.segments) for video in Archive(out).videos()] == [1, 1, 3]
    assert caption(out, timeline=False, recaption=True) == ["v/a.mp4", "v/c.mp4"]
    assert [len(video.result.segments) for video in Archive(out).videos()] == [1, 1, 1]


def test_other_options_carry_on_and_are_recaptioned_on_request(out):
    caption(out, "v/a.mp4")
    assert caption(out, model=Model(settings="fast")) == ["v/b.mp4", "v/c.mp4"]
    assert caption(out, model=Model(settings="fast"), recaption=True) == ["v/a.mp4"]
    assert caption(out, model=Model(settings="fast"), recaption=True) == []


def test_sorted_deleted_and_repeated_csv_records_stay_as_they_are(three):
    caption("r.csv", timeline=True)
    records = sorted(load("r.csv")[:-1], key=lambda record: record["start"], reverse=True)
    save("r.csv", [*records, records[0] | {"caption": "A second caption"}])
    before = Path("r.csv").read_bytes()
    assert caption("r.csv", timeline=True) == []
    assert Path("r.csv").read_bytes() == before


def test_an_edit_that_is_saved_during_a_run_stays(out):
    def meanwhile(file):
        if file == "v/c.mp4":
            edit(out, 0, caption="Mine", note="New column")
            Archive(out).correct(Archive(out).search("green")[0].id, "From the page")

    caption(out, model=Model(before_each=meanwhile))
    assert [text for _, text in captions(out)] == ["Mine", "From the page", "cyan by d2"]


@pytest.mark.parametrize(
    ("delimiter", "encoding", "newline", "end"),
    [
        (";", "cp1252", "\r\n", "\r\n"),
        (";", "utf-8-sig", "\r\n", "\r\n;;;;;;;;;\r\n\r\n"),
        ("\t", "utf-16", "\r\n", ""),
        ("|", "utf-8", "\r", ""),
    ],
)
def test_a_csv_carries_on_as_a_spreadsheet_saved_it(three, delimiter, encoding, newline, end):
    record = "v/a.mp4;0;1;Un café;0,085;1;d2;;;=A2"
    text = f"{HEADER.replace(',', ';')};Note{newline}{newline}{record}{end}".replace(";", delimiter)
    Path("r.csv").write_bytes(before := text.encode(encoding))
    assert caption("r.csv", "v/a.mp4") == []
    assert Path("r.csv").read_bytes() == before

    film("v/é.mp4", "white")
    assert caption("r.csv") == ["v/b.mp4", "v/c.mp4", "v/é.mp4"]
    lines = Path("r.csv").read_bytes().decode(encoding).lstrip("\ufeff")
    lines = lines.replace(delimiter, ";").split(newline)
    assert lines[0].startswith(f"{HEADER.replace(',', ';')};Note;width")
    assert lines[2].rstrip(";") == record
    assert lines[-2].startswith("v/é.mp4;0,0;1,0;white by d2;0,5;")
    (hit,) = Archive("r.csv").search("café")
    assert (hit.caption, hit.confidence, caption("r.csv")) == ("Un café", 0.085, [])


def test_a_csv_in_another_code_page_is_read_and_carried_on_in_it(three):
    text = "Мужчина режет лук на кухне, и рядом спит собака"
    Path("r.csv").write_bytes(f'{HEADER}\nv/a.mp4,0,1,"{text}",,1,d2,,\n'.encode("cp1251"))
    film("v/кот.mp4", "white")
    caption("r.csv", "v/кот.mp4")
    assert Archive("r.csv").search()[0].caption == text
    assert "v/кот.mp4" in Path("r.csv").read_text("cp1251")


def test_a_name_that_the_encoding_lacks_makes_the_file_utf8(three):
    Path("r.csv").write_bytes(before := f"{HEADER}\nv/a.mp4,0,1,Café,,1,d2,,\n".encode("cp1252"))
    film("v/犬.mp4", "white")
    caption("r.csv", "v/犬.mp4")
    assert captions("r.csv") == [("v/a.mp4", "Café"), ("v/犬.mp4", "white by d2")]
    assert Path("r.csv.backup-1").read_bytes() == before


@pytest.mark.parametrize(
    "saved",
    [
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b",", b", "),
        lambda data: data.rstrip(),
        lambda data: data + b"\n\n",
        lambda data: data + b"\0" * 100,
        lambda data: data + data,
    ],
)
def test_an_editor_or_a_power_cut_loses_nothing(out, saved):
    caption(out, "v/a.mp4")
    out.write_bytes(saved(out.read_bytes().replace(b"red by d2", b"Mine")))
    assert caption(out) == ["v/b.mp4", "v/c.mp4"]
    assert {hit.caption for hit in Archive(out).search()} == {"Mine", "green by d2", "cyan by d2"}
    assert b"\0" not in out.read_bytes()


def test_a_cut_anywhere_in_a_row_is_carried_on(out):
    film(name := 'v/c,"é".mp4', "red blue")
    caption(out, "v/a.mp4", name, timeline=True)
    whole = out.read_bytes()
    for length in range(len(whole)):
        if out.suffix == ".csv" and whole[length - 1 : length + 1].count(b"\n"):
            continue  # Whole records: a person may have deleted the rest.
        if length % (7 if length < len(whole) - 120 else 2):
            continue
        out.write_bytes(whole[:length])
        caption(out, "v/a.mp4", name, timeline=True)
        assert out.read_bytes().rstrip() == whole.rstrip(), length
    assert not list(Path().glob("*backup*"))


def test_half_a_row_that_may_be_a_persons_is_kept_in_a_backup(three):
    caption("r.jsonl")
    Path("r.jsonl").write_text(Path("r.jsonl").read_text() + '{"file": "v/a.mp4", "caption": "Mi')
    assert caption("r.jsonl") == []
    assert len(load("r.jsonl")) == 3
    assert Path("r.jsonl.backup-1").read_text().endswith('"Mi')


def test_a_typed_last_record_without_its_other_cells_stays(three):
    caption("r.csv", "v/a.mp4")
    Path("r.csv").write_text(Path("r.csv").read_text() + "v/b.mp4,0,2,Mine")
    assert caption("r.csv") == ["v/c.mp4"]
    assert captions("r.csv")[1:] == [("v/b.mp4", "Mine"), ("v/c.mp4", "cyan by d2")]


ROW = json.dumps({"file": "v/a.mp4", "caption": "A sign", "segments": [], "model": "d2"})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("r.jsonl", ROW.replace("A sign", 'A "STOP" sign'), "line 1 is not valid JSON"),
        ("r.jsonl", f"{ROW}\n{ROW[:-1]}\n{ROW}\n", "line 2 is not valid JSON"),
        ("r.jsonl", ROW.replace("[]", '"none"'), "line 1: its segments"),
        ("r.csv", f"{HEADER}\nv/a.mp4,0,1,Red, and blue,0.5,1,d2,,\n", "line 2 has more cells"),
        ("r.csv", f'{HEADER}\nv/a.mp4,0,1,"Red,0.5,1,d2,,\nb,0,1,B,,1,d2,,', "line 2 has a stray"),
        ("r.csv", f"{HEADER}\nv/a.mp4,0,01. Mai,Red,0.5,1,d2,,\n", "its end, '01. Mai', is not"),
        ("r.csv", f"{HEADER},Caption\n", "two columns named caption"),
    ],
)
def test_what_is_ambiguous_stops_the_run_with_its_cause(three, name, text, cause):
    Path(name).write_text(text)
    for overwrite in (False, True):
        with pytest.raises(UsageError, match=cause):
            caption(name, overwrite=overwrite)
    with pytest.raises(InputError, match=cause):
        Archive(name).search()
    assert Path(name).read_text() == text


@pytest.mark.parametrize(
    "content",
    [
        b"my notes",
        b"file,caption\na.mp4,mine\n",
        b'{"file": "a.mp4", "label": 3}',
        b'{\n  "pretty": 1\n}\n',
        b"[" * 100_000,
        b"\0\0\0\x18ftypmp42\xff\xfe",
        b"\0" * 100,
    ],
    ids=["notes", "table", "json", "indented", "nested", "video", "zeros"],
)
def test_an_unrelated_file_is_refused_or_kept_as_a_backup(out, content):
    out.write_bytes(content)
    with pytest.raises(UsageError, match="--overwrite"):
        caption(out)
    assert out.read_bytes() == content
    assert len(caption(out, overwrite=True)) == 3
    assert Path(f"{out}.backup-1").read_bytes() == content


def test_a_renamed_column_is_named(three):
    Path("r.csv").write_text(HEADER.replace("caption", "description") + "\n")
    with pytest.raises(UsageError, match="no header with the columns file and caption"):
        caption("r.csv")


def test_scores_for_each_clip_never_replace_results(cliptell, three):
    caption("r.jsonl")
    before = Path("r.jsonl").read_bytes()
    Path("refs.csv").write_text("video,caption\na.mp4,a dog runs\nb.mp4,a cat sits\n")
    Path("mine.csv").write_text("My notes\n")
    command = "score", "refs.csv", "refs.csv", "--no-meteor", "--per-clip"
    assert "is a results file" in cliptell(*command, "r.jsonl").err
    assert Path("r.jsonl").read_bytes() == before
    assert [cliptell(*command, "mine.csv").status for _ in range(2)] == [0, 0]
    assert [path.read_text() for path in Path().glob("mine.csv.*")] == ["My notes\n"]


def test_a_row_holds_its_settings_and_its_folder_so_the_index_can_go(three, monkeypatch):
    out = Path("far/away/from/here/r.csv").absolute()
    caption(out, "v/c.mp4", timeline=True)
    Path(f"{out}.index").unlink()
    with monkeypatch.context() as patch:
        patch.chdir("/")
        assert next(Archive(out).videos()).media() == out.parents[4] / "v/c.mp4"
    assert caption(out, "v/c.mp4", recaption=True) == []
    assert caption(out, "v/c.mp4", model=Model(settings="fast"), recaption=True) == ["v/c.mp4"]
    assert len(load(out)) == 3


def test_a_question_replaces_captions_only_on_request_and_is_recorded(cliptell, archive):
    archive(1)
    command = "caption", "clips", "-o", "r.jsonl"
    cliptell(*command)
    before = Path("r.jsonl").read_bytes()
    assert "nothing was asked of 1 file" in cliptell(*command, "--prompt", "A helmet?").err
    assert "backup-1" in cliptell(*command, "--prompt", "A helmet?", "--recaption").err
    assert Path("r.jsonl.backup-1").read_bytes() == before
    assert load("r.jsonl")[0]["cliptell"]["settings"]["prompt"] == "A helmet?"


def test_a_csv_gets_the_mark_by_which_excel_knows_utf8(three):
    caption("new.csv")
    Path("old.csv").write_text(f"{HEADER}\nv/a.mp4,0,1,Zürich,,1,d2,,\n")
    caption("old.csv")
    assert all(Path(f"{n}.csv").read_bytes().startswith(codecs.BOM_UTF8) for n in ("new", "old"))
    assert captions("old.csv")[0] == ("v/a.mp4", "Zürich")
