"""What `cliptell caption` says on standard error: progress, failures, a hint and a summary."""

import sys
import time
from datetime import timedelta
from typing import TYPE_CHECKING

from cliptell.archive.run import Tally
from cliptell.cli.terminal import progress_bars, say, warn
from cliptell.results import Result

if TYPE_CHECKING:
    from rich.progress import Progress

_LONG_VIDEO = 60
"""Seconds. The models learn from clips no longer than this."""


class Reporter:
    def __init__(self, timeline: bool) -> None:
        self._timeline = timeline
        self._long: Result | None = None
        self._started = time.monotonic()
        self._bars: Progress | None = None

    def advanced(self, tally: Tally, result: Result | None) -> None:
        if result is None:
            self._begin(tally)
            return
        for warning in result.warnings:
            warn(f"{result.file}: {warning}")
        if not self._timeline and (result.duration or 0) > _LONG_VIDEO:
            self._long = self._long or result
        if self._bars:
            rate = self._rate(tally)
            self._bars.update(self._bars.task_ids[0], advance=1, description=f"Captioning, {rate}")

    def failed(self, message: str) -> None:
        say(f"error: {message}")

    def close(self) -> None:
        if self._bars:
            self._bars.stop()

    def summarise(self, tally: Tally) -> None:
        if tally.total != 1 or tally.skipped or tally.failed_before:
            summary = f"Captioned {tally.captioned:,} file{'s' * (tally.captioned != 1)}"
            if tally.total:
                summary += f" in {self._elapsed()} ({self._rate(tally)})"
            counts = {
                "already done": tally.skipped,
                "failed": tally.failed,
                "failed before": tally.failed_before,
                "left without a sidecar": tally.faults,
            }
            say(summary + "".join(f"; {n:,} {what}" for what, n in counts.items() if n) + ".")
        if tally.failed_before or (tally.resumable and tally.failed and tally.total > 1):
            say("hint: --retry-failed tries the failures again")
        if self._long:
            length = timedelta(seconds=round(self._long.duration or 0))
            say(f"hint: {self._long.file} lasts {length}; --timeline captions each of its shots")

    def _begin(self, tally: Tally) -> None:
        self._started = time.monotonic()
        # One clip takes a moment, of which importing Rich would be a good part.
        if sys.stderr.isatty() and tally.total > (0 if self._timeline else 1):
            self._bars = progress_bars()
            self._bars.speed_estimate_period = 3600  # Rows can be minutes apart.
            self._bars.add_task("Captioning", total=tally.total if tally.total > 1 else None)
            self._bars.start()

    def _elapsed(self) -> str:
        seconds = time.monotonic() - self._started
        return f"{seconds:.1f} s" if seconds < 60 else str(timedelta(seconds=round(seconds)))

    def _rate(self, tally: Tally) -> str:
        each = max(time.monotonic() - self._started, 1e-3) / (tally.captioned + tally.failed)
        return f"{1 / each:.1f} files/s" if each <= 1 else f"{each:.1f} s/file"
