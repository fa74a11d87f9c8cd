"""Whether anybody is in view.

Most training captions start with a person, often an unseen narrator, so the small models put one
into empty scenes. A logistic regression on SigLIP's features, fitted to COCO's photos by
`benchmarks/people.py`, knows better.
"""

from functools import cache
from pathlib import Path

import numpy as np

from cliptell.config import EncoderConfig
from cliptell.generation.decoding import Floats

COEFFICIENTS = Path(__file__).with_suffix(".npy")
"""One for each dimension of a unit feature, then the intercept."""
ENCODER = "google/siglip-base-patch16-224"
WORDS = (
    *("person", "people", "someone", "somebody", "individual", "narrator", "chef", "he", "she"),
    *("man", "men", "guy", "guys", "male", "woman", "women", "lady", "ladies", "female"),
    *("boy", "boys", "girl", "girls", "child", "children", "kid", "kids"),
)
_BENEFIT_OF_THE_DOUBT, _SUREST = 0.5, 5.0


def can_tell(encoder: EncoderConfig) -> bool:
    return encoder.name == ENCODER and encoder.motion is None


def absence(features: Floats) -> Floats:
    """For each of (clips, frames, width), the log-odds that it shows nobody, or 0 if it may."""
    weights, intercept = np.split(_coefficients(), [-1])
    lengths = np.linalg.norm(features, axis=-1).clip(min=1e-6)
    odds = np.sort(features @ weights / lengths + intercept)
    # A person may be in only a part of the clip.
    likeliest = odds[:, -max(1, odds.shape[1] // 4) :].mean(axis=1)
    return np.clip(-likeliest - _BENEFIT_OF_THE_DOUBT, 0, _SUREST)


@cache
def _coefficients() -> Floats:
    return np.load(COEFFICIENTS, allow_pickle=False)
