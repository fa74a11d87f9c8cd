"""What is settled on validation data once the weights are final: VADD's γ, and confidence."""

import logging

import numpy as np

from cliptell.config import ModelConfig, Profile
from cliptell.generation.selection import PRIOR_CALIBRATION
from cliptell.models.vadd import Vadd
from cliptell.text.vocabulary import Vocabulary
from cliptell.training.network import Network
from cliptell.training.validation import Outcome, Validator

logger = logging.getLogger(__name__)

GOOD_CIDER = 50.0
"""Confidence is the probability of scoring at least this; a person's caption averages about it."""

_TEACHER_SHARES = (0.0, 0.3, 0.5, 0.7, 0.9, 1.0)
_PRIOR_STRENGTH = 1.0


def sweep_teacher_share(
    config: ModelConfig, network: Network, vocabulary: Vocabulary, validator: Validator, beam: int
) -> ModelConfig:
    """Set γ to its best, in the network and the configuration."""
    model, ciders = network.model, {}
    assert isinstance(model, Vadd)
    for share in _TEACHER_SHARES:
        model.teacher_share = share
        ciders[share] = validator.run(network, vocabulary, Profile(beam=beam)).scores["CIDEr"]
    model.teacher_share = best = max(reversed(ciders), key=ciders.__getitem__)
    shown = ", ".join(f"{share}: {cider:.1f}" for share, cider in ciders.items())
    logger.info("validation CIDEr by γ: %s; keeping %s", shown, best)
    vadd = config.vadd.model_copy(update={"teacher_share": best})
    return config.model_copy(update={"vadd": vadd})


def calibrate(outcome: Outcome, prior: tuple[float, ...] | None = None) -> tuple[float, ...]:
    """Logistic regression by Newton's method, drawn towards `prior` where clips are few."""
    evidence = np.array([(1, *draft.evidence) for draft in outcome.drafts.values()])
    good = np.array(outcome.ciders) >= GOOD_CIDER
    start = coefficients = np.array(prior or PRIOR_CALIBRATION)
    # The logistic's curvature is at most a quarter, and with that bound no step overshoots.
    curvature = evidence.T @ evidence / 4 + _PRIOR_STRENGTH * np.eye(len(start))
    for _ in range(200):
        predicted = 0.5 + 0.5 * np.tanh(evidence @ coefficients / 2)
        slope = evidence.T @ (predicted - good) + _PRIOR_STRENGTH * (coefficients - start)
        coefficients = coefficients - np.linalg.solve(curvature, slope)
    return tuple(round(value, 4) for value in coefficients.tolist())
