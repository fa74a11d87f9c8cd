import hashlib
import io
import json
import os
import shutil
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
from cliptell.tracks.recorded import read_recorded
from cliptell.video.reader import Video
from tests.archive.export.rows import AWKWARD, CAPTIONS, CUTS, archive_of, row
from tests.clips import number_of, numbered, scene, solid, write_video
from tests.sounds import RATE, loud_span, silence, tone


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


def test_a_program_stream_with_several_frames_in_a_packet_is_cut_on_its_frames(tmp_path):
    options = {"bf": "2", "g": "3"}
    path = write_video(tmp_path / "a.vob", numbered(150), codec="mpeg2video", options=options)
    for first in (25, 50, 110):
        assert numbers(cut(path, (first / 25, first / 25 + 1))) == list(range(first, first + 25))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_clip_without_its_own_frames_is_reported_and_kept_out_of_a_data_set(tmp_path, suffix):
    options = {"bf": "0", "sc_threshold": "0"}
    path = write_video(tmp_path / f"a.{suffix}", scene(0, 150), options=options)
    with av.open(path) as video:
        places = [packet.pos for packet in video.demux(video=0)]
    with path.open("r+b") as file:
        file.seek(places[55])
        file.write(bytes(places[70] - places[55]))
    archive = archive_of(tmp_path, row(path, (0, 1, "Whole."), (2, 3, "Lost."), (4, 5, "Whole.")))
    for _ in range(2):
        for format, segments in {"clips": 3, "videofolder": 2, "webdataset": 2}.items():
            exported = archive.export(tmp_path / format, format)
            causes = [failure.cause for failure in exported.failures]
            assert causes == ["is damaged in the segment from 00:00:02.000 to 00:00:03.000"]
            assert exported.segments == segments


def write_tracks(path, *tracks):
    """A second of video with a PCM track for each (layout, samples by channel)."""
    with av.open(path, "w") as output:
        picture = output.add_stream("mpeg4", 1, width=32, height=32)
        streams = [output.add_stream("pcm_f32le", RATE, layout=layout) for layout, _ in tracks]
        output.mux(picture.encode(av.VideoFrame(32, 32, "yuv420p")) + picture.encode())
        for stream, (layout, channels) in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(np.stack(channels, 1).reshape(1, -1), "flt", layout)
            frame.sample_rate, frame.pts = RATE, 0
            output.mux(stream.encode(frame) + stream.encode())
    return path


def peaks(file):
    def peak(track):
        with av.open(file) as clip:
            return max(abs(frame.to_ndarray()).max() for frame in clip.decode(audio=track))

    with av.open(file) as clip:
        return [peak(track) for track in range(len(clip.streams.audio))]


def test_every_sound_track_is_kept_and_a_silent_one_does_not_come_first(tmp_path):
    path = write_tracks(tmp_path / "a.mov", ("mono", [silence(1)]), ("mono", [tone(1)]))
    assert peaks(cut(path, (0, 1))) == pytest.approx([0.5, 0], abs=0.2)
    archive_of(tmp_path, row(path, (0, 1, "A voice."))).export(tmp_path / "a.fcpxml")
    assert 'audioSources="2" audioChannels="2"' in (tmp_path / "a.fcpxml").read_text()


@pytest.mark.parametrize("voice", [0, 3, 7])
def test_no_channel_is_lost_in_the_mix(tmp_path, voice):
    channels = [tone(1) if channel == voice else silence(1) for channel in range(8)]
    (peak,) = peaks(cut(write_tracks(tmp_path / "a.mov", ("7.1", channels)), (0, 1)))
    assert peak > 0.05


@pytest.mark.parametrize(
    ("recorded", "utc", "local"),
    [
        ("2019-07-14T12:00:00+02:00", "2019-07-14T10:00:01", "2019-07-14T12:00:01+0200"),
        ("2019-07-14T12:00:00", "2019-07-14T12:00:01", "2019-07-14T12:00:01"),
    ],
)
def test_a_clip_says_when_it_was_shot(tmp_path, recorded, utc, local):
    tracks = {"recorded": [{"start": 0, "end": 2, "text": recorded}]}
    archive = archive_of(
        tmp_path, row(write_video(tmp_path / "a.mp4"), (1, 2, "A."), tracks=tracks)
    )
    archive.export(tmp_path / "out", "videofolder")
    with av.open(next((tmp_path / "out").glob("*.mp4"))) as clip:
        assert clip.metadata["creation_time"].startswith(utc)
        assert clip.metadata["com.apple.quicktime.creationdate"] == local
    assert json.loads((tmp_path / "out/metadata.jsonl").read_text())["recorded"] == recorded


