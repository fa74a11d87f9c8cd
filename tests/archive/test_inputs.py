import io
from pathlib import Path

import pytest

from cliptell.archive.inputs import Shard, find_inputs, read_list
from cliptell.errors import UsageError


@pytest.fixture(autouse=True)
def _tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("v/deep").mkdir(parents=True)
    for name in ("a.mp4", "b [1].MOV", "deep/c.mp4", "._a.mp4", ".DS_Store", "notes.txt"):
        Path("v", name).write_bytes(b"x")
    Path("v/deep/loop").symlink_to("..")


@pytest.mark.parametrize(
    ("paths", "files"),
    [
        (["v"], ["v/a.mp4", "v/b [1].MOV", "v/deep/c.mp4"]),
        (["v/*.*"], ["v/a.mp4", "v/b [1].MOV"]),
        (["v/**/*.mp4"], ["v/a.mp4", "v/deep/c.mp4"]),
        (["**/c.mp4"], ["v/deep/c.mp4"]),
        (["v/b [1].MOV", "v/notes.txt"], ["v/b [1].MOV", "v/notes.txt"]),
        (["./v/a.mp4", "v/*.mp4", "v/a.mp4"], ["./v/a.mp4"]),
    ],
)
def test_paths_expand(paths, files):
    assert find_inputs(paths) == files


@pytest.mark.parametrize(
    "data",
    [
        "a b.mp4\né.mp4".encode(),
        "a b.mp4\0é.mp4\0".encode(),
        "a b.mp4\r\n\r\né.mp4\r\n".encode("utf-8-sig"),
        "a b.mp4\r\né.mp4\r\n".encode("utf-16"),
    ],
)
def test_a_list_is_read_however_it_was_saved(data):
    assert read_list(io.BytesIO(data)) == ["a b.mp4", "é.mp4"]


def test_a_piped_video_is_not_a_list(originals):
    with originals["red"].open("rb") as video, pytest.raises(UsageError, match="list of paths"):
        read_list(video)


@pytest.mark.parametrize("text", ["", "1", "3/2", "0/0", "-1/2", "a/b", "1/2/3"])
def test_a_wrong_shard_is_refused(text):
    with pytest.raises(UsageError):
        Shard.parse(text)


def test_shards_are_even():
    sizes = [sum(Shard(i, 4).holds(f"clips/{n}.mp4") for n in range(2000)) for i in range(4)]
    assert sum(sizes) == 2000
    assert min(sizes) > 440
