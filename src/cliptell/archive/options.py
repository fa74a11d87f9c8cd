"""What a run of `cliptell caption` is asked to do, apart from its model."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from cliptell.errors import UsageError
from cliptell.storage.writers import FORMATS, SUBTITLES
from cliptell.tracks import TRACKS

_BY_EXTENSION = {f".{name}": name for name in FORMATS} | {".txt": "text", ".ndjson": "jsonl"}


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

    def chosen_format(self) -> str:
        choices, output = ", ".join(FORMATS), self.output
        if self.format is not None:
            if self.format not in FORMATS:
                raise UsageError(f"unknown --format {self.format!r}; choose from {choices}")
            return self.format
        if not output or not output.suffix:
            return "text"
        if format := _BY_EXTENSION.get(output.suffix.lower()):
            return format
        raise UsageError(f"{output}: its extension names no format; add --format with {choices}")

    def check(self, format: str, resumable: bool) -> None:
        """Refuse flags that make no sense together, or with an output of this kind."""
        again = {"prune": self.prune, "recaption": self.recaption}
        again["retry-failed"] = self.retry_failed and not self.sidecar
        for flag in (flag for flag, given in again.items() if given and not resumable):
            raise UsageError(f"--{flag} needs the JSONL or CSV --output of the earlier run")
        if self.discard_edits and not (self.overwrite or self.recaption):
            raise UsageError("--discard-edits goes with --overwrite or --recaption")
        for track in (TRACKS[name] for name in self.tracks):
            if format in SUBTITLES and not track.revise:
                cause = f"{format} has no place for --{track.flag}"
                raise UsageError(f"{cause}; write jsonl, csv or text")
        if (self.speech_model or self.speech_language) and "speech" not in self.tracks:
            raise UsageError("--speech-model and --speech-language go with --speech")
        if self.keep_embeddings and not resumable:
            raise UsageError("--keep-embeddings needs a JSONL or CSV --output to keep them beside")
        if self.timeout is not None and not 0 < self.timeout < 1e7:
            raise UsageError(f"--timeout takes a positive number of seconds, not {self.timeout:g}")
