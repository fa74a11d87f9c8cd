"""The subject and verb of a caption, so that either can be changed and the rest left alone.

Captions are simple sentences, and a few patterns read most of them. What they cannot read is
left as it was written.
"""

import re
from dataclasses import dataclass
from typing import Literal

from cliptell.text.sentences import FUNCTION_WORDS

Group = Literal["person", "animal", "vehicle"]

_NOUNS: dict[Group, str] = {
    "person": """person man woman boy girl child kid toddler baby lady guy teenager worker player
        student customer driver courier officer pedestrian cyclist runner athlete dancer""",
    "animal": """animal dog puppy cat kitten bird deer fox bear horse cow sheep goat pig rabbit
        squirrel raccoon monkey elephant duck penguin wolf coyote lion tiger leopard boar""",
    "vehicle": """vehicle car truck van bus suv jeep sedan pickup taxi lorry tractor motorcycle
        motorbike scooter bicycle bike train tram forklift ambulance""",
}
_GROUPS = {noun: group for group, nouns in _NOUNS.items() for noun in nouns.split()}

# Of each verb that can be conjugated, the present tense and the participle.
_VERBS = """stands standing, sits sitting, lies lying, walks walking, runs running, moves moving,
    drives driving, rides riding, flies flying, swims swimming, jumps jumping, falls falling,
    looks looking, holds holding, carries carrying, wears wearing, plays playing, talks talking,
    waits waiting, uses using, eats eating, drinks drinking, opens opening, works working,
    reads reading, pushes pushing, pulls pulling, dances dancing, climbs climbing, gets getting,
    enters entering, kneels kneeling, crouches crouching, bends bending, parks parked"""
_PARTICIPLES = dict(pair.split() for pair in _VERBS.split(","))
_PRESENTS = {participle: present for present, participle in _PARTICIPLES.items()}

_STOPS = "|".join(sorted(FUNCTION_WORDS - {"and"}))
_NOUN, _PRESENT, _PARTICIPLE = ("|".join(words) for words in (_GROUPS, _PARTICIPLES, _PRESENTS))
_JOINS = "while|who|that|which|as|where|when|is|are"
_SUBJECT = re.compile(
    rf"""(?P<opening>(?:At\ first,|Then|Next,|After\ that,|At\ the\ end,)\ |)
    (?P<subject>
        (?i:an?|the)\ (?:(?!(?:{_STOPS}|hot|stuffed|teddy|(?:{_NOUN})\ and)\ )[\w-]+\ ){{0,4}}?
        (?P<noun>(?i:{_NOUN}))
    )
    # It is the head of its phrase, unlike the dog of "a dog bowl", and the only one.
    (?=\.$|\ (?!of\b|parking\b)(?:{_STOPS}|near|\w+ing|\w+ed|{_PRESENT})\b)
    (?P<tail>.*)\.""",
    re.VERBOSE,
)
# As in "a man in a black shirt". It holds no verb and nobody else, and ends with a noun.
_DETAILS = rf"""(?:\ (?:in|with|on|wearing|dressed|holding|carrying)
    (?:\ (?!(?:{_JOINS}|{_PRESENT}|and\ \w+\ (?:{_NOUN}))\b)[\w'-]+)*?
    \ (?!(?:{_STOPS}|and)\b)[\w'-]+)?"""
_PREDICATES = [
    re.compile(rf"(?P<details>{_DETAILS})\ (?P<phrase>{verb})(?P<rest>(?:[ ,].*)?)", re.VERBOSE)
    for verb in (r"is\ (?:\w+ing|parked)", _PRESENT, _PARTICIPLE)
]
_ANOTHER_CLAUSE = re.compile(rf"[,;.]|\b(?:{_JOINS}|{_PRESENT}|then|and \w+ing)\b")


@dataclass(frozen=True)
class Clause:
    """A sentence about one person, animal or vehicle."""

    opening: str
    """Such as "At first, " in a paragraph."""
    subject: str
    """Such as "A man in a black shirt"."""
    noun: str
    verb: str
    """As it is written, such as "is standing"; empty if it was not found."""
    rest: str
    """What follows, with its leading space and without the full stop."""

    @property
    def group(self) -> Group:
        return _GROUPS[self.noun.lower()]

    @property
    def name(self) -> str:
        """The subject as it would begin a sentence, without what may soon be untrue of it."""
        lasting = re.split(r" (?:on|holding|carrying) ", self.subject)[0]
        return lasting[0].upper() + lasting[1:]

    @property
    def participle(self) -> str:
        word = self.verb.removeprefix("is ")
        return _PARTICIPLES.get(word, word)

    @property
    def is_simple(self) -> bool:
        """Whether another verb of the same subject can be put before or after its own."""
        return bool(self.verb) and not _ANOTHER_CLAUSE.search(self.rest)

    @property
    def present(self) -> str | None:
        """The verb in the simple present, where that is known."""
        return _PRESENTS.get(self.participle)

    def __str__(self) -> str:
        return f"{self.opening}{self.subject}{' ' * bool(self.verb)}{self.verb}{self.rest}."


def parse(sentence: str) -> Clause | None:
    """None unless it begins with a single person, animal or vehicle."""
    if not (found := _SUBJECT.fullmatch(sentence)):
        return None
    opening, subject, noun, tail = found.group("opening", "subject", "noun", "tail")
    for pattern in _PREDICATES:
        if predicate := pattern.fullmatch(tail):
            details, verb, rest = predicate.group("details", "phrase", "rest")
            return Clause(opening, subject + details, noun, verb, rest)
    return Clause(opening, subject, noun, "", tail)
