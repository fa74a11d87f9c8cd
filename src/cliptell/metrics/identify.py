"""How often a caption picks out its own clip. CIDEr rewards a safe sentence; this does not."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from cliptell.metrics.cider import References

_WORD = re.compile(r"[a-z0-9]+")
# Two clips with the same references must tie, whatever order their sums were taken in.
_ROUNDING = 1e-12


def identified(captions: Mapping[str, str], references: References) -> float:
    """The percentage of captions that are nearer to their own clip than to any other captioned one.

    It falls as clips are added, so compare systems on the same clips only.
    """
    hits = identifies(list(captions.values()), [references[clip] for clip in captions])
    return 100 * float(hits.mean()) if len(hits) else 0.0


def identifies(captions: Sequence[str], references: Sequence[Sequence[str]]) -> NDArray[np.bool_]:
    """For each caption, whether its clip's bag of words is strictly the nearest by TF-IDF cosine.

    A clip's last reference is left out of its bag, unless it is the only one, so that it can be
    scored as a person's caption on equal terms.
    """
    clips = len(captions)
    numbers: dict[str, int] = {}
    keys = [
        numbers.setdefault(word, len(numbers)) * clips + clip
        for clip, texts in enumerate(references)
        for word in _WORD.findall(" ".join(texts[:-1] or texts).lower())
    ]
    hits = np.zeros(clips, dtype=bool)
    if not keys:
        return hits
    entries, counts = np.unique(keys, return_counts=True)
    words, owners = np.divmod(entries, clips)
    spread = np.bincount(words)
    idf = np.log(clips / spread)[words]
    norms = np.sqrt(np.bincount(owners, (counts * idf) ** 2))
    weights = counts * idf**2 / np.where(norms > 0, norms, 1.0)[owners]
    ends = spread.cumsum()

    # Most of a caption is words such as "a" and "man", for which a whole row is faster to add.
    rows: dict[int, NDArray[np.float64]] = {}
    for clip, caption in enumerate(captions):
        nearness = np.zeros(clips)
        for word in sorted({numbers[w] for w in _WORD.findall(caption.lower()) if w in numbers}):
            holders = slice(ends[word] - spread[word], ends[word])
            if 8 * spread[word] < clips:
                nearness[owners[holders]] += weights[holders]
                continue
            if word not in rows:
                rows[word] = np.bincount(owners[holders], weights[holders], clips).astype(float)
            nearness += rows[word]
        own, nearness[clip] = nearness[clip], 0.0
        hits[clip] = own > nearness.max() * (1 + _ROUNDING)
    return hits
