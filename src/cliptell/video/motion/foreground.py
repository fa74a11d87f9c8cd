"""Which pixels of each view belong to something that moves on its own."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cliptell.video.motion.camera import Doubles
from cliptell.video.views import VIEW, Difference, Mask, View, count, grow, to_pixels

_PROBES = 7  # views from which the empty scene is put together
_APART = 3  # views, in which a subject gets clear of where it was
_RIGID = 0.004  # of the picture: a camera that strays less needs no steadying


def before_fixed_camera(views: list[View], poses: Doubles) -> Mask:
    """(views, 90, 160) where each differs from the empty scene. `poses` undo a hand's tremor."""
    if strays(poses) > _RIGID:
        middle = views[len(views) // 2]
        views = [_warped(view, pose, middle) for view, pose in zip(views, poses, strict=True)]
    scene = _empty_scene(views)
    return np.stack([Difference(scene, view).things for view in views])


def before_moving_camera(views: list[View], poses: Doubles) -> Mask:
    """(views, 90, 160) what each shows that was not in that place a little earlier, nor later."""
    masks = np.zeros((len(views), *VIEW[::-1]), bool)
    for n, (view, back) in enumerate(zip(views, np.linalg.inv(poses), strict=True)):
        earlier, later = (
            Difference(_warped(views[m], poses[m] @ back, view, Image.Resampling.NEAREST), view)
            for m in (max(n - _APART, 0), min(n + _APART, len(views) - 1))
        )
        # Only what was nowhere near counts, which forgives parallax and a rough warp.
        masks[n] = earlier.pixels & later.pixels & to_pixels(earlier.new > 0)
    return masks


def strays(poses: Doubles) -> float:
    """The farthest that a corner of the picture moves, in widths or heights."""
    corners = np.array([[0, 0, 1, 1], [0, 1, 0, 1], [1, 1, 1, 1]])
    return float(np.abs(poses @ corners - corners).max())


def label(cells: Mask) -> NDArray[np.int_]:
    """Number the connected parts of each of the (views, rows, columns) from 1, with gaps."""
    starts = cells.copy()
    starts[..., 1:] &= ~cells[..., :-1]
    runs = starts.cumsum().reshape(cells.shape) * cells
    stacked = cells[:, 1:] & cells[:, :-1]
    upper, lower = runs[:, :-1][stacked], runs[:, 1:][stacked]
    roots = np.arange(runs.max() + 1)
    while (roots[upper] != roots[lower]).any():
        a, b = roots[upper], roots[lower]
        np.minimum.at(roots, np.maximum(a, b), np.minimum(a, b))
        roots = roots[roots]
    return np.asarray(roots[runs])


def _empty_scene(views: list[View]) -> View:
    """The median over time, but for whatever stays for most of the clip.

    That would leave a ghost in the views that lack it. A ghost is told from a real thing by
    where the outline is: in the median, rather than in the view.
    """
    probes = [views[n] for n in np.unique(np.linspace(0, len(views) - 1, _PROBES).astype(int))]
    planes = [view.planes for view in probes]
    for turn in range(len(planes)):  # an odd-even sort, far faster than `np.sort` on few values
        for n in range(turn % 2, len(planes) - 1, 2):
            planes[n : n + 2] = np.minimum(*planes[n : n + 2]), np.maximum(*planes[n : n + 2])
    scene = View(planes[len(planes) // 2])
    for view in probes:
        changed = Difference(scene, view).pixels
        if not changed.any():
            continue
        regions = ~grow(~grow(changed, 1), 1)
        labels = to_pixels(label(count(regions)[None] > 4)[0]) * regions
        ghosts = (_outlines(view, labels) < _outlines(scene, labels))[labels] & (labels > 0)
        if ghosts.any():
            scene = View(np.where(grow(ghosts, 2), view.planes, scene.planes))
    return scene


def _outlines(view: View, labels: NDArray[np.int_]) -> Doubles:
    """For each label, the contrast in `view` along the border of its region."""
    planes = view.planes.astype(np.int16)
    total = np.zeros(labels.max() + 1)
    for pixels, regions in ((planes, labels), (planes.swapaxes(1, 2), labels.T)):
        # Three pixels apart, since an edge is blurred over about as many.
        y, x = np.nonzero((regions[:-3] > 0) != (regions[3:] > 0))
        contrast = np.abs(pixels[:, y, x] - pixels[:, y + 3, x]).max(axis=0)
        total += np.bincount(np.maximum(regions[y, x], regions[y + 3, x]), contrast, len(total))
    return total


def _warped(
    view: View, sources: Doubles, beyond: View, method: Image.Resampling = Image.Resampling.BILINEAR
) -> View:
    """Each point from where the matrix `sources` says, or from `beyond` if that is outside."""
    scale = np.diag([*VIEW, 1.0])
    matrix = (scale @ sources @ np.linalg.inv(scale))[:2].ravel().tolist()
    image = Image.fromarray(np.stack(list(view.planes), axis=2))
    warped = image.transform(VIEW, Image.Transform.AFFINE, matrix, method)
    planes = np.ascontiguousarray(np.asarray(warped).transpose(2, 0, 1))
    return View(np.where(planes[1] > 0, planes, beyond.planes))  # no real colour has a 0 there
