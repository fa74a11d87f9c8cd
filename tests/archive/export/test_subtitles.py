import csv

import pytest
import srt
import webvtt

from cliptell.errors import InputError, UsageError
from tests.archive.export.rows import AWKWARD_NAME, CAPTIONS, archive_of, row
from tests.clips import scene, write_video


def span(start, end, text, **values):
    return {"start": start, "end": end, "text": text, **values}


def contents(path):
    return [cue.content for cue in srt.parse(path.read_text())]


def test_subtitles_are_a_file_for_each_video(archive, tmp_path):
    with pytest.raises(UsageError, match="give --out a folder"):
        archive.export(tmp_path / "all.srt")
    archive.export(tmp_path / "dogs.srt", query="dog")
    assert contents(tmp_path / "dogs.srt") == CAPTIONS[:3:2]
    archive.export(tmp_path / "subtitles", "vtt")
    assert [cue.text for cue in webvtt.read(tmp_path / "subtitles/film.vtt")] == CAPTIONS[:3]
    other = (tmp_path / "subtitles" / AWKWARD_NAME).with_suffix(".vtt")
    assert "&lt;script&gt;" in other.read_text(encoding="utf-8")


def test_two_videos_that_had_one_path_have_a_file_each(tmp_path):
    path = tmp_path / "a.mp4"
    rows = [row(write_video(path, scene(n, 5)), (0, 0.2, f"Card {n}.")) for n in (1, 2)]
    archive_of(tmp_path, *rows).export(tmp_path / "out", "srt")
    earlier, present = sorted((tmp_path / "out").glob("*.srt"))
    assert (contents(earlier), present.name, contents(present)) == (
        ["Card 1."],
        "a.srt",
        ["Card 2."],
    )


def test_any_track_makes_subtitles(tmp_path):
    speech = [span(0.2, 0.8, "Hello."), span(0.9, 1.9, "Across the cut."), span(2, 3, "Bye.")]
    segments = (0, 1, "A dog."), (1, 2, "A cat."), (2, 3, "")
    tracks = {"events": [span(0, 1, "A dog enters.")]}
    archive = archive_of(
        tmp_path,
        row("a.mp4", *segments, speech=speech, tracks=tracks),
        row("b.mp4", (0, 1, "Mute.")),
    )
    exported = archive.export(tmp_path / "all.srt", track="speech", prefix="not for speech")
    assert (exported.segments, exported.written, exported.unit) == (2, 3, "cue")
    assert contents(tmp_path / "all.srt") == ["Hello.", "Across the cut.", "Bye."]
    archive.export(tmp_path / "cat.srt", track="speech", query="cat")
    assert contents(tmp_path / "cat.srt") == ["Across the cut."]
    archive.export(tmp_path / "events.srt", track="events")
    assert contents(tmp_path / "events.srt") == ["A dog enters."]

    with pytest.raises(InputError, match="caption --text adds it"):
        archive.export(tmp_path / "none.srt", track="screen")
    with pytest.raises(UsageError, match="unknown track"):
        archive.export(tmp_path / "none.srt", track="smell")
    with pytest.raises(UsageError, match="--track is for the formats csv, text, vtt, srt, chap"):
        archive.export(tmp_path / "none.edl", track="speech")
    assert not list(tmp_path.glob("none*"))


@pytest.fixture
def doorbell(tmp_path):
    """Two videos with events, of which the first has a date and speech; and one with neither."""
    first = {
        "recorded": [span(0, 99, "2019-07-14T12:00:00+02:00")],
        "events": [span(3.5, 5, "A woman enters.", side="left"), span(65, 70, "=A1 leaves.")],
    }
    speech = [span(4, 5, "Hello,\nanyone?"), span(6, 7, "Bye.")]
    return archive_of(
        tmp_path,
        row("v/a.mp4", (0, 99, "A door."), tracks=first, speech=speech),
        row("v/b.mp4", (0, 9, "A door."), tracks={"events": [span(1, 2, "A cat enters.")]}),
        row("v/c.mp4", (0, 9, "A wall.")),
    )


