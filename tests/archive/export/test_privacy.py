from pathlib import Path

import av
import pytest

from cliptell.archive.export.privacy import shared_names
from tests.archive.export.rows import archive_of, row
from tests.clips import scene, write_video


@pytest.mark.parametrize(
    "names",
    [
        {"/home/ann/Videos/a.mp4": "a.mp4"},
        {"/home/ann/a.mp4": "a.mp4"},
        {"/home/ann/v/2019/x/a.mp4": "2019/x/a.mp4", "/home/ann/v/b.mp4": "b.mp4"},
        {"/home/ann/v/a.mp4": "v/a.mp4", "/home/ann/clients/acme/v/a.mp4": "v (2)/a.mp4"},
        {"/Users/ann/a.mp4": "videos/a.mp4", "/Volumes/Acme/raw/b.mp4": "raw/b.mp4"},
        {"/srv/x/home/ann/v/a.mp4": "v/a.mp4", "/srv/x/b.mp4": "x/b.mp4"},
        {"/run/media/ann/one/v/a.mp4": "v/a.mp4", "/run/media/ann/two/b.mp4": "two/b.mp4"},
    ],
)
def test_a_name_holds_no_folder_above_the_videos(names):
    found = shared_names(map(Path, names))
    assert {str(path): str(name) for path, name in found.items()} == names


@pytest.mark.parametrize(
    "format", ["html", "clips", "videofolder", "webdataset", "vtt", "chapters"]
)
def test_what_is_shared_names_neither_the_account_nor_the_place(tmp_path, format):
    def tag(stream):
        stream.container.metadata.update(location="+48.8577+002.2950/", comment="account-name")

    paths = [tmp_path / "home/account-name/Videos/a.mp4", tmp_path / "disk/b.mp4"]
    for seed, path in enumerate(paths):
        write_video(path, scene(seed, 5), prepare=tag)
    with av.open(paths[0]) as video:
        assert "location" in video.metadata
    archive = archive_of(tmp_path, *(row(path, (0, 0.2, "A caption.")) for path in paths))
    assert archive.export(tmp_path / "shared/out", format).segments == 2
    for path in (tmp_path / "shared").rglob("*"):
        content = path.name.encode() + (path.read_bytes() if path.is_file() else b"")
        for private in ("account-name", tmp_path.name, "48.857"):
            assert private.encode() not in content
        if path.suffix == ".mp4":
            with av.open(path) as clip:
                assert "location" not in clip.metadata
