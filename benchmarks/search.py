"""How often a search finds a clip from one of its human captions.

The archive is made of stored frame features, and of a model's captions:

    cliptell caption DATA/msrvtt/test --output test.jsonl
    python benchmarks/search.py test.jsonl --data DATA

The clips have no sound, so speech is made up. It is harder than real speech would be: each clip
"says" people's descriptions of other videos, which share many words with the queries.
"""

import argparse
import gzip
import random
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from safetensors.numpy import load_file

from cliptell.annotations import read_annotations, read_predictions
from cliptell.archive.index import Index, frames_of, index_path, video_key
from cliptell.archive.library import Archive
from cliptell.config import PINNED
from cliptell.onnx import text
from cliptell.results import Result, Segment, Speech
from cliptell.storage.writers import render

TARGET = 70  # percent in the first five
ENCODER = "google/siglip-base-patch16-224"
SPACE = ENCODER, PINNED[ENCODER]
PHRASES = 4


def archive_of(path, captions, features, frames, speech):
    """With `frames` of each clip's features, spread evenly, and `speech` if there is any."""
    results = []
    for clip, caption in captions.items():
        stored = features[clip].astype(np.float32)
        chosen = np.unique((np.arange(frames) + 0.5) * len(stored) // max(frames, 1)).astype(int)
        segment = Segment(0, 12, caption, None, tuple(chosen + 0.5), (), stored[chosen])
        said = (Speech(3 * n, 3 * n + 3, line) for n, line in enumerate(speech.get(clip, ())))
        results.append(replace(Result(clip, 12, caption, (segment,), "d2"), speech=tuple(said)))
    path.write_text("".join(render(result, "jsonl") for result in results))
    if frames:
        index = Index(index_path(path))
        index.set_space(SPACE)
        index.put_frames((video_key(result.file, ""), frames_of(result)) for result in results)
    return Archive(path)


def recall(archive, queries):
    """Percent of queries whose clip is in the first 1, 5 and 10. Ties are settled by lot."""
    found, pictures = np.zeros(3), not archive.without_pictures  # Words alone tie often.
    for clip, query in queries.items():
        scores = {hit.file: hit.score for hit in archive.search(query, 10 if pictures else 100)}
        if (own := scores.get(clip)) is not None:
            others = np.array(list(scores.values()))
            above, level = (others > own).sum(), (others == own).sum()
            found += ((np.array([1, 5, 10]) - above) / level).clip(0, 1)
    return 100 * found / len(queries)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", type=Path)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--annotations", default="msrvtt/test_videodatainfo.json.gz")
    parser.add_argument("--speech", default="text/activitynet", help="begins a file's name")
    parser.add_argument("--frames", type=int, nargs="+", default=[12, 4, 3, 0])
    parser.add_argument("--seed", type=int, default=0, help="picks each clip's caption")
    args = parser.parse_args()

    references = read_annotations(args.data / args.annotations).references()
    captions = read_predictions(args.results)
    features = load_file(args.data / "msrvtt/siglip_features.safetensors")
    rng = random.Random(args.seed)
    queries = {clip: rng.choice(references[clip]) for clip in sorted(captions)}
    lines = read_lines(next(args.data.glob(f"{args.speech}*")))
    speech = {clip: rng.sample(lines, PHRASES) for clip in queries}

    # Every archive gets the same queries, so they are embedded once.
    texts = list(queries.values())
    vectors = dict(zip(texts, text.load_text_encoder(*SPACE).embed(texts), strict=True))
    encoder = SimpleNamespace(embed=lambda texts: [vectors[one] for one in texts])
    kinds = [(frames, said) for frames in args.frames for said in ({}, speech)]
    print("| Frames a clip | Speech | First | In the first 5 | In the first 10 |")
    print("|---|---|---|---|---|")
    loader = mock.patch.object(text, "load_text_encoder", lambda *space: encoder)
    with tempfile.TemporaryDirectory() as folder, loader:
        for number, (frames, said) in enumerate(kinds):
            path = Path(folder, f"{number}.jsonl")
            found = recall(archive_of(path, captions, features, frames, said), queries)
            figures = " | ".join(f"{value:.1f}%" for value in found)
            print(f"| {frames} | {'yes' if said else 'no'} | {figures} |", flush=True)
    error = np.sqrt(TARGET * (100 - TARGET) / len(queries))
    print(
        f"\n{len(queries)} clips. The target is {TARGET}% in the first five, "
        f"where the standard error is {error:.1f}."
    )


def read_lines(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as stream:
        return [line.strip() for line in stream if line.strip()]


if __name__ == "__main__":
    main()
