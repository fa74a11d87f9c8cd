import json

import numpy as np
import pytest
from PIL import Image

from cliptell import Archive, CliptellError, Result, Segment
from cliptell.errors import InputError, MissingExtraError, UsageError
from cliptell.speech import Transcriber
from cliptell.speech import transcriber as transcribing
from cliptell.speech.conversion import ctranslate2_folder
from tests.clips import scene, write_video
from tests.sounds import RATE, loud_span, music, silence, spoken, tone, write_film

MODEL = "openai/whisper-tiny"


@pytest.fixture(scope="module")
def transcriber():
    with Transcriber(MODEL, language="en", threads=1) as transcriber:
        yield transcriber


@pytest.fixture(scope="module")
def beep(tmp_path_factory):
    return write_film(tmp_path_factory.mktemp("beep") / "beep.mp4", tone(1))


@pytest.mark.hub
def test_a_word_is_found_each_time_it_is_spoken_and_at_its_time(transcriber, tmp_path):
    opening = "The lighthouse keeper found a purple"
    line = spoken(f"{opening} elephant on the beach.", tmp_path)
    word = len(np.trim_zeros(spoken(opening, tmp_path))) / RATE
    sound = np.concatenate([music(6), silence(1), line, silence(40), line, silence(1)])
    film = write_film(tmp_path / "a.mkv", sound, rate=1, start=30)

    shots = Segment(0, 30, "A wall.", 1), Segment(30, 56, "A wall.", 1)
    result = Result(str(film), 56, "A wall.", shots, "fake", speech=transcriber.transcribe(film))
    (tmp_path / "a.jsonl").write_text(json.dumps(result.to_row()) + "\n")
    with Archive(tmp_path / "a.jsonl") as archive:
        times = sorted(hit.time for hit in archive.search("elephant"))
    assert times == pytest.approx([7 + word, 47 + len(line) / RATE + word], abs=1.5)


@pytest.mark.hub
def test_music_and_noise_have_no_words(transcriber, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, 5 * RATE).astype(np.float32)
    sound = np.concatenate([music(15), noise, tone(3)])
    assert transcriber.transcribe(write_film(tmp_path / "a.mp4", sound, rate=1)) == ()


def test_silence_a_missing_track_and_a_photo_need_no_model(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "c.png")
    files = write_film(tmp_path / "a.mp4", silence(2)), write_video(tmp_path / "b.mp4")
    with Transcriber("never-loaded") as transcriber:
        assert [transcriber.transcribe(file) for file in (*files, tmp_path / "c.png")] == [()] * 3
        with pytest.raises(InputError, match=r"gone\.mp4: no such file"):
            transcriber.transcribe(tmp_path / "gone.mp4")


def test_sound_that_outlasts_the_picture_is_heard(tmp_path):
    podcast = write_film(tmp_path / "a.mp4", np.concatenate([silence(5), tone(1)]), scene(0, 1))
    (passage,) = transcribing._listen(str(podcast), None, ())
    assert loud_span(passage.samples, RATE) == pytest.approx((5, 6), abs=0.02)


def test_a_long_recording_is_parted_in_a_pause():
    sound = np.concatenate([tone(290), silence(1), tone(30)])
    first, second = transcribing._passages(np.array_split(sound[None], 321, axis=1))
    assert 290 < second.start < 291
    assert np.array_equal(np.concatenate([first.samples, second.samples]), sound)


@pytest.mark.hub
def test_a_ctranslate2_folder_is_used_as_it_is_and_languages_are_checked(beep):
    folder = ctranslate2_folder(MODEL)
    assert ctranslate2_folder(str(folder)) == folder
    with (
        Transcriber(str(folder), language="english") as transcriber,
        pytest.raises(UsageError, match=r"no language 'english': choose from .*\ben\b"),
    ):
        transcriber.transcribe(beep)


def test_a_wrong_model_is_not_blamed_on_the_video(beep, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with Transcriber(str(tmp_path)) as transcriber, pytest.raises(CliptellError) as raised:
        transcriber.transcribe(beep)
    assert "is not a Whisper model" in str(raised.value)
    assert not isinstance(raised.value, InputError)


def test_a_missing_extra_says_how_to_get_it(beep, monkeypatch):
    monkeypatch.setattr("cliptell.errors.find_spec", lambda name: None)
    with Transcriber() as transcriber, pytest.raises(MissingExtraError, match=r"\[speech\]"):
        transcriber.transcribe(beep)
