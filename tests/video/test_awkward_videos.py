"""The 54 variants of one real clip that devices and tools produce."""

import json
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image

from cliptell.errors import InputError
from cliptell.video.clip import Sampling
from cliptell.video.reader import read_clip
from cliptell.video.shots import read_shots

CAUSES = {
    "cut_moov_last.mp4": "index",
    "empty.mp4": "empty",
    "song.m4a": "only audio",
    "text.mp4": "web page",
    "._reference.mp4": "macOS",
    "lfs_pointer.mp4": "Git LFS",
}
# Its sound starts one AAC frame before its picture, and a player's clock starts with the sound.
DELAYS = {"long_audio.mkv": 1024 / 44_100}


@pytest.fixture(scope="module")
def files(shared, tmp_path_factory):
    """The paths, by expected outcome."""
    if not shutil.which("ffmpeg"):
        pytest.skip("making the files needs the ffmpeg program")
    folder = tmp_path_factory.mktemp("awkward")
    tool, source = shared / "tools/make_awkward_videos.py", shared / "data/originals/video0.mp4"
    subprocess.run([sys.executable, tool, source, folder], check=True)
    paths = {}
    for case in json.loads((folder / "manifest.json").read_text()):
        paths.setdefault(case["expect"], []).append(folder / case["name"])
    assert sum(map(len, paths.values())) == 54
    return paths


@pytest.fixture(scope="module")
def reference(files):
    """All 100 frames, read without cliptell."""
    with av.open(files["same"][0].with_name("reference.mp4")) as container:
        images = [frame.to_image() for frame in container.decode(video=0)]
    resized = [image.resize((224, 224), Image.Resampling.BICUBIC) for image in images]
    return np.stack(resized).astype(np.int16)


def pixel_error(clip, reference, delay=0):
    numbers = [round(25 * (time - delay)) for time in clip.times]
    return np.abs(reference[numbers] - clip.frames).mean()


def test_the_same_pictures_at_the_same_times(files, reference):
    for path in files["same"]:
        clip = read_clip(path, Sampling())
        assert clip.warnings == (), path.name
        assert clip.times == pytest.approx((np.arange(12) + 0.5) / 3, abs=4 / 25), path.name
        assert pixel_error(clip, reference, DELAYS.get(path.name, 0)) <= 4, path.name
        _, height, width, _ = read_clip(path, Sampling(1, keep_aspect=True)).frames.shape
        assert width / height == pytest.approx(16 / 9, rel=0.05), path.name


def test_the_same_shots(files):
    for path in files["same"]:
        ends = [shot.clip.end for shot in read_shots(path, Sampling(1, 16))]
        assert ends == pytest.approx([2.36, 4], abs=0.1), path.name


def test_short_and_grey_files_give_frames(files, reference):
    for path in files["caption"]:
        clip = read_clip(path, Sampling())
        assert clip.warnings == (), path.name
        assert pixel_error(clip, reference) <= (20 if "gray" in path.name else 4), path.name


def test_damaged_files_give_their_start_and_a_warning(files, reference):
    for path in files["partial"]:
        clip = read_clip(path, Sampling())
        assert "truncated" in clip.warnings[0], path.name
        assert 1 < clip.duration < 3, path.name
        assert pixel_error(clip, reference) == 0, path.name


def test_the_rest_are_refused_with_their_cause(files):
    for path in files["error"]:
        with pytest.raises(InputError) as caught:
            read_clip(path, Sampling())
        assert CAUSES[path.name] in caught.value.cause
