import json
from itertools import pairwise

import av
import datasets
import numpy as np
import pytest
import webdataset
from PIL import Image

from cliptell.archive.export import clips
from cliptell.archive.export.cutting import cut_clip
from cliptell.errors import InputError
from cliptell.video.reader import Video
from tests.archive.export.rows import AWKWARD, CAPTIONS, CUTS
from tests.clips import number_of, numbered, solid, write_video
from tests.sounds import loud_span
from tests.test_docs import blocks


def numbers(file):
    with av.open(file) as clip:
        return [number_of(frame.to_ndarray(format="rgb24")) for frame in clip.decode(video=0)]


def cut(path, span, **options):
    out = path.with_name("cut.mp4")
    with Video(path) as video:
        list(cut_clip(video, str(path), span, out, **options))
    return out


def stop_after(segments):
    def progress(done, total):
        if done >= segments:
            raise KeyboardInterrupt

    return progress


def test_clips_hold_exactly_their_frames_sound_and_caption(archive, tmp_path):
    assert archive.export(tmp_path / "out", "clips").segments == 4
    film = sorted((tmp_path / "out").glob("film-*.mp4"))
    assert [numbers(clip) for clip in film] == [list(range(*ends)) for ends in pairwise(CUTS)]
    texts = {path.read_text(encoding="utf-8") for path in (tmp_path / "out").glob("*.txt")}
    assert texts == {f"{caption}\n" for caption in CAPTIONS}
    assert film[1].with_suffix(".txt").read_text() == "A cat sleeps.\n"
    with av.open(film[1]) as clip:
        assert str(clip.streams.video[0].average_rate) == "30000/1001"
        assert clip.duration / av.time_base == pytest.approx(2.803, abs=0.002)
        sound = np.concatenate([frame.to_ndarray()[0] for frame in clip.decode(audio=0)])
    assert loud_span(sound, 48_000) == pytest.approx((3 - 1.235, 3.5 - 1.235), abs=0.01)


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "libx264"), ("a.ts", "mpeg2video")])
def test_other_containers_are_cut_on_the_same_frames(tmp_path, name, codec):
    path = write_video(tmp_path / name, numbered(90), rate=30, codec=codec)
    with av.open(cut(path, (1.033, 2.067))) as clip:
        assert clip.streams.video[0].average_rate == 30
    assert numbers(tmp_path / "cut.mp4") == list(range(31, 62))


def test_a_varying_rate_keeps_its_times(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered(6), times=[0, 0.1, 5, 5.1, 9, 9.1])
    with av.open(cut(path, (3, 8))) as clip:
        assert clip.duration / av.time_base == pytest.approx(5)
        assert [frame.time for frame in clip.decode()] == pytest.approx([0, 2, 2.1])
    assert numbers(tmp_path / "cut.mp4") == [1, 2, 3]


def test_colours_survive_and_a_clip_can_be_shrunk(tmp_path):
    path = write_video(tmp_path / "a.mp4", solid("#d02060", 2))
    with av.open(cut(path, (0, 1), longest_side=48)) as clip:
        pixels = next(clip.decode()).to_ndarray(format="rgb24")
    assert pixels.shape == (32, 48, 3)
    assert pixels.mean(axis=(0, 1)) == pytest.approx((0xD0, 0x20, 0x60), abs=5)


