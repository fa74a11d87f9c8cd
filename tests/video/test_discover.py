import os
import subprocess
import sys

from cliptell.video.discover import find_videos


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"\0")


def found(folder):
    return [path.relative_to(folder).as_posix() for path in find_videos(folder)]


def test_lists_videos_and_images_in_order(tmp_path):
    touch(tmp_path, "z.mkv", "b/2.MP4", "b/1.jpg", "a.webm", "a.txt", "folder.mp4/in.mov")
    assert found(tmp_path) == ["a.webm", "b/1.jpg", "b/2.MP4", "folder.mp4/in.mov", "z.mkv"]


def test_passes_over_clutter(tmp_path):
    touch(tmp_path, "a.mp4", "._a.mp4", ".DS_Store", ".Trash/b.mp4", "@eaDir/a.jpg", "tv.ts")
    (tmp_path / "code.ts").write_text("export const x = 1;")
    os.mkfifo(tmp_path / "pipe.mp4")
    assert found(tmp_path) == ["a.mp4", "tv.ts"]


def test_follows_links_but_not_in_circles(tmp_path):
    touch(tmp_path, "in/a.mp4", "out/b.mp4")
    folder = tmp_path / "in"
    (folder / "again").symlink_to(folder)
    (folder / "more").symlink_to(tmp_path / "out")
    (folder / "self.mp4").symlink_to("self.mp4")
    (folder / "unmounted.mp4").symlink_to(tmp_path / "gone.mp4")
    assert found(folder) == ["a.mp4", "more/b.mp4", "unmounted.mp4"]


def test_a_folder_that_vanishes_costs_a_warning(tmp_path, caplog):
    assert found(tmp_path / "gone") == []
    assert "folder skipped" in caplog.text


def test_needs_no_decoder():
    code = "import sys, cliptell.video.discover; sys.exit('av' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