def test_a_track_is_one_table_for_all_videos(doorbell, tmp_path):
    exported = doorbell.export(tmp_path / "events.csv", track="events")
    assert (exported.written, exported.unit) == (3, "row")
    with (tmp_path / "events.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["file", "recorded", "start", "end", "text", "side"],
            ["v/a.mp4", "2019-07-14T12:00:03+02:00", "3.5", "5.0", "A woman enters.", "left"],
            ["v/a.mp4", "2019-07-14T12:01:05+02:00", "65.0", "70.0", "'=A1 leaves.", ""],
            ["v/b.mp4", "", "1.0", "2.0", "A cat enters.", ""],
        ]


@pytest.mark.parametrize(
    ("track", "text"),
    [
        ("speech", "Hello, anyone?\nBye.\n"),
        ("events", "a.mp4\n0:03 A woman enters.\n1:05 =A1 leaves.\n\nb.mp4\n0:01 A cat enters.\n"),
        (None, "a.mp4\n0:00 A door.\n\nb.mp4\n0:00 A door.\n\nc.mp4\n0:00 A wall.\n"),
    ],
)
def test_a_track_or_the_captions_are_plain_text(doorbell, tmp_path, track, text):
    doorbell.export(tmp_path / "a.txt", track=track)
    assert (tmp_path / "a.txt").read_text() == text


def test_the_command_counts_what_it_wrote(doorbell, cliptell):
    outcome = cliptell("export", "r.jsonl", "--track", "speech", "--out", "a.srt")
    assert outcome == (0, "", "No speech in 2 of the 3 videos.\nExported 2 cues to a.srt.\n")


def test_chapters_are_titled_by_the_slides(tmp_path):
    screen = [
        span(4, 30, "Welcome\nAnn", title="Welcome"),
        span(30, 34, "Skipped", title="Skipped"),
        span(34, 60, "Budget\nOne", title="Budget"),
        span(60, 70, "a lower third"),
        span(70, 3725, "Budget\nOne\nTwo", title="Budget"),
        span(3725.5, 3790, "a < b", title="a < b"),
    ]
    archive = archive_of(tmp_path, row("talk.mp4", (0, 3800, "A talk."), tracks={"screen": screen}))
    assert archive.export(tmp_path / "out", "chapters").written == 4
    lines = (tmp_path / "out/talk.chapters.txt").read_text(encoding="utf-8").splitlines()
    assert lines == ["0:00 Welcome", "0:34 Budget", "1:02:05 a \u2039 b"]
    assert [
        (cue.start, cue.end, cue.text) for cue in webvtt.read(tmp_path / "out/talk.chapters.vtt")
    ] == [
        ("00:00:00.000", "00:00:30.000", "Welcome"),
        ("00:00:30.000", "00:00:34.000", "Skipped"),
        ("00:00:34.000", "01:02:05.500", "Budget"),
        ("01:02:05.500", "01:03:20.000", "a &lt; b"),
    ]


def test_quick_shots_are_joined_into_chapters_that_youtube_takes(tmp_path):
    shots = [(start, start + 4, f"Shot {start}.") for start in range(0, 40, 4)]
    exported = archive_of(tmp_path, row("a.mp4", *shots)).export(tmp_path / "a.txt", "chapters")
    assert (exported.written, exported.unit) == (3, "chapter")
    assert (tmp_path / "a.txt").read_text() == "0:00 Shot 0.\n0:12 Shot 12.\n0:24 Shot 24.\n"


def test_a_video_too_short_for_youtube_keeps_every_chapter(tmp_path, caplog):
    archive = archive_of(tmp_path, row("a.mp4", (0, 2, "One."), (2, 4, "One."), (4, 6, "Two.")))
    archive.export(tmp_path / "a.txt", "chapters")
    assert (tmp_path / "a.txt").read_text() == "0:00 One.\n0:04 Two.\n"
    assert "YouTube needs 3 chapters of 10 s" in caplog.text
