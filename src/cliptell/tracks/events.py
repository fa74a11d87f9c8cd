"""The `events` track: who or what comes and goes before a fixed camera, and when."""

from dataclasses import replace

from cliptell.describers.wording import may_be, predicate
from cliptell.results import Span
from cliptell.text.clauses import Clause, parse
from cliptell.video.motion import Movement, Subject
from cliptell.video.shots import Shot

_FIXED = 0.8  # the share of a video's time for which its camera must be fixed
_SHORTEST_SCENE = 15.0  # seconds, on average; a film with more cuts is edited, not recorded
_PASSAGES, _WAYS = ("enters", "leaves"), ("crosses", "approaches", "recedes")
_UNNAMED = "moves"


class EventTrack:
    """Takes the shots of a timeline in order."""

    def __init__(self) -> None:
        self._spans: list[Span] = []
        self._seconds = self._fixed_seconds = 0.0
        self._cuts = 0

    @property
    def spans(self) -> list[Span] | None:
        """None unless the camera is fixed. Where there is no span, nothing happens."""
        fixed = self._fixed_seconds > _FIXED * self._seconds
        return self._spans if fixed and self._cuts * _SHORTEST_SCENE <= self._seconds else None

    def add(self, shot: Shot, caption: str) -> None:
        clip, motion = shot.clip, shot.clip.motion
        if motion is None:
            return
        self._cuts += shot.cut and self._seconds > 0
        self._seconds += clip.end - clip.start
        self._fixed_seconds += motion.fixed * (clip.end - clip.start)
        if not shot.active:  # what is measured then is a branch or a clock
            return
        clause = parse(caption.partition(". ")[0].removesuffix(".") + ".")
        events = [
            event
            for subject in (motion.subjects if motion.fixed else ())
            for event in _events(subject, clause if subject is motion.subject else None)
        ]
        self._spans += sorted(events, key=lambda event: event.start)
        if not events:
            self._add_unnamed(_span(Movement(clip.start, clip.end, _UNNAMED), "Something"))

    def _add_unnamed(self, event: Span) -> None:
        last = self._spans[-1] if self._spans else None
        if last and (last.end, last.text) == (event.start, event.text):
            self._spans[-1] = replace(last, end=event.end)
        else:
            self._spans.append(event)


def _events(subject: Subject, clause: Clause | None) -> list[Span]:
    """The way that a subject takes is an event only if it is not seen to come or go."""
    name, kinds = "Something", list(_PASSAGES)
    if not any(movement.kind in _PASSAGES for movement in subject.movements):
        kinds += _WAYS
    if clause and may_be(subject, clause):
        name = clause.name
        kinds += ("falls",) * (clause.group == "person")
    return [_span(movement, name) for movement in subject.movements if movement.kind in kinds]


def _span(movement: Movement, name: str) -> Span:
    values = {"kind": movement.kind} | ({"side": movement.side} if movement.side else {})
    return Span(movement.start, movement.end, f"{name} {predicate(movement)}.", values)
