"""How often `cliptell search` finds a clip from one of its human captions.

Make the results first:

    cliptell caption ../shared/data/msrvtt/test --output test.jsonl --keep-embeddings
"""

import argparse
import random
import sys
from pathlib import Path

import numpy as np

from cliptell.annotations import read_annotations
from cliptell.archive.search.ranking import Archive, combine
from cliptell.onnx.text import load_text_encoder

TARGET = 68  # percent in the first five


def recall(scores, right, first):
    """Percent of queries whose clip is listed among the `first`. Ties are settled by lot."""
    own = np.where(right, scores, -np.inf).max(axis=1, keepdims=True)
    above, level = (scores > own).sum(axis=1), (scores == own).sum(axis=1)
    return 100 * (np.isfinite(own[:, 0]) * ((first - above) / level).clip(0, 1)).mean()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", type=Path)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--annotations", default="msrvtt/test_videodatainfo.json.gz")
    parser.add_argument("--seed", type=int, default=0, help="picks each clip's caption")
    args = parser.parse_args()

    archive = Archive([args.results])
    if not archive.space:
        sys.exit(f"{args.results} was made without --keep-embeddings")
    references = read_annotations(args.data / args.annotations).references()
    owners = np.array([Path(moment.file).stem for moment in archive.moments])
    clips = sorted(set(owners) & set(references))
    if not clips:
        sys.exit(f"{args.annotations} describes none of these clips")
    rng = random.Random(args.seed)
    queries = [rng.choice(references[clip]) for clip in clips]

    pictures, _ = archive.match_pictures(load_text_encoder(*archive.space).embed(queries))
    words = np.array([archive.captions.match(query) for query in queries])
    rankings = {
        "Picture and caption": map(combine, pictures, words),
        "Picture only": map(combine, pictures, np.zeros_like(words)),
        "Captions only": map(combine, np.full_like(pictures, np.nan), words),
    }
    right = np.array(clips)[:, None] == owners
    print("| Ranked by | First | In the first 5 | In the first 10 |\n|---|---|---|---|")
    found = {}
    for name, rows in rankings.items():
        scores = np.array(list(rows))
        found[name] = [recall(scores, right, first) for first in (1, 5, 10)]
        print(f"| {name} | {' | '.join(f'{value:.1f}%' for value in found[name])} |")
    figure = found["Picture and caption"][1]
    error = np.sqrt(figure * (100 - figure) / len(clips))
    print(
        f"\n{len(clips)} clips; {figure:.1f}% in the first five, with a standard error of "
        f"{error:.1f} (at least {TARGET}%): {'met' if figure >= TARGET else 'MISSED'}."
    )


if __name__ == "__main__":
    main()
