"""`cliptell caption`."""

import inspect
import os
import re
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument
from typer.core import TyperCommand

from cliptell.archive.options import RunOptions
from cliptell.cli.options import flag, with_flags, with_model_options
from cliptell.describers.options import ModelOptions
from cliptell.errors import UsageError
from cliptell.tracks import TRACKS

_ADDRESS = re.compile(r"auto|local|ray://.*|[^/\\]+:\d+")

_FLAGS: dict[str, dict[str, tuple[str | None, str]]] = {
    "Output": {
        "timeline": (None, "Caption each shot. By default, only in videos longer than a minute."),
        "output": ("FILE", "Write here. With JSONL or CSV, the same command run again carries on."),
        "format": (
            "FORMAT",
            "text, jsonl, csv, vtt or srt. By default from the output's extension, or text.",
        ),
        "sidecar": (None, "Write a .txt beside each video, or subtitles with --format vtt or srt."),
        "keep_embeddings": (
            None,
            "Keep frame embeddings beside a JSONL or CSV output, so that search sees the pictures. "
            "That is the default; the flag also makes those that older rows lack.",
        ),
    },
    "Tracks": {
        **{
            track.flag: (None, track.help or f"Also store the {track.name} track.")
            for track in TRACKS.values()
            if track.flag
        },
        "speech_model": ("HUB_ID|DIR", "Another Whisper model."),
        "speech_language": ("CODE", "The spoken language, such as en. By default it is detected."),
    },
    "Archives": {
        "overwrite": (None, "Caption every video again. Your corrections stay."),
        "recaption": (
            None,
            "Caption again what another model or other options wrote. Your corrections stay.",
        ),
        "discard_edits": (
            None,
            "With --overwrite or --recaption, replace corrections too. The old file is kept.",
        ),
        "prune": (
            None,
            "Remove the rows of videos that are gone, and list them. The old file is kept.",
        ),
        "retry_failed": (None, "Try again the files that failed in an earlier run."),
        "shard": ("I/N", "Do only part I of N, counting from 0 or from 1."),
        "ray": ("[ADDRESS]", "Run on Ray: a local one, or the cluster at HOST:PORT or auto."),
        "workers": ("N", "Decoding processes; with --ray, copies of the model."),
        "timeout": (
            "SECONDS",
            "Give up on a stalled file. By default 60, and more for a large one.",
        ),
    },
}
"""For each panel of `--help` and each field of `RunOptions`, what stands for its value, and its
help. The field has its type and default."""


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


def _flags() -> Iterator[inspect.Parameter]:
    fields = dict(inspect.signature(RunOptions).parameters)
    # A Path would lose the final slash that means a folder.
    fields["output"] = fields["output"].replace(annotation=str | None)
    for panel, flags in _FLAGS.items():
        for name, (metavar, help) in flags.items():
            field = fields.get(name) or fields["sidecar"].replace(name=name)  # A track is a switch.
            yield flag(field, panel, metavar, help, 4096 if name == "workers" else None)


@with_model_options()
@with_flags("flags", list(_flags()), dict)
def caption(
    paths: Annotated[
        list[str],
        Argument(
            metavar="PATH",
            help="Videos, images, folders or quoted patterns; - reads paths from standard input.",
            show_default=False,
        ),
    ],
    *,
    options: ModelOptions,
    flags: dict[str, Any],
) -> None:
    """Say what happens in videos and images."""
    from cliptell.archive.inputs import read_list
    from cliptell.archive.run import run
    from cliptell.cli.reporting import Reporter

    if (output := flags.pop("output")) and output.endswith(("/", os.sep)):
        raise UsageError(f"{output}: is a folder; --output takes a file, such as results.jsonl")
    if "-" in paths:
        place = paths.index("-")
        paths = [*paths[:place], *read_list(sys.stdin.buffer), *paths[place + 1 :]]
    tracks = [track.name for track in TRACKS.values() if track.flag and flags.pop(track.flag)]
    output = None if output in (None, "-") else Path(output)
    asked = RunOptions(paths, output=output, tracks=tracks, **flags)
    with closing(Reporter(asked, options.model_name)) as reporter:
        tally = run(asked, options, reporter)
    reporter.summarise(tally)
    if tally.failed or tally.plan.failures or tally.faults:
        raise typer.Exit(1)
