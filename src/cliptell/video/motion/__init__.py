"""How the camera and the subject move, measured from small copies of a clip's frames.

Small vision-language models barely see movement, but pixels show it. This module holds the
results alone, so that importing them costs nothing; `measure` makes them.
"""

from dataclasses import dataclass
from typing import Literal

Side = Literal["left", "right", "top", "bottom"]

STATIC, SHAKY, MIXED = "static", "shaky", "mixed"


@dataclass(frozen=True)
class Box:
    """Where a subject is, in fractions of the width and height of the clip's frames."""

    time: float
    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True)
class Movement:
    start: float
    end: float
    kind: str
    side: Side | None = None
    """The edge by which a subject enters or leaves, or towards which it crosses."""


@dataclass(frozen=True)
class Subject:
    """Something that moves against the background."""

    path: tuple[Box, ...]
    movements: tuple[Movement, ...] = ()
    """In order: enters, leaves, crosses, approaches, recedes, falls, lowers, rises, jumps, or
    repeats (up and down). All but a jump need a fixed camera, and what is in doubt is left out."""
    travel: float = 0.0
    """How far all of it gets from where it was, in its own widths or heights. A gesture has 0."""
    rest: float = 0.0
    """The most seconds for which it stays in one place."""
    tallness: float | None = None
    """Its height over its width; None if only parts of it move, as of someone who talks."""

    @property
    def upright(self) -> bool:
        """Whether it has the shape of a person on foot."""
        return (self.tallness or 0) > 1.5

    def box_at(self, time: float) -> Box | None:
        """The nearest box, unless the subject is out of sight then."""
        box = min(self.path, key=lambda box: abs(box.time - time))
        return box if abs(box.time - time) <= 0.5 else None

    def movement(self, kind: str) -> Movement | None:
        return next((each for each in self.movements if each.kind == kind), None)


@dataclass(frozen=True)
class Motion:
    camera: tuple[Movement, ...]
    """Static, pan left or right, tilt up or down, zoom in or out, shaky, or mixed. These cover
    the clip, unless its frames are too far apart to compare: then there are none."""
    amount: float
    """The mean share of the picture that changes from one moment to the next, from 0 to 1."""
    still: bool
    """Whether nothing moves at all, the camera included."""
    fixed: bool = False
    """Whether the camera keeps to one view, give or take a hand's tremor."""
    subjects: tuple[Subject, ...] = ()
    """The one that moves most comes first."""

    @property
    def subject(self) -> Subject | None:
        return self.subjects[0] if self.subjects else None
