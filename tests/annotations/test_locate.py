import pytest

from cliptell.annotations import locate_videos
from cliptell.errors import InputError
from tests.annotations.samples import read, touch


def located(tmp_path, names, files):
    """The file found for each name."""
    dataset = read(tmp_path, [{"video": name, "caption": name} for name in names])
    folder = touch(tmp_path / "videos", *files)
    return {
        example.captions[0]: example.path.relative_to(folder).as_posix()
        for example in locate_videos(dataset, folder)
    }


@pytest.mark.parametrize(
    "pairs",
    [
        {"a": "deep/er/a.mp4", "b.avi": "b.mp4", "videos/c.mp4": "c.mp4"},
        {"cats/1.mp4": "cats/1.mp4", "dogs/1.mp4": "dogs/1.mp4", "1.mp4": "1.mp4"},
        {"C:\\old\\cats\\1.mp4": "cats/1.mp4", "C:\\old\\dogs\\1.mp4": "dogs/1.mp4"},
        {"x/cats/1": "x/cats/1.mp4", "y/cats/1": "y/cats/1.mp4"},
        {"a.mp4": "a.mp4", "a.mov": "a.mov"},
        {"7": "007.mp4", "CLIP": "clip.MP4", "v_abc": "abc.mkv", "café": "cafe\u0301.mp4"},
        {"7": "7.mp4", "007": "007.mp4"},
    ],
)
def test_each_name_finds_its_own_file(tmp_path, caplog, pairs):
    assert located(tmp_path, pairs, pairs.values()) == pairs
    assert not caplog.text


@pytest.mark.parametrize(
    ("names", "files"),
    [
        (["cats/1.mp4", "dogs/1.mp4"], ["cats/1.mp4"]),
        (["cats/1.mp4", "dogs/2.mp4"], ["cats/1.mp4", "cats/2.mp4", "dogs/3.mp4"]),
        (["a.mp4", "a.mov"], ["a.mp4"]),
        (["007.mp4", "7.mp4"], ["007.mp4"]),
    ],
)
def test_an_absent_video_never_borrows_a_namesake(tmp_path, names, files):
    assert located(tmp_path, names, files) == {names[0]: files[0]}


@pytest.mark.parametrize("files", [["cats/1.mp4", "dogs/1.mp4"], ["1.mov", "1.mp4"]])
def test_a_name_that_fits_two_files_is_refused(tmp_path, files):
    with pytest.raises(InputError, match=f"1 could be {files[0]} or {files[1]}"):
        located(tmp_path, ["1"], files)


def test_a_split_remembers_the_namesakes_of_other_splits(tmp_path):
    dataset = read(tmp_path, "video,caption,split\ncats/1.mp4,Hi,train\ndogs/1.mp4,Ho,test\n")
    with pytest.raises(InputError, match="has none of"):
        locate_videos(dataset.split("test"), touch(tmp_path / "videos", "cats/1.mp4"))


def test_a_video_wins_over_its_thumbnail(tmp_path):
    assert located(tmp_path, ["a"], ["a.jpg", "a.mp4"]) == {"a": "a.mp4"}


def test_one_warning_counts_what_does_not_match(tmp_path, caplog):
    found = located(tmp_path, ["a", "old/b.mp4", "c", "d"], ["a.mp4", "b.mp4", "z.mp4"])
    assert found == {"a": "a.mp4", "old/b.mp4": "b.mp4"}
    (warning,) = caplog.messages
    assert "found 2 of 4" in warning
    assert "2 annotated videos (c, d) with no file" in warning
    assert "1 video (z.mp4) without captions" in warning
    assert "1 video (b) found in another folder" in warning


def test_no_match_at_all_shows_both_sides(tmp_path):
    with pytest.raises(InputError, match=r"none of the .*\(a\), but 1 other video \(z.mp4\)"):
        located(tmp_path, ["a"], ["z.mp4"])
    with pytest.raises(InputError, match="no such folder"):
        locate_videos(read(tmp_path, {"a": "Hi"}), tmp_path / "absent")
