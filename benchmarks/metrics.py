"""Tokenising, BLEU, ROUGE-L and CIDEr-D on MSR-VTT's test split, beside pycocoevalcap."""

import argparse
import contextlib
import io
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from cliptell.annotations import read_annotations, read_predictions
from cliptell.metrics import score, tokenize
from cliptell.metrics.scoring import overlap_measures

SPEED_UP = 10
GROWTH = 13
"""The most that "about ten times as long" is taken to mean."""


def ours(captions, references):
    measures = overlap_measures(
        [tokenize(text) for text in captions.values()],
        [[tokenize(text) for text in references[clip]] for clip in captions],
    )
    return [measures[name].overall() for name in ("BLEU-4", "ROUGE-L", "CIDEr")]


def ours_with_rates(captions, references):
    scores = score(captions, references, meteor=False)
    scores.intervals()
    return [scores[name] for name in ("BLEU-4", "ROUGE-L", "CIDEr")]


def theirs(captions, references):
    tokenizer = PTBTokenizer()
    truth = tokenizer.tokenize({c: [{"caption": text} for text in references[c]] for c in captions})
    guesses = tokenizer.tokenize({clip: [{"caption": text}] for clip, text in captions.items()})
    with contextlib.redirect_stdout(io.StringIO()):
        bleu = Bleu(4).compute_score(truth, guesses)[0][3]
    rouge, cider = (metric.compute_score(truth, guesses)[0] for metric in (Rouge(), Cider()))
    return [100 * bleu, 100 * rouge, 100 * cider]


def timed(scorer, captions, references):
    start = time.perf_counter()
    values = scorer(captions, references)
    return time.perf_counter() - start, values


def measure(scorer, captions, references, runs):
    """Median wall seconds, and the scores. Each run has a new process, so no cache is warm."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        results = [pool.submit(timed, scorer, captions, references).result() for _ in range(runs)]
    return statistics.median(seconds for seconds, _ in results), results[0][1]


def enlarged(captions, references, times):
    """Copies of the data, each with an opening word of its own, so that no sentence repeats."""
    words = [letter * 3 for letter in "abcdefghijklmnopqrstuvwxyz"[:times]]
    return (
        {f"{word}{clip}": f"{word} {text}" for word in words for clip, text in captions.items()},
        {
            f"{word}{clip}": [f"{word} {text}" for text in references[clip]]
            for word in words
            for clip in captions
        },
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--clips", type=int, help="only the first few")
    parser.add_argument("--runs", type=int, default=3, help="of cliptell; the slow rows run once")
    args = parser.parse_args()

    references = read_annotations(args.data / "msrvtt/test_videodatainfo.json.gz").references()
    captions = read_predictions(args.data / "metrics/msrvtt_saat.predictions.json")
    captions = dict(list(captions.items())[: args.clips])
    data = captions, {clip: references[clip] for clip in captions}
    cases = {
        "pycocoevalcap": (theirs, *data, 1),
        "cliptell": (ours, *data, args.runs),
        "cliptell, with rates and intervals": (ours_with_rates, *data, args.runs),
        "cliptell, one marked copy": (ours, *enlarged(*data, 1), args.runs),
        "cliptell, ten marked copies": (ours, *enlarged(*data, 10), 1),
    }
    results = [measure(*case) for case in cases.values()]
    print("\n| Scorer | Clips | Seconds | BLEU-4 | ROUGE-L | CIDEr |\n|---|---|---|---|---|---|")
    for (name, case), (taken, values) in zip(cases.items(), results, strict=True):
        cells = " | ".join(f"{value:.2f}" for value in (taken, *values))
        print(f"| {name} | {len(case[1]):,} | {cells} |")

    seconds = [taken for taken, _ in results]
    speed_up, growth = seconds[0] / seconds[1], seconds[4] / seconds[3]
    for claim, met in (
        (f"{speed_up:.1f} times as fast; the target is {SPEED_UP}", speed_up >= SPEED_UP),
        (
            f"Ten times the data takes {growth:.1f} times as long; at most {GROWTH}",
            growth <= GROWTH,
        ),
    ):
        print(f"\n{claim}: {'met' if met else 'MISSED'}")


if __name__ == "__main__":
    main()
