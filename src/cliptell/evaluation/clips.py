"""Which clips are scored, and which give CIDEr its document frequencies."""

import logging
from collections.abc import Mapping
from pathlib import Path

from cliptell.annotations import Dataset, read_annotations, with_splits
from cliptell.annotations.columns import SPLITS, split_named
from cliptell.errors import InputError, UsageError
from cliptell.metrics import Scores, score
from cliptell.metrics.cider import References

logger = logging.getLogger(__name__)

ALL = "all"


def parse_split(name: str | None) -> str | None:
    """The usual spelling of a split's name, or `ALL`."""
    if name is None:
        return None
    known = ALL if name.casefold() == ALL else split_named(name)
    if known is None:
        raise UsageError(f"unknown split {name!r}: choose from {', '.join(SPLITS)} or {ALL}")
    return known


def splits_of(clips: Dataset) -> list[str]:
    present = {example.split for example in clips}
    return [name for name in SPLITS if name in present]


def choose_split(present: Dataset, split: str | None, source: Path) -> Dataset:
    """The clips of `split`. By default that is "test", or all where no test clip is present."""
    splits = splits_of(present)
    if split is None and "test" in splits:
        split = "test"
    elif split is None and "train" in splits:
        count = len(present.split("train"))
        logger.warning(
            "%s: no test clips are present, so all are scored, %s training clips among them; "
            "--split chooses",
            *(source, f"{count:,}"),
        )
    elif split == "test" and not splits:
        logger.warning("%s: gives no splits, so all of its clips are scored", source)
        split = ALL
    elif split in ("train", "val") and not splits:
        present = with_splits(present)
    if split is None or split == ALL:
        return present
    if not (chosen := present.split(split)):
        there = f"those present are in {' and '.join(splits)}" if splits else "there are too few"
        raise InputError(source, f"none of its {split} clips is present; {there}")
    return chosen


def read_corpus(path: Path, split: str | None, scored: Dataset) -> References:
    """The references that `--idf-from` names.

    Published scores take frequencies from the whole held-out split and nothing else. So where the
    scored clips all lie in one held-out split of this file, that split is the default.
    """
    corpus = whole = read_annotations(path)
    if split is None:
        split_by_id = {example.id: example.split for example in whole}
        homes = {split_by_id.get(example.id) for example in scored}
        split = homes.pop() if homes in ({"val"}, {"test"}) else ALL
    if split and split != ALL:
        corpus = whole.split(split)
    if len(corpus) < 2:
        kind = "" if corpus is whole else f"{split} "
        raise InputError(
            path, f"document frequencies need two or more {kind}clips, but it has {len(corpus)}"
        )
    if len(corpus) < len(whole):
        logger.info(
            "%s: document frequencies are from its %s %s clips; --idf-split all takes all %s",
            *(path, f"{len(corpus):,}", split, f"{len(whole):,}"),
        )
    return corpus.references()


def note_partial(scored: Dataset, annotated: Dataset, idf_from: Path | None) -> None:
    """Say so where the scores cover only part of a split, since they are not the split's."""
    splits = {example.split for example in scored}
    whole = sum(example.split in splits for example in annotated)
    if len(scored) < whole:
        kind = " and ".join(splits_of(scored)) or "annotated"
        hint = "; CIDEr's document frequencies are from these alone (see --idf-from)"
        logger.info(
            "scoring %s of the %s %s clips%s",
            *(f"{len(scored):,}", f"{whole:,}", kind, "" if idf_from or len(scored) < 2 else hint),
        )


def score_clips(
    clips: Dataset,
    captions: Mapping[str, str | None],
    confidences: Mapping[str, float | None],
    corpus: References | None,
    meteor: bool,
) -> Scores:
    """Score every one of `clips`, and no other."""
    return score(
        {example.id: captions[example.id] for example in clips},
        clips.references(),
        idf_from=corpus,
        confidences=confidences,
        meteor=meteor,
        split="+".join(splits_of(clips)),
    )
