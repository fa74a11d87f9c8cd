"""`cliptell ablate`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from cliptell.cli.options import with_model_options
from cliptell.cli.terminal import tracking
from cliptell.cli.train import Annotations, Assignments, Features, Videos, require_training
from cliptell.describers.options import ModelOptions
from cliptell.errors import UsageError


@with_model_options("device")
def ablate(
    annotations: Annotations,
    out: Annotated[Path, Option(metavar="DIR", help="Where the variants and tables are kept.")],
    videos: Videos = None,
    features: Features = None,
    test: Annotated[
        Path | None, Option(metavar="FILE", help="The test split, if it is in another file.")
    ] = None,
    tables: Annotated[
        list[str] | None,
        Option(
            "--table",
            metavar="NAME",
            help="d2, scst, vadd, gamma, lambda, frames, backbones or encoder; repeatable. "
            "The default is all but the last two.",
        ),
    ] = None,
    seeds: Annotated[int, Option(min=1, max=20, help="How often each variant is trained.")] = 3,
    paper: Annotated[
        bool, Option("--paper", help="Use the papers' full recipes, which need videos and a GPU.")
    ] = False,
    assignments: Assignments = None,
    *,
    options: ModelOptions,
) -> None:
    """Train and score the variants of the papers' ablation tables."""
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise UsageError("ablate runs in one process: start it without accelerate launch")
    require_training()
    from cliptell.training.ablations import Study
    from cliptell.training.material import Inputs
    from cliptell.training.recipe import parse_assignments

    inputs, settings = Inputs(annotations, videos, features), parse_assignments(assignments or ())
    with tracking() as track:
        study = Study(
            inputs, test or annotations, out, settings, options.device, track, seeds, paper
        )
        for table in study.tables(tables or ["d2", "scst", "vadd", "gamma", "lambda", "frames"]):
            print(table, flush=True)
