"""The tables in the index follow the results file."""

from pathlib import Path

import pytest

from cliptell import Archive
from cliptell.archive.search import catalog, tables
from cliptell.errors import InputError
from tests.archive.search.rows import archive_of, files, row


@pytest.fixture(params=["stored", "private"])
def kind(request, monkeypatch):
    if request.param == "stored":
        monkeypatch.setattr(catalog, "_WORTH_STORING", 1)
    return request.param


def test_stored_tables_serve_until_the_rows_change_or_the_index_goes(monkeypatch):
    monkeypatch.setattr(catalog, "_WORTH_STORING", 1)
    archive = archive_of(row("1", "A dog."))
    expected = archive.search("dog")
    with monkeypatch.context() as patch:
        patch.setattr(tables, "read_rows", pytest.fail)
        assert Archive("r.jsonl").search("dog") == expected
    Path("r.jsonl.index").unlink()
    assert archive.search("dog") == expected
    assert files(archive_of(row("2", "A zebra."), row("1", "A cat.")).search("zebra")) == ["2"]
    assert archive.search("dog") == []
    assert archive.segment(expected[0].id).caption == "A cat."


def test_an_index_that_cannot_be_written_is_done_without(monkeypatch):
    def refuse(index):
        raise InputError(index.path, "is read-only")

    monkeypatch.setattr(catalog, "_WORTH_STORING", 1)
    monkeypatch.setattr(catalog.Index, "writing", refuse)
    assert files(archive_of(row("1", "A dog.")).search("dog")) == ["1"]
    assert not Path("r.jsonl.index").exists()


def test_a_damaged_file_is_refused_until_it_is_mended(kind):
    archive = archive_of(row("1", "A dog."))
    assert len(archive) == 1
    archive_of(row("1", "A cat."), row("2") | {"segments": "none"}, row("3"))
    for _ in range(2):
        with pytest.raises(InputError, match="line 2"):
            archive.search("cat")
    archive_of(row("1", "A cat."))
    assert files(archive.search("cat")) == ["1"]


def test_a_video_whose_records_a_sort_has_parted_is_one_video(kind):
    Path("r.csv").write_text(
        "file,start,end,caption,model,speech\na,5,9,Two,d2,\nb,0,1,B,d2,\na,0,5,One,d2,Hello\n"
    )
    archive = Archive("r.csv")
    (hit,) = archive.search("two")
    assert [own.caption for own in archive.segments(hit.video)] == ["One", "Two"]
    assert [own.caption for own in archive.search("hello")] == ["One"]


def test_a_large_file_is_read_by_another_process_to_the_same_effect(monkeypatch):
    rows = row("1", "A dog."), row("caf\udce9", "A cat.", speech="dog"), row("1", "A big dog.")
    expected = archive_of(*rows).search("dog")
    monkeypatch.setattr(tables, "_WORTH_A_PROCESS", 1)
    assert Archive("r.jsonl").search("dog") == expected and len(expected) == 3
    with pytest.raises(InputError, match="line 2"):
        archive_of(row("1"), row("2") | {"segments": "none"}).search()


def test_words_weigh_alike_in_one_file_or_two(kind):
    rows = [row(str(n), "A man talks.") for n in range(4)] + [row("d", "A dog.", speech="man")]
    whole = archive_of(*rows).search("man dog", weak=True)
    for path, part in {"b.jsonl": rows[:3], "a.jsonl": rows[3:]}.items():
        archive_of(*part, path=path)
    parts = Archive("b.jsonl", "a.jsonl").search("man dog", weak=True)
    assert [(hit.file, hit.score) for hit in parts] == [(hit.file, hit.score) for hit in whole]


def test_a_correction_needs_no_rebuild(kind, monkeypatch):
    archive = archive_of(row("1", "A dog.", "A cat."))
    (hit,) = archive.search("dog")
    monkeypatch.setattr(tables, "read_rows", pytest.fail)
    archive.correct(hit.id, "A zèbre.")
    assert (archive.search("dog"), archive.search("zebre")[0].id) == ([], hit.id)
    assert archive.search("cat")[0].start == 10
