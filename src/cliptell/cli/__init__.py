"""The `cliptell` command. Each module holds one command and imports its work when it runs."""

import logging
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from cliptell.cli.terminal import say, warn
from cliptell.errors import CliptellError, Interrupted, UsageError
from cliptell.version import __version__

COMMANDS = (
    "caption",
    "search",
    "export",
    "serve",
    "explain",
    "train",
    "extract",
    "evaluate",
    "score",
    "ablate",
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for _name in COMMANDS:
    _module = import_module(f"cliptell.cli.{_name}")
    app.command(_name, cls=getattr(_module, "Command", None))(getattr(_module, _name))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"cliptell {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Say what happens in a video."""


class _LogToTerminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        (warn if record.levelno >= logging.WARNING else say)(record.getMessage())


def main() -> None:
    """Exit with 0 when all is done, 1 when an input failed, and 2 for wrong usage."""
    logger = logging.getLogger("cliptell")
    logger.addHandler(_LogToTerminal())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        # On Windows, Typer would take `clip[1].mp4` for a pattern; the commands expand their own.
        app(prog_name="cliptell", windows_expand_args=False)
    except Interrupted as stop:
        say(str(stop))
        sys.exit(130)
    except CliptellError as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except BrokenPipeError:
        # The reader left, as `head` does; Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
