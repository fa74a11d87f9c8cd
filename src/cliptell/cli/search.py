"""`cliptell search`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from cliptell.cli.terminal import say
from cliptell.errors import InputError, UsageError

if TYPE_CHECKING:
    from cliptell.archive.hits import Hit

After = Annotated[
    str | None,
    Option(metavar="DATE", help="Only videos recorded in or after 2019, 2019-07 or 2019-07-14."),
]
Before = Annotated[
    str | None, Option(metavar="DATE", help="Only videos recorded before this year, month or day.")
]
Camera = Annotated[
    str | None,
    Option(metavar="MOVEMENT", help='Only where the camera moves so: static, pan, "zoom in"...'),
]
Like = Annotated[
    str | None,
    Option(metavar="PICTURE", help="Only moments that look like this picture, or this hit's id."),
]
Weak = Annotated[bool, Option("--weak", help="Take the nearest moments too, even if none fits.")]


def search(
    query: Annotated[
        str,
        Argument(
            metavar="QUERY",
            help='Words, names, dates, a "quoted phrase" or a -word to exclude. '
            "With --like or a filter it may be left out.",
        ),
    ],
    results: Annotated[
        list[Path] | None,
        Argument(metavar="RESULTS...", help="JSONL or CSV files that cliptell caption wrote."),
    ] = None,
    top: Annotated[
        int, Option("--top", "-n", min=1, metavar="N", help="How many moments to list.")
    ] = 10,
    like: Like = None,
    weak: Weak = False,
    folder: Annotated[
        str | None, Option(metavar="DIR", help="Only videos in this folder, as the rows spell it.")
    ] = None,
    after: After = None,
    before: Before = None,
    camera: Camera = None,
    min_duration: Annotated[
        float | None, Option(min=0, metavar="S", help="Only segments of at least S seconds.")
    ] = None,
    min_confidence: Annotated[
        float | None,
        Option(min=0, max=1, metavar="P", help="Only captions that are this sure, or corrected."),
    ] = None,
    order: Annotated[
        Literal["best", "newest", "oldest", "doubtful"],
        Option(help="By how well they match, by date, or the least sure captions first."),
    ] = "best",
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON list, with each moment's path, span and score.")
    ] = False,
) -> None:
    """List the moments that fit a few words or a picture, best first."""
    import json

    from cliptell import Archive

    filters: dict[str, Any] = {"like": like, "folder": folder, "after": after, "before": before}
    filters |= {"camera": camera, "min_duration": min_duration, "min_confidence": min_confidence}
    narrowed = order != "best" or any(value is not None for value in filters.values())
    results = results or []
    if narrowed and (not results or query.lower().endswith((".jsonl", ".csv"))):
        query, results = "", [Path(query), *results]
    if not results:
        raise UsageError('give a query and results, as in: cliptell search "a dog" results.jsonl')
    if not any(map(str.isalnum, query)) and (query.strip() or not narrowed):
        raise UsageError('the query has no words; try something like "a dog in the snow"')
    if len(results) > 1 and not results[0].suffix and not results[0].exists():
        raise UsageError(f"{results[0]}: no such file; put quotes round a query of several words")
    archive = Archive(*results)
    if not len(archive):
        raise InputError(results[0], "holds no captions to search")
    hits = archive.search(query, top, weak=weak, order=order, **filters)
    for path in archive.without_pictures if query else ():
        say(
            f"hint: some or all pictures of {path.name} were not searched; to add them, run "
            "cliptell caption again with --keep-embeddings, which leaves the captions as they are"
        )
    if hits.total == (hits.weak if weak else 0):
        nearest = "These are the nearest" if weak else "Add --weak for the nearest"
        say(f"Nothing fits. {nearest} matches." if hits.weak else "Nothing fits.")
    if as_json:
        print(json.dumps([hit.to_json() for hit in hits], indent=2))
    else:
        _print(hits, dates=bool(after or before) or order in ("newest", "oldest"))


def _print(hits: "list[Hit]", dates: bool) -> None:
    import sys

    from cliptell.storage.writers import one_line, shown, timestamp
    from cliptell.tracks import TRACKS

    width = max((len(shown(hit.file)) for hit in hits), default=0)
    encoding = sys.stdout.encoding
    for hit in hits:
        cells, text = [f"{shown(hit.file):{width}}", timestamp(hit.time)], hit.caption
        if dates or hit.matched == "recorded":
            cells.append(f"{(hit.recorded or '')[:10]:10}")
        if hit.until is not None and hit.matched:
            text = f"{TRACKS[hit.matched].label}: {hit.words}"
        line = "  ".join([*cells, "(weak) " * hit.weak + one_line(text)])
        print(line.encode(encoding, "backslashreplace").decode(encoding))
