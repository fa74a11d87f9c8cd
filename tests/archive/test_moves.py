"""A video is known by its content."""

import os
import shutil
from pathlib import Path

import pytest

from cliptell.archive import identity, matching
from cliptell.archive.archive import Archive
from tests.archive.pretend import caption, captions, edit, film, load

ALL = ["v/a.mp4", "v/b.mp4", "v/c.mp4"]
with_and_without_index = pytest.mark.parametrize("index", ["kept", "deleted"])


def forget(out, index):
    if index == "deleted":
        Path(f"{out}.index").unlink()


def test_an_unchanged_archive_is_neither_read_nor_written(out, monkeypatch):
    assert caption(out) == ALL
    stamps = [path.stat().st_mtime_ns for path in (out, Path(f"{out}.index"))]
    monkeypatch.setattr(matching, "fingerprint_of", pytest.fail)
    assert caption(out) == caption(out, "./v/a.mp4", str(Path("v/b.mp4").absolute())) == []
    assert [path.stat().st_mtime_ns for path in (out, Path(f"{out}.index"))] == stamps


@with_and_without_index
def test_a_renamed_folder_keeps_its_rows_and_corrections(out, index):
    caption(out)
    edit(out, 1, caption="Mine", rating="5")
    forget(out, index)
    Path("v").rename("holiday")
    Path("holiday/b.mp4").rename("holiday/best.mp4")
    assert caption(out, "holiday") == []
    assert captions(out) == [
        ("holiday/a.mp4", "red by d2"),
        ("holiday/best.mp4", "Mine"),
        ("holiday/c.mp4", "cyan by d2"),
    ]
    assert load(out)[1]["rating"] == "5"


def test_videos_that_swap_names_swap_rows(out):
    caption(out)
    for old, new in (("a", "x"), ("b", "a"), ("x", "b")):
        Path(f"v/{old}.mp4").rename(f"v/{new}.mp4")
    assert caption(out) == []
    assert captions(out)[:2] == [("v/b.mp4", "red by d2"), ("v/a.mp4", "green by d2")]


@with_and_without_index
def test_an_archive_copied_to_another_disk_is_finished(out, index, tmp_path_factory, monkeypatch):
    caption(out)
    edit(out, 0, caption="Mine")
    forget(out, index)
    before = out.read_bytes()
    copy = tmp_path_factory.mktemp("disk") / "copy"
    monkeypatch.chdir(shutil.copytree(".", copy, copy_function=shutil.copyfile))
    assert caption(out) == []
    assert out.read_bytes() == before
    assert Archive(out).search("mine")[0].path == copy / "v/a.mp4"


def test_each_copy_has_a_row_and_none_is_captioned_twice(out):
    shutil.copy("v/a.mp4", "v/a2.mp4")
    assert caption(out) == ALL
    edit(out, 1, caption="Mine")
    shutil.copy("v/a.mp4", "v/z.mp4")
    assert caption(out) == []
    expected = {"v/a.mp4": "red by d2", "v/a2.mp4": "Mine", "v/z.mp4": "Mine"}
    assert expected.items() <= dict(captions(out)).items()
    Path("v").rename("w")
    assert caption(out, "w") == []
    assert {(f"w{file[1:]}", text) for file, text in expected.items()} <= set(captions(out))
    assert len(load(out)) == 5


