"""Where one shot gives way to the next, in a stretch of thumbnails.

Every rule is in seconds rather than frames, so it holds from 1 to 60 frames a second, and for
slow footage that was padded to a higher rate with repeats. Distances are `Looks.distance`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cliptell.video.clip import Pixels
from cliptell.video.index import Seconds
from cliptell.video.thumbnails import Floats, Looks
from cliptell.video.views import VIEW_RATE

SHORTEST_SHOT = 0.6
"""Seconds. Anything shorter is joined to a neighbour."""

_CUT = 0.3  # the least distance across a cut; 99.5% of unrelated clips are over 0.5 apart
_JUMP = 0.25  # by which a cut must exceed the motion around it
_CONTEXT = 1.05  # seconds on each side in which that motion is measured
_FLASH = 16  # levels by which the average pixel jumps at the start of a flash
_FADE = 1.0  # seconds on each side of a blank frame that belong to its fade
_DISSOLVES = (0.6, 1.2, 2.4)  # the lengths looked for, in seconds
_TRANSITION = 1.5  # seconds on each side of a fade or dissolve in which any change belongs to it
_UNRELATED = 0.5  # the least distance across a dissolve
_BLEND_ERROR = 0.3  # of its middle frame; a hard cut has 0.5, and fast motion about 0.9


@dataclass(frozen=True)
class Cut:
    frame: int
    """The first of the new shot."""
    strength: float
    """Of two cuts that are too close, the stronger stays. A change within a scene has 0."""


def find_cuts(
    times: Seconds, thumbnails: Pixels, blank: NDArray[np.bool_], changes: Sequence[float]
) -> list[Cut]:
    """Cuts, fades and dissolves, and the `changes` within still scenes, in order.

    `times` has one more entry than `thumbnails`: when the last frame ends.
    """
    if len(thumbnails) < 2:
        return []
    looks = Looks.of(thumbnails)
    frames = np.arange(len(thumbnails))
    steps = np.concatenate([np.zeros(1, np.float32), looks.distance(frames[:-1], frames[1:])])

    sharp = {cut.frame: cut for cut in _hard_cuts(times, steps)}
    sharp |= {cut.frame: cut for cut in _blank_edges(times, thumbnails, blank, steps)}
    cuts = _without_flashes(times, looks, [sharp[frame] for frame in sorted(sharp)])
    fading = np.searchsorted(times[:-1][blank], times[:-1, None] + [-_FADE, _FADE])
    explained = np.union1d(list(sharp), np.flatnonzero(fading[:, 0] < fading[:, 1]))
    cuts += _dissolves(times, looks, explained)
    cuts += _placed(times, thumbnails, blank, changes, cuts)
    return _spaced(times, cuts)


def _hard_cuts(times: Seconds, steps: Floats) -> list[Cut]:
    def motion(side: Floats) -> float:
        # The largest step of each third sees past repeated frames; the median, past another cut.
        thirds = [third.max() for third in np.array_split(side, 3) if len(third)]
        return float(sorted(thirds)[(len(thirds) - 1) // 2]) if thirds else 0.0

    cuts = []
    for frame in np.flatnonzero(steps >= _CUT).tolist():
        first, last = np.searchsorted(times, times[frame] + [-_CONTEXT, _CONTEXT]).tolist()
        before = steps[max(min(first, frame - 3), 1) : frame]
        after = steps[frame + 1 : max(last, frame + 4)]
        if steps[frame] - (motion(before) + motion(after)) / 2 >= _JUMP:
            cuts.append(Cut(frame, float(steps[frame])))
    return cuts


def _blank_edges(
    times: Seconds, thumbnails: Pixels, blank: NDArray[np.bool_], steps: Floats
) -> list[Cut]:
    """Where a plain colour begins, ends or changes. This is how fades are found."""
    centres = thumbnails[:, 15:21, 29:35].mean(axis=(1, 2))
    recoloured = np.abs(np.diff(centres, axis=0)).max(axis=1) > 48
    edges = np.flatnonzero((blank[:-1] != blank[1:]) | (blank[1:] & recoloured)) + 1
    strengths = {int(frame): float(steps[frame]) for frame in edges}
    for first, stop in pairwise([0, *strengths, len(blank)]):
        if blank[first] and times[stop] - times[first] >= SHORTEST_SHOT:
            strengths |= {frame: 2.0 for frame in (first, stop) if frame in strengths}
    return [Cut(frame, strength) for frame, strength in strengths.items()]


def _without_flashes(times: Seconds, looks: Looks, cuts: list[Cut]) -> list[Cut]:
    """Drop the cuts around a brief interruption, after which the picture is as it was."""

    def resumes(before: int, after: int) -> bool:
        # The two sides of a fade are alike too, but they slip into the blank between them.
        abrupt = np.abs(looks.cells[before] - looks.cells[before + 1]).mean() > _FLASH
        return bool(abrupt and looks.distance(np.array([before]), np.array([after]))[0] < _CUT)

    kept: list[Cut] = []
    for cut in cuts:
        recent = [c for c in kept[-4:] if times[cut.frame] - times[c.frame] < SHORTEST_SHOT]
        for start in recent:
            if resumes(start.frame - 1, cut.frame):
                del kept[kept.index(start) :]
                break
        else:
            kept.append(cut)
    return kept


def _dissolves(times: Seconds, looks: Looks, explained: NDArray[np.generic]) -> list[Cut]:
    """Frames that are the average of two unrelated pictures, one before and one after.

    `explained` lists the frames, in order, near which a change needs no other explanation.
    """
    middles = np.unique(np.searchsorted(times[:-1], np.arange(times[0], times[-2], 0.1)))
    found: list[tuple[float, int, int, int]] = []
    for length in _DISSOLVES:
        a = np.searchsorted(times, times[middles] - length / 2, side="right") - 1
        b = np.searchsorted(times, times[middles] + length / 2)
        clear = np.searchsorted(explained, a) == np.searchsorted(explained, b, side="right")
        clear &= (a >= 0) & (b < len(times) - 1)
        a, middle, b = a[clear], middles[clear], b[clear]
        cells = looks.cells
        error = np.abs(cells[middle] - (cells[a] + cells[b]) / 2).sum(axis=(1, 2))
        error /= np.abs(cells[a] - cells[b]).sum(axis=(1, 2)) + 1
        blends = np.flatnonzero(error < _BLEND_ERROR)
        if len(blends):
            distance = looks.distance(a[blends], b[blends])
            layout = looks.layout_distance(a[blends], b[blends])  # near 0 in a plain fade
            for n, apart, moved in zip(blends, distance, layout, strict=True):
                if min(apart, moved) >= _UNRELATED:
                    found.append((float(apart - error[n]), int(a[n]), int(middle[n]), int(b[n])))
    cuts: list[Cut] = []
    for _, first, frame, last in sorted(found, reverse=True):
        earliest = min(times[first], times[frame] - _DISSOLVES[1])
        latest = max(times[last], times[frame] + _DISSOLVES[1])
        if not any(earliest <= times[cut.frame] <= latest for cut in cuts):
            cuts.append(Cut(frame, _CUT / 2))
    return cuts


def _placed(
    times: Seconds,
    thumbnails: Pixels,
    blank: NDArray[np.bool_],
    changes: Sequence[float],
    cuts: list[Cut],
) -> list[Cut]:
    """A cut for each change that is no part of a transition, at the frame that differs most."""
    gradual = [
        times[cut.frame]
        for cut in cuts
        if cut.strength < _CUT or blank[cut.frame - 1 : cut.frame + 1].any()
    ]
    placed = []
    for time in changes:
        if any(abs(transition - time) < _TRANSITION for transition in gradual):
            continue
        # The change was noticed at `time`, and came after the view before.
        first, stop = np.searchsorted(times[:-1], [time - 1 / VIEW_RATE, time], side="right")
        if 0 < first < stop:
            steps = np.abs(np.diff(thumbnails[first - 1 : stop].astype(np.int16), axis=0))
            placed.append(Cut(int(first + (steps > 8).sum(axis=(1, 2, 3)).argmax()), 0.0))
    return placed


def _spaced(times: Seconds, cuts: list[Cut]) -> list[Cut]:
    """The strongest cuts that leave no shot too short, so a scrap joins the side it resembles."""
    kept: list[Cut] = []
    taken = [times[0], times[-1]]
    for cut in sorted(cuts, key=lambda cut: -cut.strength):
        if min(abs(times[cut.frame] - time) for time in taken) >= SHORTEST_SHOT - 1e-3:
            kept.append(cut)
            taken.append(times[cut.frame])
    return sorted(kept, key=lambda cut: cut.frame)
