"""What a run of `cliptell caption` is asked to do, apart from its model."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path


@dataclass(frozen=True)
class RunOptions:
    """Most are the command line's flags of the same names."""

    paths: Sequence[str]
    _: KW_ONLY
    base: Path | None = None
    """The folder that new rows name their files from, in place of the current one."""
    timeline: bool | None = None
    """None gives a new video one if it is long, and leaves a row the kind that it is."""
    tracks: Collection[str] = ()
    """The names of those tracks that are read only on request."""
    output: Path | None = None
    format: str | None = None
    sidecar: bool = False
    keep_embeddings: bool | None = None
    """None keeps those of what is captioned; True also makes those that are missing."""
    overwrite: bool = False
    recaption: bool = False
    discard_edits: bool = False
    prune: bool = False
    retry_failed: bool = False
    speech_model: str | None = None
    speech_language: str | None = None
    shard: str | None = None
    ray: str | None = None
    """A cluster's address, or "local" to start one."""
    workers: int | None = None
    timeout: float | None = None
