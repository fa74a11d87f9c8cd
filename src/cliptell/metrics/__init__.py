"""The field's caption metrics, and a few that they miss. Nothing here needs torch."""

from cliptell.metrics.cider import CiderD
from cliptell.metrics.identify import identified
from cliptell.metrics.tokens import tokenize
from cliptell.metrics.wording import claims_sound, dangling

__all__ = ["CiderD", "claims_sound", "dangling", "identified", "tokenize"]
