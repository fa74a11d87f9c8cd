"""`cliptell export`."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option

from cliptell.cli.search import After, Before, Camera, Like, Weak
from cliptell.cli.terminal import progress_bars, say, warn
from cliptell.errors import Interrupted
from cliptell.tracks import TRACKS

if TYPE_CHECKING:
    from cliptell.archive.export import Exported

_Filter = partial(Option, rich_help_panel="Which segments")
_Share = partial(_Filter, min=0, max=1, metavar="X")


def export(
    context: Context,
    results: Annotated[
        list[Path],
        Argument(metavar="RESULTS", help="JSONL or CSV files that cliptell caption wrote."),
    ],
    out: Annotated[
        Path, Option("--out", "-o", metavar="PATH", help="The file or folder to write.")
    ],
    format: Annotated[
        str | None,
        Option(
            "--format",
            "-f",
            metavar="FORMAT",
            help="jsonl, csv or parquet for the results again; text, vtt, srt or chapters; clips, "
            "videofolder or webdataset for a folder of cut clips; otio, edl or fcpxml for an "
            "editing program; html for one page. By default, the extension of --out.",
        ),
    ] = None,
    query: Annotated[
        str | None,
        _Filter("--query", "-q", metavar="TEXT", help="Those that a search finds, best first."),
    ] = None,
    top: Annotated[
        int | None,
        _Filter("--top", "-n", min=1, metavar="N", help="At most N. With --query, 10 by default."),
    ] = None,
    folder: Annotated[
        str | None, _Filter(metavar="DIR", help="Of videos in this folder, as the rows spell it.")
    ] = None,
    like: Like = None,
    weak: Weak = False,
    after: After = None,
    before: Before = None,
    camera: Camera = None,
    min_duration: Annotated[
        float | None, _Filter(min=0, metavar="S", help="At least S seconds long.")
    ] = None,
    max_duration: Annotated[
        float | None, _Filter(min=0, metavar="S", help="At most S seconds long.")
    ] = None,
    min_confidence: Annotated[
        float | None, _Share(help="With at least this confidence. A corrected caption counts as 1.")
    ] = None,
    min_motion: Annotated[
        float | None,
        _Share(help="In which at least this share of the picture moves. 0.001 drops still ones."),
    ] = None,
    min_sharpness: Annotated[
        float | None, _Share(help="At least this sharp. 0.4 drops blurred ones.")
    ] = None,
    without_text: Annotated[
        bool, _Filter("--without-text", help="With no text on screen.")
    ] = False,
    distinct: Annotated[
        bool, _Filter("--distinct", help="One of each set of near-duplicates.")
    ] = False,
    track: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"Make the csv, text, subtitles or chapters of this track: {', '.join(TRACKS)}.",
        ),
    ] = None,
    prefix: Annotated[
        str | None, Option(metavar="TEXT", help="Put this before every caption.")
    ] = None,
    editor: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The program that a sequence is for: final-cut, resolve, premiere or kdenlive.",
        ),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace files that are in the way, edited ones too.")
    ] = False,
) -> None:
    """Turn results into clips, a data set, an editing sequence, a page or another table."""
    from cliptell import Archive
    from cliptell.archive.export.formats import FOLDER_FORMATS, choose_format

    format = choose_format(out, format)
    options = {name: value for name, value in context.params.items() if name != "results"}
    try:
        with Archive(*results) as archive, progress_bars() as bars:
            if query and archive.without_pictures:
                say("hint: --query misses some pictures; caption --keep-embeddings adds them")
            bars.speed_estimate_period = 600  # A long clip can take minutes.
            task = bars.add_task("Exporting", total=None)
            exported = archive.export(
                **options,
                progress=lambda done, total: bars.update(task, completed=done, total=total),
            )
    except KeyboardInterrupt:
        outcome = "the same command carries on" if format in FOLDER_FORMATS else "run it again"
        raise Interrupted(f"Stopped; {outcome}.") from None
    _report(exported, out)
    if exported.failures:
        raise Exit(1)


def _report(exported: "Exported", out: Path) -> None:
    for dropped in exported.dropped:
        say(f"dropped {dropped}")
    for failure in exported.failures:
        say(f"error: {failure}")
    if kept := exported.kept:
        others = f" and {len(kept) - 1:,} more" if len(kept) > 1 else ""
        warn(f"kept {kept[0]}{others}, edited or not cliptell's; --overwrite replaces such files")
    place = f"the folder {out}" if out.is_dir() else out
    summary = f"Exported {_count(exported.written, exported.unit)} to {place}"
    if exported.reused:
        summary += f"; {exported.reused:,} already done"
    for name, count in Counter(each.filter for each in exported.dropped).items():
        summary += f"; --{name.replace('_', '-')} dropped {count:,}"
    if failed := {failure.path for failure in exported.failures}:
        summary += f"; {_count(len(failed), 'file')} failed"
    say(f"{summary}.")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
