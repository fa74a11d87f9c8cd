"""Failures that a user can act on. The command line prints each as one line."""

import os
from importlib.util import find_spec


class CliptellError(Exception):
    """Something outside the program went wrong: a file, a download, a full disk."""


class UsageError(CliptellError):
    """The request itself is wrong: an unknown name, or options that exclude each other."""


class InputError(CliptellError):
    """One file cannot be used."""

    def __init__(self, path: str | os.PathLike[str], cause: str) -> None:
        # Both go to the base class so that the error survives a trip between processes.
        super().__init__(os.fspath(path), cause)
        self.path = os.fspath(path)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class Conflict(CliptellError):
    """An edit was made to a value that someone else has changed since."""


class Interrupted(CliptellError):
    """The user asked to stop, and the work so far has been saved."""


class MissingExtraError(CliptellError):
    """An optional part of cliptell is not installed."""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise, with the way to install `extra`, unless all of `modules` can be imported."""
    if not all(find_spec(module) for module in modules):
        raise MissingExtraError(
            f"{purpose} needs the '{extra}' extra: in a clone of cliptell, "
            f"run pip install '.[{extra}]'"
        )


def first_line(error: BaseException) -> str:
    """Enough of a library's message to quote in one of ours."""
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
