"""The camera's movement: the shift, zoom and roll that most of the picture has in common.

Lengths are in half diagonals of the picture as it is displayed, from its centre.
"""

import math
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from cliptell.video.clip import Interval, Pixels
from cliptell.video.index import Seconds
from cliptell.video.motion import MIXED, SHAKY, STATIC, Movement
from cliptell.video.motion.flow import CENTRES, SIZE, Flow, find_flow

Doubles = NDArray[np.float64]

_EXACT = 0.12  # pixels of flow by which a patch that stands still seems to move
_ANCHORED = 0.35  # the share of the picture that, by standing still, shows the camera does too
_AGREEING = 0.3  # the share that must follow the camera; less does at a cut
_CALM = 0.15  # the share that changes in less than a cut
_WIDESPREAD = 0.15  # the share that must be seen to move, for it to be the camera that does
_SAME_PLACE = 0.7  # the correlation of two views' edges, which a shift of two pixels destroys
_UNMOVED = 0.8  # the same, of all views, from which no flow is needed to call the camera fixed
_PASSING = 6.0  # seconds for which something may hide the scene
_WINDOW = 0.75  # seconds on each side, over which tremor cancels out
_SLOWEST = 0.012  # lengths a second that count as moving
_SHORTEST = 0.05  # the length that a movement must cover to be named
_TREMOR = 0.04  # lengths a second, to and fro, from which a camera is shaky
_BRIEF = 1.0  # seconds; a shorter stretch joins its neighbour, unless it goes far
_ZOOM_RADIUS = 0.8  # so a movement is a zoom if the point that stays put is in the picture
_LOOKING_DOWN = 3  # times as far above the centre, that point lies for a camera pitched 60 degrees
_DELIBERATE = np.array([1, 1, 2])  # a hand drifts across and down, but a slight zoom is meant
_KINDS = (("pan right", "pan left"), ("tilt down", "tilt up"), ("zoom out", "zoom in"))


