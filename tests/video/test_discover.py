import os
import subprocess
import sys

from cliptell.video.discover import Skipped, find_videos
from tests.clips import write_video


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


def test_says_what_it_left_out_and_why(tmp_path):
    bins = "@Recycle", "#snapshot/day1", "$Recycle.Bin", "RECYCLER", "Network Trash Folder"
    touch(tmp_path, "a.HEIC", "a.txt", "b.LRV", "c.CR3", "d.CR3", "e.pdf", "._a.HEIC", ".DS_Store")
    touch(tmp_path, "r.jsonl.index", "r.jsonl.embeddings", "r.jsonl.backup-1")
    touch(tmp_path, *(f"{folder}/a.jpg" for folder in bins))
    skipped = Skipped()
    assert [path.name for path in find_videos(tmp_path, skipped)] == ["a.HEIC"]
    system, preview, raw, other = skipped.lines()
    assert system.startswith("skipped 5 folders and 1 file that are hidden, or a system's")
    assert preview.startswith("skipped 1 file that is a camera's preview")
    assert raw.startswith("skipped 2 files in a format that cannot be read")
    assert other.endswith(f"neither video nor image: {tmp_path / 'e.pdf'}")


def test_a_video_is_found_by_its_content_under_any_extension(tmp_path):
    containers = {"1.insv": "mp4", "2.MOD": "vob", "3.rec": "mpegts", "4.nvr": "h264", "5": "avi"}
    for name, container in containers.items():
        write_video(tmp_path / name, container=container)
    write_video(tmp_path / "film.mp4.part", container="mp4")
    (tmp_path / "go.mod").write_text("module example")
    assert found(tmp_path) == list(containers)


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
