"""One result for each annotated clip, from its video or from its features."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import TYPE_CHECKING

from cliptell.annotations import Dataset, Example
from cliptell.annotations.names import counted
from cliptell.captioner import Captioner
from cliptell.errors import InputError, UsageError
from cliptell.results import Result, Segment
from cliptell.storage.features import FeatureFile, Features

if TYPE_CHECKING:
    from cliptell.describers.protocols import Describer

logger = logging.getLogger(__name__)

_FEATURE_BATCH = 16


def from_videos(clips: Dataset, captioner: Captioner) -> Iterator[tuple[Example, Result]]:
    """Caption located clips. One that fails gives a result with an `error`."""
    whole = [clip for clip in clips if clip.span is None]
    paths = (str(clip.path) for clip in whole)
    with closing(captioner.caption_many(paths, timeline=False)) as results:
        yield from zip(whole, results, strict=True)
    for clip in clips:
        if clip.span is not None:
            try:
                result = captioner.caption(str(clip.path), span=clip.span)
            except InputError as error:
                result = Result.failed(str(clip.path), captioner.name, str(error))
            yield clip, result


def with_features(clips: Dataset, features: FeatureFile) -> Dataset:
    """The clips that `features` holds; the others are counted in a warning."""
    found = Dataset(tuple(clip for clip in clips if clip.id in features))
    absent = counted([clip.id for clip in clips if clip.id not in features], "annotated clip")
    if not found:
        raise InputError(
            features.path, f"has none of the {absent}, but {counted(list(features), 'other clip')}"
        )
    if len(found) < len(clips):
        logger.warning("%s: skipped %s with no features", features.path, absent)
    return found


def from_features(
    clips: Dataset, describer: "Describer", features: Mapping[str, Features]
) -> Iterator[tuple[Example, Result]]:
    """Features carry no times, so a result's one segment is the annotated span, or else empty."""
    describe = getattr(describer, "describe_features", None)
    if describe is None:
        raise UsageError(f"the model {describer.name} looks at frames, not features: use --videos")
    for first in range(0, len(clips), _FEATURE_BATCH):
        batch: list[tuple[Example, Features]] = []
        for clip in clips.examples[first : first + _FEATURE_BATCH]:
            try:
                batch.append((clip, features[clip.id]))
            except InputError as error:
                yield clip, Result.failed(clip.video, describer.name, str(error))
        descriptions = describe([array for _, array in batch]) if batch else []
        for (clip, _), said in zip(batch, descriptions, strict=True):
            if said.error:
                yield clip, Result.failed(clip.video, describer.name, f"{clip.id}: {said.error}")
            else:
                segment = Segment(*(clip.span or (0.0, 0.0)), said.text, said.confidence)
                yield clip, Result(clip.video, segment.end, said.text, (segment,), describer.name)
