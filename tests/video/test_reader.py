import gc
from fractions import Fraction

import av
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cliptell.errors import InputError, UsageError
from cliptell.video import preview
from cliptell.video.clip import Sampling
from cliptell.video.pictures import FrameConverter
from cliptell.video.reader import Video, clip_from_frames, read_clip
from cliptell.video.shots import read_shots
from tests.clips import number_of, numbered, scene, write_video

OPEN_GOP = {"x264-params": "open-gop=1:bframes=3:b-adapt=0:scenecut=0"}
FORMATS = {
    "h264.mp4": {},
    "h264.mkv": {},
    "h264.ts": {},
    "h264.avi": {},
    "h264.flv": {},
    "raw.h264": {},
    "open_gop.mp4": {"options": OPEN_GOP},
    "open_gop.ts": {"options": OPEN_GOP},
    "open_gop.avi": {"options": OPEN_GOP},
    "intra_refresh.mp4": {"options": {"x264-params": "intra-refresh=1:scenecut=0"}},
    "fragmented.mp4": {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "log-level=none:keyint=25"}},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": {"bf": "2"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "vp8.webm": {"codec": "libvpx", "options": {"g": "25", "deadline": "realtime"}},
    "palette.avi": {"codec": "rawvideo", "pix_fmt": "pal8"},
    "raw.mjpeg": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
}


def numbers(frames):
    return [number_of(frame) for frame in frames]


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    """Ten seconds, 250 frames."""
    return write_video(tmp_path_factory.mktemp("reader") / "counter.mp4", numbered(250))


@pytest.mark.parametrize("name", FORMATS)
def test_any_frame_of_any_format_in_any_order(tmp_path, name):
    with Video(write_video(tmp_path / name, numbered(120), **FORMATS[name])) as video:
        assert video.duration == pytest.approx(4.8)
        clip = video.clip(Sampling(size=48))
        assert numbers(clip.frames) == list(range(5, 120, 10))
        assert clip.times == pytest.approx([n / 25 for n in range(5, 120, 10)])
        for n in (119, 0, 74, 49, 50, 51, 24, 98):
            assert numbers(video.clip(Sampling(1, 48), (n / 25, (n + 1) / 25)).frames) == [n]
        assert video.warnings == ()


def test_pixels_are_those_of_a_plain_decode_and_pillow(tmp_path):
    path = write_video(tmp_path / "a.mp4", scene(1, 41))
    with av.open(path) as container:
        images = [frame.to_image() for frame in container.decode(video=0)]
    middles = [images[int((n + 0.5) * 41 / 12)] for n in range(12)]
    expected = [image.resize((224, 224), Image.Resampling.BICUBIC) for image in middles]
    assert np.array_equal(read_clip(path, Sampling()).frames, np.stack(expected))


def test_frames_are_spaced_by_time_not_by_count(tmp_path):
    times = [7 + n / 30 for n in range(60)] + [9 + n / 5 for n in range(10)]
    path = write_video(tmp_path / "a.mkv", numbered(70), times=times, rate=5)
    clip = read_clip(path, Sampling(4))
    assert numbers(clip.frames) == [15, 45, 62, 67]
    assert clip.times == pytest.approx((0.5, 1.5, 2.4, 3.4))
    assert clip.duration == pytest.approx(4, abs=0.01)


def test_too_few_frames_repeat_and_are_converted_once(tmp_path, monkeypatch):
    calls = []
    picture = FrameConverter.picture
    monkeypatch.setattr(
        FrameConverter, "picture", lambda *a, **k: calls.append(1) or picture(*a, **k)
    )
    clip = read_clip(write_video(tmp_path / "a.mp4", numbered(3), rate=1), Sampling())
    assert clip.times == (0,) * 4 + (1,) * 4 + (2,) * 4
    assert numbers(clip.frames) == [0] * 4 + [1] * 4 + [2] * 4
    assert len(calls) == 3


def test_only_the_needed_part_is_decoded(counter):
    with Video(counter) as video:
        decoded = []
        decode = video.source._decode_packets
        video.source._decode_packets = lambda *a: (decoded.append(1) or f for f in decode(*a))
        assert numbers(video.clip(Sampling(2)).frames) == [62, 187]
    assert len(decoded) <= 26


@given(st.integers(0, 249), st.integers(1, 250), st.integers(1, 20), st.none() | st.integers(0, 9))
def test_a_span_gives_its_own_frames_with_true_times(counter, first, count, parts, seed):
    clip = read_clip(counter, Sampling(parts, 24, seed=seed), (first / 25, (first + count) / 25))
    shown = numbers(clip.frames)
    assert len(shown) == parts
    assert shown == sorted(shown) == [round(25 * time) for time in clip.times]
    assert first <= shown[0] <= shown[-1] < first + count
    assert clip.start < clip.end <= clip.duration == 10


@pytest.mark.parametrize("span", [(10, 12), (3, 3), (4, 2), (float("nan"), 2)])
def test_a_span_with_nothing_in_it_is_refused(counter, span):
    with pytest.raises(InputError, match="it lasts 10 s"):
        read_clip(counter, Sampling(), span)


