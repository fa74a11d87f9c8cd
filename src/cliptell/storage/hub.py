"""Whole files of a model, from its folder, the Hub's cache or the Hub."""

import json
import logging
import os
import re
import sys
from pathlib import Path
from typing import Any

from cliptell.errors import CliptellError, InputError, first_line

logger = logging.getLogger(__name__)

MAX_JSON_BYTES = 32 * 2**20


class DownloadError(CliptellError):
    """The Hub could not be reached, or did not send what was asked for."""


def find_file(name: str, revision: str | None, filename: str) -> Path | None:
    """The file, if it is in the folder `name` or in the Hub's cache.

    The Hub's client could tell, but importing it would add a third of a second to every start.
    """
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
        if not filename.endswith(".json"):
            size = hf_hub_download(name, filename, revision=revision, dry_run=True).file_size or 0
            logger.info("Downloading %s of %s, once: %s MB", filename, name, f"{size / 1e6:,.0f}")
        return Path(hf_hub_download(name, filename, revision=revision, tqdm_class=download_bar()))
    except Exception as error:  # the client's failures share no narrower base class
        cause = f"{filename} is not on disk and could not be downloaded: {download_cause(error)}"
        raise DownloadError(f"{name}: {cause}") from error


def fetch_json(name: str, revision: str | None, filename: str) -> dict[str, Any]:
    return read_json(fetch_file(name, revision, filename))


def read_json(path: Path) -> dict[str, Any]:
    """The object in one of a model's JSON files."""
    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise InputError(path, f"larger than the limit of {MAX_JSON_BYTES >> 20} MB")
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from error
    except (ValueError, RecursionError) as error:
        raise InputError(path, f"not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise InputError(path, "not a JSON object")
    return content


def identify(name: str, revision: str | None) -> str:
    """A string that changes when the model's files do: on the Hub, the commit."""
    if (folder := Path(name)).is_dir():
        files = sorted(file for file in folder.resolve().iterdir() if file.is_file())
        return json.dumps([(str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in files])
    if revision and re.fullmatch("[0-9a-f]{40}", revision):
        return revision
    return fetch_file(name, revision, "config.json").parent.name


def download_cause(error: BaseException) -> str:
    """The first cause of a failed download, which the client wraps in pages of advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    if type(error) is RuntimeError:  # how hf_xet says that it cannot reach its own hosts
        return f"{first_line(error)}; behind a firewall, try HF_HUB_DISABLE_XET=1"
    return first_line(error)


def download_bar() -> Any:
    """The client's progress bar, drawn only on a terminal, once a download has taken a moment."""
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *args: Any, **settings: Any) -> None:
            settings |= {"disable": not sys.stderr.isatty(), "delay": 1, "leave": False}
            super().__init__(*args, **settings)

    return Bar


def _hub_cache() -> Path:
    """Where the Hub's client keeps its files, by its documented variables."""
    setting = os.environ.get
    home = setting("HF_HOME") or Path(setting("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    folder = setting("HF_HUB_CACHE") or setting("HUGGINGFACE_HUB_CACHE") or Path(home, "hub")
    return Path(os.path.expandvars(folder)).expanduser()
