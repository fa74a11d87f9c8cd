import pytest

from cliptell.results import Result, Segment, Span, segments_of

SEGMENTS = tuple(Segment(float(n), n + 1.0, "A cat.", 0.5) for n in range(4))


def test_tracks_and_their_own_values_survive_a_row():
    tracks = {"speech": [Span(0, 1, "Hi", {"speaker": "Ann"})], "camera": [Span(0, 4, "static")]}
    result = Result("a.mp4", 4.0, "A cat.", SEGMENTS, "d2").with_tracks(tracks)
    row = result.to_row()
    assert row["speech"] == [{"start": 0, "end": 1, "text": "Hi", "speaker": "Ann"}]
    assert row["tracks"] == {"camera": [{"start": 0, "end": 4, "text": "static"}]}
    assert Result.from_row(row) == result


@pytest.mark.parametrize(
    ("track", "start", "end", "places"),
    [
        ("speech", 0.9, 1.9, [1]),
        ("speech", 0.2, 3.0, [1]),
        ("speech", 9, 10, [3]),
        ("screen", 0.9, 1.9, [1]),
        ("screen", 0.2, 3.0, [0, 1, 2]),
        ("recorded", 0, 4, [0, 1, 2, 3]),
    ],
)
def test_which_segments_a_span_belongs_to(track, start, end, places):
    assert list(segments_of(track, Span(start, end, ""), SEGMENTS)) == places
    assert not segments_of(track, Span(start, end, ""), ())
