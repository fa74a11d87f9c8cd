"""What release 0.1.0 left, edited or not, carries on under another default model."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cliptell.archive.archive import Archive
from cliptell.archive.index import Index, video_key
from cliptell.describers import loading
from cliptell.errors import InputError
from tests.archive.pretend import SPACE, Model, caption, captions, edit, film, load, save
from tests.fakes import write_colours
from tests.released.record import MODIFIED

RELEASED = Path(__file__).parents[1] / "released/0.1.0"


@pytest.fixture(params=["results.jsonl", "results.csv"])
def old(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = request.param
    for file in (name, f".{name}.cliptell", f"{name}.embeddings"):
        shutil.copy(RELEASED / file, file)
    for clip in shutil.copytree(RELEASED.parent / "inputs/clips", Path("clips")).iterdir():
        os.utime(clip, (MODIFIED, MODIFIED))
    return Path(name)


def frames_by_file(results):
    """The stored vectors that a search would use for each row."""
    archive = Archive(results)
    assert not archive.without_pictures
    index = Index(Path(f"{results}.index"))
    segments, contents = index.sketches()
    ids = {video: id for id, video, *_ in segments}
    keys = (video.row.key for video in archive.videos())
    found = index.frames([ids[video_key(file, own or contents[file])] for file, own in keys])
    return [frames.vectors.tobytes() for frames in found]


def test_a_finished_archive_needs_no_model_and_says_how_to_recaption(old, cliptell, monkeypatch):
    monkeypatch.setattr(loading, "load_describer", pytest.fail)
    before = old.read_bytes()
    status, _, err = cliptell("caption", "clips", "--timeline", "-o", old)
    assert (status, old.read_bytes()) == (0, before)
    assert "4 already done" in err and "d2-tiny wrote for 4 files; --recaption" in err
    assert sorted(path.name for path in Path().iterdir()) == ["clips", old.name, f"{old}.index"]


def test_new_files_get_the_new_model_and_old_rows_stay(old):
    edit(old, 1, caption="Mine")
    before = load(old)
    film("clips/new.mp4", "red")
    assert caption(old, "clips", model=Model("new"), timeline=True) == ["clips/new.mp4"]
    *kept, new = load(old)
    assert all(was.items() <= now.items() for was, now in zip(before, kept, strict=True))
    assert new["model"] == "new"


@pytest.mark.parametrize("how", ["stay", "move", "copy to another disk"])
def test_every_embedding_and_correction_comes_along(old, how):
    with closing(sqlite3.connect(f"{old}.embeddings")) as database:
        stored = [v for (v,) in database.execute("SELECT vectors FROM segments ORDER BY file")]
    edit(old, 1, caption="Mine")
    assert frames_by_file(old) == stored
    assert Path(f"{old}.embeddings").exists()  # A search leaves it for the older release.
    folder = "clips" if how == "stay" else "other"
    if how == "copy to another disk":
        shutil.copytree("clips", folder, copy_function=shutil.copyfile)
        shutil.rmtree("clips")
    else:
        Path("clips").rename(folder)
    for _ in range(2):
        assert caption(old, folder, timeline=True, keep_embeddings=True) == []
    assert frames_by_file(old) == stored
    assert captions(old)[1] == (f"{folder}/clip1.mp4", "Mine") and len(load(old)) == 4


def test_a_correction_of_either_wording_is_found(three):
    segment = {"start": 0.0, "end": 1.0, "text": "A man.", "confidence": 0.1}
    row = {"file": "a.mp4", "duration": 1.0, "caption": "A man.", "segments": [segment]}
    row |= {"model": "d2", "warnings": [], "error": None}
    edited = row | {"file": "b.mp4", "segments": [segment | {"text": "A llama."}]}
    save("r.jsonl", [row | {"caption": "A zebra."}, edited])
    archive = Archive("r.jsonl")
    for words in ("zebra", "llama"), ("zebras", "llámas"):
        found = [(hit.file, hit.caption) for word in words for hit in archive.search(word)]
        assert found == [("a.mp4", "A zebra."), ("b.mp4", "A llama.")]
    (hit,) = archive.search("llama")
    archive.correct(hit.id, "A white llama.", was={"caption": hit.caption})
    assert [hit.caption for hit in archive.search()] == ["A zebra.", "A white llama."]
    assert [hit.file for hit in archive.search("man")] == ["a.mp4"]


def test_unmarked_captions_are_replaced_once_their_model_has_written_them_again(out):
    caption(out)
    marks = ("fingerprint", "checksum")
    save(out, [{k: v for k, v in row.items() if k not in marks} for row in load(out)])
    edit(out, 0, caption="Mine")
    assert caption(out, model=Model("new"), recaption=True) == []
    caption(out, overwrite=True)
    caption(out, model=Model("new"), recaption=True)
    assert [text for _, text in captions(out)] == ["Mine", "green by new", "cyan by new"]


def test_rows_that_came_alone_are_matched_by_length(old):
    Path(f".{old}.cliptell").unlink()
    write_colours(Path("clips/clip0.mp4"), "red", seconds=5)
    for clip in Path("clips").iterdir():
        os.utime(clip, (4e9, 4e9))
    model = Model()
    model.result = lambda file: Model().result("absent")
    assert caption(old, "clips", model=model, timeline=True) == ["clips/clip0.mp4"]


def test_damaged_old_files_never_block_a_resume(old, caplog):
    Path(f".{old}.cliptell").write_text(json.dumps({"version": 1}))
    Path(f"{old}.embeddings").write_text("junk" * 100)
    assert caption(old, "clips", timeline=True) == []
    assert caplog.text.count("carrying on without it") == 2


def test_a_damaged_or_newer_index_is_named(out):
    caption(out)
    index = Index(Path(f"{out}.index")).path
    with closing(sqlite3.connect(index)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="newer cliptell"):
        caption(out)
    index.write_text("junk" * 100)
    with pytest.raises(InputError, match="delete it"):
        caption(out)
    index.unlink()
    assert caption(out) == []


def test_a_model_with_another_frame_encoder_carries_on(out, caplog):
    caption(out, "v/a.mp4", keep_embeddings=True)
    edit(out, 0, caption="Mine")
    index, other = Index(Path(f"{out}.index")), Model("new", space=("other/encoder", "main"))
    assert caption(out, model=other, keep_embeddings=True) == ["v/b.mp4", "v/c.mp4"]
    assert "only the captions of new" in caplog.text
    assert caption(out, model=other, keep_embeddings=True) == []
    assert (index.space, len(index.embedded())) == (SPACE, 1)

    caption(out, model=other, keep_embeddings=True, overwrite=True)
    assert (index.space, len(index.embedded())) == (other.space, 3)
    assert captions(out)[0] == ("v/a.mp4", "Mine")
