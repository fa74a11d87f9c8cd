"""`cliptell evaluate`."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from cliptell.cli.options import with_model_options
from cliptell.cli.score import IdfFrom, IdfSplit, Json, Meteor, PerClip
from cliptell.cli.terminal import progress_bars, say, warn
from cliptell.describers.options import ModelOptions
from cliptell.errors import InputError, UsageError

if TYPE_CHECKING:
    from cliptell.annotations import Example
    from cliptell.results import Result


@with_model_options()
def evaluate(
    annotations: Annotated[
        Path, Argument(metavar="ANNOTATIONS", help="Human captions, in any annotation format.")
    ],
    videos: Annotated[
        Path | None, Option(metavar="DIR", help="Where the videos are; searched recursively.")
    ] = None,
    features: Annotated[
        Path | None,
        Option(metavar="FILE", help="Caption these frame features in place of the videos."),
    ] = None,
    split: Annotated[
        str | None,
        Option(
            metavar="train|val|test|all",
            help="By default test, or all where no test clip is present.",
        ),
    ] = None,
    idf_from: IdfFrom = None,
    idf_split: IdfSplit = None,
    meteor: Meteor = True,
    report: Annotated[
        Path | None,
        Option(metavar="FILE.html", help="Write a page with the scores and best and worst clips."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Keep the result rows, as .jsonl or .csv."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing --output.")] = False,
    per_clip: PerClip = None,
    json: Json = False,
    *,
    options: ModelOptions,
) -> None:
    """Caption annotated clips with a model, and score it."""
    from cliptell.annotations import locate_videos, read_annotations
    from cliptell.captioner import Captioner
    from cliptell.describers import loading
    from cliptell.evaluation import captioning, clips, files, summary
    from cliptell.evaluation.report import write_report
    from cliptell.storage.features import FeatureFile

    if not (videos or features):
        raise UsageError("say where the clips are, with --videos DIR or --features FILE")
    if idf_split and not idf_from:
        raise UsageError("--idf-split needs --idf-from")
    split, idf_split = clips.parse_split(split), clips.parse_split(idf_split)
    files.check_target(report, files.PAGES, [annotations, idf_from])
    files.check_target(per_clip, files.TABLES, [annotations, idf_from])
    files.check_target(output, files.TABLES, [annotations, idf_from, per_clip], rows=True)
    if output and os.path.lexists(output) and not overwrite:
        raise UsageError(f"{output}: exists; choose another --output, or add --overwrite")

    present = annotated = read_annotations(annotations)
    store = FeatureFile(features) if features else None
    if store is not None:
        present = captioning.with_features(present, store)
    if videos:
        present = locate_videos(present, videos)
    scored = clips.choose_split(present, split, annotations)
    if output and output.suffix.lower() == ".csv" and any(clip.span for clip in scored):
        raise UsageError(f"{output}: rows for parts of videos need a .jsonl file")
    clips.note_partial(scored, annotated, idf_from)
    corpus = clips.read_corpus(idf_from, idf_split, scored) if idf_from else None

    with Captioner(loading.load_describer(options, from_video=store is None)) as captioner:
        if store is None:
            outcomes = captioning.from_videos(scored, captioner)
        else:
            outcomes = captioning.from_features(scored, captioner.describer, store)
        results = _collect(outcomes, len(scored), output)
    if all(result.error for result in results.values()):
        raise InputError(features or videos or "", "no clip could be captioned")

    captions = {clip: result.caption for clip, result in results.items()}
    confidences = {clip: r.segments[0].confidence for clip, r in results.items() if not r.error}
    scores = clips.score_clips(scored, captions, confidences, corpus, meteor)
    print((summary.as_json if json else summary.as_text)(scores), flush=True)
    if per_clip:
        files.write_per_clip(per_clip, scores)
    if report:
        write_report(report, f"{captioner.name} on {annotations.name}", scored, results, scores)
    if failures := len(results) - len(confidences):
        warn(f"{failures:,} of {len(results):,} clips failed, and are scored as empty captions")
        raise Exit(1)


def _collect(
    outcomes: Iterable[tuple[Example, Result]], total: int, output: Path | None
) -> dict[str, Result]:
    """The results by clip id. Those that are done reach `output` even if the run is stopped."""
    from cliptell.evaluation.files import write_rows

    done: list[tuple[Example, Result]] = []
    try:
        with progress_bars() as bars:
            for clip, result in bars.track(outcomes, total, description="Captioning"):
                if result.error:
                    say(f"error: {result.error}")
                for warning in result.warnings:
                    warn(f"{result.file}: {warning}")
                segments = tuple(replace(part, embeddings=None) for part in result.segments)
                done.append((clip, replace(result, segments=segments)))
    finally:
        if output and done:
            write_rows(output, done)
    return {clip.id: result for clip, result in done}
