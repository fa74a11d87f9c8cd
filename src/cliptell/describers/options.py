"""Which model to run, and how. Small and plain, so that it can be sent to a worker."""

from dataclasses import dataclass

from cliptell.errors import UsageError

CHOICES = {
    "detail": ("short", "long"),
    "profile": ("best", "fast"),
    "runtime": ("auto", "onnx", "torch"),
    "device": ("auto", "cpu", "cuda", "mps"),
}
DEFAULT_MODEL, SMALL_MODEL = "d2-vl", "d2"
LIMITS = {"beam": 64, "frames": 256, "threads": 1024}


@dataclass(frozen=True)
class ModelOptions:
    model: str = "auto"
    """A bundled name, a folder or a Hub id; with `endpoint`, the name that the server knows.
    For "auto", see `model_name`."""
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
    detail: str = "short"
    """A sentence, or with "long" a paragraph."""

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise UsageError(f"unknown {name} {value!r}: choose from {', '.join(choices)}")
        for name, limit in LIMITS.items():
            if (value := getattr(self, name)) is not None and not 1 <= value <= limit:
                raise UsageError(f"{name} must be from 1 to {limit}, not {value}")
        if self.prompt is not None and not self.prompt.strip():
            raise UsageError("the prompt is empty")
        if self.runtime == "onnx" and self.wants_torch:
            raise UsageError(f"--device {self.device} needs --runtime torch")

    @property
    def wants_torch(self) -> bool:
        return self.runtime == "torch" or self.device in ("cuda", "mps")

    @property
    def needs_prior(self) -> bool:
        """Whether it asks for what the small models cannot do."""
        return self.prompt is not None or self.detail == "long"

    @property
    def model_name(self) -> str:
        """`model`, where "auto" is the default model, or the small one for speed."""
        if self.model != ModelOptions.model or self.endpoint:
            return self.model
        return SMALL_MODEL if self.profile == "fast" and not self.needs_prior else DEFAULT_MODEL
