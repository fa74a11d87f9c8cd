"""Turns the bytes of a user's file into text."""

# Those that people's files are in. Each rarer one would win some short Western text by chance.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"),
    *(f"cp{page}" for page in (866, 874, 932, 949, *range(1250, 1259))),
    *("iso8859-2", "iso8859-5", "iso8859-7", "koi8-r", "koi8-u"),
    *("big5hkscs", "euc_jis_2004", "gb18030"),
)
_PRIOR: dict[str | None, float] = {"cp1252": 0.015}  # One "é" fits a dozen of them about equally.


def to_text(data: bytes) -> str:
    """From Unicode or any common code page. Raises ValueError."""
    encoding = encoding_of(data)
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError:
        name = encoding.upper().removesuffix("-SIG")
        raise ValueError(f"is damaged or incomplete {name} text") from None


def encoding_of(data: bytes) -> str:
    """The name of its codec, which is UTF-8 for plain ASCII. Raises ValueError."""
    from chardet import detect_all

    guesses = detect_all(
        data,
        ignore_threshold=True,
        max_bytes=len(data) + 1,
        compat_names=False,
        include_encodings=_ENCODINGS,
    )
    found = max(guesses, key=lambda guess: guess["confidence"] + _PRIOR.get(guess["encoding"], 0))
    if found["encoding"] is None:
        raise ValueError("is not a text file in any common encoding; save it as UTF-8")
    return "utf-8" if found["encoding"] == "ascii" else found["encoding"]
