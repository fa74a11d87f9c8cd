"""The flags that choose and tune a model, for every command that runs one.

To add one, give `ModelOptions` a field, which has its type and default, and `_FLAGS` a row.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from cliptell.describers.options import CHOICES, LIMITS, ModelOptions

Command = Callable[..., None]

_FLAGS = {
    "model": (
        "NAME|DIR|HUB_ID",
        "d2-vl, the small d2 or vadd, a trained model's folder, or a Hub id. "
        "auto is d2-vl, or d2 with --profile fast.",
    ),
    "detail": (None, "A sentence, or a paragraph that follows the clip from start to end."),
    "profile": (None, "Trade some quality for speed."),
    "runtime": (None, "The library that runs it."),
    "device": (None, "Where it runs."),
    "beam": ("N", "Beam width, in place of the profile's."),
    "frames": ("N", "Frames a clip, in place of the profile's."),
    "threads": ("N", "CPU threads; by default all that are available."),
    "prompt": ("TEXT", "What to ask about each clip, in place of a caption."),
    "endpoint": (
        "URL",
        "Send frames to this OpenAI-compatible server; --model is its name there.",
    ),
}
"""For each field, what stands for its value in `--help` (None lists its choices), and its help."""


def with_model_options(*names: str) -> Callable[[Command], Command]:
    """Turn a command's `options: ModelOptions` into a flag for each of `names`, or for all."""
    fields = inspect.signature(ModelOptions).parameters
    flags = []
    for name in names or _FLAGS:
        metavar, help = _FLAGS[name]
        metavar = metavar or "|".join(CHOICES[name])
        flags.append(flag(fields[name], "Model", metavar, help, LIMITS.get(name)))
    return with_flags("options", flags, ModelOptions)


def flag(
    field: inspect.Parameter, panel: str, metavar: str | None, help: str, most: int | None
) -> inspect.Parameter:
    """The parameter that Typer makes a flag of, from a field that has its type and default."""
    name = field.name.replace("_", "-")
    names = [f"--{name}/--no-{name}" if field.annotation == bool | None else f"--{name}"]
    names += [f"-{name[0]}"] if name in ("model", "output", "format") else []
    option = Option(
        *names, metavar=metavar, help=help, min=most and 1, max=most, rich_help_panel=panel
    )
    return field.replace(kind=field.KEYWORD_ONLY, annotation=Annotated[field.annotation, option])


def with_flags(
    name: str, flags: list[inspect.Parameter], gather: Callable[..., object]
) -> Callable[[Command], Command]:
    """Put `flags` in place of a command's parameter `name`, which `gather` makes from them."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            gathered = gather(**{flag.name: values.pop(flag.name) for flag in flags})
            command(**values, **{name: gathered})

        parameters: list[inspect.Parameter] = []
        for each in inspect.signature(command, eval_str=True).parameters.values():
            parameters += flags if each.name == name else [each.replace(kind=each.KEYWORD_ONLY)]
        # Typer reads both.
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate
