import logging
import struct
from fractions import Fraction
from urllib.parse import urlsplit
from urllib.request import url2pathname
from xml.etree import ElementTree

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cliptell.archive.export.timecode import Clock, exact_rate
from tests.archive.export.rows import AWKWARD, AWKWARD_NAME, CAPTIONS, CUTS, archive_of, row
from tests.clips import scene, solid, write_video
from tests.sounds import tone, write_film

otio = pytest.importorskip("opentimelineio")

FORMATS = ["otio", "edl", "fcpxml"]
NTSC = Fraction(30000, 1001)
FIRST = 107_892 + 59 * 30
"""01:00:59;00 as a frame number."""


def read(archive, out, rate=NTSC, **options):
    archive.export(out, **options)
    settings = {"rate": float(rate)} if out.suffix == ".edl" else {}
    read = otio.adapters.read_from_file(str(out), **settings)
    return read if isinstance(read, otio.schema.Timeline) else read[0]


def target(clip):
    return url2pathname(urlsplit(clip.media_reference.target_url).path)


@pytest.mark.parametrize("format", FORMATS)
def test_a_sequence_names_its_clips_and_points_at_the_originals(archive, tmp_path, format):
    clips = list(read(archive, tmp_path / f"cut.{format}").video_tracks()[0].find_clips())
    files = ["film.mov"] * 3 + [AWKWARD_NAME]
    assert [clip.name for clip in clips] == (files if format == "edl" else CAPTIONS)
    assert list(map(target, clips)) == [str(tmp_path / "media" / file) for file in files]


@pytest.mark.parametrize("format", ["otio", "edl"])
def test_cuts_are_in_the_timecode_of_the_source_and_have_their_sound(archive, tmp_path, format):
    timeline = read(archive, tmp_path / f"cut.{format}")
    for track in (timeline.video_tracks()[0], timeline.audio_tracks()[0]):
        ranges = [clip.source_range for clip in track.find_clips()][:3]
        assert [each.start_time.value - FIRST for each in ranges] == list(CUTS[:3])
        assert [each.end_time_exclusive().value - FIRST for each in ranges] == list(CUTS[1:])
        assert [each.duration.rate for each in ranges] == pytest.approx([float(NTSC)] * 3)
    assert len(timeline.audio_tracks()[0].find_clips()) == 3


def test_an_edl_spells_drop_frame_timecode(archive, tmp_path):
    archive.export(tmp_path / "cut.edl")
    lines = (tmp_path / "cut.edl").read_text(encoding="utf-8").splitlines()
    assert lines[1] == "FCM: DROP FRAME"
    assert lines[2].split()[4:] == ["01:00:59;00", "01:01:00;09", "00:00:00;00", "00:00:01;07"]


def test_fcpxml_has_exact_times_on_the_frames_of_the_sequence(archive, tmp_path):
    archive.export(tmp_path / "cut.fcpxml")
    root = ElementTree.parse(tmp_path / "cut.fcpxml")

    def frames(tag, name):
        return [Fraction(element.get(name)[:-1]) * NTSC for element in root.iter(tag)]

    assert [each.get("frameDuration") for each in root.iter("format")] == ["1001/30000s", "1/25s"]
    assert frames("asset", "start") == [FIRST, 0]
    assert frames("asset-clip", "start") == [FIRST + frame for frame in CUTS[:3]] + [0]
    assert frames("asset-clip", "offset") == list(CUTS)
    assert frames("asset-clip", "duration") == [37, 84, 59, 59]


def test_a_selection_keeps_its_order_and_a_missing_file_its_place(archive, tmp_path):
    hits = archive.search()
    (tmp_path / "media" / AWKWARD_NAME).unlink()
    exported = archive.export(tmp_path / "cut.otio", hits=[hits[2], hits[3], hits[0]])
    assert [failure.cause for failure in exported.failures] == ["no such file"]
    assert (exported.segments, exported.left_out) == (3, 0)
    track = otio.adapters.read_from_file(str(tmp_path / "cut.otio")).tracks[0]
    assert [clip.name for clip in track] == [CAPTIONS[2], AWKWARD, CAPTIONS[0]]


def test_frames_count_from_the_first_picture_when_the_sound_starts_earlier(tmp_path):
    path = write_film(tmp_path / "a.mkv", tone(3), scene(0, 10), start=5, delay=-1)
    (clip,) = read(
        archive_of(tmp_path, row(path, (1.464, 2.064, "Late."))), tmp_path / "a.otio"
    ).tracks[0]
    assert (clip.source_range.start_time.to_seconds(), clip.duration().to_seconds()) == (0.4, 0.6)


def one_video(path, start=0, end=1, **fields):
    return archive_of(path.parent, row(path, (start, end, "A caption."), **fields))


