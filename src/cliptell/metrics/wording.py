"""Faults that show in a caption alone, without references."""

import re

from cliptell.metrics.tokens import tokenize

# Particles are absent, because "a boy jumps in" and "a man lies down" are whole sentences.
_NEVER_LAST = re.compile(
    "a|an|the|and|or|but|of|with|to|at|for|from|into|onto|as|than|while|whilst|when|where|who|"
    "which|whose|because|is|are|was|were|its|their|my|your|our|during|towards?|between|among"
)
_WHOLE_ANYWAY = {"letter a", "played with", "looked at", "talked to", "spoken to", "cared for"}
# These end a sentence after a verb ("turns it on"), but not after "is" or "and".
_PARTICLES = re.compile("in|on|by|about")
_TAKES_A_PARTICLE = re.compile(
    r"(?:[a-z]+ing|it|them|him|her|[a-z]+ed|"
    r"(?:walk|run|pass|drive|ride|go|come|look|jump|dive|join|zoom|turn|move|roll|step|cheer)e?s?|"
    r"fl(?:y|ies))"
)
_WEARS = re.compile(r"(?:ha(?:s|ve|ving)|with|puts?|putting|turn(?:s|ing)?|tr(?:y|ies|ying))")
_NEEDS_AN_OBJECT = re.compile(
    r"(?:talk|speak|sitt|stand|ly|lay|play|sing|perform|danc|work)ing (?:about|on|in)"
)


def dangling(caption: str) -> bool:
    """Whether `caption` stops in mid-phrase, as in "a man rides a bike on a"."""
    *earlier, last = ["", *(token.rstrip(".") for token in tokenize(caption))]
    if not earlier:
        return False
    if _NEVER_LAST.fullmatch(last):
        return f"{earlier[-1]} {last}" not in _WHOLE_ANYWAY
    if not _PARTICLES.fullmatch(last):
        return False
    if _NEEDS_AN_OBJECT.fullmatch(f"{earlier[-1]} {last}"):
        return True
    worn = last == "on" and any(map(_WEARS.fullmatch, earlier[-5:-1]))
    return not (worn or _TAKES_A_PARTICLE.fullmatch(earlier[-1]))


_SPEAKS = (
    r"talk(?:s|ed|ing)?|speak(?:s|ing)?|spoke|sing(?:s|ing)?|sang|rap(?:s|ping)?|chat(?:s|ting)?|"
    r"argu(?:e|es|ing)|complain(?:s|ing)?|jok(?:e|es|ing)|lectur(?:e|es|ing)|speech|conversation|"
    r"interview(?:s|ed|ing)?|song|story|presentation|discussion|news|report(?:s|ing)?|"
    r"ask(?:s|ed|ing)?|tell(?:s|ing)?|information"
)
_CLAIMS_SOUND = re.compile(
    rf"""\b(?:
    # What the speech is about.
      (?:{_SPEAKS})(?:\ \S+){{0,6}}?\ (?:about|regarding)(?=\ )(?!\ to\b)
    | (?:speech|lecture|talk|comment(?:s|ing)?|report(?:s|ing)|advice|tips|opinions?)\ on
      (?!\ (?:a\ |the\ )?(?:stage|tv|television|screen|phone)\b)
    | (?:explain|discuss|mention)(?:s|es|ed|ing)?(?=\ (?!(?:to|with|in|on|at|and|while)\b))
    | (?:describ|announc)(?:e|es|ed|ing)(?=\ )
    | tell(?:s|ing)?(?:\ \S+){{0,3}}?\ (?:how|that|what|why|jokes?|story|stories)
    | (?:man|woman|person|someone|he|she|girl|boy|lady|guy|child|is|are)\ (?:says?|saying|said)
    | (?:{_SPEAKS})\ (?:in\ )?(?:english|spanish|french|german|hindi|chinese|japanese|russian)
    | (?:foreign|another|different)\ language
    # A voice with no one in view.
    | narrat(?:e|es|ed|ing|or|ors|ion) | voices? | voiceover | commentary | commentat(?:es|ing|ors?)
    | (?:talk|speak)(?:s|ing)?\ in\ the\ background
    # Music and other sounds. Someone who plays music can be seen to.
    | (?:music|song)\ (?:is\ |are\ )?(?:being\ )?play(?:s|ed|ing)?
    | background\ (?:music|song) | (?:music|song)\ in\ (?:the\ )?background
    | (?:to|with)\ (?:(?:a|the|some)\ )?(?:\S+\ )?(?:music|song)(?!\ (?:video|stand|sheet|note)s?\b)
    | hear(?:s|d|ing)?(?!\ aids?\b) | audio(?!\ (?:equipment|system)\b) | noises? | loud(?:ly)?
    | sounds?(?!\ (?:system|board|equipment)s?\b)
    )\b""",
    re.VERBOSE,
)


def claims_sound(caption: str) -> bool:
    """Whether `caption` says something that only the sound could show.

    That is the topic of speech ("talks about cars", "explains how"), a narrator or voice, music or
    noise. Talking, singing and playing an instrument can be seen, and do not count.
    """
    return bool(_CLAIMS_SOUND.search(" ".join(tokenize(caption))))


_STUTTER = re.compile(
    r"""\b(\w+)(?:\ \1\b){2}          # any word three times
    | \b(\w{4,}|\w+(?:\ \w+){1,3})\ \2\b  # a longer word, or a phrase, twice
    | ([^\W\d]{2,8})\3\3                 # a piece of a word three times
    """,
    re.VERBOSE,
)


def stutters(caption: str) -> bool:
    """Whether `caption` repeats a word, a phrase or a piece of a word straight after itself."""
    return bool(_STUTTER.search(caption.lower()))
