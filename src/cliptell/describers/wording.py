"""Making a caption agree with the motion that was measured.

A model that sees a few frames calls a moving car parked, and cannot tell who comes from who goes.
The measurement does not know what its subject is, so it overrules a caption only where the caption
names something of that shape, and otherwise at most takes a claim away.
"""

import re
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import groupby

from cliptell.describers.protocols import Description
from cliptell.results import Word
from cliptell.text.clauses import Clause, parse
from cliptell.video.motion import MIXED, SHAKY, STATIC, Motion, Movement, Subject

_TALLNESS = {"person": (1.2, 9.0), "animal": (0.0, 2.0), "vehicle": (0.0, 1.7)}
_TRAVELS = 0.5  # of its own size, from which a subject has gone somewhere
_STOPS = 1.5  # seconds in one place, from which it is more than a passer-by
_MOST_CAMERA_MOVEMENTS = 3

_SENTENCE_END = re.compile(r"(?<=[.!?]) (?=[A-Z])")
_PARKED = re.compile(r"(?<!being) (?:parked|stationary)(?= (?!(?:and|but|while|as|with)\b)\w)")
_CARRIED = re.compile(r"board|scooter|\bski|skate|boat|escalator|horse|bike|bicycle")
_COMES_OR_GOES = re.compile(r"\b(?:enter|leaving|leaves (?:the|a|to)\b|exit|arriv)")
_DIRECTION = re.compile(r"\b(?:left|right|towards?|away|camera)\b")
_ON_THE_MOVE = frozenset(
    {"walking", "running", "driving", "riding", "moving", "flying", "swimming"}
)
_ALONGSIDE = frozenset({"wearing", "holding", "carrying"})
_AT_REST = frozenset(
    """standing sitting lying laying sleeping resting leaning kneeling hanging posing smiling
    looking wearing holding showing displaying facing featuring parked""".split()  # noqa: SIM905
)
_CAMERA = {STATIC: "holds still", SHAKY: "shakes", MIXED: "moves about"}


def reword(said: Description, motion: Motion | None) -> Description:
    """With its text and candidates as the motion has it. An answer to a prompt is left alone."""
    if motion is None or said.form == "answer" or said.error:
        return said

    def measured(text: str) -> str:
        first, *others = _SENTENCE_END.split(text)
        sentences = [as_measured(first, motion), *(_without_rest(each, motion) for each in others)]
        if said.form == "paragraph" and motion.camera:
            sentences.append(camera_sentence(motion))
        return " ".join(sentences)

    return with_text(said, measured(said.text), *map(measured, said.candidates[1:]))


def with_text(said: Description, text: str, *rivals: str) -> Description:
    """With other words. Those that the model did not write attend to all frames alike."""
    words = said.words
    if words and text != said.text:
        written = [word.strip(".,") for word in text.split()]
        evenly = tuple(1 / len(words[0].frames) for _ in words[0].frames)
        matcher = SequenceMatcher(a=[word.text for word in words], b=written)
        kept = {
            b + n: words[a + n] for a, b, size in matcher.get_matching_blocks() for n in range(size)
        }
        words = tuple(kept.get(n, Word(word, evenly, None)) for n, word in enumerate(written))
    candidates = tuple(dict.fromkeys([text, *rivals])) if said.candidates else ()
    return replace(said, text=text, words=words, candidates=candidates)


def as_measured(sentence: str, motion: Motion) -> str:
    if motion.still:
        return _as_still(sentence)
    clause = parse(sentence)
    if not (clause and motion.fixed and motion.subject and may_be(motion.subject, clause)):
        return _without_rest(sentence, motion)
    subject, clause = motion.subject, _moving(clause, motion.subject)
    if _COMES_OR_GOES.search(sentence):
        return str(clause)
    enters, leaves = (subject.movement(kind) for kind in ("enters", "leaves"))
    return _with_passage(clause, enters, leaves) if enters or leaves else _with_way(clause, subject)


def may_be(subject: Subject, clause: Clause) -> bool:
    """Whether what moves has the shape of what the sentence is about."""
    least, most = _TALLNESS[clause.group]
    return subject.tallness is not None and least <= subject.tallness <= most


def predicate(movement: Movement) -> str:
    """Such as "enters from the left". To a viewer, the top and bottom edges are no direction."""
    sideways = movement.side in ("left", "right")
    return {
        "enters": f"enters from the {movement.side}" if sideways else "enters",
        "leaves": f"leaves to the {movement.side}" if sideways else "leaves",
        "crosses": f"moves {_way(movement)}",
        "approaches": "comes closer",
        "recedes": "moves away",
        "lowers": "gets down",
        "rises": "gets up",
        "repeats": "moves up and down",
    }.get(movement.kind, movement.kind)


