"""The shapes that a Penn Treebank token can have, as the field's tokeniser draws them.

At each position the rule with the longest match wins, and the earlier one wins a tie. A rule may
look past its token: then its group `token` is kept, while the whole match counts for its length.
The word lists and character ranges were learned by probing pycocoevalcap 1.2.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple


class Rule(NamedTuple):
    pattern: re.Pattern[str]
    spell: Callable[[str], str]
    """From the matched text to the token; nothing for punctuation, which is dropped."""


def _any_case(words: str) -> str:
    longest_first = sorted(words.split(), key=len, reverse=True)
    return f"(?i:{'|'.join(map(re.escape, longest_first))})"


def _capitalised(words: str) -> str:
    return f"(?=[A-Z]){_any_case(words)}"


# Python's \w also takes in fractions, circled numbers and the planes above the first.
_PLAIN_LETTER = (
    r"[^\W\d_\xb2\xb3\xb9\xbc-\xbe\u2070\u2074-\u2089\u2150-\u2182\u2460-\u2bff\u3007"
    r"\u3021-\u3029\u3220-\u32bf\U00010000-\U0010ffff]"
)
_MARK = (
    r"[\xad\u02c2-\u036f\u0375\u0384\u0385\u0483-\u0487\u055a-\u055f\u0591-\u05bd\u05bf\u05c1"
    r"\u05c2\u05c4\u05c5\u05c7\u0615-\u061a\u064b-\u065e\u0670\u06d6-\u06ed\u0730-\u074c"
    r"\u07a6-\u07b0\u0900-\u0903\u093c-\u094e\u0951-\u0955\u0962\u0963\u0981-\u0983\u09bc-\u09cd"
    r"\u09d7\u0a01-\u0a03\u0a3c-\u0a4f\u0a81-\u0a83\u0abc-\u0acf\u0b82\u0bbe-\u0bcd\u0c01-\u0c03"
    r"\u0c3e-\u0c56\u0d3e-\u0d48\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\u0eb1\u0eb4-\u0ebc\u0ec8-\u0ecd]"
)
_SYMBOL = (
    r"[%&*+/<=>@\\^|~#\xa1\xa5-\xa9\xac\xae-\xb4\xb6-\xb9\xbf\xd7\xf7\u037e\u0387\u0589\u05be"
    r"\u05c0\u05c3\u05c6\u05f3\u05f4\u0600-\u0603\u0606-\u060c\u061b\u061e\u061f\u066a\u066d\u06d4"
    r"\u0700-\u070d\u0964\u0965\u0e3f\u0e4f\u2016\u2017\u201a\u201e-\u2023\u2030-\u2038\u203b"
    r"\u203e-\u2042\u2044\u207a-\u207e\u208a-\u208e\u20a4\u2100-\u214f\u2155-\u215e\u2190-\u2bff"
    r"\u3001\u3002\u3012\u30fb\uff01-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff65\uffe0\uffe1"
    r"\uffe5\uffe6]"
)
_LETTER = rf"(?:{_PLAIN_LETTER}|{_MARK}|&[aeiouAEIOU](?:acute|grave|uml);)"
_ALNUM = rf"(?:{_PLAIN_LETTER}|\d)"
_SYLLABLES = rf"{_LETTER}(?:{_LETTER}|\d)*+"
_WORD = rf"{_SYLLABLES}(?:[.!?]{_SYLLABLES})*"

_APOSTROPHE = r"(?:['\x92\u2019]|&apos;)"
_TICK = r"(?:['`\x91\x92\u2018\u2019\u201b]|&apos;)"
_CLITIC = rf"{_APOSTROPHE}(?i:[smd]|re|ve|ll)"
_NOT = rf"[nN]{_TICK}[tT]"
_PART = rf"(?:[dDoOlL]{_TICK}{_ALNUM})?{_ALNUM}++"
_COMPOUND = rf"{_PART}(?:[-_\u058a\u2010\u2011]{_PART})*"
_INITIALS = r"[A-Za-z](?:\.[A-Za-z])+"
_HYPHENATED = rf"[A-Za-z0-9][A-Za-z0-9.,\xad]*+(?:-(?:{_INITIALS}\.|[A-Za-z0-9\xad]+))+"
_SLASH_PART = r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}"
_FIRM = r"[A-Z]+(?:(?:&amp;|[+&])[A-Z]+)+"
_NAME = r"[A-Za-z][A-Za-z0-9_:.-]*+"
_TAG = (
    rf"<(?:[!?][A-Za-z-][^>]*|{_NAME}(?: ++{_NAME}(?: *= *(?:'[^']*'|\"[^\"]*\"))?)* *+/?"
    rf"|/{_NAME}) *>"
)
_URL_TAIL = r'[^\s"<>|()]+[^\s"<>|.!?(){},-]'

_TITLES = _any_case(
    "adj adm adv alex assoc asst atty attys ave brig capt cf cie cmdr col comdr cpl dept det dr "
    "drs elec ens ft gen gov govs hon insp invt jos lieut lt maj messrs mlle mme mr mrs ms msgr mt "
    "natl pfc ph pres prof profs pvt rep reps rev sen sens sfc sgt spc st ste supt supts treas vs "
    "wm a.k.a"
)
_SHORTENED = _any_case(
    "al ala apr ariz assn aug bancorp bhd bldg blvd bros calif co colo conn corp cos ct dak dec "
    "esq est etc ext feb fla fri ga inc ind intl jan jr jul jun kan kans ky ltd mar md mich minn "
    "mo mon mont neb nev nov oct okla penn plc rd rt sep sept seq sq sr sys tel tenn thu thurs tue "
    "tues univ va vt wed wis wisc wyo ph.d ed.d"
)
_STATES = _capitalised("ark az del ill la mass miss ore pa tex wash")
_BEFORE_NUMBERS = _any_case("art ca fig figs no nos op pp prop")
_OPENERS = _capitalised(
    "a about according additionally after an as at but earlier he her here however if in it last "
    "many more mr. ms. now once one other our she since so some such that the their then there "
    "these they this we what when while yet you"
)
_EXTENSIONS = _any_case(
    "bat bmp c cgi class cpp dll doc docx exe gif gz h htm html jar java jpeg jpg mov mp3 pdf php "
    "pl png ppt ps py sql tar txt wav x xml zip"
)
_ELISIONS = "|".join(
    [
        rf"{_APOSTROPHE}(?i:n{_APOSTROPHE}?|em|[2-9]0s|till?|cause)",
        rf"(?i:dunkin|somethin|ol|[ldj]){_APOSTROPHE}",
        _any_case("cont'd. nor'easter c'mon e'er s'mores ev'ry li'l nat'l"),
        rf"(?i:cap{_APOSTROPHE}n|c{_APOSTROPHE}est)",
    ]
)

_RESPELLED = {
    **{"(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-"},
    **{"\xa2": "cents", "\xa3": "#", "\xa4": "$", "\x80": "$", "\u20a0": "$", "\u20ac": "$"},
    **{"\xbc": "1/4", "\xbd": "1/2", "\xbe": "3/4", "\u2153": "1/3", "\u2154": "2/3"},
    **{"&amp;": "&", "&lt;": "<", "&gt;": ">"},
}
_QUOTES = str.maketrans(
    dict.fromkeys("\x91\u2018\u201b\u2039", "`")
    | dict.fromkeys("\x92\u2019\u203a", "'")
    | dict.fromkeys("\x93\xab\u201c", "``")
    | dict.fromkeys("\x94\xbb\u201d", "''")
)


def _same(text: str) -> str:
    return text


def _dropped(text: str) -> str:
    return ""


def _respelled(text: str) -> str:
    return _RESPELLED[text.lower()]


def _without_soft_hyphens(text: str) -> str:
    return text.replace("\xad", "")


def _straight(text: str) -> str:
    return text.replace("&apos;", "'").translate(_QUOTES)


def _quotes(text: str) -> str:
    straight = _straight(text)
    return "" if straight in {"'", "''", "`", "``"} else straight


def _unbroken(text: str) -> str:
    return text.replace(" ", "\xa0")


def _with_brackets(text: str) -> str:
    return _unbroken(text).replace("(", "-lrb-").replace(")", "-rrb-")


@cache
def rules() -> tuple[Rule, ...]:
    """Compiled on first use: plain words never need them."""
    table: list[tuple[str, Callable[[str], str]]] = [
        # Words that split: "gon na", "'t is", "he 's", "do n't".
        (r"(?i:(?P<token>can(?=not)|gon(?=na)|wan(?=na)|got(?=ta)|lem(?=me)|gim(?=me)))"
         r"(?i:not|na|ta|me)", _same),
        (r"(?P<token>'[tT])(?i:is|was)", _same),
        (rf"(?P<token>{_WORD}){_CLITIC}", _without_soft_hyphens),
        (rf"(?P<token>[A-Za-z\xad]*[A-MO-Za-mo-z]\xad*){_NOT}", _without_soft_hyphens),
        (_WORD, _without_soft_hyphens),
        # Words that keep their apostrophe.
        (_ELISIONS, _same),
        (rf"[A-HJ-XZn]{_TICK}{_PLAIN_LETTER}{{2,}}|[oO]{_TICK}[oO]", _same),
        (rf"{_PLAIN_LETTER}+[aeiouyAEIOUY]{_TICK}[aeiouA-Z]{_PLAIN_LETTER}*", _same),
        (rf"(?P<token>{_APOSTROPHE}[0-9]{{2}})\s", _same),
        (rf"(?P<token>[yY]{_APOSTROPHE}){_PLAIN_LETTER}", _same),
        (rf"(?P<token>{_CLITIC}|{_NOT})[^A-Za-z]", _straight),
        # The web.
        (_TAG, _unbroken),
        (r'(?i:https?)://[^\s"<>|(){}]+[^\s"<>|.!?(){},-]', _same),
        (rf'(?i:www)\.(?:[^\s"<>|.!?(){{}},]++\.)+[A-Za-z]{{2,4}}(?:/{_URL_TAIL})?', _same),
        (rf"(?:[^\s\"`'<>|.!?(){{}},-_$]++\.)+(?i:com|net|org|edu)(?:/{_URL_TAIL})?", _same),
        (r'(?:<|&lt;)?[A-Za-z0-9][^\s"<>|(){}]*@(?:[^\s"<>|(){}.]++\.)*[^\s"<>|(){}.]+>?', _same),
        (rf"@[A-Za-z_][A-Za-z_0-9]*|#{_LETTER}+", _same),
        # Numbers.
        (r"\d{1,2}[-/]\d{1,2}[-/]\d{2,4}", _same),
        (r"[-+]?(?:\d*+(?:[.:,\xad\u066b\u066c]\d++)+|\d+)", _without_soft_hyphens),
        (r"[\u207a\u207b\u208a\u208b]?(?:[\u2070\xb9\xb2\xb3\u2074-\u2079]+|[\u2080-\u2089]+)",
         _same),
        (r"(?:\d{1,4}[- \xa0])?\d{1,4}(?:\\?/|\u2044)\d{1,4}", _unbroken),
        (r"(?:\([0-9]{2,3}\)[ \xa0]?|\+{0,2}(?:[0-9]{2,4}[- \xa0])?[0-9]{2,4}[- \xa0])"
         r"[0-9]{3,4}[- \xa0]?[0-9]{3,5}", _with_brackets),
        (r"[A-Z]*\$|(?i:c\+\+|[cf]#|-[lr][rcs]b-)", _same),
        # Full stops that belong to a word. A lone letter loses its own at a sentence's end.
        (rf"(?P<token>[A-Za-z])\.\s++(?:{_OPENERS}|{_TAG})\s", _same),
        (rf"(?P<token>(?:{_SHORTENED}|{_STATES}|(?i:pp?t)[ey][sS]?)\.)(?s:..)", _same),
        (rf"(?:{_INITIALS}|{_TITLES}|[Mm][ft][Gg]|[A-Za-z])\.", _same),
        (rf"(?P<token>{_BEFORE_NUMBERS}\.)\s?\d", _same),
        (rf"(?P<token>{_ALNUM}++(?:\.{_ALNUM}++)*\.{_EXTENSIONS})[\s.?!,]", _same),
        (rf"(?P<token>{_WORD}\.)[,;:\u3001]", _without_soft_hyphens),
        (rf"(?P<token>(?:{_HYPHENATED}|{_COMPOUND}|{_FIRM})\.)[,;:\u3001]", _same),
        # Compounds.
        (_HYPHENATED, _without_soft_hyphens),
        (_COMPOUND, _same),
        (_any_case("anti- pro- s&p-500 s&ls"), _same),
        (rf"{_SLASH_PART}(?:\\?/{_SLASH_PART}){{1,2}}", _same),
        (_FIRM, lambda text: text.replace("&amp;", "&")),
        # Emoticons.
        (r"(?P<token>[<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]])[^A-Za-z0-9]", _with_brackets),
        (r"[-^x=~<>']_[-^x=~<>']|\([-^x=~<>'][_.]?[-^x=~<>']\)|\([\^x=~<>']-[\^x=~<>'`]\)",
         _with_brackets),
        # Punctuation. The field means to drop brackets too, but looks for them in upper case.
        (r"(?P<token>')[A-Za-z]\S", _dropped),
        (rf"{_CLITIC}|{_NOT}", _straight),
        (r"&apos;|[`\x91-\x94\xab\xbb\u2018-\u201f\u2039\u203a]{1,2}|''?", _quotes),
        (r"[()\[\]{}\x80\xa2-\xa4\xbc-\xbe\u20a0\u20ac\u2153\u2154]|(?i:&(?:amp|lt|gt);)",
         _respelled),
        (r"-{5,}|[?!]{2,}|\*+|(?:\\\*){1,3}|@+|#+|_+|<<|>>|&#[0-9]+;", _same),
        (r"\.{3,5}|(?:\. ){2,4}\.|-{1,4}|(?i:&(?:quot|nbsp|mdash|ndash|md);)", _dropped),
        (_SYMBOL, _same),
    ]  # fmt: skip
    return tuple(Rule(re.compile(pattern), spell) for pattern, spell in table)
