"""How often search says that nothing fits, for subjects that are absent and for clips that are not.

    cliptell caption DATA/msrvtt/test --output test.jsonl
    python benchmarks/nothing_fits.py test.jsonl --data DATA

Results that have embeddings are searched as they are. Of others only the captions are taken, with
the stored features of `--frames` frames.

A subject is absent if none of the 20 human captions of any clip names it. Up to half of those
queries are the subject alone; the rest are people's captions of photos that begin with it, whose
setting a clip may well have. The thresholds were chosen on the subjects of `--split val`, in
archives of 5 to 495 validation and training clips, and of 10 and 120 COCO photos.
"""

import random
from contextlib import contextmanager

from search_data import (
    SUBJECTS,
    Material,
    arguments,
    cached_queries,
    clips,
    recall,
    searching,
    sentences_about,
    short_query,
)

from cliptell import Archive
from cliptell.annotations import read_predictions
from cliptell.archive.index import Index, index_path

EACH = 100


@contextmanager
def opened(args, material):
    if args.clips or not Index(index_path(args.results)).space:
        print(f"Searching these captions with {args.frames} stored frames a clip.\n")
        with searching(material, read_predictions(args.results), args.cache) as archive:
            yield archive
    else:
        print("Searching these results with their own embeddings.\n")
        with cached_queries(args.cache):
            yield Archive(args.results)


def main():
    parser = arguments(__doc__)
    parser.add_argument("--clips", type=int, help="search only so many of them")
    parser.add_argument("--frames", type=int, default=4, help="0 leaves the captions alone")
    args = parser.parse_args()

    material = clips(args.data, args.split, args.frames)
    if args.clips:
        chosen = random.Random(args.seed).sample(sorted(material.features.items()), args.clips)
        material = Material(dict(chosen), material.references)
    subjects = SUBJECTS[args.split == "test" :: 2]
    absent = [subject for subject in subjects if not material.showing(subject)]
    about = sentences_about(args.data, absent).values()
    sentences = [own[place] for place in (0, 1) for own in about if place < len(own)]
    kinds = {
        "An absent subject alone": [short_query(subject) for subject in absent[:EACH]],
        "A sentence about one": sentences[: 2 * EACH - len(absent[:EACH])],
        "A subject that a third of some clip's captions name": [
            short_query(subject) for subject in subjects if material.showing(subject, 1 / 3)
        ],
    }
    descriptions = material.descriptions(args.seed)
    with opened(args, material) as archive:
        fitting, every = recall(archive, descriptions)
        print("| Query | Queries | Nothing fits |\n|---|---|---|")
        for kind, queries in kinds.items():
            print(f"| {kind} | {len(queries)} | {sum(not archive.search(q) for q in queries)} |")
        print(f"\n| Of {len(descriptions)} descriptions | First | First 5 | First 10 |")
        print("|---|---|---|---|")
        print(f"| Hits that fit | {fitting} |\n| With weak hits | {every} |")


if __name__ == "__main__":
    main()
