"""Finds a transformers model's files, and makes sure that loading them runs no code."""

from pathlib import Path
from typing import Any

from cliptell.storage.hub import fetch_folder, fetch_json, read_json
from cliptell.storage.weights import fetch_weights

_WANTED = ["*.json", "*.jinja", "*.txt", "*.model", "*.safetensors"]


def read_config(model: str) -> dict[str, Any]:
    """The config alone, so that the wrong kind of model is refused before it is downloaded."""
    return fetch_json(model, None, "config.json")


def model_folder(model: str) -> Path:
    """The folder itself, or a Hub id's snapshot. Raises unless its weights are safetensors."""
    folder = fetch_folder(model, None, _WANTED)
    fetch_weights(model, None)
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
