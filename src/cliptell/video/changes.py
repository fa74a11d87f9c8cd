"""Where something happens in footage with no cuts: a slide changes, or something enters a scene.

Four views a second are compared, and three things are told apart:

- A *restless* part of the picture keeps moving: a clock, a branch, a speaker's inset. It is
  learned as the scene goes on, and nothing that stays near it counts.
- A *step* is a quick change that lasts, in a part that is calm before and after: a new slide.
- An *event* begins when something appears that was not in the scene, and ends when that has gone
  or come to rest.

Lengths of time are in views, and sizes in the pixels and cells of `views`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cliptell.video.clip import Pixels
from cliptell.video.views import (
    CELLS,
    VIEW_RATE,
    Counts,
    Difference,
    Mask,
    View,
    connected,
    densest,
    grow,
    to_pixels,
)

_SECOND = VIEW_RATE
_MEMORY = 30 * _SECOND  # over which restlessness is learned
_FIRST_LOOK = 8 * _SECOND  # of a new scene, which is watched before any of it is judged
_RESTLESS = 4  # different seconds in which a cell must have moved
_AHEAD = 10  # views after the one being judged
_CALM = 2 * _SECOND  # before an event, and after it
_PAUSE = 8 * _SECOND  # for which something may stand still without ending its event
_LAG = 3 * _SECOND  # between a view and the earlier one that stands for the empty scene
_AROUND_STEP = 5  # calm views on each side, which is enough for footage of one frame a second

_UPHEAVAL = 0.45  # the share of cells that move at a cut, or with the camera
_FLIP = 0.1  # the share that changes with a whole slide, and is more than an inset covers
_SMALLEST_EVENT = 12  # new pixels, of 14,400
_SMALLEST_ON_SCREEN = 70  # more than a pointer has
_SMALLEST_STEP = 10  # changed pixels, besides the pointer's old and new places
_RESTFUL = 0.15  # the share of cells that may change in a calm scene, as in a gust of wind
_CLOCK_HEIGHT, _CLOCK_WIDTH = 5, 6  # cells, from its seconds to its hours
_MOST_THINGS = 3  # that are looked at in one view
_LARGE = 150  # new pixels, which no swaying explains
_LIVELY = 200  # new pixels, by which action in a restless part differs from swaying

LATENCY = (max(_FIRST_LOOK + _LAG, _PAUSE + _AHEAD) + 2) / VIEW_RATE
"""The most seconds that a change is reported after it happened."""


@dataclass(eq=False)
class _Moment:
    time: float
    view: View
    moved: Counts
    """Since the view before. What a step or an event explains is erased."""

    @property
    def upheaval(self) -> bool:
        return bool(np.count_nonzero(self.moved) > _UPHEAVAL * self.moved.size)


@dataclass(frozen=True)
class _Scene:
    """What is known of a scene at some moment."""

    restless: Mask
    near_restless: Mask
    """Where a speaker's hands or a branch's tips may reach."""
    beside_restless: Mask
    """Where a clock has its minutes and hours."""
    is_screen: bool

    @property
    def is_lively(self) -> bool:
        """Whether so much is restless that it is the subject, and not the background."""
        return bool(self.restless.mean() > 0.4)


@dataclass(eq=False)
class _Event:
    start: int
    last_moved: int
    empty: View
    """The scene without it."""
    scene: _Scene
    cells: Mask
    """Where it is."""
    trail: Mask
    """Where it has been."""
    marked: bool
    """Whether it began in a calm scene, and so has a cue of its own."""
    size: int = 0
    """The most new pixels that it has shown."""


class ChangeFinder:
    """Takes every frame of a video in order, and fills two lists of times, in seconds."""

    def __init__(self) -> None:
        self.changes: list[float] = []
        """Each step, and the start and end of each event."""
        self.active: list[float] = []
        """The views in which something is going on."""
        self._moments: dict[int, _Moment] = {}
        self._count = 0
        self._now = 0  # the next moment to judge
        self._scene_start = 0
        self._calm_since = 0
        self._settling_until = -1  # after an event, while the camera's exposure recovers
        self._has_slides = False
        self._learned: tuple[int, _Scene] | None = None
        self._event: _Event | None = None

    def add(self, start: float, end: float, render: Callable[[], Pixels]) -> None:
        """Take the frame shown from `start` to `end`. `render` gives it at the size of a view."""
        ticks = math.ceil(end * VIEW_RATE) - math.ceil(start * VIEW_RATE)
        if not ticks:
            return
        view = View.of(render())
        moved = still = np.zeros(CELLS, np.uint8)
        if self._count:
            moved = Difference(self._view(self._count - 1), view).changed
        for _ in range(min(ticks, _MEMORY)):  # a frame may be held for hours
            self._moments[self._count] = _Moment(start, view, moved)
            self._count += 1
            moved = still
            while max(self._now + _AHEAD, self._scene_start + _FIRST_LOOK) < self._count:
                self._judge_next()

    def finish(self) -> None:
        while self._now < self._count:
            self._judge_next()
        if self._event and self._count - self._event.last_moved > _SECOND:
            self._end_event(self._event)

    def forget(self, before: float) -> None:
        self.changes = [time for time in self.changes if time >= before]
        self.active = [time for time in self.active if time >= before]

    def _judge_next(self) -> None:
        moment = self._moments[self._now]
        if self._is_flip():
            self._accept_step(self._now, self._now)
        elif moment.upheaval:
            self._judge_upheaval()
        elif self._event or self._moved(self._now - 1, self._now + 2).any():
            scene = self._event.scene if self._event else self._scene()
            if not self._find_step(scene):
                if self._event:
                    self._follow(self._event)
                else:
                    self._find_event(scene)
        self._now += 1
        self._moments.pop(self._now - _MEMORY - _AHEAD, None)

    def _judge_upheaval(self) -> None:
        """Most of the picture has changed: a flash, or else the start of another scene."""
        now = self._now
        if not self._moments[min(now + 3, self._count - 1)].upheaval:
            lasting = self._difference(now - 1, now + 2).changed
            if np.count_nonzero(lasting) < _UPHEAVAL / 4 * lasting.size:
                self._skip_to(now + 2)
                return
        was_calm = not self._event and self._is_calm(now - _CALM, now - 1)
        self._scene_start = self._calm_since = now
        self._event = self._learned = None
        self._has_slides, self._settling_until = False, -1
        self._moments[now].moved = np.zeros(CELLS, np.uint8)
        settles = self._is_calm(now, now + _CALM - 1)
        if was_calm or settles:
            self._mark(now)
        if not settles:
            self.active.append(self._moments[now].time)

    def _is_calm(self, first: int, last: int) -> bool:
        """Whether the scene is a still one, and is the same in these two views."""
        if first < self._calm_since or last >= self._count:
            return False
        if any(self._moments[n].upheaval for n in range(first + 1, last + 1)):
            return False
        scene = self._scene()
        if scene.is_lively:
            return False
        difference = self._difference(first, last)
        if (difference.changed * ~scene.near_restless > 0).mean() > _RESTFUL:
            return False
        newcomers = _newcomers(difference, scene.near_restless, scene, _SMALLEST_EVENT)
        return _besides_pointer(difference.changed * newcomers) < _SMALLEST_ON_SCREEN

    def _scene(self) -> _Scene:
        if self._learned and self._now - self._learned[0] < _SECOND:
            return self._learned[1]
        first = max(self._scene_start, self._now - _MEMORY)
        stop = min(max(self._now, self._scene_start + _FIRST_LOOK), self._count)
        stop = next((n for n in range(self._now + 1, stop) if self._moments[n].upheaval), stop)
        seconds = [self._moved(n, min(n + _SECOND, stop)) for n in range(first, stop, _SECOND)]
        moved = np.reshape(seconds, (-1, *CELLS)).sum(axis=0)
        restless: Mask = moved >= np.clip(len(seconds) - 1, 2, _RESTLESS)
        is_screen = self._has_slides or self._view(self._now).is_screen
        restless = grow(restless, 1)
        one_line = restless & (grow(restless.sum(axis=0)[None], 0, 2) <= _CLOCK_HEIGHT)
        beside = restless | grow(one_line, 0, _CLOCK_WIDTH)
        near = beside | grow(restless, 4) if is_screen else beside
        self._learned = self._now, _Scene(restless, near, beside, is_screen)
        return self._learned[1]

    def _find_step(self, scene: _Scene) -> bool:
        """Whether a slide changes now, at once or by a transition of about a second."""
        now = self._now
        for first, last, ignored in (
            (now, now, scene.beside_restless),
            (now - 1, now + 4, scene.near_restless),
        ):
            if first <= self._calm_since + _AROUND_STEP or last >= self._count:
                continue
            around = self._moved(first - _AROUND_STEP, first)
            around |= self._moved(last + 1, last + 1 + _AROUND_STEP)
            calm = ~(ignored | grow(around, 1))
            if not (self._moved(now, now + 1) & calm).any():
                continue
            step = self._difference(first - 1, last)
            counts = step.changed
            if _besides_pointer(counts * calm) < _SMALLEST_STEP:
                continue
            # What drifts slowly has no movement from one view to the next.
            before = first - 1 - _AROUND_STEP
            drift = self._difference(before, first - 1).changed
            drift |= self._difference(last, last + _AROUND_STEP).changed
            calm &= ~grow(drift > 0, 1)
            if _besides_pointer(counts * calm) < _SMALLEST_STEP or scene.is_lively:
                continue
            if last > first and 2 * counts[calm].sum() < counts[~ignored].sum():
                continue  # the calm middle of something large that is passing
            middle, fades = self._transition(first, last, step.pixels & to_pixels(calm))
            if first == last or fades or scene.is_screen:
                self._accept_step(middle, last)
                return True
        return False

    def _is_flip(self) -> bool:
        """Whether much of a screen changes in this one view, as when slides are leafed through."""
        now = self._now
        cells = np.count_nonzero(self._moments[now].moved)
        if cells < _FLIP * self._moments[now].moved.size or not 2 < now < self._count - 2:
            return False
        if len({self._moments[n].time for n in range(now - 2, now + 3)}) < 3:
            return False  # at one frame a second, any motion looks like this
        around = self._moved(now - 2, now) | self._moved(now + 1, now + 3)
        screens = (self._view(n).is_screen for n in (now - 1, now))
        return bool(4 * np.count_nonzero(around) < cells) and all(screens)

    def _accept_step(self, middle: int, last: int) -> None:
        self._mark(middle)
        self._has_slides, self._event = True, None
        self._skip_to(last)
        self._calm_since = self._now

    def _transition(self, first: int, last: int, pixels: Mask) -> tuple[int, bool]:
        """The view in which a step is half done, and whether it passes through a blend."""
        shown = np.array([self._view(n).planes[:, pixels] for n in range(first - 1, last + 1)], int)
        distances = np.abs(shown - shown[0]).sum(axis=1)
        progress = distances / np.maximum(distances[-1], 1)
        blended = (np.abs(progress - 0.5) < 0.35).mean(axis=1).max() > 0.7
        return first - 1 + int((np.median(progress, axis=1) >= 0.5).argmax()), bool(blended)

    def _find_event(self, scene: _Scene) -> None:
        now = self._now
        empty = max(self._calm_since, now - _LAG)
        difference = self._difference(empty, now)
        smallest = _SMALLEST_ON_SCREEN if scene.is_screen else _SMALLEST_EVENT
        if difference.changed.sum() < smallest:
            return
        if scene.is_lively or (not scene.is_screen and _has_action(difference, scene)):
            self.active.append(self._moments[now].time)
        cells = _newcomers(difference, scene.near_restless, scene, smallest)
        if not (cells & self._moved(now - 1, now + 1)).any():
            return  # nothing, or a change in the light
        later = self._difference(empty, now + 1)
        if 2 * densest(later.changed * ~scene.restless, 2)[0] < smallest:
            return  # a glint or an insect, in a single view
        if _is_pointer(difference, scene) or _is_pointer(self._difference(empty, now + 4), scene):
            return
        start = self._trace_back(cells, scene)
        if (
            marked := self._is_calm(start - _CALM, start - 1)
            or self._calm_since + _CALM <= start <= self._settling_until
        ):
            self._mark(start)
        self.active.extend(self._moments[n].time for n in range(start, now + 1))
        before = self._view(max(self._calm_since, start - 2))
        self._event = _Event(start, now, before, scene, cells, cells, marked)

    def _trace_back(self, cells: Mask, scene: _Scene) -> int:
        """When the movement began that has led to these cells."""
        start = self._now
        for n in range(self._now, max(self._calm_since, self._now - _LAG), -1):
            trail = grow(cells, 2) & self._moved(n, n + 1) & ~scene.restless
            if trail.any():
                start, cells = n, trail
            elif start - n > _SECOND:
                break
        return start

    def _follow(self, event: _Event) -> None:
        now, scene = self._now, event.scene
        difference = Difference(event.empty, self._view(now))
        cells = _newcomers(difference, scene.restless, scene, _SMALLEST_EVENT // 2)
        # It may cross something of its own colour, and have no new pixels for a while.
        cells |= grow(event.cells, 1) & (difference.changed > 0) & ~scene.near_restless
        moved = self._moments[now].moved * (cells | event.cells)
        event.cells, event.trail = cells, event.trail | cells
        if _besides_pointer(moved) >= 3 if scene.is_screen else densest(moved, 2)[0] >= 4:
            first = event.last_moved + 1
            self.active.extend(self._moments[n].time for n in range(first, now + 1))
            event.last_moved = now
        size = int(difference.new[cells].sum())
        event.size = max(event.size, size)
        # A camera is slow to undo the exposure that it chose for a large visitor.
        gone = not cells.any() or (event.size >= _LARGE and size < event.size / 8)
        if now - event.last_moved >= (_CALM if gone else _PAUSE):
            self._end_event(event)
        elif now - event.start >= _MEMORY:  # from now on it is part of the scene
            self._event, self._calm_since = None, now

    def _end_event(self, event: _Event) -> None:
        for n in range(event.start, event.last_moved + 1):
            self._moments[n].moved = self._moments[n].moved * ~grow(event.trail, 1)
        self._event = self._learned = None
        self._calm_since = last = event.last_moved
        if event.marked or self._is_calm(last, min(last + _CALM - 1, self._count - 1)):
            self._mark(last)
            self._settling_until = last + 2 * _CALM

    def _skip_to(self, last: int) -> None:
        """Pass over a flash or a step, whose movement says nothing of the scene."""
        last = min(last, self._count - 1)
        for n in range(self._now, last + 1):
            self._moments[n].moved = np.zeros(CELLS, np.uint8)
            self._moments[n].view = self._view(last)

    def _mark(self, number: int) -> None:
        self.changes.append(self._moments[number].time)

    def _difference(self, first: int, last: int) -> Difference:
        return Difference(self._view(first), self._view(last))

    def _view(self, number: int) -> View:
        return self._moments[min(max(number, 0), self._count - 1)].view

    def _moved(self, first: int, stop: int) -> Mask:
        """The cells that moved in any of these moments."""
        moved = np.zeros(CELLS, np.uint8)
        for n in range(max(first, 0), min(stop, self._count)):
            moved |= self._moments[n].moved
        return moved > 0


def _newcomers(difference: Difference, ignored: Mask, scene: _Scene, smallest: int) -> Mask:
    """The cells of the things that have appeared, each with enough new pixels outside `ignored`."""
    found = np.zeros(CELLS, bool)
    if difference.changed[~ignored].sum() < smallest:
        return found
    new = difference.new * ~ignored
    for _ in range(_MOST_THINGS):
        size, square = densest(new, 2)
        if size < smallest:
            break
        thing = connected(square & (new > 0), (difference.changed > 0) & ~scene.restless)
        if size >= _LARGE or not difference.is_rearranged(grow(thing, 1)):
            found |= thing
        new = new * ~thing
    return found


def _has_action(difference: Difference, scene: _Scene) -> bool:
    """Whether more goes on in the restless part than swaying: someone is at work there."""
    if difference.changed[scene.restless].sum() < _LIVELY:
        return False
    new = difference.new[scene.restless].sum()
    return bool(new >= _LIVELY and not difference.is_rearranged(scene.restless))


def _is_pointer(difference: Difference, scene: _Scene) -> bool:
    """Whether something small has only changed places. What enters leaves no gap behind."""
    changed = difference.changed * ~scene.near_restless
    size, place = densest(changed, 1)
    gap = densest(changed * ~connected(place, changed > 0), 1)[0]
    return size < _SMALLEST_ON_SCREEN and 4 * gap > size and _besides_pointer(changed) < size / 2


def _besides_pointer(counts: Counts) -> int:
    """The pixels that are left without the two places that a pointer could account for."""
    for _ in range(2):
        if counts.any():
            counts = counts * ~densest(counts, 1)[1]
    return int(counts.sum())
