"""Archives of stored features, and queries for them, as the benchmarks of search share them."""

import argparse
import gzip
import hashlib
import json
import random
import re
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
from safetensors.numpy import load_file

from cliptell import Archive, Result, Segment, Speech
from cliptell.annotations import read_annotations
from cliptell.archive.index import Index, frames_of, index_path, video_key
from cliptell.config import PINNED
from cliptell.onnx.text import load_text_encoder

ENCODER = "google/siglip-base-patch16-224"
SPACE = ENCODER, PINNED[ENCODER]
SUBJECTS = Path(__file__).with_name("search_subjects.txt").read_text().split()
"""Things that people might look for, model-written. Every other one is kept for measuring."""


@dataclass
class Material:
    """The features of each clip's frames, and people's captions."""

    features: dict[str, np.ndarray]
    references: dict[str, list[str]]

    def descriptions(self, seed):
        rng = random.Random(seed)
        return {clip: rng.choice(self.references[clip]) for clip in sorted(self.features)}

    def showing(self, subject, share=0.0):
        """The clips of which more than this share of the captions name the subject."""
        named = naming(subject).search
        return {
            clip
            for clip in self.features
            if np.mean([bool(named(text)) for text in self.references[clip]]) > share
        }


class CachedEncoder:
    """SigLIP's text encoder, which embeds no text twice."""

    def __init__(self, folder):
        self.folder, self.encoder = folder, load_text_encoder(*SPACE)
        self.tokenize = self.encoder.tokenize
        folder.mkdir(parents=True, exist_ok=True)

    def embed(self, texts):
        paths = [self.folder / f"{hashlib.sha1(text.encode()).hexdigest()}.npy" for text in texts]
        for text, path in zip(texts, paths, strict=True):
            if not path.exists():
                np.save(path, self.encoder.embed([text])[0])
        return np.array([np.load(path) for path in paths])


def arguments(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", type=Path, help="a model's captions of the clips")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--split", choices=("test", "val"), default="test")
    parser.add_argument("--seed", type=int, default=0, help="picks each clip's caption")
    cache = Path(tempfile.gettempdir(), "cliptell-queries")
    parser.add_argument("--cache", type=Path, default=cache, help="keeps the queries' embeddings")
    return parser


def cached_queries(folder):
    return mock.patch("cliptell.onnx.text.load_text_encoder", return_value=CachedEncoder(folder))


@contextmanager
def searching(material, captions, cache, speech=None):
    """An archive of the material, with a caption and perhaps some speech for each clip."""
    results = []
    for clip, features in material.features.items():
        caption, times = captions.get(clip, "-"), tuple(np.arange(len(features)) + 0.5)
        segment = Segment(0, 12, caption, None, times, (), features)
        lines = enumerate((speech or {}).get(clip, ()))
        said = tuple(Speech(3 * n, 3 * n + 3, line) for n, line in lines)
        results.append(Result(clip, 12, caption, (segment,), "d2", speech=said))
    with tempfile.TemporaryDirectory() as folder, cached_queries(cache):
        path = Path(folder, "results.jsonl")
        path.write_text("".join(json.dumps(result.to_row()) + "\n" for result in results))
        if any(map(len, material.features.values())):
            index = Index(index_path(path))
            index.set_space(SPACE)
            index.put_frames((video_key(result.file, ""), frames_of(result)) for result in results)
        yield Archive(path)


def recall(archive, queries):
    """Percent of queries whose clip is in the first 1, 5 and 10: among the hits that fit, and with
    the weak ones after them. Ties are settled by lot."""
    found, top = np.zeros((2, 3)), 40 if archive.without_pictures else 10  # Words alone tie often.
    for clip, query in queries.items():
        hits = archive.search(query, top, weak=True)
        if own := next((hit for hit in hits if Path(hit.file).stem == clip), None):
            level = [place for place, hit in enumerate(hits) if hit.score == own.score]
            found[int(own.weak) :] += ((np.array([1, 5, 10]) - level[0]) / len(level)).clip(0, 1)
    return [" | ".join(f"{100 * n / len(queries):.1f}%" for n in row) for row in found]


def clips(data, split, frames=4):
    """MSR-VTT's clips, with at most `frames` of each, spread evenly."""
    name = "test" if split == "test" else "train_val"
    references = read_annotations(data / f"msrvtt/{name}_videodatainfo.json.gz").references()
    stored, features = load_file(data / "msrvtt/siglip_features.safetensors"), {}
    for clip in sorted(path.stem for path in (data / "msrvtt" / split).iterdir()):
        chosen = (np.arange(frames) + 0.5) * len(stored[clip]) // max(frames, 1)
        features[clip] = stored[clip][np.unique(chosen).astype(int)].astype(np.float32)
    return Material(features, references)


def naming(subject):
    return re.compile(rf"\b{subject.removesuffix('s').removesuffix('y')}(y|ies|e?s)?\b", re.I)


def short_query(subject):
    if subject.endswith(("s", "ing")):
        return subject
    return f"{'an' if subject[0] in 'aeiou' else 'a'} {subject}"


def sentences_about(data, subjects, count=2):
    """For each subject, people's captions of other photos that begin with it."""
    lines = read_lines(data / "text/coco.txt.gz") + read_lines(data / "text/flickr30k.txt.gz")
    random.Random(0).shuffle(lines)
    by_word = {}
    for line in lines:
        if len(words := line.lower().split()) <= 14:
            for word in words[:4]:
                by_word.setdefault(word, []).append(line)
    return {subject: by_word.get(subject, [])[:count] for subject in subjects}


def read_lines(path):
    with gzip.open(path, "rt", encoding="utf-8") as stream:
        return [line.strip() for line in stream if line.strip()]