def fcpxml(archive, out, **options):
    """The rate of the sequence, and the seconds at which the first asset starts."""
    read(archive, out, **options)
    root = ElementTree.parse(out)
    format = root.find(f".//format[@id='{root.find('.//sequence').get('format')}']")
    start = Fraction(root.find(".//asset").get("start")[:-1])
    return 1 / Fraction(format.get("frameDuration")[:-1]), start


def first_event(edl):
    return next(line for line in edl.read_text().splitlines() if line.startswith("001")).split()


def with_timecode(path, rate, timecode):
    return write_film(path, None, solid("red", round(2 * rate)), rate=rate, timecode=timecode)


def edit_timecode_track(path, *, flags=0, rate=None, kind=b"tmcd", sample=None):
    """Rewrite the track as other makers write it."""
    with av.open(path) as file:
        place = file.streams.data[0].index_entries[0].pos
    data = bytearray(path.read_bytes())
    entry = data.index(b"tmcd", data.rindex(b"stsd"))
    data[entry : entry + 4] = kind
    struct.pack_into(">I", data, entry + 16, flags)
    if rate:
        struct.pack_into(">IIB", data, entry + 20, rate, 1, rate)
    if sample:  # It goes at the end, since a Sony sample is longer.
        struct.pack_into(
            ">I", data, data.index(place.to_bytes(4), data.rindex(b"stco")), len(data) + 8
        )
        struct.pack_into(">I", data, data.rindex(b"stsz") + 8, len(sample))
        data += (8 + len(sample)).to_bytes(4) + b"mdat" + sample
    path.write_bytes(data)


def test_the_sequence_has_the_commonest_rate_though_one_clip_is_faster(tmp_path):
    rows = []
    for name, rate, width, seconds in [("a", 120, 96, 3), ("b", 25, 64, 2), ("c", 25, 32, 2)]:
        path = write_film(tmp_path / f"{name}.mp4", None, scene(0, 2, size=(width, 32)), rate=rate)
        rows.append(row(path, (0, seconds, name)))
    timeline = read(archive_of(tmp_path, *rows), tmp_path / "cut.otio")
    assert timeline.global_start_time.rate == 25
    assert timeline.duration().rate == 25  # Kdenlive goes by this.
    assert timeline.duration().to_seconds() == 7


@pytest.mark.parametrize(
    ("steps", "rate"),
    [
        ([1 / 30] * 15 + [1 / 24] * 105, 25),
        ([1 / 30] * 9 + [1 / 28.5] + [1 / 30] * 50, NTSC),
        ([6 / 179] * 60, NTSC),
        ([1 / 120] * 240, 60),
        ([1 / 100] * 200, 50),
        ([1 / 15] * 30, 30),
        ([1 / 12.5] * 25, 25),
    ],
)
def test_a_sequence_has_a_standard_rate_near_its_footage(tmp_path, steps, rate):
    times = [sum(steps[:n]) for n in range(len(steps))]
    path = write_video(tmp_path / "a.mov", solid("red", len(times), size=(16, 16)), times=times)
    archive = one_video(path, 0.8, 1.6, frame_rate=round(len(steps) / sum(steps), 3))
    assert fcpxml(archive, tmp_path / "a.fcpxml")[0] == rate
    for format in ("otio", "edl"):
        (clip,) = read(archive, tmp_path / f"a.{format}", rate).tracks[0]
        assert clip.duration().rate == pytest.approx(float(rate))
        assert clip.source_range.start_time.to_seconds() == pytest.approx(0.8, abs=0.04)
        assert clip.duration().to_seconds() == pytest.approx(0.8, abs=0.04)


def test_a_timecode_track_counts_at_its_own_rate(tmp_path):
    path = with_timecode(tmp_path / "a.mov", 50, "05:00:00:20")  # frame 900,020
    edit_timecode_track(path, rate=25)
    archive = one_video(path)
    assert fcpxml(archive, tmp_path / "a.fcpxml") == (50, Fraction("36000.8"))
    read(archive, tmp_path / "a.edl", 50)
    assert first_event(tmp_path / "a.edl")[4] == "10:00:00:40"


def test_drop_frame_at_30_is_a_sequence_at_29_97(tmp_path):
    archive = one_video(with_timecode(tmp_path / "a.mov", 30, "16:37:10;02"))
    # The start is what Final Cut itself writes for such a file.
    assert fcpxml(archive, tmp_path / "a.fcpxml") == (NTSC, Fraction(298851, 5))
    (clip,) = read(archive, tmp_path / "a.edl").tracks[0]
    assert clip.source_range.start_time.to_timecode() == "16:37:10;02"


