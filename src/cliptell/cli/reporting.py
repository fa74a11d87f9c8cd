"""What `cliptell caption` says on standard error: progress, failures, a hint and a summary."""

import sys
import time
from datetime import timedelta
from typing import TYPE_CHECKING

from cliptell.archive.identity import stat_of
from cliptell.archive.options import RunOptions
from cliptell.archive.plan import Plan
from cliptell.archive.run import Tally
from cliptell.cli.terminal import progress_bars, say, warn
from cliptell.results import Result

if TYPE_CHECKING:
    from rich.progress import Progress


class Reporter:
    def __init__(self, asked: RunOptions, model: str) -> None:
        self._asked, self._model = asked, model
        self._started = time.monotonic()
        self._bars: Progress | None = None

    def advanced(self, tally: Tally, result: Result | None) -> None:
        if result:
            for warning in result.warnings:
                warn(f"{result.file}: {warning}")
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
        if tally.total != 1 or tally.completed or plan.done or plan.failures or plan.removed:
            summary = f"Captioned {_files(tally.captioned)}"
            if tally.total:
                summary += f" in {self._elapsed()} ({self._rate(tally)})"
            wanted = [*self._asked.tracks, *(["embeddings"] if self._asked.keep_embeddings else [])]
            counts = {
                f"given {' or '.join(wanted)}" if wanted else "brought up to date": tally.completed,
                "already done": plan.done,
                f"removed from the archive, as {self._asked.output}.removed says": plan.removed,
                "failed": tally.failed,
                "failed before": len(plan.failures),
                "left without a sidecar or a track": tally.faults,
            }
            say(summary + "".join(f"; {n:,} {what}" for what, n in counts.items() if n) + ".")
        if plan.moved:
            say(f"Followed {_files(plan.moved)} to a new name or folder.")
        if plan.copied:
            say(f"Gave {_files(plan.copied)} the captions of an identical video.")
        if plan.failures or (tally.resumable and tally.failed and tally.total > 1):
            say("hint: --retry-failed tries the failures again")
        self._explain_what_stays(plan)

    def _explain_what_stays(self, plan: Plan) -> None:
        if plan.corrected:
            say(
                f"hint: kept the corrections or notes in {_files(plan.corrected)}, and their cuts; "
                "--overwrite --discard-edits replaces them too, and keeps the old file"
            )
        again = self._asked.overwrite or self._asked.recaption
        if plan.unasked and not again:
            say(
                f"hint: nothing was asked of {_files(plan.unasked)} that had captions from another "
                "--prompt or --detail; give another --output, or replace them with --recaption, "
                "which keeps the old file"
            )
        elif plan.outdated and not again:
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
        brief = tally.total == 1 and not self._asked.tracks and not self._asked.timeline
        if sys.stderr.isatty() and tally.total and not (brief and _is_small(tally.plan)):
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


def _is_small(plan: Plan) -> bool:
    stat = stat_of(plan.tasks[0].path)
    return not stat or stat.size < 2**22


def _files(count: int) -> str:
    return f"{count:,} file{'s' * (count != 1)}"
