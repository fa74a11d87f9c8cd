"""A model's files, from its folder, the Hub's cache or the Hub. Every download starts here."""

import json
import logging
import os
import re
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from cliptell.errors import CliptellError, InputError, first_line

logger = logging.getLogger(__name__)

MAX_JSON_BYTES = 32 * 2**20


class DownloadError(CliptellError):
    """The Hub could not be reached, or did not send what was asked for."""


def fetch_folder(name: str, revision: str | None, patterns: Sequence[str]) -> Path:
    """The folder `name`, or that Hub model's, with such of its files as match `patterns`.

    Once a model is cached, its branch is not looked up again, so it cannot change unasked.
    """
    if folder := local_folder(name):
        return folder
    from huggingface_hub import errors, snapshot_download

    snapshot = _snapshot(name, revision)
    download = partial(
        snapshot_download,
        name,
        revision=snapshot.name if snapshot.is_dir() else revision,
        allow_patterns=list(patterns),
        # A star matches slashes too, and subfolders hold other runtimes' copies of the weights.
        ignore_patterns=["consolidated*", *["*/*"] * ("/" not in "".join(patterns))],
        tqdm_class=_progress_bar(),
    )
    try:
        planned: Any = download(dry_run=True)
        if (size := sum(file.file_size or 0 for file in planned if file.will_download)) >= 10**6:
            logger.info("Downloading %s, once: %s MB", name, f"{size / 1e6:,.0f}")
        return Path(str(download()))
    except Exception as error:  # the client's failures share no narrower base class
        is_cached = any(any(snapshot.glob(pattern)) for pattern in patterns)
        if is_cached and isinstance(error, errors.DryRunError):  # the Hub is out of reach
            return snapshot
        raise DownloadError(f"{name}: cannot be downloaded: {_cause(error)}") from error


def find_file(name: str, revision: str | None, filename: str) -> Path | None:
    """The file, if it is in the folder `name` or in the Hub's cache."""
    path = (local_folder(name) or _snapshot(name, revision)) / filename
    return path if path.is_file() else None


def fetch_file(name: str, revision: str | None, filename: str) -> Path:
    """The file, downloaded unless it is on disk."""
    path = (
        find_file(name, revision, filename) or fetch_folder(name, revision, [filename]) / filename
    )
    if not path.is_file():
        raise InputError(Path(name, filename), "no such file")
    return path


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
    if folder := local_folder(name):
        files = sorted(file for file in folder.resolve().iterdir() if file.is_file())
        return json.dumps([(str(f), f.stat().st_size, f.stat().st_mtime_ns) for f in files])
    if revision and re.fullmatch("[0-9a-f]{40}", revision):
        return revision
    return fetch_file(name, revision, "config.json").parent.name


def local_folder(name: str) -> Path | None:
    folder = os.path.expanduser(name)  # noqa: PTH111 - unlike Path's, these never raise
    return Path(folder) if os.path.isdir(folder) else None  # noqa: PTH112


def _snapshot(name: str, revision: str | None) -> Path:
    """Where the Hub's client keeps this revision, by its documented variables and layout.

    The client could tell, but importing it would add a third of a second to every start.
    """
    setting = os.environ.get
    home = setting("HF_HOME") or Path(setting("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    cache = setting("HF_HUB_CACHE") or setting("HUGGINGFACE_HUB_CACHE") or Path(home, "hub")
    repository = Path(os.path.expandvars(cache), f"models--{name.replace('/', '--')}").expanduser()
    revision = revision or "main"
    if (branch := repository / "refs" / revision).is_file():
        revision = branch.read_text(encoding="utf-8").strip()
    return repository / "snapshots" / revision


def _cause(error: BaseException) -> str:
    """The first cause of a failed download, which the client wraps in pages of advice."""
    from huggingface_hub import errors

    if isinstance(error, errors.HFValidationError):
        return "it is neither a folder nor a Hub id"
    if isinstance(error, errors.GatedRepoError):
        return "it is gated: accept its terms on the Hub, and set HF_TOKEN"
    if isinstance(error, errors.RepositoryNotFoundError):
        return "there is no such folder or Hub model; a private one needs HF_TOKEN"
    if isinstance(error, errors.HfHubHTTPError):
        return f"the Hub answered {error.response.status_code}"
    if error.__cause__ is not None:
        return _cause(error.__cause__)
    if type(error) is RuntimeError:  # how hf_xet says that it cannot reach its own hosts
        return f"{first_line(error)}; behind a firewall, try HF_HUB_DISABLE_XET=1"
    return (
        f"{first_line(error).rstrip('.')}; run this once with a network, "
        "or copy the Hugging Face cache from a machine that has"
    )


def _progress_bar() -> Any:
    """The client's, drawn only on a terminal, once a download has taken a moment."""
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *args: Any, **settings: Any) -> None:
            settings |= {"disable": not sys.stderr.isatty(), "delay": 1, "leave": False}
            super().__init__(*args, **settings)

    return Bar
