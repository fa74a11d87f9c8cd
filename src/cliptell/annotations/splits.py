"""A validation split for datasets that come without one."""

import hashlib
import logging
from collections import defaultdict
from dataclasses import replace

from cliptell.annotations.dataset import Dataset
from cliptell.annotations.names import counted

logger = logging.getLogger(__name__)

VALIDATION_SHARE = 0.1


def with_splits(dataset: Dataset, seed: int = 0) -> Dataset:
    """Give every example a split. Those that have none are for training.

    Without a "val" split, a tenth of the training videos (at least one, but never the only one)
    become it, with all of their spans. The choice depends on the seed and the videos' names, not
    on their order. Videos that the given splits share are reported.
    """
    examples = [replace(example, split=example.split or "train") for example in dataset]
    splits: dict[str, set[str | None]] = defaultdict(set)
    for example in examples:
        splits[example.video].add(example.split)
    if shared := [video for video, names in splits.items() if len(names) > 1]:
        logger.warning(
            "the splits overlap in %s, so held-out scores will be too high",
            counted(shared, "video"),
        )

    training = [video for video, names in splits.items() if "train" in names]
    if len(training) < 2 or any("val" in names for names in splits.values()):
        return Dataset(tuple(examples))
    training.sort(key=lambda video: hashlib.sha256(ascii((seed, video)).encode()).digest())
    held = set(training[: max(1, round(len(training) * VALIDATION_SHARE))])
    logger.info(
        "no validation split is given: holding out %d of %d videos", len(held), len(training)
    )
    return Dataset(
        tuple(
            replace(example, split="val")
            if example.split == "train" and example.video in held
            else example
            for example in examples
        )
    )
