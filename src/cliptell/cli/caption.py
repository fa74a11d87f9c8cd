"""`cliptell caption`."""

import sys
from typing import Annotated

import typer

from cliptell.cli.options import Model, Profile
from cliptell.runtimes.options import ModelOptions


def caption(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...")],
    model: Model = ModelOptions.model,
    profile: Profile = ModelOptions.profile,
    timeline: bool = False,
    format: str = "text",
) -> None:
    """Caption videos and images."""
    from cliptell.captioner import Captioner
    from cliptell.writers import write

    with Captioner.from_pretrained(model, profile=profile) as captioner:
        write(captioner.caption_many(paths, timeline=timeline), sys.stdout, format)
