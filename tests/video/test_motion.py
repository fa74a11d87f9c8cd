import numpy as np
import pytest
from PIL import Image, ImageOps

from cliptell.video.clip import Sampling
from cliptell.video.reader import clip_from_frames, read_clip
from cliptell.video.shots import read_shots
from tests.clips import filmed, staged, with_figure, write_video

SAMPLING = Sampling(frames=1, size=32, motion=True)
MOVES = {
    "pan left": (-0.3, 0, 0),
    "pan right": (0.3, 0, 0),
    "tilt up": (0, -0.3, 0),
    "tilt down": (0, 0.3, 0),
    "zoom in": (0, 0, 0.3),
    "zoom out": (0, 0, -0.25),
}
OUT_LEFT, MIDDLE, OUT_RIGHT = ((x, 0.3, x + 0.12, 0.9) for x in (-0.13, 0.45, 1.01))


def motion_of(frames, rate=8, span=None):
    return clip_from_frames(frames, SAMPLING, span, rate).motion


def moving(move, count):
    return filmed(np.linspace(0, move, count) + np.array([0, 0, 1]))


def camera(motion):
    return [movement.kind for movement in motion.camera]


def movements(motion):
    return [(each.kind, each.side) for subject in motion.subjects for each in subject.movements]


@pytest.mark.parametrize("rate", [4, 30])
@pytest.mark.parametrize("kind", MOVES)
def test_the_camera_is_named_as_it_moves(kind, rate):
    motion = motion_of(moving(MOVES[kind], 2 * rate), rate)
    assert [(each.start, each.end, each.kind) for each in motion.camera] == [(0, 2, kind)]
    assert (motion.fixed, motion.still, motion.subjects) == (False, False, ())


def test_flying_over_ground_is_a_zoom_though_the_picture_flows_down():
    assert camera(motion_of(moving((0, -0.25, 0.15), 16))) == ["zoom in"]
    assert camera(motion_of(moving((0, -0.3, 0.02), 16))) == ["tilt up"]


def test_movements_follow_one_another():
    pan = moving(MOVES["pan right"], 24)
    motion = motion_of(pan[:1] * 24 + pan + pan[::-1])
    assert camera(motion) == ["static", "pan right", "pan left"]
    assert [each.end for each in motion.camera] == pytest.approx([3, 6, 9], abs=0.8)


def test_tremor_is_shaky_and_a_slight_one_is_static():
    tremor = np.random.default_rng(0).normal(size=(32, 3)) * (1, 1, 0)
    assert camera(motion_of(filmed(0.012 * tremor + (0, 0, 1)))) == ["shaky"]
    assert camera(motion_of(filmed(0.001 * tremor + (0, 0, 1)))) == ["static"]


def test_a_pan_is_seen_past_bars_and_the_subject_that_it_follows():
    followed = [with_figure(frame, (0.3, 0.2, 0.7, 0.9)) for frame in moving(MOVES["pan left"], 16)]
    frames = [ImageOps.expand(Image.fromarray(frame), (0, 20)) for frame in followed]
    assert camera(motion_of(frames)) == ["pan left"]


def test_something_that_passes_close_is_no_pan():
    passing = staged((0, -0.9, 0, 0, 1), (1, -0.9, 0, 0, 1), (3, 1, 0, 1.9, 1), (4, 1, 0, 1.9, 1))
    assert camera(motion_of(passing)) == ["static"]


def test_nothing_is_said_of_the_camera_between_unrelated_pictures():
    motion = motion_of([filmed([(0, 0, 1)], seed=seed)[0] for seed in range(6)], rate=1)
    assert (motion.camera, motion.subjects, motion.still) == ((), (), False)


def test_a_frozen_picture_is_still_even_when_badly_compressed(tmp_path):
    path = write_video(tmp_path / "a.mp4", filmed([(0, 0, 1)]) * 60, options={"crf": "34"})
    motion = read_clip(path, SAMPLING).motion
    assert (motion.still, motion.amount, camera(motion)) == (True, 0, ["static"])


def test_a_photo_and_more_than_a_minute_are_not_measured():
    assert motion_of(filmed([(0, 0, 1)])) is None
    assert motion_of(filmed([(0, 0, 1)]) * 61, rate=1) is None


def test_a_span_has_its_own_motion():
    pan = moving(MOVES["pan right"], 16)
    assert motion_of(pan + pan[-1:] * 16, span=(2, 4)).still
    assert camera(motion_of(pan + pan[-1:] * 16, span=(0.3, 2))) == ["pan right"]


def test_directions_are_as_a_player_shows_them(tmp_path):
    stored = [np.rot90(frame, -1) for frame in moving(MOVES["pan right"], 16)]
    path = write_video(
        tmp_path / "a.mp4", stored, rate=8, prepare=lambda s: s.set_display_rotation(90)
    )
    assert camera(read_clip(path, SAMPLING).motion) == ["pan right"]


@pytest.mark.parametrize("bars", [0, 15, 60])
def test_a_box_is_where_the_clips_frames_show_the_subject(bars):
    plain = staged((0, 0.1, 0.3, 0.22, 0.9), (3, 0.7, 0.3, 0.82, 0.9))
    frames = [ImageOps.expand(Image.fromarray(frame), (bars, 0), "white") for frame in plain]
    clip = clip_from_frames(frames, Sampling(frames=1, size=200, motion=True), frame_rate=8)
    box = clip.motion.subject.box_at(clip.times[0])
    rows, columns = np.nonzero(clip.frames[0].max(axis=2) < 58)
    dark = np.array([columns.min(), rows.min(), columns.max(), rows.max()]) / 200
    assert (box.left, box.top, box.right, box.bottom) == pytest.approx(dark, abs=0.03)


