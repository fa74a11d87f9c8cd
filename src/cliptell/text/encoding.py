"""Turns the bytes of a user's file into text."""


def to_text(data: bytes) -> str:
    """From UTF-8, Windows-1252, or UTF-16 or UTF-32 with a byte order mark. Raises ValueError."""
    from charset_normalizer import from_bytes

    # Captions are too short to judge by how they look: "20°C" in UTF-8 would be taken for Big5,
    # and "señor" in Windows-1252 for Czech. So the first of these that decodes is accepted.
    encodings = ["utf_8", "utf_16", "utf_32", "cp1252"]
    match = from_bytes(
        data,
        steps=1,
        chunk_size=1,
        threshold=99,
        cp_isolation=encodings,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise ValueError("is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    if (text := str(match)).startswith(("ÿþ", "þÿ", "ï»¿")):
        raise ValueError("is damaged or incomplete UTF-16 or UTF-8 text")
    return text