def test_a_clip_has_the_date_of_its_file_where_the_row_has_none(tmp_path):
    def tag(stream):
        stream.container.metadata["creation_time"] = "2019-07-14T12:00:00Z"

    path = write_video(tmp_path / "a.mp4", prepare=tag)
    archive_of(tmp_path, row(path, (0, 2, "A."))).export(tmp_path / "out", "clips")
    (recorded,) = read_recorded(str(clip := next(tmp_path.glob("out/*.mp4"))))
    assert recorded.text == "2019-07-14T12:00:00+00:00"
    with av.open(clip) as video:
        assert video.metadata["creation_time"].startswith("2019-07-14T12:00:00")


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


def test_interlaced_footage_loses_its_combs_and_keeps_its_frames_and_colours(tmp_path):
    def combed(frame):  # Its lower half has a bright field and a dark one, as a movement leaves.
        frame = frame.copy()
        frame[32::2], frame[33::2] = (208, 32, 96), 0
        return frame if frame[0, 0, 0] else np.concatenate([frame[:32], frame[:31:-1]])

    def tag(stream):
        stream.codec_context.colorspace = 1

    options = {"x264-params": "tff=1", "crf": "5"}
    path = write_video(tmp_path / "a.mp4", map(combed, numbered(9)), options=options, prepare=tag)
    with av.open(cut(path, (0.08, 0.32))) as clip:
        frames = list(clip.decode())
    pictures = [frame.to_ndarray(format="rgb24").astype(int) for frame in frames]
    assert [number_of(picture[:24]) for picture in pictures] == list(range(2, 8))
    assert max(abs(np.diff(picture[40:56], axis=0)).mean() for picture in pictures) < 10
    assert {frame.colorspace for frame in frames} == {1}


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
    archive.export(tmp_path / "measured.csv", min_motion=0)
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


def captions_and_frames(out):
    """Each caption of a data set, with the first frame of its clip."""
    if not (out / "metadata.jsonl").exists():
        clips = [(sample["txt"].decode(), io.BytesIO(sample["mp4"])) for sample in samples(out)]
    else:
        rows = map(json.loads, (out / "metadata.jsonl").read_text().splitlines())
        clips = [(each["text"], out / each["file_name"]) for each in rows]
    return [(text, numbers(clip)[0]) for text, clip in clips]


def numbered_row(path, first):
    return row(write_video(path, numbered(first + 5)[first:]), (0, 0.2, f"From {first}."))


@pytest.mark.parametrize("format", ["videofolder", "webdataset"])
def test_a_data_set_stays_whole_when_a_disk_is_unplugged(tmp_path, monkeypatch, format):
    monkeypatch.setattr(clips, "SHARD_CLIPS", 2)
    rows = [numbered_row(tmp_path / f"disk/{n}.mp4", n) for n in range(4)]
    archive_of(tmp_path, *rows).export(tmp_path / "out", format)
    shutil.rmtree(tmp_path / "disk")
    # A new first sample moves every other, and the prefix changes them all.
    archive = archive_of(tmp_path, numbered_row(tmp_path / "disk/9.mp4", 9), *reversed(rows))
    exported = archive.export(tmp_path / "out", format, prefix="ohwx,")
    assert (exported.reused, exported.failures) == (4, ())
    assert captions_and_frames(tmp_path / "out") == [
        (f"ohwx, From {n}.", n) for n in (9, 3, 2, 1, 0)
    ]


@pytest.mark.parametrize("format", ["videofolder", "webdataset"])
@pytest.mark.parametrize("cut_in_time", [False, True])
def test_two_videos_that_had_one_path_never_share_a_clip(tmp_path, format, cut_in_time):
    first = numbered_row(tmp_path / "card/CLIP0001.mp4", 1)
    if cut_in_time:
        archive_of(tmp_path, first).export(tmp_path / "out", format)
    archive = archive_of(tmp_path, first, numbered_row(tmp_path / "card/CLIP0001.mp4", 2))
    for _ in range(2):
        assert len(archive.export(tmp_path / "out", format).failures) == (not cut_in_time)
        expected = [("From 1.", 1)] * cut_in_time + [("From 2.", 2)]
        assert captions_and_frames(tmp_path / "out") == expected


def test_clips_that_were_named_by_their_path_keep_their_names(tmp_path):
    """Rows without a fingerprint give the names and keys that cliptell once gave to all."""
    new = numbered_row(path := tmp_path / "disk/a.mp4", 1)
    archive_of(tmp_path, new | {"fingerprint": ""}).export(tmp_path / "out", "clips")
    code = hashlib.sha256(os.fsencode(path) + b"\x000.200").hexdigest()[:8]
    for unplug in (False, True):
        if unplug:
            path.unlink()
        assert archive_of(tmp_path, new).export(tmp_path / "out", "clips").reused == 1
        assert [clip.stem for clip in tmp_path.glob("out/*.mp4")] == [f"a-00h00m00s000-{code}"]
