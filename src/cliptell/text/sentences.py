"""Between the sentences that people write and the plain words that models learn."""

import re
import unicodedata

# `\w` leaves out the vowel signs of Indic scripts and Thai, and would cut words apart at them.
_SIGNS = "".join(c for c in map(chr, range(0x300, 0x1E00)) if unicodedata.category(c)[0] == "M")
_LETTERS = rf"[^\W_](?:[^\W_]|[{_SIGNS}])*"
_WORD = rf"{_LETTERS}(?:'{_LETTERS})?"
_WORDS = re.compile(_WORD)
_WORDS_AND_MARKS = re.compile(rf"{_WORD}|[.,;:!?]")
_OPEN_QUOTATION = re.compile(r'(?:^| )"[^"]+$')
_PREAMBLE = re.compile(
    r"(?:(?:The|This) image (?:shows|depicts|displays|features|is(?: of)?(?= an? ))"
    r"|In (?:the|this) image,?(?: (?:we|I) can see)?|A black and white photo of) (\w)"
)

FUNCTION_WORDS = frozenset(
    """a about all also am an and another are as at be been being but by can did do does down each
    for from had has have he her him his how i in into is it its my no not of off on one onto or
    other our out over s she so some than that the their them then there these they this those to
    up very was we were what when where which while who will with you your""".split()  # noqa: SIM905
)
"""Words that name nothing in a picture."""


def split_words(caption: str, *, keep_punctuation: bool = False) -> list[str]:
    text = unicodedata.normalize("NFKC", caption).lower().replace("\u2019", "'")
    return (_WORDS_AND_MARKS if keep_punctuation else _WORDS).findall(text)


def as_sentence(words: list[str]) -> str:
    """With a capital and a full stop. A stop inside a quotation ends both, so that is closed."""
    text = re.sub(r" (?=[.,;:!?])", "", " ".join(words)).strip(" ,;:")
    stop = "" if text.rstrip('"').endswith((".", "!", "?")) else "."
    return text[:1].upper() + text[1:] + stop + '"' * bool(_OPEN_QUOTATION.search(text))


def without_preamble(sentence: str) -> str:
    """Without an opening such as "The image shows", which is no part of what happens."""
    found = _PREAMBLE.match(sentence)
    return found[1].upper() + sentence[found.end() :] if found else sentence
