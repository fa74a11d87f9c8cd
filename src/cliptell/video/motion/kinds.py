"""Which kinds of movement a subject makes before a fixed camera, from its boxes alone.

Each rule is for one direction of time, and its opposite is the same rule on the path reversed:
leaving is entering backwards. A wrong word is worse than none, so the rules ask for much.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cliptell.video.clip import Interval
from cliptell.video.index import Seconds
from cliptell.video.motion import Movement, Side
from cliptell.video.motion.camera import Doubles

_SIDES: tuple[Side, ...] = ("left", "top", "right", "bottom")
_BOTTOM = _SIDES.index("bottom")
_OPPOSITES = {"enters": "leaves", "approaches": "recedes", "lowers": "rises", "falls": "rises"}
_SOLID = 0.3  # the share of its box that a whole thing fills
_CLUTTERED = 0.2  # of its area: a neighbour that is larger may be another part of it
_FLICKER = 0.3  # the share by which its area changes from view to view
_TOUCHING = 0.03  # of the picture, from its edge
_FAR = 0.15  # of the picture: the least distance that is going somewhere
_BODY = 0.2  # of the picture's height: the least at which posture can be seen
_CROUCH = 0.2  # of a body's height, by which its top must move; sitting down takes a quarter
_FALLING = 0.55  # body lengths a second; sitting and lying down are slower
_JUMP_SECONDS = 1.2  # in the air


@dataclass(frozen=True, eq=False)
class Path:
    times: Seconds
    boxes: Doubles
    """(times, 4) left, top, right and bottom."""
    areas: Doubles
    clutter: Doubles
    """The area of the largest other thing near each box, within half a second."""
    watched: Interval
    """The times of the scene's first and last views."""
    aspect: float
    """The picture's width over its height."""

    def reversed(self) -> "Path":
        first, last = self.watched
        backwards = (each[::-1] for each in (self.boxes, self.areas, self.clutter))
        boxes, areas, clutter = backwards
        return Path(-self.times[::-1], boxes, areas, clutter, (-last, -first), self.aspect)

    @property
    def sizes(self) -> Doubles:
        """(times, 2) widths and heights."""
        return self.boxes[:, 2:] - self.boxes[:, :2]

    @property
    def gaps(self) -> Doubles:
        """(times, 4) from each side of the box to that edge of the picture."""
        return np.abs(self.boxes - (0, 0, 1, 1))

    def shifts(self) -> Doubles:
        """(times, times, 2) how far across and down all of it has moved: the lesser of two
        opposite sides, so that an arm that reaches out counts for nothing."""
        moved = self.boxes[None] - self.boxes[:, None]
        near, far = moved[..., :2], moved[..., 2:]
        return np.asarray(
            np.maximum(np.minimum(near, far), 0) + np.minimum(np.maximum(near, far), 0)
        )

    def is_distinct(self) -> bool:
        """Whether it is one solid thing, rather than the parts of something that happen to move."""
        extents = self.sizes.prod(axis=1)
        flicker = np.abs(np.diff(np.log(self.areas)))
        return bool(
            np.median(self.areas / extents) > _SOLID
            and np.median(extents) < 0.5
            and np.median(self.clutter) < _CLUTTERED * np.quantile(self.areas, 0.75)
            and np.median(flicker) < _FLICKER
        )

    def is_free(self, number: int) -> bool:
        """Whether this box may hold a whole body, rather than an arm that reaches in."""
        left, top, right, bottom = self.gaps[number] < _TOUCHING
        width, height = self.sizes[number]
        standing = height > 1.5 * width * self.aspect
        return not (left or right or (top and not standing) or (bottom and height < 2 * _BODY))

    def tallness(self) -> float:
        widths, heights = self.sizes.T
        return float(np.quantile(heights / (widths * self.aspect), 0.75))

    def rest(self) -> float:
        """The most seconds for which it stays in one place."""
        moved = (np.abs(self.shifts()) > np.median(self.sizes, axis=0) / 4).any(axis=2)
        stayed = ~np.logical_or.accumulate(np.triu(moved), axis=1)
        return float(((self.times - self.times[:, None]) * stayed).max())

    def travel(self) -> float:
        """In its own widths or heights."""
        return float((np.abs(self.shifts()) / np.quantile(self.sizes, 0.75, axis=0)).max())

    def between(self, first: int, last: int, kind: str, side: Side | None = None) -> Movement:
        return Movement(float(self.times[first]), float(self.times[last]), kind, side)


