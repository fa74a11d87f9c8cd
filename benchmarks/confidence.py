"""Fits the default model's confidence to blind grades.

    python benchmarks/confidence.py caption CLIP... > d2-vl.jsonl    # then grade, with grading.py
    python benchmarks/confidence.py fit adapter spoilt

`caption` writes the default's rows with the evidence behind each, which a grading keeps. The
captions in `spoilt` are of blurred and darkened copies of clips, and were graded on the originals.
"""

import json
import sys

import numpy as np
from grading import auc, read_grading, share

from cliptell import Captioner
from cliptell.describers import consensus

FOLDS, RIDGE = 5, 1.0


def caption(paths):
    with Captioner.from_pretrained() as captioner:
        evidence, noted = consensus.evidence, []
        consensus.evidence = lambda *given: noted.append(evidence(*given)) or noted[-1]
        for path in paths:
            noted.clear()
            row = captioner.caption(path, timeline=False).to_row()
            print(json.dumps(row | {"evidence": noted[0].tolist()} if noted else row), flush=True)


def logistic_regression(x, good):
    """A constant and the weights, by Newton's method, with a ridge on standardised weights."""
    ridge = np.diag([0, *RIDGE * x.var(axis=0)])
    x = np.c_[np.ones(len(x)), x]
    weights = np.zeros(x.shape[1])
    for _ in range(20):
        chance = 1 / (1 + np.exp(-x @ weights))
        curvature = (x.T * chance * (1 - chance)) @ x + ridge
        weights += np.linalg.solve(curvature, x.T @ (good - chance) - ridge @ weights)
    return weights


def fit(names):
    entries = [entry for name in names for entry in read_grading(name) if "evidence" in entry]
    x = np.array([entry["evidence"] for entry in entries])
    good = np.array([share(entry, "good") for entry in entries])
    folds = np.unique([entry["clip"] for entry in entries], return_inverse=True)[1] % FOLDS
    log_odds = np.zeros(len(x))
    for fold in range(FOLDS):
        constant, *weights = logistic_regression(x[folds != fold], good[folds != fold])
        log_odds[folds == fold] = constant + x[folds == fold] @ weights
    print("CONFIDENCE =", tuple(logistic_regression(x, good).round(3).tolist()))
    print(f"{len(x)} captions; cross-validated AUC {auc(log_odds, good):.2f}")


if __name__ == "__main__":
    {"caption": caption, "fit": fit}[sys.argv[1]](sys.argv[2:])
