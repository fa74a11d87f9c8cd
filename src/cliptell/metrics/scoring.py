"""Scores captions with every metric at once, and compares two systems. Figures are times 100."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cliptell.errors import UsageError
from cliptell.metrics import bootstrap
from cliptell.metrics.bleu import bleu
from cliptell.metrics.bootstrap import Measure
from cliptell.metrics.cider import (
    ONE_CLIP,
    References,
    TfIdfVectors,
    check_references,
    count_references,
)
from cliptell.metrics.identify import identifies
from cliptell.metrics.meteor import MeteorError
from cliptell.metrics.meteor import meteor as run_meteor
from cliptell.metrics.ngrams import Counts, Floats, ReferenceCounts, Tokens
from cliptell.metrics.rouge import rouge_l
from cliptell.metrics.tokens import tokenize
from cliptell.metrics.wording import claims_sound, dangling
from cliptell.version import __version__

METRICS = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "METEOR", "ROUGE-L", "CIDEr")
RATES = ("identified", "distinct", "dangling", "claims_sound")
logger = logging.getLogger(__name__)

MAX_CHARACTERS = 100_000


@dataclass(frozen=True)
class ConfidenceHalves:
    """The CIDEr of the more confident half of the captions, and of the rest."""

    confident: float
    other: float
    ratio: float | None
    """None where the other half scores nothing."""


@dataclass(frozen=True, eq=False)
class Scores:
    """One system on one set of clips: `scores["CIDEr"]`, and so on for every key of `overall`."""

    overall: Mapping[str, float | None]
    """The seven metrics and four rates; None for one that could not be computed."""
    captions: Mapping[str, str] = field(repr=False)
    """The captions that were scored, in order of their clips' ids."""
    confidence: ConfidenceHalves | None
    signature: str
    """The split, clip count, data, settings and version. Equal ones make scores comparable."""
    _measures: Mapping[str, Measure] = field(repr=False)

    def __getitem__(self, name: str) -> float | None:
        return self.overall[name]

    @cached_property
    def _resampled(self) -> dict[str, Floats]:
        clips = len(self.captions)
        return bootstrap.resample(self._measures, clips) if clips > 1 else {}

    def intervals(self) -> dict[str, tuple[float, float]]:
        """95% bootstrap intervals. "distinct" has none, since redrawn clips would lower it."""
        return {name: bootstrap.interval(samples) for name, samples in self._resampled.items()}

    def per_clip(self) -> dict[str, dict[str, float]]:
        """Each clip's scores, by its id. Overall BLEU and METEOR are not the means of these."""
        columns = {name: measure.per_clip().tolist() for name, measure in self._measures.items()}
        return {
            clip: {name: column[row] for name, column in columns.items()}
            for row, clip in enumerate(self.captions)
        }

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return {
            **{name: self[name] for name in METRICS},
            "clips": len(self.captions),
            "empty": sum(not caption.strip() for caption in self.captions.values()),
            **{name: self[name] for name in RATES},
            "confidence": self.confidence and asdict(self.confidence),
            "intervals": {name: list(ends) for name, ends in self.intervals().items()},
            "signature": self.signature,
        }


@dataclass(frozen=True)
class Difference:
    """A system's score less a baseline's."""

    value: float
    interval: tuple[float, float]
    """The middle 95% of the paired resamples."""
    p: float
    """Two-sided. With 1,000 resamples it is never under 0.002."""


def compare(system: Scores, baseline: Scores) -> dict[str, Difference]:
    """A paired bootstrap of `system` less `baseline`, for each score that has an interval in both.

    They must have been scored on the same clips, references and document frequencies.
    """
    if _data_of(system) != _data_of(baseline):
        raise UsageError(
            "a paired comparison needs the same clips, references and document frequencies, "
            f"but got {_data_of(system)} and {_data_of(baseline)}"
        )
    differences = {}
    for name, samples in system._resampled.items():
        if name in baseline._resampled:
            paired = samples - baseline._resampled[name]
            value = system._measures[name].overall() - baseline._measures[name].overall()
            differences[name] = Difference(
                value, bootstrap.interval(paired), bootstrap.p_value(paired, len(system.captions))
            )
    return differences


def _data_of(scores: Scores) -> str:
    parts = scores.signature.split("|")
    return "|".join(part for part in parts if part.startswith(("clips:", "refs:", "idf:")))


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
