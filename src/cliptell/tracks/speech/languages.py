"""Languages, however they are spelt."""

from contextlib import suppress
from functools import lru_cache

import langcodes

# Nearly any three letters are some language's code, "old" and "sdh" among them. These are the
# only ones that Whisper knows and that have no code of two.
_THREE_LETTERS = frozenset({"fil", "haw", "yue"})


@lru_cache(maxsize=1024)
def language_code(spelling: str | None) -> str | None:
    """One code for "de", "ger", "deu", "de_AT", "German" and "Deutsch". None for no language."""
    language = None
    with suppress(ValueError, LookupError):
        first = (spelling or "").replace("_", "-").partition("-")[0]
        is_code = first.isascii() and len(first) <= 3
        language = langcodes.get(first) if is_code else langcodes.find(first)
    if language is None or not language.is_valid():
        return None
    code = language.prefer_macrolanguage().language or ""
    if code == "nb":  # Bokmål is the Norwegian of subtitles, and of Whisper.
        return "no"
    return code if len(code) == 2 or code in _THREE_LETTERS else None
