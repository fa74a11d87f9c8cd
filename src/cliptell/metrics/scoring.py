"""Every metric at once, from references that are tokenised and counted once."""

import hashlib
import logging
from collections.abc import Mapping, Sequence

import numpy as np

from cliptell.errors import UsageError
from cliptell.metrics.bleu import bleu
from cliptell.metrics.cider import (
    ONE_CLIP,
    References,
    TfIdfVectors,
    check_references,
    count_references,
)
from cliptell.metrics.identify import identifies
from cliptell.metrics.measure import Measure
from cliptell.metrics.meteor import MeteorError
from cliptell.metrics.meteor import meteor as run_meteor
from cliptell.metrics.ngrams import Counts, Floats, ReferenceCounts, Tokens
from cliptell.metrics.rouge import rouge_l
from cliptell.metrics.scores import METRICS, RATES, ConfidenceHalves, Scores
from cliptell.metrics.tokens import tokenize
from cliptell.metrics.wording import claims_sound, dangling
from cliptell.version import __version__

logger = logging.getLogger(__name__)

MAX_CHARACTERS = 100_000


def score(
    predictions: Mapping[str, str | None],
    references: References,
    *,
    idf_from: References | None = None,
    confidences: Mapping[str, float | None] | None = None,
    meteor: bool = True,
    split: str | None = None,
) -> Scores:
    """Score one caption for each clip; references of other clips play no part.

    A prediction of None, as a failed file has, counts as an empty caption. CIDEr's document
    frequencies come from the scored clips unless `idf_from` gives a corpus. `split` only names the
    clips in the signature. Where METEOR or CIDEr cannot be computed, it is None and a warning says
    why.
    """
    captions = {clip: predictions[clip] or "" for clip in sorted(predictions)}
    references = _references_for(captions, references)
    texts = list(captions.values())
    ours = [tokenize(text) for text in texts]
    theirs = [[tokenize(text) for text in clip] for clip in references.values()]

    measures = overlap_measures(ours, theirs, idf_from)
    if meteor:
        try:
            measures["METEOR"] = run_meteor(ours, theirs)
        except MeteorError as error:
            logger.warning("no METEOR: %s", error)
    if len(texts) > 1:
        measures["identified"] = Measure.mean(identifies(texts, list(references.values())))
    measures["dangling"] = Measure.mean([dangling(text) for text in texts])
    measures["claims_sound"] = Measure.mean([claims_sound(text) for text in texts])
    measures = {name: measures[name] for name in METRICS + RATES if name in measures}

    overall: dict[str, float | None] = dict.fromkeys(METRICS + RATES)
    overall |= {name: measure.overall() for name, measure in measures.items()}
    overall["distinct"] = 100 * len({tuple(tokens) for tokens in ours if tokens}) / len(ours)
    halves = None
    if confidences and "CIDEr" in measures:
        halves = _halves(measures["CIDEr"].per_clip(), [confidences.get(c) for c in captions])
    signature = _signature(split, references, idf_from, "METEOR" in measures)
    return Scores(overall, captions, halves, signature, measures)


def overlap_measures(
    captions: Sequence[Tokens],
    references: Sequence[Sequence[Tokens]],
    idf_from: References | None = None,
) -> dict[str, Measure]:
    """BLEU-1 to 4, ROUGE-L and CIDEr of one caption for each clip."""
    ours, theirs = Counts(captions), ReferenceCounts(references)
    measures = {f"BLEU-{n}": measure for n, measure in enumerate(bleu(ours, theirs), start=1)}
    measures["ROUGE-L"] = Measure.mean(list(map(rouge_l, captions, references)))
    corpus = theirs if idf_from is None else count_references(idf_from)
    if len(corpus.sizes) < 2:
        logger.warning(ONE_CLIP)
    else:
        vectors = TfIdfVectors(theirs, corpus)
        measures["CIDEr"] = Measure.mean(vectors.similarity(ours, np.arange(len(captions))))
    return measures


def _references_for(captions: Mapping[str, str], references: References) -> References:
    if not captions:
        raise UsageError("there are no predictions to score")
    if unknown := [clip for clip in captions if clip not in references]:
        raise UsageError(f"{len(unknown)} predictions have no references, such as {unknown[0]!r}")
    chosen = {clip: references[clip] for clip in captions}
    check_references(chosen)
    for clip, caption in captions.items():
        if not isinstance(caption, str):
            raise UsageError(f"the prediction for clip {clip!r} must be one string")
        if max(len(caption), *map(len, chosen[clip])) > MAX_CHARACTERS:
            raise UsageError(f"clip {clip!r} has a caption of over {MAX_CHARACTERS:,} characters")
    return chosen


def _halves(cider: Floats, confidences: Sequence[float | None]) -> ConfidenceHalves | None:
    """Clips without a confidence are in neither half, or failures would flatter the ratio."""
    sureness = np.array(confidences, dtype=np.float64)
    rated = np.isfinite(sureness)
    if len(np.unique(sureness[rated])) < 2:
        return None
    ranked = cider[rated][np.argsort(-sureness[rated], kind="stable")]
    confident, other = (float(half.mean()) for half in np.split(ranked, [len(ranked) // 2]))
    return ConfidenceHalves(confident, other, confident / other if other else None)


def _signature(
    split: str | None, references: References, idf_from: References | None, meteor: bool
) -> str:
    corpus = "scored" if idf_from is None else f"{len(idf_from)}-{_digest(idf_from)}"
    parts = {
        "split": split or "none",
        "clips": len(references),
        "refs": _digest(references),
        "idf": corpus,
        "tok": "ptb",
        "meteor": "1.5" if meteor else "no",
        "cliptell": __version__,
    }
    return "|".join(f"{name}:{value}" for name, value in parts.items())


def _digest(references: References) -> str:
    """Names the clips and their captions, in whatever order a file has them."""
    clips = sorted("\0".join([str(clip), *sorted(texts)]) for clip, texts in references.items())
    return hashlib.sha256("\1".join(clips).encode(errors="replace")).hexdigest()[:8]
