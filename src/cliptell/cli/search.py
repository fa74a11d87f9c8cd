"""`cliptell search`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cliptell.cli.terminal import say
from cliptell.errors import InputError, UsageError


def search(
    query: Annotated[str, Argument(metavar="QUERY", help='Such as "a dog in the snow".')],
    results: Annotated[
        list[Path],
        Argument(metavar="RESULTS", help="JSONL or CSV files that cliptell caption wrote."),
    ],
    top: Annotated[
        int, Option("--top", "-n", min=1, metavar="N", help="How many moments to list.")
    ] = 10,
    folder: Annotated[
        str | None, Option(metavar="DIR", help="Only videos in this folder, as the rows spell it.")
    ] = None,
    min_duration: Annotated[
        float | None, Option(min=0, metavar="S", help="Only segments of at least S seconds.")
    ] = None,
    min_confidence: Annotated[
        float | None,
        Option(min=0, max=1, metavar="P", help="Only captions that are this sure, or corrected."),
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print one JSON list, with each moment's path, span and score.")
    ] = False,
) -> None:
    """List the moments that match a few words, best first."""
    import json
    import sys

    from cliptell.archive.library import Archive
    from cliptell.storage.writers import one_line, shown, timestamp

    if not any(character.isalnum() for character in query):
        raise UsageError('the query has no words; try something like "a dog in the snow"')
    if len(results) > 1 and not results[0].suffix and not results[0].exists():
        raise UsageError(f"{results[0]}: no such file; put quotes round a query of several words")
    archive = Archive(*results)
    if not len(archive):
        raise InputError(results[0], "holds no captions to search")
    for path in archive.without_pictures:
        say(
            f"hint: the pictures of {path.name} were not searched; to add them, run cliptell "
            "caption again with --keep-embeddings, which leaves the captions as they are"
        )
    with archive:
        hits = archive.search(
            query, top, folder=folder, min_duration=min_duration, min_confidence=min_confidence
        )
    if as_json:
        print(json.dumps([hit.to_json() for hit in hits], indent=2))
        return
    if not hits:
        say("No caption or speech has any of those words.")
    width = max((len(shown(hit.file)) for hit in hits), default=0)
    encoding = sys.stdout.encoding
    for hit in hits:
        text = one_line(f"Speech: {hit.speech}" if hit.matched == "speech" else hit.caption)
        line = f"{shown(hit.file):{width}}  {timestamp(hit.time)}  {text}"
        print(line.encode(encoding, "backslashreplace").decode(encoding))
