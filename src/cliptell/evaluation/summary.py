"""Scores as text for a terminal, or as one JSON object."""

import json
from dataclasses import asdict

from cliptell.metrics import Scores, compare

LABELS = {
    "identified": "Identifies its clip, %",
    "distinct": "Distinct captions, %",
    "dangling": "Dangling endings, %",
    "claims_sound": "Claims sound, %",
}


def as_json(scores: Scores, baseline: Scores | None = None) -> str:
    summary = scores.to_dict()
    if baseline is not None:
        differences = compare(scores, baseline)
        summary["baseline"] = baseline.to_dict()
        summary["differences"] = {name: asdict(found) for name, found in differences.items()}
    return json.dumps(summary)


def as_text(scores: Scores, baseline: Scores | None = None) -> str:
    rows = score_rows(scores) if baseline is None else _comparison_rows(scores, baseline)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "   ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for label, *cells in rows
    ]
    return "\n".join([*lines, "", *notes(scores), scores.signature])


def score_rows(scores: Scores) -> list[list[str]]:
    """A heading, then each score and its interval."""
    intervals = scores.intervals()
    return [["", "Score", "95% interval"]] + [
        [LABELS.get(name, name), _number(value), _range(intervals.get(name), "")]
        for name, value in scores.overall.items()
    ]


def notes(scores: Scores) -> list[str]:
    """What the table cannot show, in sentences."""
    lines = []
    if halves := scores.confidence:
        ratio = "" if halves.ratio is None else f" ({halves.ratio:.2f} times)"
        lines.append(
            f"CIDEr is {halves.confident:.2f} for the more confident half "
            f"and {halves.other:.2f} for the rest{ratio}."
        )
    if empty := sum(not caption.strip() for caption in scores.captions.values()):
        lines.append(
            f"Failed or empty, and scored as empty: {empty:,} of {len(scores.captions):,} captions."
        )
    return lines


def _comparison_rows(scores: Scores, baseline: Scores) -> list[list[str]]:
    differences = compare(scores, baseline)
    rows = [["", "Score", "Baseline", "Difference", "95% interval", "p"]]
    for name, value in scores.overall.items():
        cells = ["", "", ""]
        if found := differences.get(name):
            cells = [f"{found.value:+.2f}", _range(found.interval, "+"), f"{found.p:.3f}"]
        rows.append([LABELS.get(name, name), _number(value), _number(baseline[name]), *cells])
    return rows


def _number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.2f}"


def _range(ends: tuple[float, float] | None, sign: str) -> str:
    return "" if ends is None else f"{ends[0]:{sign}.1f} to {ends[1]:{sign}.1f}"
