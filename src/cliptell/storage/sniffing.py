"""Recognises a results file by its first lines, even one that is too damaged to parse."""

import re
from contextlib import suppress
from pathlib import Path

TELLTALES = {"segments", "confidence", "model", "error", "fingerprint"}
"""Fields that a user's own table of files and captions would not have."""


def is_results_file(path: Path) -> bool:
    """Whether this is JSONL or CSV that `caption` wrote, even if it is damaged."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return looks_like_results(stream.read(2**16))
    return False


def format_of(data: bytes) -> str | None:
    head = _head(data)
    if re.match(rb"(?:\s*#.*\n)*\s*\{", head):
        return "jsonl"
    return "csv" if re.search(rb"(?m)^(?:.*[,;\t|])?[ \"]*file\b", head) else None


def looks_like_results(data: bytes) -> bool:
    for line in _head(data).splitlines()[:50]:
        names = {name.decode() for name in re.findall(rb'(?:^|["{,;\t|]) *([a-z]+)\b', line)}
        if {"file", "caption"} <= names and names & TELLTALES:
            return True
    return False


def _head(data: bytes) -> bytes:
    """The start of a text in any encoding, as far as ASCII goes."""
    return data[: 2**16].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").lower()