def test_the_cameras_own_movement_is_taken_out_of_a_subjects():
    pan = moving(MOVES["pan right"], 24)
    lefts = np.linspace(0.3, 0.7, 24)
    frames = [with_figure(f, (x, 0.4, x + 0.06, 0.7)) for f, x in zip(pan, lefts, strict=True)]
    subject = motion_of(frames).subject
    assert subject.box_at(1.5).left == pytest.approx(0.51, abs=0.03)
    assert subject.travel > 1.2 * 0.4 / 0.06  # it went further than it did across the picture


LYING, SITTING, ALOFT = (0.3, 0.75, 0.65, 0.9), (0.45, 0.5, 0.59, 0.9), (0.45, 0.04, 0.57, 0.64)
FAR, NEAR = (0.45, 0.2, 0.5, 0.4), (0.4, 0.2, 0.57, 0.9)
DOOR, HAND_OUT, HAND_IN = (0.2, 0.3, 0.2, 0.9), (-0.5, 0.4, 0, 0.55), (-0.1, 0.4, 0.4, 0.55)
SCENES = {
    # The figure is there for most of the time, so the median is not the empty scene.
    "enters": ([(0, OUT_LEFT), (1, OUT_LEFT), (2, MIDDLE), (9, MIDDLE)], "enters/left"),
    "leaves": ([(0, MIDDLE), (7, MIDDLE), (8, OUT_RIGHT), (9, OUT_RIGHT)], "leaves/right"),
    "passes": (
        [(0, OUT_RIGHT), (1, OUT_RIGHT), (4, OUT_LEFT), (5, OUT_LEFT)],
        "enters/right leaves/left",
    ),
    "door": (
        [(0, DOOR), (1, DOOR), (1.5, (0.2, 0.3, 0.32, 0.9)), (3, MIDDLE), (5, MIDDLE)],
        "enters",
    ),
    "hand": ([(0, HAND_OUT), (1, HAND_OUT), (2, HAND_IN), (3, HAND_OUT), (4, HAND_OUT)], ""),
    "approaches": ([(0, FAR), (4, NEAR)], "approaches"),
    "recedes": ([(0, NEAR), (4, FAR)], "recedes"),
    "falls": ([(0, MIDDLE), (1, MIDDLE), (1.7, LYING), (4, LYING)], "falls"),
    "lies down": ([(0, MIDDLE), (1, MIDDLE), (4, LYING), (6, LYING)], "lowers"),
    "sits down": ([(0, MIDDLE), (1, MIDDLE), (2.2, SITTING), (4, SITTING)], "lowers"),
    "gets up": ([(0, LYING), (1, LYING), (3, MIDDLE), (4, MIDDLE)], "rises"),
    "bends": ([(0, MIDDLE), (1, MIDDLE), (1.6, SITTING), (2.2, MIDDLE), (4, MIDDLE)], ""),
    "jumps": ([(0, MIDDLE), (1, MIDDLE), (1.375, ALOFT), (1.75, MIDDLE), (3, MIDDLE)], "jumps"),
    "squats": ([(n, (MIDDLE, SITTING)[n % 2]) for n in range(6)], "repeats"),
}


@pytest.mark.parametrize("scene", SCENES)
def test_kinds_of_movement(scene):
    poses, expected = SCENES[scene]
    found = movements(motion_of(staged(*((time, *box) for time, box in poses))))
    told = [f"{kind}/{side}" if side else kind for kind, side in found if kind != "crosses"]
    assert " ".join(told) == expected


def test_a_passer_by_crosses_and_does_not_rest():
    motion = motion_of(staged((0, 0.8, 0.3, 0.92, 0.9), (3, 0.1, 0.3, 0.22, 0.9)))
    assert movements(motion) == [("crosses", "left")]
    assert motion.subject.upright
    assert motion.subject.rest < 0.5 < 4 < motion.subject.travel


def test_a_shadow_is_no_subject():
    (empty,) = filmed([(0, 0, 1)])
    across = np.linspace(0, 1, empty.shape[1])[None, :, None]
    dimmed = (1 - 0.25 * np.exp(-(((across - x) / 0.1) ** 2)) for x in np.linspace(-0.3, 1.3, 32))
    assert movements(motion_of([(empty * light).astype(np.uint8) for light in dimmed])) == []


def test_each_movement_belongs_to_one_shot(tmp_path):
    poses = [
        (0, OUT_LEFT),
        (10, OUT_LEFT),
        (12, MIDDLE),
        (30, MIDDLE),
        (32, OUT_RIGHT),
        (40, OUT_RIGHT),
    ]
    frames = staged(*((time, *box) for time, box in poses), rate=4)
    shots = list(read_shots(write_video(tmp_path / "a.mp4", frames, rate=4), SAMPLING))
    passages = [
        (each.kind, round(each.start))
        for shot in shots
        for subject in shot.clip.motion.subjects
        for each in subject.movements
        if each.kind != "crosses"
    ]
    assert passages == [("enters", 10), ("leaves", 31)]
    assert [shot.cut for shot in shots] == [True] + [False] * (len(shots) - 1)
