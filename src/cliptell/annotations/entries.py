"""Rows of any format, and how they add up to a dataset."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cliptell.annotations.columns import SPLITS
from cliptell.annotations.dataset import Dataset, Example
from cliptell.annotations.names import clip_id, counted, video_ids

logger = logging.getLogger(__name__)


class Entry(NamedTuple):
    """What one row says. A clip may have many rows."""

    where: str
    """For messages, such as "row 7"."""
    name: str
    """The video, as written."""
    captions: Sequence[str]
    split: str | None = None
    span: tuple[float, float] | None = None
    alias: str | None = None
    """The number that a corpus has for the video, which prediction files may use."""


def gather(entries: Sequence[Entry], source: Path, *, keep_empty: bool = False) -> Dataset:
    """One example for each clip. A clip that several splits claim stays in the most held-out."""
    videos = video_ids(entry.name for entry in entries)
    clips: dict[tuple[str, tuple[float, float] | None], list[Entry]] = defaultdict(list)
    for entry in entries:
        clips[videos[entry.name], entry.span].append(entry)

    examples, empty, overlapping = [], [], []
    for (video, span), rows in clips.items():
        splits = {row.split for row in rows if row.split}
        captions = [caption for row in rows for caption in row.captions]
        if len(splits) > 1:
            overlapping.append(f"{video} in {' and '.join(sorted(splits, key=SPLITS.index))}")
            captions = list(dict.fromkeys(captions))
        if not captions and not keep_empty:
            empty.append(f"{video} at {rows[0].where}")
            continue
        names = sorted({row.name for row in rows}, key=lambda name: (-len(name), name))
        names += sorted({row.alias for row in rows if row.alias})
        split = max(splits, key=SPLITS.index, default=None)
        examples.append(
            Example(clip_id(video, span), video, tuple(captions), split, span, None, tuple(names))
        )

    if empty and examples:
        logger.warning("%s: skipped %s with no caption", source, counted(empty, "clip"))
    if overlapping:
        logger.warning(
            "%s: the splits overlap in %s; each is kept in the later split only",
            source,
            counted(overlapping, "clip"),
        )
    return Dataset(tuple(examples))