@dataclass(frozen=True, eq=False)
class Steps:
    """How the background moves from each view to the next."""

    moves: Doubles
    """(pairs, 4) shift across, shift down, growth, and roll in radians."""
    known: NDArray[np.bool_]
    """(pairs,) false at a cut, or where the views are too unlike; the move is then zero."""
    half: Doubles
    """Half the picture's width and height."""

    def poses(self, views: slice) -> Doubles:
        """(views, 3, 3) where each shows a point of the middle one, in widths and heights."""
        x, y, growth, roll = self.moves[views.start : views.stop - 1].T
        zeros, ones = np.zeros_like(x), np.ones_like(x)
        rows = [[1 + growth, -roll, x], [roll, 1 + growth, y], [zeros, zeros, ones]]
        width, height = self.half
        lengths = np.array([[2 * width, 0, -width], [0, 2 * height, -height], [0, 0, 1]])
        steps = np.linalg.inv(lengths) @ np.moveaxis(np.array(rows), 2, 0) @ lengths
        poses = np.array(list(accumulate(steps, lambda pose, step: step @ pose, initial=np.eye(3))))
        return np.asarray(poses @ np.linalg.inv(poses[len(poses) // 2]))


def find_steps(times: Seconds, lumas: Pixels, changed: Doubles, aspect: float) -> Steps:
    """`lumas` are (views, 90, 160); `changed` is the share that differs from each to the next."""
    half = np.array([aspect, 1]) / math.hypot(aspect, 1)
    alike = _correlate_edges(lumas)
    if alike.min() > _UNMOVED:
        return Steps(np.zeros((len(changed), 4)), np.ones(len(changed), bool), half)
    return _without_passers(_fit(find_flow(lumas), changed, half), times, alike)


def _correlate_edges(lumas: Pixels) -> Doubles:
    """(views, views) near 1 where the upright edges are in the same places, and the level ones."""
    small = lumas[:, ::2, ::2].astype(np.float32)
    alike = np.ones((len(lumas),) * 2)
    for axis in (1, 2):
        edges = np.diff(small, axis=axis).clip(-8, 8).reshape(len(lumas), -1)  # a logo's are strong
        edges /= np.linalg.norm(edges, axis=1, keepdims=True) + 1
        alike = np.minimum(alike, edges @ edges.T)
    return alike


def _fit(flow: Flow, changed: Doubles, half: Doubles) -> Steps:
    """By reweighted least squares, which passes over a subject that moves on its own."""
    places = CENTRES / SIZE * 2 - 1
    x, y = (places * half).T
    zeros, ones = np.zeros_like(x), np.ones_like(x)
    # The flow of each patch, in pixels, for a unit of each kind of move: (patches, 2, 4).
    basis = np.moveaxis(np.array([[ones, zeros, x, -y], [zeros, ones, y, x]]), 2, 0)
    basis *= (SIZE / (2 * half))[:, None]
    trust, vectors = flow.trust.astype(np.float64), flow.vectors.astype(np.float64)
    pulls = basis.swapaxes(1, 2) @ trust
    left_sides = (pulls @ basis).reshape(*vectors.shape[:2], 16)
    right_sides = (pulls @ vectors[..., None])[..., 0]
    outer = 0.25 + np.abs(places).max(axis=1) ** 2  # subjects keep to the middle
    texture = outer * (trust[..., 0, 0] + trust[..., 1, 1])

    def solve(weights: Doubles) -> Doubles:
        weights = (weights * outer * flow.matched)[:, None]
        left = (weights @ left_sides).reshape(-1, 4, 4) + 10 * np.eye(4)
        return np.linalg.solve(left, (weights @ right_sides).swapaxes(1, 2))[..., 0]

    def errors(moves: Doubles) -> Doubles:
        dx, dy = np.moveaxis(vectors - np.tensordot(moves, basis, (1, 2)), 2, 0)
        square = (
            trust[..., 0, 0] * dx**2 + 2 * trust[..., 0, 1] * dx * dy + trust[..., 1, 1] * dy**2
        )
        return np.asarray(np.sqrt(np.abs(square) * outer / (texture + 1e-6)))

    def share(patches: NDArray[np.bool_]) -> Doubles:
        return np.asarray(np.vecdot(texture, patches & flow.matched) / (texture.sum(axis=1) + 1e-6))

    # The median fit follows a travelling camera, whose near and far layers all move differently.
    moves = solve(np.ones(vectors.shape[:2]))
    for _ in range(8):
        moves = solve(1 / np.maximum(errors(moves), _EXACT / 2))
    for _ in range(2):  # it may still lie between two layers, and fit neither
        misses = errors(moves)
        typical = np.maximum(np.quantile(misses, 0.4, axis=1, keepdims=True), _EXACT)
        moves = solve(1 / (1 + (misses / typical) ** 2) ** 2)
    # A large subject sways the median, so the fit nearest to standing still is tried too.
    resting = np.zeros_like(moves)
    for scale in (2 * _EXACT, _EXACT, _EXACT):
        resting = solve(1 / (1 + (errors(resting) / scale) ** 2) ** 2)
    anchors = share(errors(resting) < _EXACT)
    anchored = anchors > np.maximum(_ANCHORED, share(errors(moves) < _EXACT))
    moves[anchored] = resting[anchored]

    expected = np.tensordot(moves, basis, (1, 2))
    speeds = np.linalg.norm(expected, axis=2)
    agree = errors(moves) < 0.6 + 0.3 * speeds
    known = share(agree) > _AGREEING
    # Before a plain wall, the only thing with texture may be the subject.
    certainty = np.vecdot(expected, (trust @ expected[..., None])[..., 0]) / (speeds**2 + 1e-9)
    widespread = ((certainty > 0.3) & agree & flow.matched).mean(axis=1) > _WIDESPREAD
    return Steps(moves * (known & widespread)[:, None], known | (changed < _CALM), half)


def _without_passers(steps: Steps, times: Seconds, alike: Doubles) -> Steps:
    """Undo what seemed to be moves or cuts while something passed close to a fixed camera.

    Afterwards the scene is exactly where it was, though those moves would not have led back.
    """
    places = np.cumsum([np.zeros(4), *steps.moves], axis=0)
    cuts = np.cumsum([0, *~steps.known])
    astray = (np.abs(places - places[:, None]).max(axis=2) > _SHORTEST) | (cuts > cuts[:, None])
    soon = times - times[:, None] <= _PASSING
    moves, known = steps.moves.copy(), steps.known.copy()
    for first, last in np.argwhere(np.triu((alike > _SAME_PLACE) & astray & soon)):
        moves[first:last], known[first:last] = 0, True
    return Steps(moves, known, steps.half)


def name_camera(times: Seconds, steps: Steps, span: Interval) -> tuple[Movement, ...]:
    """Movements that cover `span`, from the steps between the views at `times`."""
    middles = (times[:-1] + times[1:]) / 2
    within = (span[0] < times[1:]) & (times[1:] < span[1])  # a cut at either end is no part of it
    if 2 * np.count_nonzero(steps.known & within) <= np.count_nonzero(within):
        return ()
    used = steps.known & within
    moves = steps.moves[used, :3] * (1, 1, _ZOOM_RADIUS)
    seconds, middles = np.diff(times)[used], middles[used]
    edges = np.array([span[0], *times[:-1][used][1:], span[1]])

    near = np.abs(middles[:, None] - middles) <= _WINDOW
    velocities = near @ moves / (near @ seconds)[:, None]
    tremor = np.linalg.norm(moves - velocities * seconds[:, None], axis=1)
    kinds = [_direction(velocity) for velocity in velocities]
    for kind, run in _runs(kinds):
        covered = np.abs(moves[run].sum(axis=0) * _DELIBERATE).max()
        if kind and covered < _SHORTEST + 2 * np.median(tremor[run]):
            kinds[run] = [None] * len(kinds[run])
    for kind, run in _runs(kinds):
        if kind is None:
            shakes = np.median(tremor[run] / seconds[run]) > _TREMOR
            kinds[run] = [SHAKY if shakes else STATIC] * len(kinds[run])

    def brief(run: slice) -> bool:
        far = np.abs(moves[run].sum(axis=0)).max() > 4 * _SHORTEST
        return bool(edges[run.stop] - edges[run.start] < _BRIEF and not far)

    for is_brief, group in groupby(_runs(kinds), lambda each: brief(each[1])):
        runs = [run for _, run in group]
        if is_brief:
            whole = slice(runs[0].start, runs[-1].stop)
            neighbours = kinds[max(whole.start - 1, 0) : whole.start] + kinds[whole.stop :][:1]
            if edges[whole.stop] - edges[whole.start] > 2 * _BRIEF:
                neighbours = [MIXED]
            kinds[whole] = (neighbours[:1] or [kinds[len(kinds) // 2]]) * len(kinds[whole])
    return tuple(
        Movement(float(edges[run.start]), float(edges[run.stop]), str(kind))
        for kind, run in _runs(kinds)
    )


def _direction(velocity: Doubles) -> str | None:
    speeds = np.abs(velocity)
    if (speeds * _DELIBERATE).max() < _SLOWEST:
        return None
    # Ground that is flown over flows down the picture, but spreads as it does, unlike in a tilt.
    if velocity[1] * velocity[2] > 0:
        speeds[1] /= _LOOKING_DOWN
    axis = int(speeds.argmax())
    return _KINDS[axis][int(velocity[axis] > 0)]


def _runs(kinds: list[str | None]) -> list[tuple[str | None, slice]]:
    starts = [n for n in range(len(kinds)) if n == 0 or kinds[n] != kinds[n - 1]]
    return [(kinds[start], slice(start, stop)) for start, stop in pairwise([*starts, len(kinds)])]
