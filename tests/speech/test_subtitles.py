import shutil

import pytest

from cliptell.errors import InputError
from cliptell.results import Result, Segment, Speech
from cliptell.speech import Transcriber
from cliptell.storage.writers import header, render
from tests.clips import scene
from tests.sounds import silence, write_film

HELLO = (Speech(1, 2.5, "Héllo, señor."),)
SRT = "1\n00:00:01,000 --> 00:00:02,500\n<i>Héllo,</i>\nseñor.\n"
VTT = "WEBVTT\n\nNOTE by hand\n\n00:01.000 --> 00:02.500 align:start\n<v Ann>Héllo, señor.\n"
ASS = (
    "[Script Info]\n[Events]\n"
    "Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"
    "Dialogue: 0,0:00:01.00,0:00:02.50,Default,,0,0,0,,{\\i1}Héllo,\\Nseñor.\n"
)


@pytest.fixture(scope="module")
def transcribe():
    with Transcriber("never-loaded") as transcriber:
        yield transcriber.transcribe


@pytest.fixture(scope="module")
def quiet(tmp_path_factory):
    return write_film(tmp_path_factory.mktemp("quiet") / "a.mp4", silence(6))


@pytest.fixture
def video(quiet, tmp_path):
    return shutil.copy(quiet, tmp_path / "a.mp4")


def srt(*cues):
    return "".join(
        f"{number}\n00:00:0{start},000 --> 00:00:0{end},000\n{text}\n\n"
        for number, (start, end, text) in enumerate(cues, start=1)
    )


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.srt", SRT.encode()),
        ("a.SRT", SRT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.en.srt", SRT.encode("cp1252")),
        ("a.mp4.srt", SRT.encode("utf-16")),
        ("a.pt-BR.vtt", VTT.encode()),
        ("a.ass", ASS.encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_subtitles_are_read_however_they_were_saved(transcribe, video, name, data):
    video.with_name(name).write_bytes(data)
    assert transcribe(video) == HELLO


def test_a_track_in_the_language_of_the_sound_is_on_the_players_clock(transcribe, tmp_path):
    (tmp_path / "x.srt").write_text(srt((1, 2, "Bonjour")))
    (tmp_path / "y.srt").write_text(SRT, encoding="utf-8")
    tracks = [(tmp_path / "x.srt", "fre"), (tmp_path / "y.srt", "eng")]
    film = write_film(tmp_path / "a.mkv", silence(4), subtitles=tracks, start=60, delay=0.5)
    assert transcribe(film) == HELLO


def test_the_subtitles_of_other_videos_are_not_taken(transcribe, video):
    shutil.copy(video, video.with_name("a.old.mp4"))
    for name in ("a.old.srt", "a.v2.srt", "a.forced.srt", "ab.srt"):
        video.with_name(name).write_text(SRT, encoding="utf-8")
    assert transcribe(video) == ()
    assert transcribe(video.with_name("a.old.mp4")) == HELLO


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_cliptells_own_sidecars_are_not_speech(transcribe, video, format):
    def write(*segments):
        result = Result("a.mp4", 6, "", segments, "any")
        video.with_suffix(f".{format}").write_text(header(format) + render(result, format))

    write(Segment(0, 2.2, "A dog runs.", 1), Segment(2.2, 6, "my own words", 1))
    assert transcribe(video) == ()
    write(Segment(1, 2, "A dog runs.", 1))
    assert transcribe(video, captions=["A dog runs."]) == ()
    video.with_name("a.en.srt").write_text(SRT, encoding="utf-8")
    assert transcribe(video, captions=["A dog runs."]) == HELLO


def test_speech_from_start_to_end_is_not_taken_for_a_sidecar(transcribe, video):
    video.with_suffix(".srt").write_text(srt((0, 3, "Good morning."), (3, 6, "The tide is out.")))
    assert [said.text for said in transcribe(video)] == ["Good morning.", "The tide is out."]


def test_subtitles_go_on_under_a_last_still_picture(transcribe, tmp_path):
    podcast = write_film(tmp_path / "a.mp4", silence(6), scene(0, 1))
    podcast.with_suffix(".srt").write_text(SRT, encoding="utf-8")
    assert transcribe(podcast) == HELLO


def test_music_repeated_lines_and_late_cues_are_left_out(transcribe, video):
    cues = [(0, 1, "[Music]\n♪ ♪"), (1, 2, "one two"), (2, 7, "one two\nthree"), (8, 9, "late")]
    video.with_suffix(".srt").write_text(srt(*cues), encoding="utf-8")
    assert transcribe(video) == (Speech(1, 2, "one two"), Speech(2, 6, "three"))


def test_a_drones_telemetry_is_not_speech(transcribe, video):
    line = "FrameCnt: 1, DiffTime: 33ms\n[iso: 100] [shutter: 1/500.0]"
    video.with_suffix(".SRT").write_text(srt((0, 1, line)))
    assert transcribe(video) == ()


def test_a_broken_file_is_named_and_an_empty_one_is_ignored(transcribe, video):
    video.with_suffix(".srt").write_text("<html>Not found</html>")
    with pytest.raises(InputError, match=r"a\.srt: cannot be read as subtitles"):
        transcribe(video)
    video.with_suffix(".srt").write_text("")
    assert transcribe(video) == ()
