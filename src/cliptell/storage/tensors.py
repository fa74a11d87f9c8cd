"""The safetensors layout, read a tensor at a time.

The `safetensors` package neither tells byte ranges, which a partial download needs, nor gives
NumPy a bfloat16 tensor, and its memory map keeps every tensor that was read resident.
"""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cliptell.errors import InputError

_FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_LONGEST_HEADER = 16 << 20


@dataclass(frozen=True)
class Slot:
    """One tensor's place in its file, in bytes from the start."""

    dtype: str
    shape: tuple[int, ...]
    start: int
    end: int


def read_layout(read: Callable[[int, int], bytes]) -> dict[str, Slot]:
    """The slots in file order, given a way to read from a start to an end. Raises ValueError."""
    length = int.from_bytes(read(0, 8), "little")
    if not 0 < length <= _LONGEST_HEADER:
        raise ValueError("it has no safetensors header")
    try:
        slots = {
            name: Slot(
                str(entry["dtype"]),
                tuple(map(int, entry["shape"])),
                *(8 + length + int(offset) for offset in entry["data_offsets"]),
            )
            for name, entry in json.loads(read(8, 8 + length)).items()
            if name != "__metadata__"
        }
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError("its safetensors header is damaged") from error
    return dict(sorted(slots.items(), key=lambda item: item[1].start))


def packed_header(slots: Mapping[str, Slot]) -> bytes:
    """The header of a file that holds just these tensors, end to end."""
    entries, offset = {}, 0
    for name, slot in slots.items():
        span = [offset, offset := offset + slot.end - slot.start]
        entries[name] = {"dtype": slot.dtype, "shape": slot.shape, "data_offsets": span}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header


class Tensors:
    """The tensors of one file whose names are `wanted`, each read as float32 when asked for."""

    def __init__(self, path: Path, wanted: Callable[[str], bool] = lambda name: True) -> None:
        self.path = path
        try:
            slots = read_layout(self._read)
        except ValueError as error:
            raise InputError(path, f"cannot be read as weights: {error}") from error
        size, needed = path.stat().st_size, max((slot.end for slot in slots.values()), default=0)
        if size < needed:
            raise InputError(path, f"is truncated: it has {size:,} of {needed:,} bytes")
        self._slots = {name: slot for name, slot in slots.items() if wanted(name)}

    def __contains__(self, name: str) -> bool:
        return name in self._slots

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        if name not in self._slots:
            raise InputError(self.path, f"lacks the tensor {name}")
        slot = self._slots[name]
        dtype = np.dtype(_FLOATS.get(slot.dtype, "V"))
        if not 0 < dtype.itemsize * math.prod(slot.shape) == slot.end - slot.start:
            raise InputError(self.path, f"the tensor {name} does not hold {slot.shape} floats")
        values = np.frombuffer(self._read(slot.start, slot.end), dtype).reshape(slot.shape)
        if slot.dtype == "BF16":
            values = (values.astype(np.uint32) << 16).view(np.float32)
        return values.astype(np.float32, copy=False)

    def digest(self) -> str:
        """SHA-256 of the names, shapes and bytes, whatever else the file holds."""
        digest = hashlib.sha256()
        for name, slot in sorted(self._slots.items()):
            digest.update(f"{name} {slot.dtype} {slot.shape}".encode())
            for start in range(slot.start, slot.end, 1 << 20):
                digest.update(self._read(start, min(start + (1 << 20), slot.end)))
        return digest.hexdigest()

    def _read(self, start: int, end: int) -> bytes:
        try:
            with self.path.open("rb") as stream:
                stream.seek(start)
                return stream.read(end - start)
        except OSError as error:
            raise InputError(self.path, f"cannot be read: {error.strerror or error}") from error
