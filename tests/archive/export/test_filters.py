import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from cliptell.archive.export.job import Job
from cliptell.errors import InputError, MissingExtraError
from tests.archive.export.rows import archive_of, row
from tests.clips import write_video


def footage(seed, count=10):
    """Sharp squares that slide by."""
    squares = np.random.default_rng(seed).integers(0, 255, (6, 16, 3), np.uint8)
    wide = squares.repeat(16, 0).repeat(16, 1)
    return [wide[:, 6 * n : 6 * n + 160] for n in range(count)]


def changed(frames, change):
    return [np.asarray(change(Image.fromarray(frame))) for frame in frames]


def rows(folder, videos, **fields):
    paths = {name: write_video(folder / f"{name}.mp4", own, rate=5) for name, own in videos.items()}
    return [row(path, (0, 2, name), **fields) for name, path in paths.items()]


def kept(archive, out, **options):
    archive.export(out, overwrite=True, **options)
    return [json.loads(line)["caption"] for line in out.read_text().splitlines()]


@pytest.fixture
def mixed(tmp_path):
    videos = {
        "frozen": footage(1)[:1] * 10,
        "blurred": changed(footage(2), lambda image: image.filter(ImageFilter.GaussianBlur(3))),
        "copy": changed(footage(3), lambda image: image.resize((120, 72))),
        "good": footage(3),
        "other": footage(4),
    }
    return archive_of(tmp_path, *rows(tmp_path / "disk", videos))


def test_a_data_set_has_the_measures_and_each_filter_drops_its_own(mixed, tmp_path):
    mixed.export(tmp_path / "set", "videofolder")
    lines = (tmp_path / "set/metadata.jsonl").read_text().splitlines()
    frozen, blurred, copy, good, other = map(json.loads, lines)
    assert frozen["motion"] == 0 < 0.1 < good["motion"]
    assert blurred["sharpness"] < 0.4 < good["sharpness"]
    assert (copy["duplicate_of"], good["duplicate_of"]) == (good["file_name"], "")
    assert other["text_on_screen"] is None

    shutil.rmtree(tmp_path / "disk")  # Nothing is measured twice.
    out, everything = tmp_path / "kept.jsonl", {"frozen", "blurred", "copy", "good", "other"}
    filters = {"min_motion": 0.001, "min_sharpness": 0.4, "distinct": True}
    for (name, value), fault in zip(filters.items(), ["frozen", "blurred", "copy"], strict=True):
        assert everything - set(kept(mixed, out, **{name: value})) == {fault}
    exported = mixed.export(tmp_path / "set", "videofolder", **filters)
    dropped = {each.filter: each.hit.caption for each in exported.dropped}
    assert dropped == {"min_motion": "frozen", "min_sharpness": "blurred", "distinct": "copy"}
    assert exported.segments == 2
    with pytest.raises(InputError, match="no segment matches: the filters dropped 5, such as"):
        mixed.export(tmp_path / "none", "clips", min_motion=1)
    assert not (tmp_path / "none").exists()


def test_the_command_names_what_the_filters_drop(mixed, cliptell, tmp_path):
    outcome = cliptell("export", "r.jsonl", "--min-motion", 0.001, "--distinct", "-o", "a.jsonl")
    assert outcome.err.replace(f"{tmp_path}/disk/", "").splitlines() == [
        "dropped frozen.mp4: its motion is 0",
        "dropped copy.mp4: it repeats good.mp4",
        "Exported 3 segments to a.jsonl; --min-motion dropped 1; --distinct dropped 1.",
    ]


def test_top_counts_what_passes_and_no_more_is_measured_than_it_takes(mixed, tmp_path):
    (tmp_path / "disk/other.mp4").unlink()
    exported = mixed.export(tmp_path / "a.jsonl", top=1, min_motion=0.001)
    assert json.loads((tmp_path / "a.jsonl").read_text())["caption"] == "blurred"
    assert not exported.failures
    exported = mixed.export(tmp_path / "b.jsonl", min_motion=0.001)
    assert (exported.segments, exported.left_out, len(exported.failures)) == (3, 1, 1)


def test_two_visits_before_one_fixed_camera_are_not_duplicates(tmp_path):
    def visit(top):
        frames = [footage(0)[0].copy() for _ in range(10)]
        for n, frame in enumerate(frames):
            frame[top : top + 20, 12 * n : 12 * n + 12] = 0
        return frames

    videos = {"high": visit(10), "low": visit(60), "back": visit(60)[::-1], "again": visit(10)}
    archive = archive_of(tmp_path, *rows(tmp_path, videos))
    assert kept(archive, tmp_path / "kept.jsonl", distinct=True) == ["high", "low", "back"]


def test_text_is_known_from_the_screen_track(tmp_path, monkeypatch):
    monkeypatch.setattr(Job, "read", None)
    shirt = {"start": 0, "end": 1, "text": "Allianz", "in_scene": True}
    screen = [shirt, {"start": 1, "end": 2, "text": "Subscribe"}]
    segments = (0, 1, "plain"), (1, 2, "titled")
    archive = archive_of(tmp_path, row("a.mp4", *segments, tracks={"screen": screen}))
    assert kept(archive, tmp_path / "kept.jsonl", without_text=True) == ["plain"]


def test_text_is_looked_for_where_there_is_no_such_track(tmp_path, monkeypatch):
    pytest.importorskip("rapidocr")

    def subtitle(image, left=40):
        font = ImageFont.load_default(28)
        ImageDraw.Draw(image).text(
            (left, 140), "Subscribe now", font=font, stroke_width=2, stroke_fill="black"
        )
        return image

    plain = changed(footage(1), lambda image: image.resize((320, 192), Image.Resampling.BICUBIC))
    sign = [np.asarray(subtitle(Image.fromarray(f), 120 - 12 * n)) for n, f in enumerate(plain)]
    videos = {"sign": sign, "titled": plain[:5] + changed(plain[5:], subtitle)}
    archive = archive_of(tmp_path, *rows(tmp_path, videos))
    assert kept(archive, tmp_path / "kept.jsonl", without_text=True) == ["sign"]
    monkeypatch.setattr("cliptell.errors.find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"\[text\]"):
        archive.export(tmp_path / "none.jsonl", without_text=True)
