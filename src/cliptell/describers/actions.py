"""Naming a movement that was measured, such as a fall, which no single frame shows."""

import re
from collections.abc import Sequence
from dataclasses import replace

from cliptell.text.clauses import Clause, parse
from cliptell.video.clip import Clip, Pixels
from cliptell.video.motion import Motion, Movement

_KINDS = ("falls", "jumps", "lowers", "rises")
_POSTURES = {"sitting": "sits down", "lying": "lies down", "laying": "lies down"}
_POSTURES |= {"kneeling": "kneels down", "crouching": "crouches down", "bending": "bends down"}
_ON_THE_GROUND = re.compile(r"\bon the (floor|ground)\b")
_PLACE = re.compile(r" in (?:an?|the) (?:\w+ )?(?:\w*room|kitchen|hallway|house|gym|park|field)\b")


def action_of(motion: Motion | None) -> Movement | None:
    subject = motion and motion.subject
    return next((found for kind in _KINDS if subject and (found := subject.movement(kind))), None)


def before_and_after(clip: Clip, action: Movement) -> list[Pixels] | None:
    """Views in which the prior can see who it is, and the posture in which it ends."""
    after = [n for n, time in enumerate(clip.times) if time >= action.end]
    if action.kind == "jumps" or not after or not after[0]:
        return None
    return [clip.frames[after[0] - 1], clip.frames[after[len(after) // 2]]]


def with_action(candidates: Sequence[str], later: Sequence[str], action: Movement) -> str | None:
    """A sentence that names it. `later` are those of the `candidates` that were written after it.

    Pixels cannot tell a person who falls from a curtain, so a candidate must name who does it.
    """
    groups = ("person", "animal") if action.kind == "jumps" else ("person",)
    clauses = {
        text: c for text in candidates if (c := parse(text)) and c.verb and c.group in groups
    }
    if not clauses:
        return None
    # One who lies on the floor is often misjudged, so the subject is that of most candidates.
    nouns = [clause.noun for clause in clauses.values()]
    first = max(clauses.values(), key=lambda clause: nouns.count(clause.noun))
    place = next((found[0] for text in clauses if (found := _PLACE.search(text))), "")
    ends = [clauses[text] for text in later if text in clauses]
    if action.kind == "falls":
        ground = next(filter(None, (_ON_THE_GROUND.search(end.rest) for end in ends)), None)
        verb, rest = "falls", f" to the {ground[1]}{place}" if ground else f" down{place}"
    elif action.kind == "lowers" and (end := next(filter(_is_low, ends), None)):
        verb, rest = _POSTURES[end.participle], end.rest.removeprefix(" down")
    elif action.kind == "rises" and any(map(_is_low, clauses.values())):
        verb, rest = "gets up", place
    elif action.kind == "jumps" and not re.search("jump|leap", candidates[0]):
        verb, rest = "jumps", place
    else:
        return None
    return str(replace(first, verb=verb, rest=rest))


def _is_low(clause: Clause) -> bool:
    return clause.participle in _POSTURES and clause.is_simple