def camera_sentence(motion: Motion) -> str:
    longest = sorted(motion.camera, key=lambda each: each.start - each.end)
    told = (each.kind for each in motion.camera if each in longest[:_MOST_CAMERA_MOVEMENTS])
    *earlier, last = (_CAMERA.get(kind, kind.replace(" ", "s ")) for kind, _ in groupby(told))
    if not earlier:
        return f"The camera {'does not move' if last == _CAMERA[STATIC] else last}."
    return f"The camera {', '.join(earlier)}, then {last}."


def _moving(clause: Clause, subject: Subject) -> Clause:
    """With a verb of movement, in place of one of rest that the subject belies."""
    if subject.travel < _TRAVELS:
        return clause
    stops = subject.rest >= _STOPS
    comes_or_goes = subject.movement("enters") or subject.movement("leaves")
    if clause.group == "vehicle":
        clause = replace(clause, subject=_unparked(clause.subject))
        at_rest = clause.participle in ("parked", "standing", "sitting", "waiting")
        verb = "is driving" if at_rest and not (stops and comes_or_goes) else None
    elif clause.participle == "standing" and not stops and not _CARRIED.search(clause.rest):
        verb = "is walking" if clause.group == "person" and subject.upright else "is moving"
    else:
        verb = None
    if verb is None:
        return clause
    rest = re.sub(r"^ (?:up|still)\b", "", clause.rest)
    rest = re.sub(r"^ (?:at|by|near|beside|next to)\b", " past", rest)
    return replace(clause, verb=verb, rest=re.sub(r"^ on the side of\b", " along", rest))


def _with_passage(clause: Clause, enters: Movement | None, leaves: Movement | None) -> str:
    passages = " and ".join(predicate(each) for each in (enters, leaves) if each)
    if not clause.is_simple:
        return f"{clause} The {clause.noun} {passages}."
    who = clause.opening + clause.subject
    if clause.participle in _ALONGSIDE or (enters and not clause.present):
        return f"{who} {passages}, {clause.participle}{clause.rest}."
    parked_before = clause.participle == "parked" and not enters
    between = ("is parked" if parked_before else clause.present or clause.verb) + clause.rest
    if enters and leaves:
        return f"{who} {predicate(enters)}, {between}, then {predicate(leaves)}."
    return f"{who} {passages} and {between}." if enters else f"{who} {between}, then {passages}."


def _with_way(clause: Clause, subject: Subject) -> str:
    ways = (way for each in subject.movements if (way := _way(each)))
    way = next(ways, None)
    if (
        way
        and clause.is_simple
        and clause.participle in _ON_THE_MOVE
        and not _DIRECTION.search(clause.rest)
    ):
        clause = replace(clause, rest=f"{clause.rest}{',' * bool(clause.rest)} {way}")
    return str(clause)


def _way(movement: Movement) -> str | None:
    return {
        "crosses": "from left to right" if movement.side == "right" else "from right to left",
        "approaches": "towards the camera",
        "recedes": "away from the camera",
    }.get(movement.kind)


def _without_rest(sentence: str, motion: Motion) -> str:
    """Without a claim of rest that may be false. A camera that follows a car hides its movement."""
    clause = parse(sentence)
    if clause is None or motion.still:
        return sentence
    if clause.group == "vehicle":
        if motion.fixed and all(subject.upright for subject in motion.subjects):
            return sentence
        return _unparked(sentence)
    subject = motion.subject
    passes = subject and subject.travel > 4 * _TRAVELS and subject.rest < _STOPS
    if subject and passes and may_be(subject, clause):
        return str(_moving(clause, subject))
    return sentence


def _unparked(text: str) -> str:
    text = re.sub(r"^A (?:parked|stationary) (?=[aeiou]|SUV)", "An ", text)
    return _PARKED.sub("", text, count=1)


def _as_still(sentence: str) -> str:
    """A frozen picture shows a pose, and nothing is known to happen in it."""
    verb = re.search(r"\b(?:is|are) (\w+ing)\b", sentence)
    clause = parse(sentence)
    participle = clause.participle if clause and clause.verb else verb and verb[1]
    if (
        not participle
        or participle in _AT_REST
        or not re.match(r"(?:An?|The|Two|Three) ", sentence)
    ):
        return sentence
    link = "of" if clause and clause.verb == participle else "in which"
    return f"A still picture {link} {sentence[0].lower()}{sentence[1:]}"
