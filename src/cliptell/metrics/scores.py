"""What scoring returns, and the comparison of two systems. Every figure is times 100."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from cliptell.errors import UsageError
from cliptell.metrics import bootstrap
from cliptell.metrics.measure import Measure
from cliptell.metrics.ngrams import Floats

METRICS = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "METEOR", "ROUGE-L", "CIDEr")
RATES = ("identified", "distinct", "dangling", "claims_sound")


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
