"""Which model to run, and how. Small and plain, so that it can be sent to a worker."""

from dataclasses import dataclass

from cliptell.errors import UsageError

CHOICES = {
    "profile": ("best", "fast"),
    "runtime": ("auto", "onnx", "torch"),
    "device": ("auto", "cpu", "cuda", "mps"),
}
LIMITS = {"beam": 64, "frames": 256, "threads": 1024}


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

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise UsageError(f"unknown {name} {value!r}: choose from {', '.join(choices)}")
        for name, limit in LIMITS.items():
            if (value := getattr(self, name)) is not None and not 1 <= value <= limit:
                raise UsageError(f"{name} must be from 1 to {limit}, not {value}")
        if self.runtime == "onnx" and self.wants_torch:
            raise UsageError(f"--device {self.device} needs --runtime torch")

    @property
    def wants_torch(self) -> bool:
        return self.runtime == "torch" or self.device in ("cuda", "mps")
