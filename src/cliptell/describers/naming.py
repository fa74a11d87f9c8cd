"""One name for one subject, however many cues of a timeline it stays for."""

import re
from dataclasses import replace

from cliptell.describers.protocols import Description
from cliptell.describers.wording import may_be, with_text
from cliptell.text.clauses import Clause, parse
from cliptell.video.motion import Box
from cliptell.video.shots import Shot

# A noun, and the others that the same subject may be given without anything being in dispute.
_ALIKE = [
    {"person", "man", "guy"},
    {"person", "woman", "lady"},
    {"child", "kid", "boy"},
    {"child", "kid", "girl"},
    {"animal", "dog", "puppy"},
    {"animal", "cat", "kitten"},
    {"vehicle", "car", "sedan"},
]
_PRONOUN = re.compile(r"\b(?:he|she|his|her|him|himself|herself)\b")


class Names:
    """Takes the shots of a timeline in order, and keeps to the first name that a subject got."""

    def __init__(self) -> None:
        self._known: Clause | None = None
        self._place: Box | None = None  # where its subject was last seen, by a fixed camera

    def keep(self, said: Description, shot: Shot) -> Description:
        motion = shot.clip.motion
        if motion is None or said.form != "sentence":
            return said
        clause, subject = parse(said.text), motion.subject
        followed = (
            subject if clause and subject and motion.fixed and may_be(subject, clause) else None
        )
        if shot.cut or (subject and subject.movement("enters")):
            self._known = self._place = None
        # One who keeps still is not seen at all, and so is still in the same place.
        resting = motion.fixed and not (subject and subject.travel)
        place = followed.path[0] if followed else self._place if resting else None
        if clause and self._known and self._is_same(self._known, clause, place):
            named = self._known.name + clause.subject[len(clause.name) :]
            clause = replace(clause, subject=named, noun=self._known.noun)
            said = with_text(said, str(clause), *said.candidates[1:])
        elif clause:
            self._known, self._place = clause, None
        if followed:
            self._place = followed.path[-1]
        if subject and subject.movement("leaves"):
            self._known = self._place = None
        return said

    def _is_same(self, known: Clause, clause: Clause, place: Box | None) -> bool:
        if not (known.verb and clause.verb) or known.group != clause.group:
            return False
        nouns = {known.noun, clause.noun}
        alike = len(nouns) == 1 or any(nouns <= each for each in _ALIKE)
        if place and self._place:
            return _near(place, self._place) and (alike or not _PRONOUN.search(clause.rest))
        # With nothing to follow, "a man in red" may be another than "a man in blue".
        return alike and clause.subject.count(" ") == 1


def _near(a: Box, b: Box) -> bool:
    """Within a step, which may have been taken between two shots."""
    gap = max(a.left - b.right, b.left - a.right, a.top - b.bottom, b.top - a.bottom)
    return gap < a.right - a.left
