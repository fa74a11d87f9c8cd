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
    flags = [_flag(name) for name in names or _FLAGS]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            options = ModelOptions(**{flag.name: values.pop(flag.name) for flag in flags})
            command(**values, options=options)

        parameters: list[inspect.Parameter] = []
        for each in inspect.signature(command, eval_str=True).parameters.values():
            parameters += (
                flags if each.name == "options" else [each.replace(kind=each.KEYWORD_ONLY)]
            )
        # Typer reads both.
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _flag(name: str) -> inspect.Parameter:
    field = inspect.signature(ModelOptions).parameters[name]
    metavar, help = _FLAGS[name]
    option = Option(
        *(("--model", "-m") if name == "model" else ()),
        metavar=metavar or "|".join(CHOICES[name]),
        min=1 if name in LIMITS else None,
        max=LIMITS.get(name),
        help=help,
        rich_help_panel="Model",
    )
    return field.replace(kind=field.KEYWORD_ONLY, annotation=Annotated[field.annotation, option])
