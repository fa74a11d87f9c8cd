"""Which model to run, and how. Small and plain, so that it can be sent to a worker."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelOptions:
    model: str = "d2"
    """A bundled name, a folder or a Hub id; with `endpoint`, the name that the server knows."""
    profile: str = "best"
    runtime: str = "auto"
    """auto, onnx or torch."""
    device: str = "auto"
    """auto, cpu, cuda or mps."""
    beam: int | None = None
    frames: int | None = None
    """Frames a clip, in place of the profile's or the model's own sampling."""
    threads: int | None = None
    """By default, all that the CPU quota allows."""
    prompt: str | None = None
    """For vision-language models."""
    endpoint: str | None = None
    """The base URL of an OpenAI-compatible server."""
