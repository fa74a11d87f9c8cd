"""`Archive` as a program or the server uses it."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from cliptell.archive.archive import Archive
from cliptell.errors import Conflict, InputError, UsageError
from tests.archive.pretend import SPACE, Model, caption, edit, film, load, save


def texts(hits):
    return [hit.caption.removesuffix(" by d2") for hit in hits]


def test_browsing_filters_and_pages(out):
    film("v/sub/d.mp4", "white white white white")
    film("v/subway/e.mp4", "broken")
    caption(out)
    archive = Archive(out)
    page = archive.search(top=2, offset=1)
    assert (texts(page), page.total, len(archive)) == (["green", "cyan"], 4, 4)
    assert archive.folders() == {"v": 4, "v/sub": 1}
    assert texts(archive.search(folder="v/sub")) == ["white"]
    assert texts(archive.search("d2", min_duration=2, max_duration=3)) == ["green", "cyan"]
    assert (page[0].width, page[0].height, page[0].frame_rate) == (64, 48, 25)
    assert [bool(video.result.error) for video in archive.videos()] == [False] * 4 + [True]


def test_doubtful_captions_come_first_until_they_are_reviewed(three):
    caption("r.csv")
    for number, confidence in enumerate(["", "0.9", "0.2"]):
        edit("r.csv", number, confidence=confidence)
    archive = Archive("r.csv")
    assert texts(archive.search(order="doubtful")) == ["cyan", "green", "red"]
    assert texts(archive.search(min_confidence=0.5)) == ["green"]
    archive.correct(archive.search("cyan")[0].id, "cyan by d2")
    assert texts(archive.search(order="doubtful")) == ["green", "red", "cyan"]
    assert texts(archive.search(min_confidence=0.5)) == ["green", "cyan"]


def test_a_correction_is_saved_alone_and_found_at_once(out):
    caption(out, timeline=True)
    archive, before = Archive(out), out.read_text().splitlines()
    (old,), revision = archive.search("blue"), archive.revision
    new = archive.correct(old.id, '=A "zebra";\n<b>grazes')
    assert (new.id, new.corrected, archive.search("blue")) == (old.id, True, [])
    for again in (archive, Archive(out)):
        assert [hit.id for hit in again.search("zebras")] == [old.id]
        assert again.segment(old.id) == new
    assert archive.revision != revision
    assert len(set(before) - set(out.read_text().splitlines())) == 1
    assert not archive.correct(old.id, old.caption).corrected


def test_new_times_keep_the_pictures_and_an_empty_caption_hides_a_segment(out):
    caption(out, timeline=True, keep_embeddings=True)
    archive = Archive(out)
    moved = archive.correct(archive.search("blue")[0].id, "Sea", start=1.2, end=1.9)
    assert (moved.start, moved.end) == (1.2, 1.9)
    assert archive.search("blue")[0].id == moved.id
    archive.correct(moved.id, "")
    assert len(archive) == len(archive.search("blue")) == 5
    assert archive.segment(moved.id).caption == ""


def test_a_bad_correction_changes_nothing(out):
    caption(out)
    archive, before = Archive(out), out.read_bytes()
    id = archive.search()[0].id
    for unknown in ("", "v/a.mp4", f"{id}-9"):
        with pytest.raises(KeyError):
            archive.correct(unknown, "Mine")
    with pytest.raises(UsageError, match="10,000"):
        archive.correct(id, "x" * 10_001)
    with pytest.raises(UsageError, match="ends after"):
        archive.correct(id, "Mine", start=float("nan"))
    assert out.read_bytes() == before


def test_outside_edits_are_noticed_and_ids_outlast_a_sort(out):
    caption(out, timeline=True)
    archive = Archive(out)
    ids = {hit.caption: hit.id for hit in archive.search()}
    save(out, load(out)[::-1])
    edit(out, -1, caption="A zebra", rating="5")
    ids["A zebra"] = ids.pop("red by d2")
    assert {hit.caption: hit.id for hit in archive.search()} == ids
    assert archive.video(archive.search("zebra")[0].video).extra == {"rating": "5"}


def test_added_videos_are_searched_and_a_later_run_knows_them(out):
    archive = Archive(out, create=True)
    assert (len(archive), archive.search("red"), archive.known("v/a.mp4")) == (0, [], [])
    result = Model("other").result(str(Path("v/a.mp4").absolute()))
    for _ in range(2):
        (hit,) = archive.add(result, embedding_space=SPACE)
    assert (hit.file, len(load(out)), archive.without_pictures) == ("v/a.mp4", 1, [])
    assert archive.known(shutil.copy("v/a.mp4", "upload.mp4")) == [hit]
    assert caption(out) == ["v/b.mp4", "v/c.mp4"]
    assert archive.search("cyan")[0].time == 0.5


def test_several_files_are_one_archive(three):
    caption("a.jsonl", "v/a.mp4", "v/b.mp4")
    caption("b.csv", "v/b.mp4", "v/c.mp4", keep_embeddings=True)
    archive = Archive("a.jsonl", "b.csv")
    first, second = (hit for hit in archive.search() if hit.file == "v/b.mp4")
    archive.correct(second.id, "Mine")
    assert first.id != second.id and load("b.csv")[0]["caption"] == "Mine"
    assert [archive.search(word)[0].file for word in ("cyan", "mine")] == ["v/c.mp4", "v/b.mp4"]
    with pytest.raises(InputError, match=r"absent\.csv: no such file"):
        Archive("a.jsonl", "absent.csv")


def test_archives_that_write_at_once_lose_nothing(out):
    caption(out, timeline=True)
    ids = [hit.id for hit in Archive(out).search()]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda id: Archive(out).correct(id, f"Mine {id}"), ids))
    assert texts(Archive(out).search()) == [f"Mine {id}" for id in ids]


def test_an_edit_is_refused_only_if_what_it_changes_has_changed(out):
    caption(out)
    archive = Archive(out)
    old = archive.search()[0]
    Archive(out).correct(old.id, "Theirs", was={"caption": old.caption})
    with pytest.raises(Conflict, match="Theirs"):
        archive.correct(old.id, "Mine", was={"caption": old.caption})
    new = archive.correct(old.id, end=0.5, was={"end": old.end})
    assert (new.caption, new.end) == ("Theirs", 0.5)


def test_a_hidden_segment_comes_back_as_it_was(out):
    caption(out)
    archive = Archive(out)
    old = archive.search()[0]
    archive.correct(old.id, "")
    assert Archive(out).restore(old.id) == old


def test_a_removed_video_stays_out_until_it_is_added(out):
    caption(out)
    archive = Archive(out)
    archive.remove(archive.correct(archive.search()[0].id, "Mine").video)
    assert (caption(out), texts(archive.search())) == ([], ["green", "cyan"])
    assert "Mine" in Path(f"{out}.removed").read_text()
    archive.add(Model().result("v/a.mp4"))
    assert (caption(out), len(archive)) == ([], 3)


def test_adding_a_missing_video_brings_its_row_along(out):
    caption(out)
    edit(out, 0, caption="Mine")
    Path("v/a.mp4").rename("found.mp4")
    (hit,) = Archive(out).add(Model("new").result("found.mp4"))
    assert (hit.file, hit.caption, len(load(out))) == ("found.mp4", "Mine", 3)


def test_a_row_without_its_file_gives_way_to_the_one_that_has_it(out):
    archive, result = Archive(out, create=True), Model().result("v/a.mp4")
    (absent,) = archive.add(replace(result, file="added/a.mp4"), corrected=[0])
    assert absent.corrected and not archive.media(absent.id)
    (hit,) = archive.add(result, replacing=absent.video)
    assert archive.search() == [hit] and archive.media(hit.id)


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_an_export_elsewhere_is_an_archive_of_the_same_videos(out, format):
    caption(out, timeline=True)
    archive = Archive(out)
    archive.correct(archive.search("blue")[0].id, "Mine")
    archive.export(exported := Path(f"far/away/from/here/all.{format}"))
    assert Archive(exported).search(top=None) == archive.search(top=None)
    assert caption(exported, recaption=True) == []
