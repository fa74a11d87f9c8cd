"""Captions in the files that people have, read into one dataset type."""

from cliptell.annotations.dataset import Dataset, Example
from cliptell.annotations.locate import locate_videos
from cliptell.annotations.reader import read_annotations, read_predictions
from cliptell.annotations.splits import with_splits

__all__ = [
    "Dataset",
    "Example",
    "locate_videos",
    "read_annotations",
    "read_predictions",
    "with_splits",
]
