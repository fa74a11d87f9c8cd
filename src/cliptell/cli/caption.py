"""`cliptell caption`."""

import os
import re
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from cliptell.cli.options import with_model_options
from cliptell.describers.options import ModelOptions
from cliptell.errors import UsageError

_OUTPUT = "Output"
_ARCHIVES = "Archives"
_SPEECH = "Speech"
_ADDRESS = re.compile(r"auto|local|ray://.*|[^/\\]+:\d+")


class Command(TyperCommand):
    """Lets `--ray` go without its value, which Typer cannot express."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        for place, word in enumerate(args[:end]):
            following = args[place + 1] if place + 1 < end else ""
            if word == "--ray" and (
                os.path.lexists(following) or not _ADDRESS.fullmatch(following)
            ):
                args[place] = "--ray=local"
        return super().parse_args(ctx, args)


@with_model_options()
def caption(
    paths: Annotated[
        list[str],
        Argument(
            metavar="PATH",
            help="Videos, images, folders or quoted patterns; - reads paths from standard input.",
            show_default=False,
        ),
    ],
    timeline: Annotated[
        bool, Option("--timeline", help="Caption each shot, with its times.")
    ] = False,
    *,
    options: ModelOptions,
    output: Annotated[
        str | None,  # A Path would lose the final slash that means a folder.
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write here. With JSONL or CSV, the same command run again carries on.",
            rich_help_panel=_OUTPUT,
        ),
    ] = None,
    format: Annotated[
        str | None,
        Option(
            "--format",
            "-f",
            metavar="FORMAT",
            help="text, jsonl, csv, vtt or srt. By default from the output's extension, or text.",
            rich_help_panel=_OUTPUT,
        ),
    ] = None,
    sidecar: Annotated[
        bool,
        Option(
            "--sidecar",
            help="Write a .txt beside each video, or subtitles with --format vtt or srt.",
            rich_help_panel=_OUTPUT,
        ),
    ] = False,
    keep_embeddings: Annotated[
        bool,
        Option(
            "--keep-embeddings",
            help="Keep frame embeddings beside the output, so that search sees the pictures.",
            rich_help_panel=_OUTPUT,
        ),
    ] = False,
    overwrite: Annotated[
        bool,
        Option(
            "--overwrite",
            help="Caption every video again. Your corrections stay.",
            rich_help_panel=_OUTPUT,
        ),
    ] = False,
    recaption: Annotated[
        bool,
        Option(
            "--recaption",
            help="Caption again what another model or other options wrote. Your corrections stay.",
            rich_help_panel=_ARCHIVES,
        ),
    ] = False,
    discard_edits: Annotated[
        bool,
        Option(
            "--discard-edits",
            help="With --overwrite or --recaption, replace corrections too. The old file is kept.",
            rich_help_panel=_ARCHIVES,
        ),
    ] = False,
    prune: Annotated[
        bool,
        Option(
            "--prune",
            help="Remove the rows of videos that are gone, and list them. The old file is kept.",
            rich_help_panel=_ARCHIVES,
        ),
    ] = False,
    speech: Annotated[
        bool,
        Option(
            "--speech",
            help="Also store what is said, from subtitles or by Whisper, so that search finds it.",
            rich_help_panel=_SPEECH,
        ),
    ] = False,
    speech_model: Annotated[
        str | None,
        Option(metavar="HUB_ID|DIR", help="Another Whisper model.", rich_help_panel=_SPEECH),
    ] = None,
    speech_language: Annotated[
        str | None,
        Option(
            metavar="CODE",
            help="The spoken language, such as en. By default it is detected.",
            rich_help_panel=_SPEECH,
        ),
    ] = None,
    retry_failed: Annotated[
        bool,
        Option(
            "--retry-failed",
            help="Try again the files that failed in an earlier run.",
            rich_help_panel=_ARCHIVES,
        ),
    ] = False,
    shard: Annotated[
        str,
        Option(
            metavar="I/N",
            help="Do only part I of N, counting from 0 or from 1.",
            show_default=False,
            rich_help_panel=_ARCHIVES,
        ),
    ] = "1/1",
    ray: Annotated[
        str | None,
        Option(
            metavar="[ADDRESS]",
            help="Run on Ray: a local one, or the cluster at HOST:PORT or auto.",
            rich_help_panel=_ARCHIVES,
        ),
    ] = None,
    workers: Annotated[
        int | None,
        Option(
            min=1,
            max=4096,
            metavar="N",
            help="Decoding processes; with --ray, copies of the model.",
            rich_help_panel=_ARCHIVES,
        ),
    ] = None,
    timeout: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            help="Give up on a stalled file. By default 60, and more for a large one.",
            rich_help_panel=_ARCHIVES,
        ),
    ] = None,
) -> None:
    """Say what happens in videos and images."""
    from cliptell.archive.inputs import Shard, read_list
    from cliptell.archive.run import Job, run
    from cliptell.cli.reporting import Reporter

    if output and output.endswith(("/", os.sep)):
        raise UsageError(f"{output}: is a folder; --output takes a file, such as results.jsonl")
    if "-" in paths:
        place = paths.index("-")
        paths = [*paths[:place], *read_list(sys.stdin.buffer), *paths[place + 1 :]]
    job = Job(
        paths,
        timeline=timeline,
        format=format,
        output=None if output is None or output == "-" else Path(output),
        sidecar=sidecar,
        overwrite=overwrite,
        recaption=recaption,
        discard_edits=discard_edits,
        prune=prune,
        speech=speech,
        speech_model=speech_model,
        speech_language=speech_language,
        retry_failed=retry_failed,
        keep_embeddings=keep_embeddings,
        shard=Shard.parse(shard),
        ray=ray,
        workers=workers,
        timeout=timeout,
    )
    with closing(Reporter(job, options.model_name)) as reporter:
        tally = run(job, options, reporter)
    reporter.summarise(tally)
    if tally.failed or tally.plan.failures or tally.faults:
        raise typer.Exit(1)
