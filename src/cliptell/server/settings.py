"""How the service is set up, and its limits. It imports nothing heavy: `--help` reads it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8000
    api_key: str | None = field(default=None, repr=False)
    allowed_hosts: tuple[str, ...] = ()
    """Names besides loopback's own that may reach a service on loopback, such as a proxy's."""
    max_upload_mb: float = 1000
    queue_size: int = 32
    """Videos held at once, whether uploading, waiting or running."""
    concurrency: int = 8
    """Videos running at once. They decode side by side and take turns at the model."""
    decode_timeout: float | None = None
    """Seconds; by default it grows with the file."""
    upload_timeout: float = 30
    """Seconds that an upload may go without sending anything."""
    keep_seconds: float = 3600
    """How long a finished job can be fetched, unless the two limits below push it out first."""
    keep_jobs: int = 1000
    keep_bytes: int = 256_000_000

    @property
    def max_upload_bytes(self) -> int:
        return round(self.max_upload_mb * 1_000_000)
