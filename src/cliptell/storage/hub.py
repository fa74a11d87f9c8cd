"""Whole files of a model, from its folder, the Hub's cache or the Hub."""

import json
import os
import re
from pathlib import Path
from typing import Any

from cliptell.errors import CliptellError, InputError


class DownloadError(CliptellError):
    """The Hub could not be reached, or did not send what was asked for."""


def find_file(name: str, revision: str | None, filename: str) -> Path | None:
    """The file, if it is in the folder `name` or in the Hub's cache."""
    if Path(name).is_dir():
        path = Path(name, filename)
    else:
        repository = _hub_cache() / f"models--{name.replace('/', '--')}"
        revision = revision or "main"
        if (branch := repository / "refs" / revision).is_file():
            revision = branch.read_text(encoding="utf-8").strip()
        path = repository / "snapshots" / revision / filename
    return path if path.is_file() else None


def fetch_file(name: str, revision: str | None, filename: str) -> Path:
    """The file, downloaded into the Hub's cache unless it is on disk."""
    if path := find_file(name, revision, filename):
        return path
    if Path(name).is_dir():
        raise InputError(Path(name, filename), "no such file")

    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, filename, revision=revision))
    except Exception as error:  # the client's failures share no narrower base class
        raise download_error(name, filename, error) from error


def fetch_json(name: str, revision: str | None, filename: str) -> dict[str, Any]:
    path = fetch_file(name, revision, filename)
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(path, f"is not readable JSON: {error}") from error
    if not isinstance(content, dict):
        raise InputError(path, "is not a JSON object")
    return content


def identify(name: str, revision: str | None) -> str:
    """A string that changes when the model's files do: on the Hub, the commit."""
    if (folder := Path(name)).is_dir():
        files = sorted(file for file in folder.resolve().iterdir() if file.is_file())
        return json.dumps([(str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in files])
    if revision and re.fullmatch("[0-9a-f]{40}", revision):
        return revision
    return fetch_file(name, revision, "config.json").parent.name


def download_error(name: str, filename: str, error: BaseException) -> DownloadError:
    """One line that gives the first cause, since the client wraps it in pages of advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    cause = str(error).strip().partition("\n")[0] or type(error).__name__
    return DownloadError(f"{name}: {filename} is not on disk and could not be downloaded: {cause}")


def _hub_cache() -> Path:
    """Where the Hub's client keeps its files, by its documented variables."""
    setting = os.environ.get
    home = setting("HF_HOME") or Path(setting("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    folder = setting("HF_HUB_CACHE") or setting("HUGGINGFACE_HUB_CACHE") or Path(home, "hub")
    return Path(os.path.expandvars(folder)).expanduser()
