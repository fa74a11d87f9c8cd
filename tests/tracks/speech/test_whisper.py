import json

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file
from tokenizers import ByteLevelBPETokenizer

from cliptell import Archive, CliptellError, Result, Segment
from cliptell.errors import InputError, MissingExtraError, UsageError
from cliptell.tracks.speech.conversion import ctranslate2_folder
from cliptell.tracks.speech.whisper import Whisper, likeliest_path
from tests.clips import write_video
from tests.hub import hub  # noqa: F401
from tests.sounds import RATE, music, silence, speech_reader, spoken, tone, write_film, write_tracks

MODEL = "openai/whisper-tiny"


@pytest.fixture(scope="module")
def transcribe():
    with speech_reader(MODEL, "English") as transcribe:
        yield transcribe


@pytest.fixture(scope="module")
def beep(tmp_path_factory):
    return write_film(tmp_path_factory.mktemp("beep") / "beep.mp4", tone(1))


def words(speech):
    return " ".join(phrase.text for phrase in speech).lower()


@pytest.mark.hub
def test_a_word_is_found_each_time_it_is_spoken_and_at_its_time(transcribe, tmp_path):
    opening = "The lighthouse keeper found a purple"
    line = spoken(f"{opening} elephant on the beach.", tmp_path)
    word = len(np.trim_zeros(spoken(opening, tmp_path))) / RATE
    sound = np.concatenate([music(6), silence(1), line, silence(40), line, silence(1)])
    film = write_film(tmp_path / "a.mkv", sound, rate=1, start=30)

    shots = Segment(0, 30, "A wall.", 1), Segment(30, 56, "A wall.", 1)
    result = Result(str(film), 56, "A wall.", shots, "fake", speech=transcribe(film))
    (tmp_path / "a.jsonl").write_text(json.dumps(result.to_row()) + "\n")
    with Archive(tmp_path / "a.jsonl") as archive:
        times = sorted(hit.time for hit in archive.search("elephant"))
    assert times == pytest.approx([7 + word, 47 + len(line) / RATE + word], abs=1.5)


@pytest.mark.hub
def test_music_and_noise_have_no_words(transcribe, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, 5 * RATE).astype(np.float32)
    sound = np.concatenate([music(15), noise, tone(3)])
    assert transcribe(write_film(tmp_path / "a.mp4", sound, rate=1)) == ()


def test_silence_a_missing_track_and_a_photo_need_no_model(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "c.png")
    files = write_film(tmp_path / "a.mp4", silence(2)), write_video(tmp_path / "b.mp4")
    with speech_reader() as transcribe:
        assert [transcribe(file) for file in (*files, tmp_path / "c.png")] == [()] * 3
        with pytest.raises(InputError, match=r"gone\.mp4: no such file"):
            transcribe(tmp_path / "gone.mp4")


@pytest.mark.hub
def test_a_dub_is_heard_only_if_the_main_track_has_no_words(transcribe, tmp_path):
    voice = spoken("There is an elephant in the garden this morning.", tmp_path)
    tracks = [music(5)[: len(voice)]], [voice]
    film = write_tracks(tmp_path / "a.mkv", *tracks, languages=["eng", "und"])
    assert "garden" in words(transcribe(film))


@pytest.mark.hub
def test_a_change_of_language_is_followed_within_a_window(tmp_path):
    english = spoken("Good evening and welcome to our meeting about the new library.", tmp_path)
    german = "Guten Abend und herzlich willkommen. Die Kinder spielen heute im Garten."
    sound = np.concatenate([english, silence(0.5), spoken(german, tmp_path, "de")])
    with speech_reader(MODEL) as transcribe:
        heard = words(transcribe(write_film(tmp_path / "a.mp4", sound, rate=1)))
    assert "welcome" in heard and "kinder" in heard


def test_a_doubtful_utterance_takes_the_language_of_its_neighbours():
    english, doubtful, french = {"en": 0, "fr": -20}, {"en": -3, "fr": -1}, {"en": -20, "fr": 0}
    assert likeliest_path([english, doubtful, english, french], None) == ["en", "en", "en", "fr"]
    assert likeliest_path([doubtful], None) == ["fr"]
    assert likeliest_path([doubtful], "en") == ["en"]


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """A tiny Whisper with 128 mel bands, and with neither a tokenizer nor a processor's files."""
    monkeypatch.setenv("CLIPTELL_CACHE", str(tmp_path / "cache"))
    shapes = {
        "encoder.conv1": (8, 128, 3),
        "encoder.conv2": (8, 8, 3),
        "decoder.embed_tokens": (9, 8),
    }
    config = {"model_type": "whisper", "vocab_size": 9}
    for side, places in (("encoder", 1500), ("decoder", 448)):
        config |= {f"{side}_layers": 1, f"{side}_attention_heads": 1}
        shapes |= {f"{side}.embed_positions": (places, 8), f"{side}.layer_norm": (8,)}
        for part in ("self_attn", "encoder_attn", "final"):
            shapes[f"{side}.layers.0.{part}_layer_norm"] = (8,)
            shapes |= {f"{side}.layers.0.{part}.{n}_proj": (8, 8) for n in ("q", "k", "v", "out")}
        shapes |= {f"{side}.layers.0.fc{n}": (8, 8) for n in (1, 2)}
    weights = {f"model.{name}.weight": np.ones(shape, "f") for name, shape in shapes.items()}
    weights |= {f"model.{name}.bias": np.ones(8, "f") for name in shapes}
    (folder := tmp_path / "saved").mkdir()
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def add_tokenizer(folder, in_parts=False):
    special = ["endoftext", "startoftranscript", "en", "de", "transcribe", "notimestamps"]
    added = {f"<|{name}|>": 3 + number for number, name in enumerate(special)}
    tokenizer = ByteLevelBPETokenizer({"a": 0, "b": 1, "": 2}, [])  # "" marks it as multilingual
    if in_parts:
        tokenizer.save_model(str(folder))
        (folder / "added_tokens.json").write_text(json.dumps(added))
    else:
        tokenizer.add_special_tokens(list(added))
        tokenizer.save(str(folder / "tokenizer.json"))


def languages_known(model):
    return set(Whisper(str(model), None, 1)._evidence(tone(1)))


@pytest.mark.parametrize("in_parts", [False, True])
def test_a_model_that_was_just_fine_tuned_loads_from_its_folder(saved, in_parts):
    with pytest.raises(CliptellError, match="has no tokenizer"):
        Whisper(str(saved), None, 1)
    add_tokenizer(saved, in_parts)
    assert languages_known(saved) == {"en", "de"}


def test_a_ctranslate2_model_loads_by_its_hub_id(saved, hub):  # noqa: F811
    add_tokenizer(saved)
    hub.serve(folder := ctranslate2_folder(str(saved)))
    assert ctranslate2_folder(str(folder)) == folder
    assert languages_known("someone/faster-whisper") == {"en", "de"}
    with pytest.raises(UsageError, match=r"no language 'zu': choose from .*\ben\b"):
        Whisper("someone/faster-whisper", "zu", 1)


def test_a_wrong_model_is_not_blamed_on_the_video(beep, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with speech_reader(tmp_path) as transcribe, pytest.raises(CliptellError) as raised:
        transcribe(beep)
    assert "is not a Whisper model" in str(raised.value)
    assert not isinstance(raised.value, InputError)


def test_a_missing_extra_says_how_to_get_it(beep, monkeypatch):
    monkeypatch.setattr("cliptell.errors.find_spec", lambda name: None)
    with speech_reader() as transcribe, pytest.raises(MissingExtraError, match=r"\[speech\]"):
        transcribe(beep)
