"""`cliptell search`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cliptell.cli.terminal import say
from cliptell.errors import UsageError


def search(
    query: Annotated[str, Argument(metavar="QUERY", help='Such as "a dog in the snow".')],
    results: Annotated[
        list[Path],
        Argument(metavar="RESULTS", help="JSONL or CSV files that cliptell caption wrote."),
    ],
    top: Annotated[
        int, Option("--top", "-n", min=1, metavar="N", help="How many moments to list.")
    ] = 10,
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON list, with each moment's span and score.")
    ] = False,
) -> None:
    """List the moments that match a few words, best first."""
    import json
    import sys
    from dataclasses import asdict

    from cliptell.archive.search.ranking import Archive
    from cliptell.storage.writers import one_line, shown, timestamp

    if not any(character.isalnum() for character in query):
        raise UsageError('the query has no words; try something like "a dog in the snow"')
    if len(results) > 1 and not results[0].suffix and not results[0].exists():
        raise UsageError(f"{results[0]}: no such file; put quotes round a query of several words")
    moments = Archive(results).search(query, top)
    if as_json:
        rows = [
            asdict(moment) | {"time": round(moment.time, 3), "score": round(moment.score, 4)}
            for moment in moments
        ]
        print(json.dumps(rows, indent=2))
        return
    if not moments:
        say("No caption has any of those words.")
    width = max((len(shown(moment.file)) for moment in moments), default=0)
    encoding = sys.stdout.encoding
    for moment in moments:
        line = f"{shown(moment.file):{width}}  {timestamp(moment.time)}  {one_line(moment.caption)}"
        print(line.encode(encoding, "backslashreplace").decode(encoding))