@pytest.mark.parametrize(("matrix", "levels"), [(2, 0), (1, 1), (6, 2), (9, 1)])
def test_a_player_shows_a_clip_in_the_colours_of_its_original(tmp_path, matrix, levels):
    def tag(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, levels

    path = write_video(tmp_path / "a.mp4", solid("#d02060", 2), prepare=tag)
    with av.open(path) as original, av.open(cut(path, (0, 1))) as clip:
        before, after = next(original.decode()), next(clip.decode())
    assert after.to_rgb().to_ndarray()[9, 9] == pytest.approx(
        before.to_rgb().to_ndarray()[9, 9], abs=4
    )
    # Players guess by the size where a file names no colours, so its clip must name none either.
    assert (after.colorspace == 2) == (matrix == 2)


def test_a_turned_video_is_cut_upright(tmp_path):
    def turn(stream):
        stream.set_display_rotation(90)

    frames = [np.rot90(frame, -1) for frame in numbered(10)]
    path = write_video(tmp_path / "a.mp4", frames, prepare=turn)
    assert numbers(cut(path, (0.12, 0.24))) == [3, 4, 5]
    with pytest.raises(InputError, match=r"has nothing at 9 s; it lasts 0\.4 s"):
        cut(path, (9, 10))


def test_a_photo_with_odd_sides_is_one_frame(tmp_path):
    Image.fromarray(numbered(8, size=(97, 65))[7].copy()).save(tmp_path / "a.png")
    assert numbers(cut(tmp_path / "a.png", (0, 0.04))) == [7]


def test_datasets_loads_a_videofolder_as_one_split(archive, tmp_path):
    archive.export(tmp_path / "out", "videofolder")
    loaded = datasets.load_dataset(
        "videofolder", data_dir=str(tmp_path / "out"), cache_dir=str(tmp_path / "cache")
    )
    assert list(loaded) == ["train"]
    rows = loaded["train"].cast_column("video", datasets.Video(decode=False))
    assert list(rows["text"]) == CAPTIONS
    assert list(rows["speech"]) == ["", "Wake up.", "", ""]
    assert numbers(rows[1]["video"]["path"]) == list(range(CUTS[1], CUTS[2]))


def test_datasets_loads_only_what_the_last_export_chose(archive, tmp_path):
    archive.export(tmp_path / "out", "videofolder")
    archive.export(tmp_path / "out", "videofolder", query="cat")
    rows = datasets.load_dataset(
        "videofolder", data_dir=str(tmp_path / "out"), cache_dir=str(tmp_path / "cache")
    )["train"]
    assert list(rows["text"]) == ["A cat sleeps."]


def samples(folder):
    shards = [str(path) for path in sorted(folder.glob("*.tar"))]
    return list(webdataset.WebDataset(shards, shardshuffle=False))


def test_webdataset_loads_the_shards_and_none_is_left_over(archive, tmp_path, monkeypatch):
    monkeypatch.setattr(clips, "SHARD_CLIPS", 2)
    out = tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        archive.export(out, "webdataset", progress=stop_after(3))
    assert archive.export(out, "webdataset").reused >= 3
    loaded = samples(out)
    assert [sample["txt"].decode() for sample in loaded] == CAPTIONS
    assert json.loads(loaded[3]["json"])["text"] == AWKWARD
    (tmp_path / "clip.mp4").write_bytes(loaded[2]["mp4"])
    assert numbers(tmp_path / "clip.mp4") == list(range(CUTS[2], CUTS[3]))

    assert archive.export(out, "webdataset", top=2).reused == 2
    assert len(samples(out)) == 2


def test_an_export_resumes_and_follows_corrections_but_keeps_edits(archive, tmp_path):
    out = tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        archive.export(out, "clips", progress=stop_after(2))
    first, second = sorted(out.glob("*.mp4"))
    stamp = first.stat().st_mtime_ns
    second.with_suffix(".txt").write_text("mine")
    archive.correct(archive.search()[0].id, "A fox runs.")

    exported = archive.export(out, "clips")
    assert exported.reused >= 2
    assert first.stat().st_mtime_ns == stamp
    assert first.with_suffix(".txt").read_text() == "A fox runs.\n"
    assert exported.kept == (second.with_suffix(".txt"),)
    assert second.with_suffix(".txt").read_text() == "mine"
    assert len(list(out.glob("[!.]*"))) == 8

    archive.export(out, "clips", overwrite=True)
    assert second.with_suffix(".txt").read_text() == "A cat sleeps.\n"


@pytest.mark.parametrize(
    ("format", "name"), [("videofolder", "metadata.jsonl"), ("webdataset", "shard-000000.tar")]
)
def test_someone_elses_data_set_is_refused_before_any_work(archive, tmp_path, format, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        archive.export(tmp_path / "out", format)
    assert [path.read_text() for path in (tmp_path / "out").glob("[!.]*")] == ["mine"]


def test_a_damaged_video_is_reported_and_the_rest_exported(archive, tmp_path):
    (tmp_path / "media/film.mov").write_text("no longer a film")
    exported = archive.export(tmp_path / "out", "videofolder")
    assert exported.segments == 1
    assert [failure.path for failure in exported.failures] == [str(tmp_path / "media/film.mov")]
    assert json.loads((tmp_path / "out/metadata.jsonl").read_text())["text"] == AWKWARD


def test_the_manuals_example(results, monkeypatch, capsys):
    monkeypatch.chdir(results.parent)
    exec(blocks("python.md", "python")[2], {})
    first, _, summary = capsys.readouterr().out.splitlines()
    assert first.startswith(str(results.parent / "media/film.mov"))
    assert summary == "4 ()"
