import av
import numpy as np
import pytest

from cliptell.tracks.speech.passages import read_passages, track_groups
from cliptell.tracks.speech.voices import find_voices
from cliptell.video.sound import sound_tracks
from tests.clips import scene
from tests.sounds import RATE, loud_span, music, silence, spoken, tone, write_film, write_tracks

QUIET, MUSIC = silence(8), music(8)
NOISE = np.random.default_rng(0).normal(0, 0.3, 8 * RATE).astype(np.float32)


@pytest.fixture(scope="module")
def voice(tmp_path_factory):
    line = spoken("There is an elephant in the garden.", tmp_path_factory.mktemp("voice"))
    return np.pad(line, (RATE, 7 * RATE - len(line)))


def heard(path, tracks):
    write_tracks(path, *tracks)
    (passage,) = read_passages(str(path), list(range(len(tracks))))
    return find_voices(passage.channels)


LAYOUTS = {
    "second track": lambda voice: [[QUIET], [voice]],
    "after music": lambda voice: [[MUSIC, MUSIC], [voice]],
    "opposite phases": lambda voice: [[voice, -voice]],
    "beside noise": lambda voice: [[NOISE, voice / 20]],
    "where the subwoofer would be": lambda voice: [[QUIET] * 3 + [voice] + [QUIET] * 2],
    "clearer in the centre": lambda voice: [[MUSIC + voice / 2, MUSIC, voice]],
    "far too low": lambda voice: [[voice / 200]],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_voice_is_heard_alone_on_whichever_channel_holds_it(tmp_path, voice, layout):
    mix, utterances = heard(tmp_path / "a.mov", LAYOUTS[layout](voice))
    assert abs(np.corrcoef(mix, voice)[0, 1]) > 0.99
    assert np.ravel(utterances) / RATE == pytest.approx(loud_span(voice, RATE), abs=0.6)


def test_two_speakers_with_a_microphone_each_are_both_heard(tmp_path, voice):
    answer = np.roll(voice, 4 * RATE)
    mix, utterances = heard(tmp_path / "a.mov", [[voice], [answer]])
    assert len(utterances) == 2
    assert np.corrcoef(mix, voice + answer)[0, 1] > 0.99


@pytest.mark.parametrize(
    ("language", "groups"), [(None, [[0, 2], [1]]), ("de", [[1], [0, 2]]), ("fr", [[0, 2], [1]])]
)
def test_dubs_are_not_mixed(tmp_path, language, groups):
    path = write_tracks(tmp_path / "a.mkv", *[[tone(1)]] * 3, languages=["eng", "ger", "en"])
    with av.open(path) as file:
        assert track_groups(sound_tracks(file), language) == groups


def test_sound_that_outlasts_the_picture_is_heard(tmp_path):
    podcast = write_film(tmp_path / "a.mp4", np.concatenate([silence(5), tone(1)]), scene(0, 1))
    (passage,) = read_passages(str(podcast), [0])
    assert loud_span(passage.channels[0], RATE) == pytest.approx((5, 6), abs=0.02)


def test_a_long_recording_is_parted_in_a_pause(tmp_path):
    sound = np.concatenate([tone(110), silence(1), tone(30)])
    first, second = read_passages(str(write_tracks(tmp_path / "a.mov", [sound])), [0])
    assert 110 < second.start < 111
    assert abs(np.concatenate([*first.channels, *second.channels]) - sound).max() < 1e-3