def test_a_seed_picks_within_each_part_repeatably(counter):
    a, again, b = (numbers(read_clip(counter, Sampling(10, seed=s)).frames) for s in (1, 1, 2))
    assert a == again != b
    assert [n // 25 for n in a] == list(range(10))


@pytest.mark.parametrize(("rate", "count"), [(0.5, 5), (1, 10), (5, 12), (0.01, 1)])
def test_a_rate_sets_the_count_up_to_the_limit(counter, rate, count):
    assert len(read_clip(counter, Sampling(rate=rate)).times) == count


def test_windows_are_consecutive_and_repeat_at_the_edges(counter):
    clip = read_clip(counter, Sampling(2, window=5), (1, 1.24))
    assert numbers(clip.frames) == [26, 29]
    assert [numbers(w) for w in clip.windows] == [[25, 25, 26, 27, 28], [27, 28, 29, 30, 30]]


def test_a_window_may_skip_frames(counter):
    clip = read_clip(counter, Sampling(1, window=4, stride=4))
    assert numbers(clip.windows[0]) == [117, 121, 125, 129]


@pytest.mark.parametrize(("name", "offset"), [("a.mp4", 0), ("a.mkv", 600), ("a.ts", 600)])
def test_a_picture_that_starts_after_the_sound_keeps_the_players_clock(tmp_path, name, offset):
    with av.open(tmp_path / name, "w") as output:
        picture = output.add_stream("libx264", rate=5, width=96, height=64)
        sound = output.add_stream("mp2" if name == "a.ts" else "aac", rate=48_000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 48_000 * 7), "i2"), layout="mono")
        silence.rate, silence.pts = 48_000, 48_000 * offset
        output.mux(sound.encode(silence) + sound.encode())
        for number, pixels in enumerate(scene(1, 10) + scene(2, 10)):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))
            frame.pts = 5 * (offset + 3) + number
            output.mux(picture.encode(frame))
        output.mux(picture.encode())
    clips = [shot.clip for shot in read_shots(tmp_path / name, Sampling(1, 16))]
    assert [t for clip in clips for t in (clip.start, clip.end)] == pytest.approx(
        [3, 5, 5, 7], abs=0.05
    )
    with Video(tmp_path / name) as video:
        assert video.origin == pytest.approx(offset, abs=0.05)
        assert video.clip(Sampling(2)).times == pytest.approx((4, 6), abs=0.05)
        with pytest.raises(InputError, match="picture starts at 3"):
            video.clip(Sampling(), (0, 2))


def test_the_rate_is_exact_where_it_is_steady_and_else_the_mean(tmp_path):
    steady = write_video(tmp_path / "a.mkv", numbered(30), rate=Fraction(30_000, 1001))
    assert read_clip(steady, Sampling(1)).frame_rate == 30_000 / 1001
    times = [n / 30 for n in range(60)] + [2 + n / 5 for n in range(10)]
    varying = write_video(tmp_path / "b.mkv", numbered(70), times=times, rate=5)
    assert read_clip(varying, Sampling(1)).frame_rate == pytest.approx(17.5, abs=0.1)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_preview_by_seeking_is_the_frame_on_display(tmp_path, monkeypatch, name):
    monkeypatch.setattr(preview, "_WORTH_SEEKING", 0)
    path = write_video(tmp_path / name, numbered(100), times=[9 + n / 25 for n in range(100)])
    assert numbers(preview.preview(path, t, 48) for t in (-1, 1, 2.5, 99)) == [0, 25, 62, 99]


def test_frames_in_memory_give_the_clip_that_their_file_gives(tmp_path):
    frames = scene(1, 30)
    stored = read_clip(
        write_video(tmp_path / "a.mov", frames, codec="png", pix_fmt="rgb24"), Sampling()
    )
    for held in (np.stack(frames), [Image.fromarray(frame) for frame in frames]):
        clip = clip_from_frames(held, Sampling())
        assert np.array_equal(clip.frames, stored.frames)
        assert (clip.times, clip.width, clip.frame_rate) == (stored.times, 96, None)


@pytest.mark.parametrize("frames", [[], ["a.mp4"], np.zeros((2, 8, 8, 3)), np.zeros((8, 8), "u1")])
def test_what_is_not_frames_is_refused(frames):
    with pytest.raises(UsageError, match="frame"):
        clip_from_frames(frames, Sampling())


def test_recordings_joined_end_to_end_keep_one_clock(tmp_path):
    frames = numbered(100)
    parts = [write_video(tmp_path / f"{n}.ts", frames[n : n + 50]) for n in (0, 50)]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    clip = read_clip(tmp_path / "both.ts", Sampling(4))
    assert numbers(clip.frames) == [12, 37, 62, 87]
    assert clip.duration == pytest.approx(4)


def test_a_capture_that_begins_between_keyframes_starts_at_the_first(tmp_path):
    path = write_video(tmp_path / "a.ts", numbered(100), options={"sc_threshold": "0"})
    with av.open(path) as container:
        offset = [packet.pos for packet in container.demux(video=0)][10]
    path.write_bytes(path.read_bytes()[offset:])
    clip = read_clip(path, Sampling(3))
    assert numbers(clip.frames) == [37, 62, 87]
    assert (clip.start, clip.end) == pytest.approx((0.6, 3.6))


@pytest.mark.parametrize("name", ["12:30.mp4", "a%03d.png", "-x.txt", "caf\udce9.mp4"])
def test_the_name_does_not_matter(counter, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(counter.read_bytes())
    assert numbers(read_clip(name, Sampling(2)).frames) == [62, 187]


def test_no_file_stays_open(counter, tmp_path):
    bad = tmp_path / "bad.mp4"
    bad.write_bytes(counter.read_bytes()[:500])
    gc.collect()
    before = psutil.Process().num_fds()
    errors = []  # kept, as a caller might keep them, with all that their tracebacks hold
    for _ in range(5):
        read_clip(counter, Sampling(1))
        with pytest.raises(InputError) as caught:
            read_clip(bad, Sampling(1))
        errors.append(caught)
    assert psutil.Process().num_fds() <= before
