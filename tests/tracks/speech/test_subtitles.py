import shutil

import pytest
from av.stream import Disposition

from cliptell.errors import InputError, UsageError
from cliptell.results import Result, Segment, Span
from cliptell.storage.writers import cues
from tests.clips import scene
from tests.sounds import silence, speech_reader, write_film

HELLO = (Span(1, 2.5, "Héllo, señor."),)
SRT = "1\n00:00:01,000 --> 00:00:02,500\n<i>Héllo,</i>\nseñor.\n"
VTT = "WEBVTT\n\nNOTE by hand\n\n00:01.000 --> 00:02.500 align:start\n<v Ann>Héllo, señor.\n"
ASS = (
    "[Script Info]\n[Events]\n"
    "Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"
    "Dialogue: 0,0:00:01.00,0:00:02.50,Default,,0,0,0,,{\\i1}Héllo,\\Nseñor.\n"
)


@pytest.fixture(scope="module")
def transcribe():
    with speech_reader() as transcribe:
        yield transcribe


@pytest.fixture(scope="module")
def quiet(tmp_path_factory):
    return write_film(tmp_path_factory.mktemp("quiet") / "a.mp4", silence(6))


@pytest.fixture
def video(quiet, tmp_path):
    return shutil.copy(quiet, tmp_path / "a.mp4")


