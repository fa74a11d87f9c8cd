from dataclasses import dataclass, field
from itertools import count

import numpy as np
import pytest

from cliptell.describers.protocols import Description
from cliptell.results import Word
from cliptell.timeline import DescriptionError, Timeline
from cliptell.video.clip import Clip, Sampling
from cliptell.video.shots import Shot, read_shots
from tests.clips import scene, write_video


@dataclass
class Script:
    """Says `lines` in turn, then the last one for ever. An embedding is its frame's time."""

    lines: list
    clips: list = field(default_factory=list)

    def describe(self, clips, *, explain=False, candidates=0):
        return [self._next(clip, explain) for clip in clips]

    def _next(self, clip, explain):
        line = self.lines[min(len(self.clips), len(self.lines) - 1)]
        self.clips.append(clip)
        if isinstance(line, Description):
            return line
        words = (Word("A", (1.0,), None),) if explain else ()
        return Description(line, 0.5, np.array(clip.times, np.float32)[:, None], words)


def shot(start, end, **facts):
    return Shot(Clip(start, end, (start,), np.zeros((1, 2, 2, 3), np.uint8), 99), **facts)


def caption_shots(shots, describer, **options):
    return Timeline(describer, **options).segments(shots)


def cues(shots, describer):
    return [(s.start, s.end, s.text) for s in caption_shots(shots, describer)]


def test_only_the_same_words_about_the_same_scene_are_merged():
    shots = [shot(0, 1), shot(1, 2, continues=True), shot(2, 3, continues=True), shot(3, 4)]
    script = Script(["A dog is running.", "The dog is running.", "A dog sits.", "A dog sits."])
    assert cues(shots, script) == [
        (0, 2, "A dog is running."),
        (2, 3, "A dog sits."),
        (3, 4, "A dog sits."),
    ]


def test_blank_shots_are_named_without_the_model():
    shots = [
        shot(0, 1, blank="black"),
        shot(1, 2, blank="black", continues=True, repeats=True),
        shot(2, 3, blank="blue"),
    ]
    script = Script(["A man is talking."])
    assert cues(shots, script) == [(0, 2, "A black screen."), (2, 3, "A blank blue screen.")]
    assert script.clips == []


def test_a_merged_cue_weighs_confidence_by_time():
    script = Script([Description("A dog.", 0.2), Description("A dog.", 0.6)])
    (segment,) = caption_shots([shot(0, 3), shot(3, 4, continues=True)], script)
    assert segment.confidence == pytest.approx(0.3)


def test_a_cue_has_the_candidates_of_its_first_shot():
    class Undecided:
        def describe(self, clips, *, explain, candidates):
            options = [("A dog.", f"{clip.start} dogs.", "A cat.") for clip in clips]
            return [Description("A dog.", candidates=each[:candidates]) for each in options]

    (segment,) = caption_shots([shot(0, 3), shot(3, 4, continues=True)], Undecided(), candidates=2)
    assert segment.candidates == ("A dog.", "0 dogs.")


def test_an_endless_cue_keeps_a_bounded_even_sample_of_its_frames():
    shots = (shot(n, n + 1, continues=n > 0) for n in range(3000))
    (segment,) = caption_shots(shots, Script(["A dog."]), explain=True)
    assert segment.frame_times == tuple(range(0, 3000, 8))
    assert tuple(segment.embeddings[:, 0]) == segment.frame_times
    assert segment.words[0].frames == (1.0,) + (0.0,) * 374


def test_cues_come_before_the_video_ends():
    script = Script(["A dog."])
    first = next(caption_shots((shot(n, n + 1) for n in count()), script))
    assert first.end == 1
    assert len(script.clips) <= 4


def test_a_failed_description_leaves_no_silent_hole():
    script = Script(["A dog.", Description("", error="the server is down")])
    with pytest.raises(DescriptionError, match=r"at 5\.0 s: the server is down"):
        cues([shot(0, 5), shot(5, 9)], script)


@pytest.mark.parametrize("quiet", [300, 287, 44])
def test_an_event_after_still_minutes_has_its_own_cue(tmp_path, quiet):
    (room,) = scene(1, 1)
    event = [room.copy() for _ in range(8)]
    for step, frame in enumerate(event):  # something small crosses the room
        frame[40:50, 10 * step : 10 * step + 6] = 255
    path = write_video(tmp_path / "a.mp4", [room] * 4 * quiet + event + [room] * 120, rate=4)
    script = Script(["A room."])
    timeline = cues(read_shots(path, Sampling(4, 32)), script)
    assert [cue[:2] for cue in timeline] == [
        (0, quiet),
        (quiet, quiet + 2),
        (quiet + 2, quiet + 32),
    ]
    assert [len(clip.times) for clip in script.clips] == [1, 2, 1]