def find_movements(path: Path) -> list[Movement]:
    def both_ways(rule: Callable[[Path], Movement | None]) -> list[Movement]:
        found = [rule(path)]
        if back := rule(path.reversed()):
            found.append(Movement(-back.end, -back.start, _OPPOSITES[back.kind], back.side))
        return list(filter(None, found))

    passages = both_ways(_entry)
    found = [*passages, *filter(None, [_crossing(path)]), *both_ways(_approach)]
    # While it comes into view, or goes, its top says nothing of its posture.
    bouncing = find_jump(path) or _repetition(path)
    for posture in [bouncing] if bouncing else both_ways(_descent):
        if not any(each.start <= posture.end and posture.start <= each.end for each in passages):
            found.append(posture)
    return sorted(found, key=lambda each: each.start)


def _entry(path: Path) -> Movement | None:
    """It was not there, and then all of it is: by an edge, through a door or from the distance."""
    times, gaps = path.times, path.gaps
    absent = times[0] - path.watched[0]
    area = np.quantile(path.areas, 0.9)
    # Where something else was just before, this may be a part of it that has begun to move.
    if not (absent or path.areas[0] < area / 3) or path.clutter[:3].max() > _CLUTTERED * area:
        return None
    # Something quick is first seen up to one step inside the edge.
    step = np.minimum(gaps[1] - gaps[0], np.roll(gaps[0] - gaps[1], 2)).clip(0) if absent else 0
    at_edge = gaps[0] <= _TOUCHING + step
    if not at_edge.any():
        away = np.flatnonzero(np.abs(path.shifts()[0]).max(axis=1) > _FAR)
        appears = absent >= 0.5 and path.areas[0] < 0.7 * area and len(away) and path.travel() > 1
        return path.between(0, int(away[0]), "enters") if appears else None
    advances = np.roll(gaps[0] - gaps, 2, axis=1)  # of the far side, from each edge
    # What stays on the edge is a hand that reaches in, or a person whose feet are out of view.
    inside = at_edge & (gaps > gaps[0] + _TOUCHING) & (advances > _FAR)
    if not inside.any() and absent:
        inside[:, _BOTTOM] = at_edge[_BOTTOM] & (advances[:, _BOTTOM] > 0.6)
    if not inside.any():
        return None
    side = int(inside.argmax(axis=0).argmax())  # in a corner, the edge that it is last to clear
    return path.between(0, int(inside[:, side].argmax()), "enters", _SIDES[side])


def _crossing(path: Path) -> Movement | None:
    across = path.shifts()[..., 0]
    first, last = sorted(np.unravel_index(np.abs(across).argmax(), across.shape))
    centres = (path.boxes[:, :2] + path.boxes[:, 2:]) / 2
    distance = abs(across[first, last])
    detours = np.abs(np.diff(centres, axis=0)).sum()
    if distance < max(2 * _FAR, 0.5 * detours) or last - first < 2:
        return None
    side: Side = "right" if across[first, last] > 0 else "left"
    return path.between(int(first), int(last), "crosses", side)


def _approach(path: Path) -> Movement | None:
    """All of it grows steadily, and its foot moves down the picture, as on level ground."""
    whole = np.flatnonzero((path.gaps > _TOUCHING).all(axis=1))
    if len(whole) < 5:
        return None
    first, last = whole[1], whole[-2]  # at either end it may be partly hidden
    growth = path.sizes[last] / path.sizes[first]
    heights, feet = path.sizes[whole, 1], path.boxes[whole, 3]
    if growth.min() < 1.5 or feet[-2] - feet[1] < _FAR or path.times[last] - path.times[first] < 1:
        return None
    steady = np.corrcoef([heights, feet, path.times[whole]]).min() > 0.85
    same_shape = (
        growth.max() < 1.5 * growth.min() and path.boxes[last, 1] > path.boxes[first, 1] - _FAR
    )
    return path.between(int(first), int(last), "approaches") if steady and same_shape else None


