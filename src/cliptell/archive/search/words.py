"""Text as SQLite's FTS5 is given it, in the index and in a query alike."""

import re
import sqlite3
import unicodedata
from collections.abc import Iterable
from contextlib import closing

TOKENIZER = "porter unicode61 categories 'L* N* Co M*'"
"""Porter's stemmer joins plurals and tenses. Marks are letters, or Hindi's words fall apart."""

_IDEOGRAPHS = "\u3005\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_UNSPACED = re.compile(f"[{_IDEOGRAPHS}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\uac00-\ud7a3]")
"""Chinese, Japanese, Thai, Lao, Burmese and Khmer; and Korean, whose particles join their word."""
_OPTIONAL = re.compile(
    "(?<!\u0438)\u0306|[\u0300-\u0305\u0307-\u036f]"  # Accents, but Cyrillic's short i is a letter.
    "|[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670]"  # Hebrew and Arabic vowels
    "|[\u00ad\u200c\u200d\ufe00-\ufe0f\ud800-\udfff]"  # Unseen
)
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_JOINT = re.compile(
    r"[A-Z0-9](?<![0-9]{2})(?:(?<=[a-z][A-Z])|(?<=[A-Za-z]{3}\d)|(?<=\d[A-Z])(?=[a-z]{2}))"
)
"""The first character of a word that follows another without a space."""
_PAIRS = re.compile(f"(?=([{_IDEOGRAPHS}]{{2}}))")
_IRREGULAR = [
    ("man", "men"),
    ("woman", "women"),
    ("child", "children"),
    ("person", "people"),
    ("foot", "feet"),
    ("tooth", "teeth"),
    ("mouse", "mice"),
    ("goose", "geese"),
    ("bus", "buses"),
    ("knife", "knives"),
    ("wife", "wives"),
    ("wolf", "wolves"),
    ("leaf", "leaves"),
    ("shelf", "shelves"),
    ("calf", "calves"),
    ("scarf", "scarves"),
]
_FORMS = {word: forms for forms in _IRREGULAR for word in forms}


def folded(text: str) -> str:
    """Without accents, and with each character of a script that has no spaces as a word.

    FTS5 itself drops only Latin accents, and takes a whole Chinese sentence for one word.
    """
    if text.isascii():
        return text
    bare = _OPTIONAL.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_PLAIN)
    return _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFC", bare))


def name_words(file: str) -> str:
    """A path, and again in parts where words run together, as in `LisbonTrip2019`."""
    if _JOINT.search(file):
        file += " " + _JOINT.sub(r" \g<0>", file)
    return folded(file)


def phrase(text: str) -> str:
    """The FTS5 expression for these words in a row. Nothing in it is taken for an operator."""
    words = folded(text).replace('"', " ").replace("\0", " ").lower()
    return " OR ".join(f'"{form}"' for form in _FORMS.get(words, [words]))


def terms(word: str) -> list[str]:
    """The expressions for what was typed between two spaces.

    In Chinese or Japanese that can be a sentence, whose words are mostly pairs of characters.
    """
    pairs = _PAIRS.findall(word)
    rest = re.split(f"[{_IDEOGRAPHS}]{{2,}}", word)
    return [phrase(part) for part in (*pairs, *rest) if any(map(str.isalnum, part))]


def count_terms(text: str, expressions: Iterable[str]) -> int:
    """How many of these the index would find in the text."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f'CREATE VIRTUAL TABLE text USING fts5(words, tokenize = "{TOKENIZER}")')
        database.execute("INSERT INTO text VALUES (?)", (folded(text),))
        query = "SELECT count(*) FROM text(?)"
        return sum(database.execute(query, (term,)).fetchone()[0] for term in expressions)
