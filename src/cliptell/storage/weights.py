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
from cliptell.storage.cache import find_cached
from cliptell.storage.hub import DownloadError, fetch_file, find_file, identify, read_json

WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"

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
    "9cda5c165b28c68a52e9bb542d2b89f0f6963709": (  # SmolVLM2-256M
        "dcc8f4c00d30d70bb3028a1bfc373e1b1972e25919f8788183cae4ae72431ce2"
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
    commit = revision if Path(name).is_dir() else identify(name, revision)
    # Release 0.1 downloaded only the tensors that it needed, into cliptell's own cache.
    if folder := find_cached("weights", [name, commit, prefix]):
        return Tensors(folder / WEIGHTS, prefix)
    if find_file(name, commit, INDEX) and not find_file(name, commit, WEIGHTS):
        return _sharded(name, commit, prefix)
    try:
        path = fetch_file(name, commit, WEIGHTS)
    except DownloadError as error:
        try:
            fetch_file(name, commit, INDEX)
        except DownloadError:
            raise error from error.__cause__
        return _sharded(name, commit, prefix)
    if commit in SHA256 and not Path(name).is_dir():
        with path.open("rb") as stream:
            if hashlib.file_digest(stream, "sha256").hexdigest() != SHA256[commit]:
                raise InputError(path.resolve(), "has the wrong checksum: delete it and try again")
    return Tensors(path, prefix)


def weights_on_disk(name: str, revision: str | None) -> bool:
    """Whether all of the model's weights files are here. It reads none, and asks no server."""
    index = find_file(name, revision, INDEX)
    return all(find_file(name, revision, file) for file in (_shards(index) if index else [WEIGHTS]))


def _sharded(name: str, commit: str | None, prefix: str) -> Tensors:
    index = fetch_file(name, commit, INDEX)
    return Tensors(index, prefix, [fetch_file(name, commit, file) for file in _shards(index)])


def _shards(index: Path) -> list[str]:
    places = read_json(index).get("weight_map")
    files = sorted(set(map(str, places.values()))) if isinstance(places, dict) else []
    if not files or any(Path(file).name != file for file in files):
        raise InputError(index, "does not list files of weights beside it")
    return files


def _open(path: Path) -> Any:
    try:
        # A memory map would keep every tensor that was ever read resident.
        return safe_open(path, "numpy", backend="pread")
    except FileNotFoundError as error:
        raise InputError(path, "the file is missing") from error
    except (OSError, SafetensorError) as error:
        raise InputError(path, f"is truncated, damaged or not safetensors ({error})") from error
