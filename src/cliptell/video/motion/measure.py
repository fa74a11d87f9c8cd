"""From the views of a clip to its `Motion`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from PIL import Image

from cliptell.video.bars import picture_area
from cliptell.video.clip import Interval, Pixels
from cliptell.video.index import Seconds
from cliptell.video.motion import STATIC, Box, Motion, Movement, Subject
from cliptell.video.motion.camera import Doubles, Steps, find_steps, name_camera
from cliptell.video.motion.foreground import before_fixed_camera, before_moving_camera, strays
from cliptell.video.motion.kinds import Path, find_jump, find_movements
from cliptell.video.motion.subjects import find_paths
from cliptell.video.views import VIEW, Difference, View

_STILL = 6  # changed pixels, of 14,400, that compression may cause
_HANDHELD = 0.06  # of the picture: a camera that strays more is not fixed
_MAIN_SCENE = 0.7  # the share of a clip that one scene must take, for its subjects to be the clip's


def view_rate(seconds: float) -> float:
    """Views a second. A short clip can afford more, and its one quick movement needs them."""
    return min(max(64 / seconds, 4), 8)


def measure(
    pictures: Mapping[float, Pixels], span: Interval, aspect: float, any_bars: bool
) -> Motion:
    """`pictures` are upright views by their times, in order. Those outside `span` are context.

    `aspect` is the displayed width over the height, and `any_bars` is as for the clip's frames.
    """
    seconds = np.array(list(pictures))
    area = _Area.of(pictures[seconds[np.abs(seconds - np.mean(span)).argmin()]], any_bars)
    views = [View.of(area.crop(picture)) for picture in pictures.values()]
    own = np.flatnonzero((span[0] <= seconds) & (seconds < span[1]))
    if all(Difference(views[own[0]], views[n]).changed.sum() <= _STILL for n in own[1:]):
        return Motion((Movement(*span, STATIC),), amount=0.0, still=True, fixed=True)

    aspect *= area.shape
    # The first view is compared with itself, so that each has a mask.
    moved = np.stack([Difference(a, b).pixels for a, b in pairwise([views[0], *views])])
    changed = moved.mean(axis=(1, 2))
    steps = find_steps(seconds, np.stack([view.planes[0] for view in views]), changed[1:], aspect)
    motion = Motion(name_camera(seconds, steps, span), float(changed[own[1:]].mean()), still=False)
    if not (scene := _main_scene(seconds, steps, span)):
        return motion

    times, poses = seconds[scene], steps.poses(scene)
    if fixed := strays(poses) < _HANDHELD:
        paths = find_paths(times, before_fixed_camera(views[scene], poses), moved[scene], aspect)
    else:
        shown = before_moving_camera(views[scene], poses)
        paths = [path for path in find_paths(times, shown, shown, aspect)[:1] if path.is_distinct()]
    subjects = [
        _subject(path if fixed else _in_scene(path, times, poses), boxes, span, fixed)
        for path in paths
        if (boxes := area.boxes(path, span))
    ]
    return replace(motion, fixed=fixed, subjects=tuple(subjects))


def _subject(path: Path, boxes: tuple[Box, ...], span: Interval, fixed: bool) -> Subject:
    if not path.is_distinct():
        return Subject(boxes)
    found = find_movements(path) if fixed else filter(None, [find_jump(path)])
    movements = tuple(each for each in found if span[0] <= (each.start + each.end) / 2 < span[1])
    return Subject(boxes, movements, path.travel(), path.rest(), path.tallness())


@dataclass(frozen=True)
class _Area:
    """The picture inside any bars, which stand still whatever the camera does."""

    box: tuple[int, int, int, int]
    bars_stay: bool
    """In the clip's frames."""

    @classmethod
    def of(cls, picture: Pixels, any_bars: bool) -> "_Area":
        box = picture_area(picture)
        return cls(box, box != picture_area(picture, any_bars=any_bars))

    @property
    def shape(self) -> float:
        """By how much cropping changes the aspect."""
        left, top, right, bottom = self.box
        return (right - left) / VIEW[0] / ((bottom - top) / VIEW[1])

    def crop(self, picture: Pixels) -> Pixels:
        if self.box == (0, 0, *VIEW):
            return picture
        return np.asarray(
            Image.fromarray(picture).resize(VIEW, Image.Resampling.BILINEAR, self.box)
        )

    def boxes(self, path: Path, span: Interval) -> tuple[Box, ...]:
        """Those within `span`, as the clip's frames show them."""
        boxes = path.boxes
        if self.bars_stay:
            near, far = np.divide(self.box[:2], VIEW), np.divide(self.box[2:], VIEW)
            boxes = np.tile(near, 2) + boxes * np.tile(far - near, 2)
        rows = zip(path.times.tolist(), boxes.round(3).tolist(), strict=True)
        return tuple(Box(time, *box) for time, box in rows if span[0] <= time < span[1])


def _main_scene(times: Seconds, steps: Steps, span: Interval) -> slice | None:
    """The run of views without a cut that takes most of `span`, if any does."""
    cuts = [0, *(np.flatnonzero(~steps.known) + 1).tolist(), len(times)]
    edges = np.append(times, span[1]).clip(*span)
    first, stop = max(pairwise(cuts), key=lambda run: edges[run[1]] - edges[run[0]])
    return slice(first, stop) if edges[stop] - edges[first] > _MAIN_SCENE * np.ptp(span) else None


def _in_scene(path: Path, times: Seconds, poses: Doubles) -> Path:
    """With the camera's own movement taken out."""
    corners = np.pad(path.boxes.reshape(-1, 2, 2), ((0, 0), (0, 0), (0, 1)), constant_values=1)
    placed = corners @ np.linalg.inv(poses[np.searchsorted(times, path.times)]).swapaxes(1, 2)
    return replace(path, boxes=placed[..., :2].reshape(-1, 4))
