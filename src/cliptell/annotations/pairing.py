"""Finds the reference that each prediction is about, where two files name videos differently."""

from collections import defaultdict
from collections.abc import Iterable

from cliptell.annotations.dataset import Dataset
from cliptell.annotations.names import Name
from cliptell.video.discover import IMAGE_SUFFIXES

_Fit = tuple[int, bool, bool, bool]


def paired_videos(predictions: Dataset, references: Dataset) -> dict[str, str]:
    """The references' id for each predicted video. A tie between namesakes pairs none of them."""
    by_stem: dict[str, set[tuple[Name, str]]] = defaultdict(set)
    by_folder: dict[tuple[str, str], set[tuple[Name, str]]] = defaultdict(set)
    for example in references:
        for name in map(Name.parse, example.names or (example.video,)):
            by_stem[name.stem].add((name, example.video))
            by_folder[name.folder, name.stem].add((name, example.video))

    written = {example.video: (example.names or (example.video,))[0] for example in predictions}
    claims: dict[str, list[tuple[_Fit, str]]] = defaultdict(list)
    for video, text in written.items():
        name = Name.parse(text)
        candidates = by_folder.get((name.folder, name.stem)) or by_stem[name.stem]
        if best := _only_best((_fit(name, other), target) for other, target in candidates):
            claims[best[1]].append((best[0], video))
    pairs = {best[1]: target for target, rivals in claims.items() if (best := _only_best(rivals))}
    taken = set(pairs.values())
    return {
        video: f"./{text}" if video in taken else video for video, text in written.items()
    } | pairs


def _fit(prediction: Name, reference: Name) -> _Fit:
    shared = prediction.shared_folders(reference)
    same_suffix = prediction.suffix == reference.suffix
    moving = prediction.suffix not in IMAGE_SUFFIXES  # A video wins over its thumbnail.
    return shared, shared == len(reference.folders), same_suffix, moving


def _only_best(candidates: Iterable[tuple[_Fit, str]]) -> tuple[_Fit, str] | None:
    ranked = sorted(set(candidates), reverse=True)
    return ranked[0] if ranked and (len(ranked) == 1 or ranked[0][0] > ranked[1][0]) else None
