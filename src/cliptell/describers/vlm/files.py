"""Finds a transformers model's files, and makes sure that loading them runs no code."""

from pathlib import Path
from typing import Any

import httpx2
import huggingface_hub
from huggingface_hub import errors as hub_errors

from cliptell.errors import CliptellError, InputError
from cliptell.storage.hub import download_bar, download_cause, read_json

_WANTED = ["*.json", "*.jinja", "*.txt", "*.model", "*.safetensors"]
_UNWANTED = ["*/*", "consolidated*"]  # other runtimes' copies of the weights


def read_config(model: str) -> dict[str, Any]:
    """The config alone, so that the wrong kind of model is refused before it is downloaded."""
    folder = _folder(model, ["config.json"])
    if not (folder / "config.json").is_file():
        raise InputError(model, "has no config.json, so it is not a transformers model")
    return read_settings(folder / "config.json")


def model_folder(model: str) -> Path:
    """The folder itself, or a Hub id's snapshot. Raises unless its weights are safetensors."""
    folder = _folder(model, _WANTED)
    shards = read_settings(folder / "model.safetensors.index.json").get("weight_map")
    weights = {*map(str, shards.values())} if isinstance(shards, dict) else {"model.safetensors"}
    # A config may name a file of its own choice, and transformers would load that.
    if named := read_settings(folder / "config.json").get("transformers_weights"):
        weights.add(str(named))
    for name in sorted(weights):
        if not name.endswith(".safetensors") or not (folder / name).is_file():
            raise InputError(
                model,
                f"has no safetensors weights in {name}; other formats can run code when loaded",
            )
    return folder


def identity(folder: Path) -> list[tuple[str, int, int | str]]:
    """Changes when a file does. The Hub's cache names each file by its content."""
    return [
        (file.name, file.stat().st_size, file.resolve().name)
        if folder.parent.name == "snapshots" and file.is_symlink()
        else (file.name, file.stat().st_size, file.stat().st_mtime_ns)
        for file in sorted(folder.iterdir())
        if file.is_file() and any(map(file.match, _WANTED))
    ]


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON object, which is empty if the file is absent."""
    return read_json(path) if path.exists() else {}


def _folder(name: str, patterns: list[str]) -> Path:
    """A local folder, or a snapshot with these files. Without a network, the cached one."""
    if (local := Path(name).expanduser()).is_dir():
        return local
    try:
        return Path(
            huggingface_hub.snapshot_download(
                name, allow_patterns=patterns, ignore_patterns=_UNWANTED, tqdm_class=download_bar()
            )
        )
    except hub_errors.HFValidationError:
        raise InputError(name, "is neither a folder nor a Hub id") from None
    except hub_errors.GatedRepoError:
        raise InputError(name, "is gated: accept its terms on the Hub, and set HF_TOKEN") from None
    except hub_errors.RepositoryNotFoundError:
        raise InputError(
            name, "no such folder or Hub model; a private one needs HF_TOKEN"
        ) from None
    except (OSError, RuntimeError, httpx2.HTTPError) as error:
        raise CliptellError(f"{name}: cannot be downloaded: {download_cause(error)}") from error
