"""`cliptell score`, and the options that `evaluate` shares with it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cliptell.cli.terminal import warn
from cliptell.errors import InputError, UsageError

IdfFrom = Annotated[
    Path | None,
    Option(
        metavar="REFERENCES",
        help="Take CIDEr's document frequencies from this corpus, not from the scored clips.",
    ),
]
IdfSplit = Annotated[
    str | None,
    Option(
        metavar="train|val|test|all",
        help="The part of that corpus; by default the held-out split that has the scored clips, "
        "or else all.",
    ),
]
Meteor = Annotated[bool, Option(help="METEOR needs Java, and most of the time.")]
PerClip = Annotated[
    Path | None, Option(metavar="FILE", help="Write each clip's scores to a .csv or .jsonl file.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def score(
    predictions: Annotated[
        Path,
        Argument(metavar="PREDICTIONS", help="cliptell's rows, COCO results, or id to caption."),
    ],
    references: Annotated[
        Path, Argument(metavar="REFERENCES", help="Human captions, in any annotation format.")
    ],
    against: Annotated[
        Path | None,
        Option(metavar="PREDICTIONS", help="Compare with this baseline by a paired bootstrap."),
    ] = None,
    split: Annotated[
        str, Option(metavar="train|val|test|all", help="Score only this split's predictions.")
    ] = "all",
    idf_from: IdfFrom = None,
    idf_split: IdfSplit = None,
    meteor: Meteor = True,
    per_clip: PerClip = None,
    json: Json = False,
) -> None:
    """Score captions against references: BLEU, METEOR, ROUGE-L, CIDEr and more."""
    from cliptell.annotations import Dataset, read_annotations
    from cliptell.evaluation import clips, files, summary
    from cliptell.evaluation.predictions import load_predictions

    if idf_split and not idf_from:
        raise UsageError("--idf-split needs --idf-from")
    wanted, idf_split = clips.parse_split(split), clips.parse_split(idf_split)
    files.check_target(per_clip, files.TABLES, [predictions, references, against, idf_from])

    annotated = read_annotations(references)
    system = load_predictions(predictions, annotated)
    present = Dataset(tuple(clip for clip in annotated if clip.id in system.captions))
    other = None
    if against:
        other = load_predictions(against, annotated)
        present = Dataset(tuple(clip for clip in present if clip.id in other.captions))
        if not present:
            raise InputError(against, f"has none of the clips in {predictions}")
        if system.captions.keys() != other.captions.keys():
            warn(f"the two systems cover different clips; comparing the {len(present):,} in both")
    scored = clips.choose_split(present, wanted, references)
    clips.note_partial(scored, annotated, idf_from)
    corpus = clips.read_corpus(idf_from, idf_split, scored) if idf_from else None

    scores = clips.score_clips(scored, system.captions, system.confidences, corpus, meteor)
    baseline = None
    if other:
        meteor = scores["METEOR"] is not None
        baseline = clips.score_clips(scored, other.captions, other.confidences, corpus, meteor)
    if per_clip:
        files.write_per_clip(per_clip, scores)
    print((summary.as_json if json else summary.as_text)(scores, baseline))
