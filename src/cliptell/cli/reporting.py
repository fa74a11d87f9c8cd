"""What `cliptell caption` says on standard error: progress, failures, a hint and a summary."""

import sys
import time
from datetime import timedelta
from typing import TYPE_CHECKING

from cliptell.archive.plan import Plan
from cliptell.archive.run import Job, Tally
from cliptell.cli.terminal import progress_bars, say, warn
from cliptell.results import Result

if TYPE_CHECKING:
    from rich.progress import Progress

_LONG_VIDEO = 60
"""Seconds. The models learn from clips no longer than this."""


class Reporter:
    def __init__(self, job: Job, model: str) -> None:
        self._job, self._model = job, model
        self._timeline = job.timeline
        self._long: Result | None = None
        self._started = time.monotonic()
        self._bars: Progress | None = None

    def advanced(self, tally: Tally, result: Result | None) -> None:
        if result:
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
        plan = tally.plan
        if tally.total != 1 or tally.completed or plan.done or plan.failures:
            summary = f"Captioned {_files(tally.captioned)}"
            if tally.total:
                summary += f" in {self._elapsed()} ({self._rate(tally)})"
            wanted = (("speech", self._job.speech), ("embeddings", self._job.keep_embeddings))
            counts = {
                f"given {' or '.join(name for name, on in wanted if on)}": tally.completed,
                "already done": plan.done,
                "failed": tally.failed,
                "failed before": len(plan.failures),
                "left without a sidecar or speech": tally.faults,
            }
            say(summary + "".join(f"; {n:,} {what}" for what, n in counts.items() if n) + ".")
        if plan.moved:
            say(f"Followed {_files(plan.moved)} to a new name or folder.")
        if plan.copied:
            say(f"Gave {_files(plan.copied)} the captions of an identical video.")
        if plan.failures or (tally.resumable and tally.failed and tally.total > 1):
            say("hint: --retry-failed tries the failures again")
        self._explain_what_stays(plan)
        if self._long:
            length = timedelta(seconds=round(self._long.duration or 0))
            say(f"hint: {self._long.file} lasts {length}; --timeline captions each of its shots")

    def _explain_what_stays(self, plan: Plan) -> None:
        if plan.corrected:
            say(
                f"hint: kept the corrections in {_files(plan.corrected)}; "
                "--discard-edits replaces them too, and keeps the old file"
            )
        if plan.outdated and not (self._job.overwrite or self._job.recaption):
            say(
                f"hint: kept the captions that {' and '.join(sorted(plan.outdated))} wrote for "
                f"{_files(plan.outdated.total())}; --recaption does them again with {self._model}"
            )
        if plan.unmarked:
            say(
                f"hint: an earlier cliptell wrote the rows of {_files(plan.unmarked)}, so any "
                "caption there may be a correction; they are replaced only if you add "
                "--discard-edits, which keeps the old file"
            )

    def started(self, tally: Tally) -> None:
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
        each = max(time.monotonic() - self._started, 1e-3) / (
            tally.captioned + tally.completed + tally.failed
        )
        return f"{1 / each:.1f} files/s" if each <= 1 else f"{each:.1f} s/file"


def _files(count: int) -> str:
    return f"{count:,} file{'s' * (count != 1)}"