def test_drop_frame_at_24_still_has_its_start(tmp_path):
    edit_timecode_track(path := with_timecode(tmp_path / "a.mov", 24, "19:30:00:00"), flags=1)
    assert fcpxml(one_video(path), tmp_path / "a.fcpxml") == (24, 19.5 * 3600)
    read(one_video(path), tmp_path / "a.edl", 24)
    assert first_event(tmp_path / "a.edl")[4] == "19:30:00:00"


def test_sony_timecode_is_as_the_chosen_editor_reads_it(tmp_path, caplog):
    path = with_timecode(tmp_path / "a.mov", NTSC, "00:00:00:00")
    edit_timecode_track(path, kind=b"rtmd", sample=bytes(13) + bytes([14, 9, 42, 0, 5]))
    archive, label = one_video(path), (14, 9, 42, 5)
    with caplog.at_level(logging.WARNING):
        assert fcpxml(archive, tmp_path / "a.fcpxml")[1] == 0
    assert "--editor resolve" in caplog.text
    for editor, drop in [("resolve", True), ("premiere", False)]:
        _, start = fcpxml(archive, tmp_path / f"{editor}.fcpxml", editor=editor)
        assert start == Clock(NTSC, drop).frame(*label) / NTSC


def test_an_edl_crosses_midnight(tmp_path):
    path = with_timecode(tmp_path / "a.mov", 25, "23:59:59:00")
    archive = archive_of(tmp_path, row(path, (0, 1.6, "Before."), (1.6, 2, "After.")))
    before, after = read(archive, tmp_path / "a.edl", 25).tracks[0]
    assert (before.source_range.start_time.to_timecode(), before.duration().value) == (
        "23:59:59:00",
        40,
    )
    assert (after.source_range.start_time.to_timecode(), after.duration().value) == (
        "00:00:00:15",
        10,
    )


def test_an_edl_names_each_file_by_reel_and_clip_name(tmp_path):
    names = ["My holiday 001.mov", "2/My holiday 001.mov", "bars.mov"]
    rows = [
        row(write_video(tmp_path / name, scene(n, 25)), (0, 1, "LOC: x"))
        for n, name in enumerate(names)
    ]
    archive = archive_of(tmp_path, *rows)
    clips = read(archive, tmp_path / "a.edl", 25).tracks[0]
    reels = [clip.metadata["cmx_3600"]["reel"] for clip in clips]
    assert reels == ["My_holiday_001", "My_holiday_001_2", "bars_2"]
    assert list(clips[0].metadata["cmx_3600"]["comments"]) == ["COMMENT: LOC: x"]
    read(archive, tmp_path / "b.edl", 25, editor="premiere")
    assert first_event(tmp_path / "b.edl")[1] == "AX"
    for edl in tmp_path.glob("*.edl"):
        assert "* FROM CLIP NAME: My holiday 001.mov\n" in edl.read_text()
        assert "FROM CLIP:" not in edl.read_text()


@pytest.mark.parametrize("format", ["otio", "fcpxml"])
def test_for_resolve_a_clip_has_its_files_name_and_its_caption_as_a_marker(
    archive, tmp_path, format
):
    clips = read(archive, tmp_path / f"a.{format}", editor="resolve").video_tracks()[0].find_clips()
    assert [clip.name for clip in clips] == ["film.mov"] * 3 + [AWKWARD_NAME]
    assert [clip.markers[0].name for clip in clips] == CAPTIONS


def test_for_kdenlive_timecode_is_read_at_the_rate_of_the_sequence(tmp_path):
    main = row(write_video(tmp_path / "a.mov"), (0, 2, "Main."))
    other = row(with_timecode(tmp_path / "b.mov", NTSC, "10:00:00:00"), (0, 1, "Other."))
    track = read(archive_of(tmp_path, main, other), tmp_path / "a.otio", editor="kdenlive").tracks[
        0
    ]
    assert track[1].source_range.start_time.to_timecode() == "10:00:00:00"


@given(
    st.sampled_from([Clock(Fraction(25)), Clock(NTSC), Clock(NTSC, True), Clock(2 * NTSC, True)]),
    st.integers(0, 2_000_000) | st.sampled_from([1799, 1800, 3600, 17_981, 17_982, 35_964]),
)
def test_timecode_agrees_with_opentime(clock, frame):
    rate = float(clock.rate)
    label = otio.opentime.to_timecode(otio.opentime.RationalTime(frame, rate), rate, clock.drop)
    assert clock.label(frame) == label
    assert clock.frame(*map(int, label.replace(";", ":").split(":"))) == frame


def test_rounded_rates_are_made_exact():
    rates = [exact_rate(rate) for rate in (29.97, 23.976, 30.001, 12.5, None)]
    assert rates == [NTSC, Fraction(24000, 1001), 30, Fraction(25, 2), 25]
