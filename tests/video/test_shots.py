import pickle
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image, ImageOps

from cliptell.video.blank import blank_kind
from cliptell.video.clip import Sampling
from cliptell.video.reader import read_clip
from cliptell.video.shots import LONGEST_SHOT, read_shots
from tests.clips import scene, solid, write_video

SAMPLING = Sampling(frames=4, size=32)


@pytest.fixture
def shots_of(tmp_path):
    """Reads generated frames as shots, and checks what must hold of any video."""

    def read(frames, sampling=SAMPLING, **options):
        shots = list(read_shots(write_video(tmp_path / "a.mkv", frames, **options), sampling))
        clips = [shot.clip for shot in shots]
        assert (clips[0].start, clips[-1].end) == (0, clips[0].duration)
        assert all(a.end == b.start for a, b in pairwise(clips))
        for clip in clips:
            assert 1 <= len(clip.times) == len(clip.frames) <= sampling.frames
            assert clip.start <= clip.times[0] <= clip.times[-1] < clip.end
        return shots

    return read


def cuts(shots):
    return [shot.clip.start for shot in shots[1:] if not shot.continues]


def blend(before, after):
    weights = np.linspace(0, 1, len(before))
    mixed = (a * (1 - w) + b * w for a, b, w in zip(before, after, weights, strict=True))
    return [frame.astype(np.uint8) for frame in mixed]


@pytest.mark.parametrize("rate", [1, 3, 25, 60, 120])
def test_cuts_are_found_at_any_frame_rate(shots_of, rate):
    frames = [frame for seed in (1, 2, 3) for frame in scene(seed, 3 * rate)]
    assert cuts(shots_of(frames, rate=rate)) == pytest.approx([3, 6], abs=0.01)


def test_a_cut_where_the_rate_changes_after_a_late_start(shots_of):
    times = [600 + n / 30 for n in range(300)] + [610 + n / 5 for n in range(25)]
    assert cuts(shots_of(scene(1, 300) + scene(2, 25), times=times)) == [10]


def test_fast_motion_is_no_cut_even_when_frames_are_repeated(shots_of):
    fast = scene(1, 24, speed=12)
    assert cuts(shots_of(fast, rate=3)) == []
    assert cuts(shots_of([frame for frame in fast for _ in range(8)], rate=24)) == []


def test_a_new_hue_is_a_cut_but_a_light_switched_on_is_not(shots_of):
    dim = scene(1, 1)[0] // 4
    lights = [(20, 20, 20), (100, 90, 70), (180, 0, 0), (0, 180, 0)]
    assert cuts(shots_of([dim + np.uint8(light) for light in lights for _ in range(25)])) == [2, 3]


@pytest.mark.parametrize("colour", ["black", "white", "navy", "grey"])
@pytest.mark.parametrize("border", [(96, 0), (0, 8), (40, 24)])
def test_bars_hide_no_cut_and_the_model_sees_inside_them(shots_of, colour, border):
    inside = [frame for seed in (1, 2, 3) for frame in scene(seed, 8, speed=3)]
    frames = [np.asarray(ImageOps.expand(Image.fromarray(f), border, colour)) for f in inside]
    shots = shots_of(frames, Sampling(1, 96), rate=4)
    assert cuts(shots) == [2, 4]
    for clip in (shot.clip for shot in shots):
        expected = np.array(Image.fromarray(inside[round(4 * clip.times[0])]).resize((96, 96)), int)
        # One line of a bar may stay, since it shares its colour samples with the picture.
        assert np.abs(clip.frames[0] - expected).mean() < 10


def test_a_flash_is_no_cut(shots_of):
    frames = scene(1, 100)
    frames[50:52] = solid("white", 2)
    assert len(shots_of(frames)) == 1


def test_a_very_short_shot_joins_a_neighbour(shots_of):
    (cut,) = cuts(shots_of(scene(1, 50) + scene(2, 5) + scene(3, 50) + scene(4, 5)))
    assert cut in (2, 2.2)


@pytest.mark.parametrize("length", [12, 25, 50])
def test_a_dissolve_is_one_cut(shots_of, length):
    a, b = (scene(seed, 75 + length, size=(320, 64)) for seed in (1, 2))
    (cut,) = cuts(shots_of(a[:75] + blend(a[75:], b[:length]) + b[length:]))
    assert 3 < cut < 3 + length / 25


@pytest.mark.parametrize(("pause", "blanks"), [(0, [None, None]), (50, [None, "black", None])])
def test_a_fade_through_black(shots_of, pause, blanks):
    a, b, black = scene(1, 75), scene(2, 75), solid("black", 25)
    frames = a[:50] + blend(a[50:], black) + solid("black", pause) + blend(black, b[:25]) + b[25:]
    shots = shots_of(frames)
    assert [shot.blank for shot in shots] == blanks
    assert cuts(shots)[0] == pytest.approx(3, abs=0.2)


def test_plain_colours_are_named_but_a_title_is_not(shots_of):
    title = solid("black", 1)[0].copy()
    title[30:33, 40:56] = 255
    frames = [f for colour in ("black", "blue", "red", "white") for f in solid(colour, 25)]
    shots = shots_of(frames + [title] * 25)
    assert [shot.blank for shot in shots] == ["black", "blue", "red", "white", None]
    assert cuts(shots) == [1, 2, 3, 4]


def test_a_long_shot_is_split_and_a_short_one_gets_fewer_frames(shots_of):
    short, *rest = shots_of(scene(1, 10) + scene(2, 500), rate=5)
    assert (short.clip.end, len(short.clip.times)) == (2, 2)
    assert [shot.continues for shot in rest] == [False] + [True] * (len(rest) - 1)
    assert all(6 <= shot.clip.end - shot.clip.start <= LONGEST_SHOT + 0.2 for shot in rest)
    assert all(len(set(shot.clip.times)) == 4 for shot in rest)


def test_no_cut_is_lost_between_searches(shots_of):
    lengths = np.random.default_rng(0).integers(4, 60, 25)
    frames = [frame for seed, n in enumerate(lengths) for frame in scene(seed, n)]
    assert cuts(shots_of(frames, rate=4)) == (lengths.cumsum()[:-1] / 4).tolist()


def test_a_frame_held_for_minutes(shots_of):
    times = [0, *(300 + n / 5 for n in range(100))]
    assert cuts(shots_of(scene(1, 1) + scene(2, 100), times=times)) == [300]


def test_every_field_of_sampling_is_honoured(shots_of):
    (shot,) = shots_of(scene(1, 40), Sampling(12, 48, keep_aspect=True, rate=0.5), rate=5)
    assert shot.clip.frames.shape == (4, 32, 48, 3)
    (shot,) = shots_of(scene(1, 40), Sampling(2, 16, window=3), rate=5)
    assert pickle.loads(pickle.dumps(shot)).clip.windows.shape == (2, 3, 16, 16, 3)


def test_a_photo_is_one_shot(tmp_path):
    Image.new("RGB", (40, 30)).save(tmp_path / "black.png")
    Image.fromarray(scene(1, 1)[0]).save(tmp_path / "scene.png")
    assert [shot.blank for shot in read_shots(tmp_path / "black.png", SAMPLING)] == ["black"]
    assert blank_kind(read_clip(tmp_path / "scene.png", SAMPLING)) is None


def test_memory_is_flat(tmp_path):
    def peak(minutes):
        path = write_video(tmp_path / "a.mp4", scene(1, 60 * minutes), rate=1)
        tracemalloc.start()
        try:
            for _ in read_shots(path, Sampling(4, 128)):
                pass
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(20) < 1.15 * peak(2)
