"""Messages and progress, on standard error so that results stay clean."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")


def say(message: str) -> None:
    """Print one line. Control characters, which a file name may hold, are shown escaped."""
    line = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
    print(line, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


def progress_bars() -> "Progress":
    """Bars with a count and the time left, drawn only on a terminal."""
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        disable=not sys.stderr.isatty(),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )


@contextmanager
def tracking() -> Iterator[Any]:
    """Yield a function that wraps a sequence in a progress bar with a description."""
    with progress_bars() as bars:

        def track(items: Sequence[Item], description: str) -> Iterator[Item]:
            task = bars.add_task(description, total=len(items))
            try:
                for item in items:
                    yield item
                    bars.advance(task)
            finally:
                bars.remove_task(task)

        yield track
