"""Real files that are the same video though their bytes differ, and the reverse."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from cliptell.archive.archive import Archive
from cliptell.archive.identity import fingerprint_of, signature_of
from cliptell.archive.index import Index, index_path
from cliptell.results import Result
from tests.archive.pretend import Model, caption, captions, edit, load, save

with_and_without_index = pytest.mark.parametrize("index", [True, False])


@dataclass
class Counting(Model):
    """Says of a file how many bytes it has, and takes each thousand for a second."""

    def result(self, file):
        segment = self._segment(0, (size := Path(file).stat().st_size) // 1000, str(size))
        return Result(file, segment.end, segment.text, (segment,), self.name)


def run(out, *paths, index=True, **flags):
    if not index:
        index_path(out).unlink()
    return caption(out, *paths or ["w"], model=Counting(), **flags)


def write(path, shades, codec="mpeg4", size=32, **options):
    Path(path).parent.mkdir(exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 10, width=size, height=size, pix_fmt="yuv420p")
        for shade in shades:
            pixels = np.random.default_rng(shade).integers(0, 255, (size, size, 3), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())


def retag(path):
    """As `ffmpeg -c copy -metadata title=…` does."""
    with av.open(path) as source, av.open("retagged.mp4", "w") as target:
        target.metadata["title"] = "Our holiday"
        stream = target.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                target.mux(packet)
    Path("retagged.mp4").replace(path)


@with_and_without_index
@pytest.mark.parametrize("name", ["w/a.mp4", "w/moved/a.mp4", "w/Our holiday.mp4"])
def test_a_retagged_video_keeps_its_row(out, index, name):
    write("w/a.mp4", range(20))
    run(out, keep_embeddings=True)
    edit(out, 0, caption="Mine")
    retag("w/a.mp4")
    assert next(Archive(out).videos()).media()
    run(out, "v/a.mp4", prune=True)
    os.renames("w/a.mp4", name)
    assert run(out, index=index) == []
    assert captions(out)[0] == (name, "Mine") and len(load(out)) == 2
    assert load(out)[0]["fingerprint"] == (fingerprint := fingerprint_of(name))
    assert (fingerprint in Index(index_path(out)).embedded()) == index

    write(name, range(1, 21))  # A second card.
    assert run(out) == [name] and len(load(out)) == 3


def test_an_upload_of_a_missing_video_gets_its_row_though_it_was_retagged(out):
    write("w/a.mp4", range(20))
    run(out)
    edit(out, 0, caption="Mine")
    retag("w/a.mp4")
    (hit,) = Archive(out).add(Counting().result(shutil.move("w/a.mp4", "w/b.mp4")))
    assert captions(out) == [(hit.file, hit.caption)] == [("w/b.mp4", "Mine")] and run(out) == []


def test_a_removed_video_stays_away_when_it_is_retagged(out):
    write("w/a.mp4", range(20))
    run(out)
    archive = Archive(out)
    archive.remove(archive.search()[0].video)
    retag("w/a.mp4")
    assert run(out) == []


@pytest.fixture
def unsigned(out):
    """Captions videos of 2.3 s, and leaves their rows as 0.2.0 wrote them, the first corrected."""

    def make(*names):
        for number, name in enumerate(names):
            write(name, range(number, number + 23), size=256)
        model = Counting()
        model.result = lambda file: replace(Counting().result(file), duration=2.3)
        caption(out, "w", model=model, keep_embeddings=True)
        save(out, [{k: v for k, v in row.items() if k != "cliptell"} for row in load(out)])
        edit(out, 0, caption="Mine")

    return make


def test_a_row_from_before_signatures_follows_its_retagged_video_and_gains_one(out, unsigned):
    unsigned("w/a.mp4")
    retag("w/a.mp4")
    assert run(out, keep_embeddings=True) == []
    (video,) = Archive(out).videos()
    assert (video.result.caption, video.row.signature) == ("Mine", signature_of("w/a.mp4"))
    assert video.media() and video.row.fingerprint in Index(index_path(out)).embedded()


@pytest.mark.parametrize("other", ["in length", "in size", "among clips that are all alike"])
def test_such_a_row_is_not_given_to_another_video(out, unsigned, other):
    unsigned("w/a.mp4", *["w/b.mp4"] * other.startswith("among"))
    size = Path("w/a.mp4").stat().st_size + (9000 if other == "in size" else 100)
    write("w/a.mp4", range(50, 72 if other == "in length" else 73))
    os.truncate("w/a.mp4", size)
    assert run(out) == ["w/a.mp4"]
    assert [text == "Mine" for file, text in captions(out) if file == "w/a.mp4"] == [True, False]


def test_a_retagged_photo_keeps_its_row(out):
    Path("w").mkdir()
    (photo := Image.new("RGB", (32, 32), "red")).save("w/a.jpg")
    run(out)
    photo.save("w/a.jpg", comment="Our holiday")
    assert run(out) == [] and len(load(out)) == 1


@with_and_without_index
@pytest.mark.parametrize("rest", ["missing", "zeros"])
def test_a_video_that_was_half_copied_has_one_row(out, index, rest):
    write("w/a.mp4", range(60), movflags="faststart")
    whole = Path("w/a.mp4").read_bytes()
    half = whole[: len(whole) // 2]
    Path("w/a.mp4").write_bytes(half.ljust(len(whole) * (rest == "zeros"), b"\0"))
    run(out)
    edit(out, 0, note="Mine")
    Path("w/a.mp4").write_bytes(whole)
    assert run(out, index=index) == ["w/a.mp4"]
    ((row,),) = [load(out)]
    assert (row["caption"], row["note"]) == (f"{len(whole)} by d2", "Mine")
    assert float(row["duration"]) == len(whole) // 1000 and run(out) == []


def test_a_correction_of_a_half_copied_video_comes_to_cover_it(out):
    write("w/a.mkv", range(60))
    whole = Path("w/a.mkv").read_bytes()
    Path("w/a.mkv").write_bytes(whole[: len(whole) // 2])
    run(out)
    edit(out, 0, caption="Mine")
    Path("w/a.mkv").write_bytes(whole)
    run(out)
    assert [(h.caption, h.end) for h in Archive(out).search()] == [("Mine", len(whole) // 1000)]


@pytest.fixture
def twins(out):
    """Two uncompressed videos that differ only between the places that are sampled."""
    for name, shade in ("w/one.avi", 1), ("two.avi", 2):
        write(name, [0] * 10 + [shade] + [0] * 69, "rawvideo", 128)
    assert fingerprint_of("w/one.avi") == fingerprint_of("two.avi")
    run(out)
    edit(out, 0, caption="Mine")


@pytest.mark.parametrize("first", ["stays", "is deleted", "is replaced"])
def test_a_twin_is_not_taken_for_a_copy_or_a_move(out, twins, first):
    assert Archive(out).known("two.avi") == []
    if first != "stays":
        Path("w/one.avi").unlink()
    name = shutil.move("two.avi", "w/one.avi" if first == "is replaced" else "w/two.avi")
    assert run(out) == [name]
    assert run(out) == run(out, index=False) == []
    assert [text == "Mine" for _, text in captions(out)] == [True, False]
    assert [bool(video.media()) for video in Archive(out).videos()] == [first == "stays", True]


def test_a_true_copy_of_a_twin_gets_its_row_and_an_uploaded_twin_its_own(out, twins):
    archive = Archive(out)
    archive.add(replace(Counting().result("two.avi"), model="other"))
    for name in ("w/one.avi", "two.avi"):
        shutil.copy(name, f"w/z-{Path(name).name}")
    assert run(out) == []
    assert [record["model"] for record in load(out)] == ["d2", "other", "d2", "other"]


def test_a_second_card_never_keeps_the_first_ones_sidecar(cliptell, originals):
    for colour in ("red", "blue"):
        shutil.copy(originals[colour], "a.mp4")
        cliptell("caption", "a.mp4", "--sidecar")
        assert Path("a.txt").read_text() == f"A {colour} scene.\n"
    assert "1 already done" in cliptell("caption", "a.mp4", "--sidecar").err
