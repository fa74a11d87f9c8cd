"""Reads safetensors files one tensor at a time, and finds a pretrained model's weights."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from cliptell.config import PINNED
from cliptell.errors import InputError
from cliptell.storage.hub import fetch_file, fetch_folder, find_file, read_json

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"
_SUFFIX = ".safetensors"

# By commit. The Hub's client checks a download's length, but not its content.
SHA256 = {
    PINNED["google/siglip-base-patch16-224"]: (
        "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8"
    ),
    PINNED["distilbert/distilgpt2"]: (
        "e1ff18884359fe8beb795a5f414feb85a6ce3d929ad019c0d958c039d2b94a1b"
    ),
    PINNED["HuggingFaceTB/SmolVLM2-256M-Video-Instruct"]: (
        "dcc8f4c00d30d70bb3028a1bfc373e1b1972e25919f8788183cae4ae72431ce2"
    ),
    PINNED["openai-community/gpt2"]: (
        "248dfc3911869ec493c76e65bf2fcf7f615828b0254c12b473182f0f81d3a707"
    ),
}


class Tensors(Mapping[str, NDArray[np.float32]]):
    """A file's tensors whose names start with `prefix`, each read as float32 when it is used.

    With `shards`, those files hold the tensors, and `path` is their index.
    """

    def __init__(self, path: Path, prefix: str = "", shards: Iterable[Path] = ()) -> None:
        self.path = path
        files = [_open(each) for each in list(shards) or [path]]
        self.metadata: dict[str, str] = files[0].metadata() or {}
        self._files = {
            n: file for file in files for n in file.offset_keys() if n.startswith(prefix)
        }

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        if name not in self._files:
            raise InputError(self.path, f"the tensor {name} is missing")
        dtype = self._files[name].get_slice(name).get_dtype()
        if dtype not in ("F64", "F32", "F16", "BF16"):
            raise InputError(self.path, f"the tensor {name} holds {dtype}, not floats")
        if dtype == "BF16":
            import ml_dtypes  # noqa: F401 - importing it teaches NumPy that type
        try:
            return self._files[name].get_tensor(name).astype(np.float32, copy=False)
        except (OSError, SafetensorError) as error:
            raise InputError(self.path, f"the tensor {name} cannot be read ({error})") from error

    def __contains__(self, name: object) -> bool:
        return name in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def fetch_tensors(name: str, revision: str | None, prefix: str = "") -> Tensors:
    """A model's tensors whose names start with `prefix`, downloaded unless they are on disk."""
    path, shards = fetch_weights(name, revision)
    if path.parent.name in SHA256 and not shards:
        with path.open("rb") as stream:
            if hashlib.file_digest(stream, "sha256").hexdigest() != SHA256[path.parent.name]:
                raise InputError(path.resolve(), "has the wrong checksum: delete it and try again")
    return Tensors(path, prefix, shards)


def fetch_weights(name: str, revision: str | None) -> tuple[Path, list[Path]]:
    """A model's one file of weights; or else its index, and the shards which that lists."""

    def find() -> Path | None:
        return find_file(name, revision, WEIGHTS) or find_file(name, revision, INDEX)

    if not find():
        fetch_folder(name, revision, [WEIGHTS, INDEX])
    if not (path := find()):
        raise InputError(name, "has no safetensors weights; other formats can run code when loaded")
    if path.name == WEIGHTS:
        return path, []
    places = read_json(path).get("weight_map")
    files = sorted(set(map(str, places.values()))) if isinstance(places, dict) else []
    if not files or any(Path(file).name != file or Path(file).suffix != _SUFFIX for file in files):
        raise InputError(path, "does not list safetensors files beside it")
    return path, [fetch_file(name, revision, file) for file in files]


def _open(path: Path) -> Any:
    try:
        # A memory map would keep every tensor that was ever read resident.
        return safe_open(path, "numpy", backend="pread")
    except FileNotFoundError as error:
        raise InputError(path, "the file is missing") from error
    except (OSError, SafetensorError) as error:
        raise InputError(path, f"is truncated, damaged or not safetensors ({error})") from error
