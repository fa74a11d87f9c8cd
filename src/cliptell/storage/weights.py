"""Reads safetensors files one tensor at a time, and finds a pretrained model's weights."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from cliptell.config import PINNED
from cliptell.errors import InputError
from cliptell.storage.cache import find_cached
from cliptell.storage.hub import fetch_file, find_file, identify

WEIGHTS = "model.safetensors"

# By commit. The Hub's client checks a download's length, but not its content.
SHA256 = {
    PINNED["google/siglip-base-patch16-224"]: (
        "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8"
    ),
    PINNED["distilbert/distilgpt2"]: (
        "e1ff18884359fe8beb795a5f414feb85a6ce3d929ad019c0d958c039d2b94a1b"
    ),
    PINNED["openai-community/gpt2"]: (
        "248dfc3911869ec493c76e65bf2fcf7f615828b0254c12b473182f0f81d3a707"
    ),
}


class Tensors(Mapping[str, NDArray[np.float32]]):
    """The tensors of one file whose names start with `prefix`, each read as float32 when used."""

    def __init__(self, path: Path, prefix: str = "") -> None:
        self.path = path
        try:
            # A memory map would keep every tensor that was ever read resident.
            self._file = safe_open(path, "numpy", backend="pread")
        except FileNotFoundError as error:
            raise InputError(path, "the file is missing") from error
        except (OSError, SafetensorError) as error:
            raise InputError(path, f"is truncated, damaged or not safetensors ({error})") from error
        self.metadata: dict[str, str] = self._file.metadata() or {}
        self._names = dict.fromkeys(n for n in self._file.offset_keys() if n.startswith(prefix))

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        if name not in self._names:
            raise InputError(self.path, f"the tensor {name} is missing")
        dtype = self._file.get_slice(name).get_dtype()
        if dtype not in ("F64", "F32", "F16", "BF16"):
            raise InputError(self.path, f"the tensor {name} holds {dtype}, not floats")
        if dtype == "BF16":
            import ml_dtypes  # noqa: F401 - importing it teaches NumPy that type
        try:
            return self._file.get_tensor(name).astype(np.float32, copy=False)
        except (OSError, SafetensorError) as error:
            raise InputError(self.path, f"the tensor {name} cannot be read ({error})") from error

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def fetch_tensors(name: str, revision: str | None, prefix: str = "") -> Tensors:
    """A model's tensors whose names start with `prefix`, downloaded unless they are on disk."""
    commit = revision if Path(name).is_dir() else identify(name, revision)
    # Release 0.1 downloaded only the tensors that it needed, into cliptell's own cache.
    if folder := find_cached("weights", [name, commit, prefix]):
        return Tensors(folder / WEIGHTS, prefix)
    path = fetch_file(name, commit, WEIGHTS)
    if commit in SHA256 and not Path(name).is_dir():
        with path.open("rb") as stream:
            if hashlib.file_digest(stream, "sha256").hexdigest() != SHA256[commit]:
                raise InputError(path.resolve(), "has the wrong checksum: delete it and try again")
    return Tensors(path, prefix)


def weights_on_disk(name: str, revision: str | None) -> bool:
    """Whether the model's whole weights file is here. It reads no weights, and asks no server."""
    return find_file(name, revision, WEIGHTS) is not None
