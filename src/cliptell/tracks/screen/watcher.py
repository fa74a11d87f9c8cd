"""Follows the text through a video, and reads a picture only where it has text that is new."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

import numpy as np

from cliptell.results import Span
from cliptell.tracks.screen import ocr
from cliptell.tracks.screen.layout import reading_order, title_of
from cliptell.tracks.screen.ocr import Box, Line
from cliptell.tracks.screen.strokes import SIDE, Cells, SeenEdges, Strokes, in_rows, in_scene
from cliptell.video.clip import Pixels
from cliptell.video.watching import Frame

_FULL_SIDE = 2560  # pixels; the type on a larger screen is larger too
_MOVING, _IDLE = 2.0, 5.0  # seconds between looks at what moves, when it has had text and when not
_LONGEST_REST = 8.0  # seconds for which a place is ignored that keeps changing without new words
_CLOCK = re.compile(r"\d?\d:\d\d(:\d\d)?")


@dataclass(frozen=True, eq=False)
class _Moment:
    frame: Frame
    pixels: Pixels
    strokes: Strokes


class ScreenWatcher:
    """A moment is judged when the next has come, which shows what in it stands still.

    Text that stands still is read at once, and text that moves every few seconds.
    """

    rate = 2.0

    def __init__(self) -> None:
        self._waiting: _Moment | None = None
        self._seen = SeenEdges()
        self._lines: dict[Line, Strokes] = {}  # on screen, with the picture that each was read from
        self._rest = self._resting_until = np.zeros(())  # seconds, for each cell
        self._next_look = 0.0
        self._spans = _Spans()

    def see(self, frame: Frame) -> None:
        pixels = frame.pixels(SIDE)
        moment = _Moment(frame, pixels, Strokes.of(pixels))
        if self._waiting:
            self._judge(self._waiting, moment.strokes)
        self._waiting = moment

    def spans(self, end: float) -> list[Span]:
        if self._waiting:
            self._judge(self._waiting, self._waiting.strokes)
        return self._spans.finish(end)

    def _judge(self, moment: _Moment, following: Strokes) -> None:
        time, strokes = moment.frame.time, moment.strokes
        self._lines = {a: then for a, then in self._lines.items() if then.remain(a.box, strokes)}
        new = self._seen.new_in(strokes)
        due = time >= self._next_look
        cells = in_rows(new if due else new & self._urgent(time, strokes, following))
        if cells.any():
            before = _forms(self._lines)
            if has_text := ocr.has_text(moment.pixels, cells):
                self._read(moment, new)
            self._seen.add(strokes, cells | has_text)
            fruitful = bool(_forms(self._lines) - before)
            if has_text:  # A clock's digits change in turn, so they rest together.
                cells = cells | cells.any(axis=1, keepdims=True)
            rest = 0 if fruitful else np.clip(2 * self._rest, 0.5, _LONGEST_REST)
            self._rest = np.where(cells, rest, self._rest)
            self._resting_until = np.where(cells, time + self._rest, self._resting_until)
            if due:
                self._next_look = time + (_MOVING if fruitful else _IDLE)
        self._spans.show(time, list(self._lines), strokes, following)

    def _urgent(self, time: float, strokes: Strokes, following: Strokes) -> Cells:
        """Where new edges cannot wait for the next look. Faint ones can, until there is text."""
        cells = strokes.steady(following) & (self._resting_until <= time)
        return cells if self._lines else cells & strokes.bold()

    def _read(self, moment: _Moment, changed: Cells) -> None:
        def same_place(box: Box) -> Line | None:
            return next((line for line in self._lines if _overlap(line.box, box) > 0.7), None)

        pixels = moment.frame.pixels(_FULL_SIDE)
        lines = {}
        for line in ocr.recognise(
            pixels, lambda box: None if box.of(changed).any() else same_place(box)
        ):
            old = same_place(line.box)
            # A pointer that rests on a word makes it harder to read, but changes nothing.
            if old and line.score < old.score - 0.02 and _alike(old.text, line.text):
                line = old
            lines[line] = self._lines.get(line, moment.strokes)
        self._lines = lines


class _Spans:
    """Starts a span when words appear, or when most have gone. A ticking clock starts none."""

    def __init__(self) -> None:
        self._spans: list[Span] = []
        self._shown: list[Line] = []  # in the last span, unless that has ended
        self._judged = True  # whether those have been searched for a title

    def show(self, time: float, lines: list[Line], strokes: Strokes, following: Strokes) -> None:
        height, width = strokes.brightness.shape
        now, before = _forms(lines), _forms(self._shown)
        if now - before or 2 * sum(map(len, now)) < sum(map(len, before)):
            self.finish(time)
            self._shown, self._judged = lines, not lines
            text = "\n".join(line.text for line in reading_order(lines, width / height))
            last = self._spans[-1] if self._spans else None
            if text and not (last and last.text == text and time - last.end <= _IDLE):
                moves = in_scene(lines, strokes, following)
                self._spans.append(Span(time, time, text, {"in_scene": True} if moves else {}))
        if not self._judged and strokes.looks_drawn(following):  # It may fade in first.
            self._judged = True
            if title := title_of(self._shown, width / height):
                self._spans[-1] = replace(self._spans[-1], values={"title": title})

    def finish(self, time: float) -> list[Span]:
        if self._shown:
            self._spans[-1] = replace(self._spans[-1], end=time)
        return self._spans


def _forms(lines: Iterable[Line]) -> set[str]:
    """The texts, but for their spacing and the time on any clock."""
    return {_CLOCK.sub("0", line.text).replace(" ", "") for line in lines}


def _alike(one: str, other: str) -> bool:
    return SequenceMatcher(None, one, other).ratio() > 0.8


def _overlap(a: Box, b: Box) -> float:
    """Intersection over union."""
    width = max(0, min(a.right, b.right) - max(a.left, b.left))
    shared = width * max(0, min(a.bottom, b.bottom) - max(a.top, b.top))
    areas = sum((box.right - box.left) * (box.bottom - box.top) for box in (a, b))
    return shared / (areas - shared)