def said(speech):
    return [phrase.text for phrase in speech]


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
        ("a.nfd.srt", SRT.replace("é", "e\u0301").encode()),
        ("a.nul.srt", SRT.replace("é", "é\0").encode()),
        ("a.cr.srt", SRT.replace("\n", "\r").encode()),
        ("a.crcrlf.srt", SRT.replace("\n", "\r\r\n").encode()),
        ("a.vtt.srt", VTT.encode()),
        ("a.ass.srt", ASS.encode()),
        ("a.srt.vtt", SRT.encode()),
        ("a.titled.srt", f"The film, by us\n\n{SRT}".encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_subtitles_are_read_however_they_were_saved(transcribe, video, name, data):
    video.with_name(name).write_bytes(data)
    assert transcribe(video) == HELLO


def test_a_track_in_the_language_of_the_sound_is_on_the_players_clock(transcribe, tmp_path):
    (tmp_path / "x.srt").write_text(srt((1, 2, "Bonjour")))
    (tmp_path / "y.srt").write_text(SRT, encoding="utf-8")
    tracks = [(tmp_path / "x.srt", {"language": "fre"}), (tmp_path / "y.srt", {"language": "eng"})]
    film = write_film(tmp_path / "a.mkv", silence(4), subtitles=tracks, start=60, delay=0.5)
    assert transcribe(film) == HELLO


def test_the_subtitles_of_other_videos_are_not_taken(transcribe, video):
    shutil.copy(video, video.with_name("a.old.mp4"))
    for name in (
        "a.old.srt",
        "a.v2.srt",
        "a.forced.srt",
        "ab.srt",
        "a_2_en.srt",
        "a.old.en.srt",
        "a.camera.srt",
    ):
        video.with_name(name).write_text(SRT, encoding="utf-8")
    assert transcribe(video) == ()
    assert transcribe(video.with_name("a.old.mp4")) == HELLO


@pytest.mark.parametrize("format", ["srt", "vtt"])
def test_cliptells_own_sidecars_are_not_speech(transcribe, video, format):
    def write(*segments):
        result = Result("a.mp4", 6, "", segments, "any")
        video.with_suffix(f".{format}").write_text(cues(result.segments, format))

    write(Segment(0, 2.2, "A dog runs.", 1), Segment(2.2, 6, "my own words", 1))
    assert transcribe(video) == ()
    write(Segment(1, 2, "A dog runs.", 1))
    assert transcribe(video, captions=["A dog runs."]) == ()
    video.with_name("a.en.srt").write_text(SRT, encoding="utf-8")
    assert transcribe(video, captions=["A dog runs."]) == HELLO


def test_speech_from_start_to_end_is_not_taken_for_a_sidecar(transcribe, video):
    video.with_suffix(".srt").write_text(srt((0, 3, "Good morning."), (3, 6, "The tide is out.")))
    assert said(transcribe(video)) == ["Good morning.", "The tide is out."]


def test_subtitles_go_on_under_a_last_still_picture(transcribe, tmp_path):
    podcast = write_film(tmp_path / "a.mp4", silence(6), scene(0, 1))
    podcast.with_suffix(".srt").write_text(SRT, encoding="utf-8")
    assert transcribe(podcast) == HELLO


def test_music_repeated_lines_and_late_cues_are_left_out(transcribe, video):
    cues = [(0, 1, "[Music]\n♪ ♪"), (1, 2, "one two"), (2, 7, "one two\nthree"), (8, 9, "late")]
    video.with_suffix(".srt").write_text(srt(*cues), encoding="utf-8")
    assert transcribe(video) == (Span(1, 2, "one two"), Span(2, 6, "three"))


LOGS = {
    "drone": "FrameCnt: {n}, DiffTime: 33ms\n[iso: 100] [shutter: 1/500.0]",
    "older drone": "HOME(8.1,47.3) 2017.08.05 14:11:5{n}\nGPS(8.1,47.3,16) BAROMETER:1.9",
    "goggles": "Signal:4 CH:1 FlightTime:{n} SBat:16.8V Delay:28ms Bitrate:25.0Mbps",
    "dashcam": "$GPRMC,12000{n}.00,A,5130.1,N,00007.4,W,22.4,84.4,140719,,,A*6A",
    "camcorder": "Sun, 14 Jul 2019 12:00:0{n}",
    "speedometer": "4{n} km/h",
    "stopped clock": "14.07.2019 12:00",
}


@pytest.mark.parametrize("device", LOGS)
def test_a_devices_log_is_not_speech(transcribe, video, device):
    cues = [(n, n + 1, LOGS[device].format(n=n)) for n in range(6)]
    video.with_suffix(".SRT").write_text(srt(*cues))
    assert transcribe(video) == ()


@pytest.mark.parametrize(
    "lines",
    [
        ["Call 555 123 4567."],
        [f"Take {n}." for n in range(6)],
        ["Set ISO 100 and shutter 1/500.", "Then look through the finder."],
        ["It was 3 to 1 in 1966.", "And 2 to 0 in 1970."],
        ["If a < b, R&D gets 5 > 3."],
    ],
)
def test_speech_with_numbers_and_signs_is_kept(transcribe, video, lines):
    video.with_suffix(".srt").write_text(srt(*((n, n + 1, t) for n, t in enumerate(lines))))
    assert said(transcribe(video)) == lines


@pytest.mark.parametrize(
    "block",
    ["", "   \n", "A stray paragraph\n", "NOTE a\nnote\n", "00:01.0 --> soon\nLost.\n", "WEBVTT\n"],
)
def test_a_stray_block_of_webvtt_loses_nothing(transcribe, video, block):
    one, two = "00:01.000 --> 00:02.000\n \nOne.\n", "id\n00:00:03.000 --> 00:00:04.000\nTwo.\n"
    video.with_suffix(".vtt").write_text("\n".join(["WEBVTT\n", block, one, block, two, block]))
    assert transcribe(video) == (Span(1, 2, "One."), Span(3, 4, "Two."))


@pytest.mark.parametrize("name", ["a.srt", "a.ass"])
def test_a_stray_line_of_other_formats_loses_nothing(transcribe, video, name):
    text = {
        "a.srt": f"{SRT}\n2\n00:00 --> soon\n\n{srt((3, 4, 'Two.'))}",
        "a.ass": f"{ASS}Dialogue: 0,soon\nstray\nDialogue: 0,0:00:03.00,0:00:04.00,,,0,0,0,,Two.",
    }
    video.with_name(name).write_text(text[name], encoding="utf-8")
    assert transcribe(video) == (*HELLO, Span(3, 4, "Two."))


@pytest.mark.parametrize(
    ("name", "markup", "words"),
    [
        ("a.vtt", "<v Ann>It&#39;s d&#xe9;j&agrave; <c.red>vu</c> &lt;3", "It's déjà vu <3"),
        ("a.vtt", "<ruby>東京<rt>とうきょう</rt></ruby>へ<00:00:01.500>行く", "東京へ行く"),
        ("a.vtt", "&lrm;Type {name} or a\\b", "Type {name} or a\\b"),
        ("a.srt", '{\\an8}<font color="red">It&#39;s</font> <span>so</span>', "It's so"),
        ("a.srt", "- (laughs)\n- Yes.", "- Yes."),
    ],
)
def test_markup_is_not_speech(transcribe, video, name, markup, words):
    video.with_name(name).write_text(srt((1, 2, markup)), encoding="utf-8")
    assert said(transcribe(video)) == [words]


@pytest.mark.parametrize("embedded", [False, True])
def test_drawings_signs_and_layers_are_not_speech(transcribe, tmp_path, embedded):
    events = [
        r"0,0:00:03.00,0:00:04.00,Default,,0,0,0,,{\pos(10,10)\p1}m 0 0 l 90 0 90 40{\p0}",
        r"0,0:00:03.00,0:00:04.00,Signs,,0,0,0,,{\pos(10,10)}BAKERY",
        r"0,0:00:03.00,0:00:04.00,Default,,0,0,0,fx,{\k20}la",
        r"0,0:00:04.00,0:00:05.00,Default,,0,0,0,,{\blur3}The gate\Nis\hopen.",
        r"0,0:00:04.00,0:00:05.00,Default,,0,0,0,,{\p2}m 0 0 l 9 0{\p0}Go!{a note}",
        r"1,0:00:04.00,0:00:05.50,Default,,0,0,0,,{\bord0}The gate\Nis\hopen.",
    ]
    script = tmp_path / ("x.ass" if embedded else "a.ass")
    script.write_text(ASS + "".join(f"Dialogue: {event}\n" for event in events), encoding="utf-8")
    film = write_film(tmp_path / "a.mkv", silence(6), subtitles=[(script, {})] * embedded)
    assert transcribe(film) == (*HELLO, Span(4, 5.5, "The gate is open."), Span(4, 5, "Go!"))


def test_a_code_page_gives_the_true_words(transcribe, video):
    line = "Завтра утром мы поедем на вокзал."
    video.with_suffix(".srt").write_text(srt((1, 2, line)), encoding="cp1251")
    assert said(transcribe(video)) == [line]


def offer(video, wanted, *others):
    for label in (wanted, *others):
        text = "Wanted." if label == wanted else "Another."
        video.with_name(f"a{label}.srt").write_text(srt((1, 2, text)))


@pytest.mark.parametrize(
    "label",
    [".eng", ".English", ".en_US", ".sdh.en", ".en.0", ".hi.en", "_en", " (English) [CC]", ""],
)
def test_a_language_is_known_however_it_is_spelt(transcribe, video, label):
    offer(video, label, ".ara", ".Arabic", ".hi", ".old")
    assert said(transcribe(video)) == ["Wanted."]


@pytest.mark.parametrize(
    ("asked", "labels"),
    [("de", [".ger", ".deu", ".Deutsch", ".de-AT"]), ("Norwegian", [".nob", ".no"])],
)
def test_the_language_that_was_asked_for_wins(video, asked, labels):
    with speech_reader(language=asked) as transcribe:
        for label in labels:
            offer(video, label, "", ".eng", ".ara")
            assert said(transcribe(video)) == ["Wanted."]
            video.with_name(f"a{label}.srt").unlink()


def test_an_unknown_language_is_refused_at_once():
    with pytest.raises(UsageError, match="'xx' is not a language"), speech_reader(language="xx"):
        pass


FULL = srt((0, 1, "One."), (2, 3, "Two."), (4, 5, "Three."))


@pytest.mark.parametrize("label", ["", ".en", ".en.forced", ".forced.en", ".en.erzwungen"])
def test_full_dialogue_wins_over_a_partial_file(transcribe, video, label):
    video.with_name(f"a{label}.srt").write_text(srt((1, 2, "BAKERY")))
    video.with_name("a.en.sdh.srt").write_text(FULL)
    assert len(transcribe(video)) == 3


@pytest.mark.parametrize(
    ("partial", "full"),
    [
        ({"disposition": Disposition.forced}, {}),
        ({"title": "Signs & Songs"}, {}),
        ({"disposition": Disposition.default, "language": "eng"}, {"language": "ger"}),
        ({}, {"disposition": Disposition.forced}),
    ],
)
def test_full_dialogue_wins_over_a_partial_track(transcribe, tmp_path, partial, full):
    (tmp_path / "x.srt").write_text(srt((1, 2, "BAKERY")))
    (tmp_path / "y.srt").write_text(FULL)
    (tmp_path / "z.srt").write_text(srt((0, 3, "We shot this"), (3, 6, "in May.")))
    tags = {"z.srt": {"title": "Commentary"}, "x.srt": partial, "y.srt": full}
    tracks = [(tmp_path / name, tags[name]) for name in tags]
    film = write_film(tmp_path / "a.mkv", silence(6), subtitles=tracks)
    assert said(transcribe(film)) == ["One.", "Two.", "Three."]


def test_a_broken_file_in_another_language_does_no_harm(transcribe, video):
    offer(video, ".en")
    video.with_name("a.fr.srt").write_text("<html>Not found</html>")
    assert said(transcribe(video)) == ["Wanted."]


def test_a_broken_file_is_named_and_an_empty_one_is_ignored(transcribe, video):
    video.with_suffix(".srt").write_text("<html>Not found</html>")
    with pytest.raises(InputError, match=r"a\.srt: cannot be read as subtitles"):
        transcribe(video)
    for empty in ("", "WEBVTT\nKind: captions\n\nNOTE nobody speaks\n", "[Script Info]\n"):
        video.with_suffix(".srt").write_text(empty)
        assert transcribe(video) == ()
