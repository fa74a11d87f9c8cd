import av
import numpy as np
import pytest

from cliptell.video.reader import Video
from cliptell.video.sound import Sound
from tests.clips import scene
from tests.sounds import loud_span, silence, tone, write_film, write_tracks

BEEP = np.concatenate([silence(6), tone(1), silence(3)])


def read(path, span):
    with Video(path) as video, Sound(str(path), video) as sound:
        return np.concatenate(list(sound.read(span, 8000, "mono")), axis=1)[0]


@pytest.mark.parametrize(("name", "start"), [("a.mp4", 0), ("a.mkv", 100), ("a.ts", 100)])
@pytest.mark.parametrize("span", [(0, 10), (5.5, 8)])
def test_sound_keeps_to_the_clock_of_the_frames(tmp_path, name, start, span):
    path = write_film(tmp_path / name, BEEP[8000:], scene(0, 50), start=start, delay=0.5)
    samples = read(path, span)
    assert len(samples) == (span[1] - span[0]) * 8000
    assert loud_span(samples, 8000) == pytest.approx((6 - span[0], 7 - span[0]), abs=0.02)


def test_a_track_that_ends_early_is_followed_by_silence(tmp_path):
    samples = read(write_film(tmp_path / "a.mp4", tone(1), scene(0, 20)), (0, 4))
    assert len(samples) == 32_000
    assert loud_span(samples, 8000) == pytest.approx((0, 1), abs=0.02)


def test_recordings_joined_end_to_end_have_one_clock(tmp_path):
    first = write_film(tmp_path / "1.ts", silence(10), start=500).read_bytes()
    second = write_film(tmp_path / "2.ts", BEEP, start=20).read_bytes()
    (tmp_path / "both.ts").write_bytes(first + second)
    assert loud_span(read(tmp_path / "both.ts", (15, 19)), 8000) == pytest.approx((1, 2), abs=0.2)


@pytest.mark.parametrize("name", ["a.mov", "a.mkv"])
@pytest.mark.parametrize("count", [2, 4, 8])
def test_any_track_is_read_with_its_own_channels(tmp_path, name, count):
    path = write_tracks(tmp_path / name, [silence(10)], [*[silence(10)] * (count - 1), BEEP])
    with Video(path) as video, Sound(str(path), video, track=1) as sound:
        samples = np.concatenate(list(sound.read((0, 10), 8000, sound.track.layout)), axis=1)
    assert (len(samples), samples[:-1].any(), sound.damaged) == (count, False, False)
    assert loud_span(samples[-1], 8000) == pytest.approx((6, 7), abs=0.02)


def test_damage_is_noted_and_the_rest_keeps_its_time(tmp_path):
    path = write_film(tmp_path / "a.mp4", BEEP)
    with av.open(path) as file:
        packet = list(file.demux(audio=0))[30]
    with path.open("r+b") as file:
        file.seek(packet.pos)
        file.write(b"\x1f" * packet.size)
    with Video(path) as video, Sound(str(path), video) as sound:
        samples = np.concatenate(list(sound.read((0, 10), 8000, "mono")), axis=1)[0]
    assert sound.damaged
    assert loud_span(samples, 8000) == pytest.approx((6, 7), abs=0.02)
