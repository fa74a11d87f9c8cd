import json
from fractions import Fraction
from urllib.parse import urlsplit
from urllib.request import url2pathname
from xml.etree import ElementTree

import opentimelineio as otio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cliptell import Archive
from cliptell.archive.export.timecode import Clock, standard_rate
from tests.archive.export.rows import AWKWARD, AWKWARD_NAME, CAPTIONS, CUTS, OTHER_ROW
from tests.clips import scene
from tests.sounds import tone, write_film

NTSC = Fraction(30000, 1001)
FIRST = 107_892 + 59 * 30
"""01:00:59;00 as a frame number."""


def read(archive, out, **options):
    archive.export(out, **options)
    settings = {"rate": float(NTSC)} if out.suffix == ".edl" else {}
    read = otio.adapters.read_from_file(str(out), **settings)
    return read if isinstance(read, otio.schema.Timeline) else read[0]


def target(clip):
    return url2pathname(urlsplit(clip.media_reference.target_url).path)


@pytest.mark.parametrize("format", ["otio", "edl", "fcpxml"])
def test_a_sequence_names_its_clips_and_points_at_the_originals(archive, tmp_path, format):
    clips = list(read(archive, tmp_path / f"cut.{format}").video_tracks()[0].find_clips())
    assert [clip.name for clip in clips] == CAPTIONS
    files = ["film.mov"] * 3 + [AWKWARD_NAME]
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
    track = otio.adapters.read_from_file(str(tmp_path / "cut.otio")).tracks[0]
    assert [clip.name for clip in track] == [CAPTIONS[2], AWKWARD, CAPTIONS[0]]


def test_frames_count_from_the_first_picture_when_the_sound_starts_earlier(tmp_path):
    path = write_film(tmp_path / "a.mkv", tone(3), scene(0, 10), start=5, delay=-1)
    segments = [{"start": 1.464, "end": 2.064, "text": "Late.", "confidence": 1}]
    row = OTHER_ROW | {"file": str(path), "segments": segments}
    (tmp_path / "a.jsonl").write_text(json.dumps(row) + "\n")
    with Archive(tmp_path / "a.jsonl") as archive:
        (clip,) = read(archive, tmp_path / "cut.otio").tracks[0]
    assert (clip.source_range.start_time.value, clip.duration().value) == (2, 3)


def test_the_sequence_has_the_commonest_rate_whatever_the_sizes(tmp_path):
    rows = []
    for name, rate, width, seconds in [("a", 30, 96, 3), ("b", 25, 64, 2), ("c", 25, 32, 2)]:
        path = write_film(tmp_path / f"{name}.mp4", None, scene(0, 2, size=(width, 32)), rate=rate)
        segments = [{"start": 0, "end": seconds, "text": name, "confidence": 1}]
        rows.append(json.dumps(OTHER_ROW | {"file": str(path), "segments": segments}) + "\n")
    (tmp_path / "a.jsonl").write_text("".join(rows))
    with Archive(tmp_path / "a.jsonl") as archive:
        assert read(archive, tmp_path / "cut.otio").global_start_time.rate == 25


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
    rates = [standard_rate(rate) for rate in (29.97, 23.976, 30.001, 12.5, None)]
    assert rates == [NTSC, Fraction(24000, 1001), 30, Fraction(25, 2), 25]
