"""How often a search finds a clip from one of its human captions.

The archive is made of stored frame features, and of a model's captions:

    cliptell caption DATA/msrvtt/test --output test.jsonl
    python benchmarks/search.py test.jsonl --data DATA

The clips have no sound, so speech is made up. It is harder than real speech would be: each clip
"says" people's descriptions of other videos, which share many words with the queries. Weak hits
count here; nothing_fits.py measures what leaving them out costs.
"""

import random

from search_data import arguments, clips, read_lines, recall, searching

from cliptell.annotations import read_predictions

PHRASES = 4


def main():
    parser = arguments(__doc__)
    parser.add_argument("--frames", type=int, nargs="+", default=[12, 4, 3, 0])
    args = parser.parse_args()

    captions, rng = read_predictions(args.results), random.Random(args.seed)
    lines = read_lines(args.data / "text/activitynet-train.txt.gz")
    speech = {clip: rng.sample(lines, PHRASES) for clip in sorted(captions)}
    print("| Frames a clip | Speech | First | In the first 5 | In the first 10 |")
    print("|---|---|---|---|---|")
    for frames in args.frames:
        material = clips(args.data, args.split, frames)
        for said in ({}, speech):
            with searching(material, captions, args.cache, said) as archive:
                _, figures = recall(archive, material.descriptions(args.seed))
            print(f"| {frames} | {'yes' if said else 'no'} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
