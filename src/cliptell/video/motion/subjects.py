"""The blobs of foreground in each view, followed through time into the paths of subjects."""

from dataclasses import dataclass, field

import numpy as np

from cliptell.video.index import Seconds
from cliptell.video.motion.camera import Doubles
from cliptell.video.motion.foreground import label
from cliptell.video.motion.kinds import Path
from cliptell.video.views import CELL, VIEW, Mask, count

_SMALLEST = 12  # pixels in a blob, of 14,400
_MOST_BLOBS = 5  # in one view
_STRAY = 0.01  # the share of a blob's pixels that its box leaves out on each side
_LOST = 0.6  # seconds for which a subject may go unseen
_STRIDE = 0.2  # of the picture: the widest gap between a subject and where it was last
_FEWEST_VIEWS = 3  # of a subject
_FAINTEST = 0.003  # of the picture, that a subject must have changed in all
_SCRAP = 0.1  # of a subject's area
_NEAR = 0.05  # of the picture: what is closer to a subject may be a part of the same thing


@dataclass(frozen=True, eq=False)
class Blob:
    box: Doubles
    """Left, top, right and bottom, in fractions of the view."""
    area: float
    """The share of the view that it covers."""
    moved: float
    """The share that it covers and that has changed since the view before."""


@dataclass(eq=False)
class Trail:
    """One subject, in the views that show it."""

    views: list[int] = field(default_factory=list)
    blobs: list[Blob] = field(default_factory=list)

    @property
    def moved(self) -> float:
        return sum(blob.moved for blob in self.blobs)


def find_paths(times: Seconds, shown: Mask, moved: Mask, aspect: float) -> list[Path]:
    """From the (views, 90, 160) foreground, and what changed in each. Who moves most is first."""
    trails = sorted(_follow(times, _find_blobs(shown, moved)), key=lambda trail: -trail.moved)
    table = [
        (number, times[view], blob.area, *blob.box)
        for number, trail in enumerate(trails)
        for view, blob in zip(trail.views, trail.blobs, strict=True)
    ]
    rows = np.array(table).reshape(-1, 7)
    owners, when, areas, boxes = rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3:]
    paths = []
    for number, trail in enumerate(trails):
        if len(trail.views) < _FEWEST_VIEWS or trail.moved < _FAINTEST:
            continue
        own = np.flatnonzero(owners == number)
        # A glint or a scrap of shadow may outlast the subject.
        first, last = np.flatnonzero(areas[own] >= _SCRAP * np.quantile(areas[own], 0.9))[[0, -1]]
        if len(own := own[first : last + 1]) >= _FEWEST_VIEWS:
            near = (np.abs(when - when[own, None]) <= 0.5) & (owners != number)
            near &= _gap(boxes.T, boxes[own].T[..., None]) < _NEAR
            clutter = (areas * near).max(axis=1)
            watched = float(times[0]), float(times[-1])
            paths.append(Path(when[own], boxes[own], areas[own], clutter, watched, aspect))
    return paths


def _gap(a: Doubles, b: Doubles) -> Doubles:
    """Between boxes, whose sides are along the first axis; below zero if they overlap."""
    return np.maximum(np.maximum(a[0] - b[2], b[0] - a[2]), np.maximum(a[1] - b[3], b[1] - a[3]))


def _find_blobs(shown: Mask, moved: Mask) -> list[list[Blob]]:
    """The largest connected parts of each of the (views, 90, 160) masks."""
    cells = np.stack([count(mask) > 2 for mask in shown])
    found: list[list[Blob]] = []
    for labels, mask, changes in zip(label(cells), shown, moved, strict=True):
        rows, columns = np.divmod(np.flatnonzero(mask), VIEW[0])
        owners = labels[rows // CELL, columns // CELL]
        sizes = np.bincount(owners, minlength=1)
        sizes[0] = 0
        found.append([])
        least = max(_SMALLEST, float(np.sort(sizes)[-_MOST_BLOBS:][0]))
        for owner in np.flatnonzero(sizes >= least):
            own = owners == owner
            y, x = rows[own], columns[own]
            ends = [int(_STRAY * len(x)), -1 - int(_STRAY * len(x))]
            (left, right), (top, bottom) = np.sort(x)[ends], y[ends]
            box = np.array([left, top, right + 1, bottom + 1]) / (VIEW * 2)
            found[-1].append(Blob(box, len(x) / mask.size, changes[y, x].sum() / mask.size))
    return found


def _follow(times: Seconds, blobs: list[list[Blob]]) -> list[Trail]:
    """Give each blob to the subject that was there just before."""
    trails: list[Trail] = []
    live: list[Trail] = []
    for number, present in enumerate(blobs):
        live = [
            trail
            for trail in live
            if trail.views[-1] == number - 1 or times[number] - times[trail.views[-1]] <= _LOST
        ]
        live.sort(key=lambda trail: -trail.blobs[-1].area)
        free = sorted(present, key=lambda blob: -blob.area)
        # Overlap is the surer link, so those who have it choose first.
        for overlapping in (True, False):
            for trail in live:
                if trail.views[-1] < number and (own := _successors(trail, free, overlapping)):
                    free = [blob for blob in free if blob not in own]
                    trail.views.append(number)
                    trail.blobs.append(_joined(own))
        new = [Trail([number], [blob]) for blob in free]
        trails += new
        live += new
    return trails


def _successors(trail: Trail, blobs: list[Blob], overlapping: bool) -> list[Blob]:
    """Every part that overlaps the subject, or else the nearest that a quick step could reach."""
    last = trail.blobs[-1]
    gaps = {blob: float(_gap(blob.box, last.box)) for blob in blobs}
    if overlapping:
        return [blob for blob in blobs if gaps[blob] < 0]
    near = [blob for blob in blobs if gaps[blob] < _STRIDE and 1 / 8 < blob.area / last.area < 8]
    return sorted(near, key=gaps.__getitem__)[:1]


def _joined(parts: list[Blob]) -> Blob:
    parts = [part for part in parts if part.area > _SCRAP * parts[0].area]
    boxes = np.array([part.box for part in parts])
    box = np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])
    return Blob(box, sum(part.area for part in parts), sum(part.moved for part in parts))
