"""The field's caption metrics, and a few for what they miss. Nothing here needs torch."""

from cliptell.metrics.cider import CiderD
from cliptell.metrics.identify import identified
from cliptell.metrics.scoring import Difference, Scores, compare, score
from cliptell.metrics.tokens import tokenize
from cliptell.metrics.wording import claims_sound, dangling

__all__ = [
    "CiderD",
    "Difference",
    "Scores",
    "claims_sound",
    "compare",
    "dangling",
    "identified",
    "score",
    "tokenize",
]
