"""Says what happens in a video. Names load on first use, so that importing is instant."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from cliptell.version import __version__

if TYPE_CHECKING:
    from cliptell.archive.archive import Archive
    from cliptell.archive.hits import Hit
    from cliptell.captioner import Captioner
    from cliptell.errors import CliptellError
    from cliptell.results import Result, Segment, Span, Speech, Word

__all__ = [
    "Archive",
    "Captioner",
    "CliptellError",
    "Hit",
    "Result",
    "Segment",
    "Span",
    "Speech",
    "Word",
    "__version__",
]

# These libraries report usage unless told otherwise before they are imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

_HOMES = {
    "Archive": "archive.archive",
    "Captioner": "captioner",
    "CliptellError": "errors",
    "Hit": "archive.hits",
    "Result": "results",
    "Segment": "results",
    "Span": "results",
    "Speech": "results",
    "Word": "results",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'cliptell' has no attribute {name!r}")
    return getattr(import_module(f"cliptell.{_HOMES[name]}"), name)
