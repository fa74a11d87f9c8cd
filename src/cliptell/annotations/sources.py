"""From a file's bytes to text or JSON values, within stated limits."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from cliptell.text.encoding import to_text

MAX_BYTES = 128 * 2**20
"""Of a file, and of what a gzip file or a workbook unpacks to."""
MAX_ROWS = 2_000_000
MAX_DEPTH = 32

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"PAR1": "a Parquet file",
    **{bytes((0x80, n)): "a pickle, which could run code if loaded" for n in range(2, 6)},
}
_BETWEEN_VALUES = re.compile(r"(?:[\s,\ufeff]+|(?:#|//|```)[^\n]*)*+")
_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+[\]}])', re.DOTALL)
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19\x1c-\x1f]")


class UnreadableError(Exception):
    """Why a file cannot be read. Whoever opened the file adds its name."""


def too_large() -> UnreadableError:
    return UnreadableError(f"is over the limit of {MAX_BYTES // 2**20} MiB, unpacked")


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise UnreadableError(f"is over the limit of {MAX_ROWS:,} rows")


def read_bytes(path: Path) -> bytes:
    """The file's content, unpacked if it is gzipped. A pipe works too."""
    try:
        with path.open("rb") as stream:
            data = _read_limited(stream)
    except OSError as error:
        raise UnreadableError(f"cannot be read: {error.strerror or error}") from error
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        return _read_limited(gzip.GzipFile(fileobj=io.BytesIO(data)))
    except (OSError, EOFError, zlib.error) as error:
        raise UnreadableError("is a damaged or incomplete gzip file") from error


def _read_limited(stream: io.BufferedIOBase) -> bytes:
    chunks, size = [], 0
    while chunk := stream.read(2**20):
        size += len(chunk)
        if size > MAX_BYTES:
            raise too_large()
        chunks.append(chunk)
    return b"".join(chunks)


def decode(data: bytes) -> str:
    """Text with "\\n" line ends."""
    for magic, kind in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise UnreadableError(f"is {kind}; save it as CSV, xlsx or JSON")
    try:
        text = to_text(data)
    except ValueError as error:
        raise UnreadableError(str(error)) from None
    if "\0" in text and _CONTROL.search(text):
        raise UnreadableError("is not a text file or a workbook; save the captions as UTF-8")
    text = text.replace("\ufeff", "").replace("\0", "").removesuffix("\x1a")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def looks_like_json(text: str) -> bool:
    return text.startswith(("{", "["), _skip(text, 0))


def json_values(text: str) -> list[tuple[int, Any]]:
    """Each top-level value with its line: one for JSON, many for JSON Lines."""
    too_deep = UnreadableError(f"is nested deeper than the limit of {MAX_DEPTH} levels")
    try:
        try:
            values = list(_json_values(text))
        except json.JSONDecodeError as error:
            if not text.startswith(("]", "}", ","), error.pos):
                raise
            # Hand-edited files often keep a comma before a closing bracket.
            values = list(_json_values(_STRING_OR_LAST_COMMA.sub(lambda m: m[1] or " ", text)))
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise UnreadableError(
            f"line {error.lineno}, column {error.colno}: is not valid JSON: {cause}"
        ) from error
    except ValueError as error:
        raise UnreadableError("holds a number that is too long") from error
    except RecursionError:
        raise too_deep from None
    level = [value for _, value in values if isinstance(value, list | dict)]
    for _ in range(MAX_DEPTH):
        check_rows(max(map(len, level), default=0))
        inside = chain.from_iterable(v.values() if isinstance(v, dict) else v for v in level)
        level = [value for value in inside if isinstance(value, (list, dict))]
    if level:
        raise too_deep
    return values


def _json_values(text: str) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)
    line, counted, rows = 1, 0, 0
    position = _skip(text, 0)
    while position < len(text):
        line += text.count("\n", counted, position)
        counted = position
        try:
            value, position = decoder.raw_decode(text, position)
        except UnreadableError as error:
            raise UnreadableError(f"line {line}: {error}") from None
        check_rows(rows := rows + 1)
        yield line, value
        position = _skip(text, position)


def _skip(text: str, position: int) -> int:
    match = _BETWEEN_VALUES.match(text, position)
    return match.end() if match else position


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object. The usual reading keeps only the last of a repeated key, and says nothing."""
    result = dict(pairs)
    if len(result) < len(pairs):
        for key, value in pairs:
            if result[key] is not value and result[key] != value:
                raise UnreadableError(
                    f"the key {key[:60]!r} appears twice; put its values in one list"
                )
    return result