@with_and_without_index
def test_a_second_card_at_the_same_place_adds_rows(out, index):
    caption(out, "v/a.mp4", keep_embeddings=True)
    edit(out, 0, caption="Mine")
    forget(out, index)
    times = Path("v/a.mp4").stat()
    Path("v").rename("ejected")
    film("v/a.mp4", "tan")  # The same name, size and time.
    os.utime("v/a.mp4", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert caption(out) == ["v/a.mp4"]
    assert captions(out) == [("v/a.mp4", "Mine"), ("v/a.mp4", "tan by d2")]
    archive = Archive(out)
    assert [archive.media(hit.id) for hit in archive.search()] == [None, Path("v/a.mp4").absolute()]

    shutil.copy("ejected/a.mp4", "v/a.mp4")
    assert caption(out) == []
    assert len(load(out)) == 2


def test_a_namesake_in_another_folder_gets_its_full_path(out, monkeypatch):
    caption(out, "v/a.mp4")
    film("other/v/a.mp4", "white")
    monkeypatch.chdir("other")
    assert caption(".." / out, "../v/a.mp4") == []
    assert caption(".." / out) == [str(Path("v/a.mp4").absolute())]
    assert caption(".." / out) == []


@pytest.mark.parametrize("flag", ["keep_embeddings", "overwrite", "retry_failed", "recaption"])
def test_a_video_that_is_gone_keeps_its_row_and_sidecar(out, flag):
    caption(out, sidecar=True)
    row = load(out)[0]
    Path("v/a.mp4").unlink()
    assert "v/a.mp4" not in caption(out, *ALL, sidecar=True, **{flag: True})
    assert load(out)[0] == row
    assert Path("v/a.txt").read_text() == "red by d2\n"


def test_pruning_names_what_it_removes_and_keeps_the_old_file(out, caplog):
    caplog.set_level("INFO", "cliptell")
    caption(out)
    edit(out, 0, caption="Mine")
    Path("v/a.mp4").unlink()
    film("v/b.mp4", "white")
    Path("v/c.mp4").rename("v/d.mp4")
    caption(out, prune=True)
    assert captions(out) == [("v/d.mp4", "cyan by d2"), ("v/b.mp4", "white by d2")]
    assert "Removed the row of v/a.mp4" in caplog.text and "Pruned 2 rows" in caplog.text
    assert "Mine" in Path(f"{out}.backup-1").read_text()
    caption(out, "v/d.mp4", prune=True)
    assert len(load(out)) == 2 and not Path(f"{out}.backup-2").exists()


def test_a_file_that_failed_is_tried_again_in_its_row_once_it_changes(out):
    film("v/a.mp4", "broken")
    caption(out)
    edit(out, 0, note="ask for a new copy")
    assert caption(out) == []
    assert caption(out, retry_failed=True) == ["v/a.mp4"]
    film("v/a.mp4", "red")
    assert caption(out) == ["v/a.mp4"]
    first, _, _ = load(out)
    assert (first["caption"], first["note"]) == ("red by d2", "ask for a new copy")
    assert not first["error"] and caption(out) == []


def test_a_large_file_is_known_by_samples_from_end_to_end(tmp_path):
    data, path = bytearray(2**21), tmp_path / "large.mp4"
    fingerprints = set()
    for place in (0, len(data) // 2, len(data) - 1):
        data[place] = 1
        path.write_bytes(data)
        fingerprints.add(identity.fingerprint_of(str(path)))
    assert len(fingerprints) == 3


def test_results_that_move_alone_lose_no_row_to_pruning(out):
    caption(out)
    Path("catalogue").mkdir()
    for name in (out.name, f"{out}.index"):
        Path(name).rename(f"catalogue/{name}")
    out = "catalogue" / out
    assert caption(out, "v/a.mp4", prune=True) == []
    assert [file for file, _ in captions(out)] == ALL


def test_moved_copies_of_one_name_keep_their_own_rows_in_linear_time(three, monkeypatch):
    tail, calls = matching._tail, []
    monkeypatch.setattr(matching, "_tail", lambda *both: calls.append(both) or tail(*both))
    for number in range(200):
        film(f"old/{number:03}/logo.mp4", "red")
    caption("r.csv", "old")
    edit("r.csv", 77, caption="Mine")
    Path("old").rename("new")
    assert caption("r.csv", "new") == []
    assert captions("r.csv")[77] == ("new/077/logo.mp4", "Mine") and len(load("r.csv")) == 200
    assert len(calls) < 200 * 30