def _descent(path: Path) -> Movement | None:
    """Its top comes down by much of its height, in one place, and stays down."""
    times, heights = path.times, path.sizes[:, 1]
    # At rest it may be taken for the background, and the scraps that remain say nothing.
    solid = path.areas > np.quantile(path.areas, 0.9) / 4
    tops = path.boxes[np.maximum.accumulate(np.arange(len(times)) * solid), 1]
    highest_later = np.minimum.accumulate(tops[::-1])[::-1]
    drops = np.triu(highest_later[None] - tops[:, None]) * (times[None] - times[:, None] <= 4)
    drops *= (heights >= _BODY)[:, None] & (times <= path.watched[1] - 0.4)
    if (drop := drops.max()) < _FAR:
        return None
    first, last = np.argwhere(drops == drop)[0].tolist()
    # The movement proper, without the slow start and the settling.
    first += int(np.flatnonzero(tops[first:last] <= tops[first] + 0.15 * drop)[-1])
    last = first + int(np.flatnonzero(highest_later[first:] >= tops[first] + 0.6 * drop)[0])
    (width, height), seconds = path.sizes[first], times[last] - times[first]
    across, down = path.shifts()[first, last]
    topples = height > width * path.aspect and path.sizes[last, 0] > 2 * width
    doubts = (
        drop < _CROUCH * height,
        not path.is_free(first),
        tops[last:].max() > 0.92,  # it has gone out below
        # A top that drops at once has been hidden, or has stopped moving.
        seconds < 0.2 or np.diff(tops[first : last + 1]).max() > 0.7 * drop,
        # What shrinks all round, or goes far to one side, is going away.
        path.sizes[last, 0] < 0.5 * width or abs(across) > 2 * drop,
        # If all of it goes down the picture, it is coming closer, unless it drops or topples.
        down > drop / 2 and not topples and (seconds > 0.7 or times[first] < times[0] + 0.3),
    )
    if any(doubts):
        return None
    speed = (tops[last] - tops[first]) / seconds / max(height, width * path.aspect)
    falls = speed > _FALLING and drop > 2 * _CROUCH * height
    return path.between(first, last, "falls" if falls else "lowers")


def find_jump(path: Path) -> Movement | None:
    """All of it goes up and comes down again, in the time that gravity allows."""
    times, tops, feet = path.times, path.boxes[:, 1], path.boxes[:, 3]
    height = np.quantile(path.sizes[:, 1], 0.9)
    turns = _turns(tops, 2 * _CROUCH * height) if height >= _BODY else []
    for before, peak, after in zip(turns, turns[1:], turns[2:], strict=False):
        ground = min(feet[before:peak].max(), feet[peak + 1 : after + 1].max())
        airborne = before + np.flatnonzero(feet[before:after] < ground - _CROUCH * height)
        if tops[peak] < tops[before] and len(airborne) >= 2 and peak in airborne:
            first, last = max(int(airborne[0]) - 1, 0), int(airborne[-1]) + 1
            if times[last] - times[first] <= _JUMP_SECONDS and path.is_free(peak):
                return path.between(first, last, "jumps")
    return None


def _repetition(path: Path) -> Movement | None:
    """Its top goes down and up at least twice, evenly and in one place."""
    height = np.quantile(path.sizes[:, 1], 0.9)
    turns = _turns(path.boxes[:, 1], _CROUCH * height) if height >= _BODY else []
    if len(turns) < 5 or np.median(np.diff(turns)) < 3:
        return None
    periods = path.times[turns[2:]] - path.times[turns[:-2]]
    in_place = np.abs(path.shifts()[np.ix_(turns, turns)][..., 0]).max() < _FAR
    if periods.max() < 2 * periods.min() and in_place and path.is_free(int(path.areas.argmax())):
        return path.between(turns[0], turns[-1], "repeats")
    return None


def _turns(values: Doubles, swing: float) -> list[int]:
    """The places of the highs and lows, in turn, that lie at least `swing` from the next."""
    turns: list[int] = []
    low = high = 0
    rising: bool | None = None
    for n, value in enumerate(values):
        low, high = (n if value < values[low] else low), (n if value > values[high] else high)
        if rising is not True and value >= values[low] + swing:
            turns.append(low)
            rising, high = True, n
        elif rising is not False and value <= values[high] - swing:
            turns.append(high)
            rising, low = False, n
    return [*turns, high if rising else low] if turns else []
