import pytest

from cliptell.describers.options import ModelOptions
from cliptell.describers.vlm.question import frames_of, sampling_for, tidied
from cliptell.video.clip import Sampling
from tests.describers.vlm.clips import make_clip

OWN = Sampling(frames=64, size=512, keep_aspect=True, rate=1.0)


@pytest.mark.parametrize(
    ("options", "frames", "rate"),
    [({}, 64, 1), ({"profile": "fast"}, 4, 1), ({"profile": "fast", "frames": 12}, 12, None)],
)
def test_options_override_the_models_own_sampling(options, frames, rate):
    sampling = sampling_for(ModelOptions(**options), OWN)
    assert (sampling.frames, sampling.rate, sampling.size) == (frames, rate, 512)


def test_repeated_frames_go_and_times_count_from_the_clip():
    clip = make_clip((10, 10, 12, 12), start=10, end=14)
    assert [seconds for seconds, _ in frames_of(clip, OWN)] == [0, 2]


@pytest.mark.parametrize(("end", "count"), [(3.2, 3), (3.8, 4)])
def test_a_rate_rounds_to_the_nearest_count(end, count):
    assert len(frames_of(make_clip((0.4, 1.2, 2.0, 2.8), end=end), OWN)) == count


@pytest.mark.parametrize(
    ("answer", "cut_short", "text"),
    [
        (" A dog.\n\nIt\x1b runs ", False, "A dog. It runs"),
        ('It says "go." It is 2.5 m and', True, 'It says "go."'),
        ("No sentence ends here", True, "No sentence ends here"),
        ("<think>Hm.</think> A dog.", False, "A dog."),
        ("<think>Hm. Still", True, ""),
    ],
)
def test_answers_are_tidied(answer, cut_short, text):
    assert tidied(answer, cut_short=cut_short) == text
