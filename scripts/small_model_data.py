"""Gathers what the bundled d2 and vadd learn from.

    python scripts/small_model_data.py DATA OUT

OUT gets `dataset.jsonl`, `features.safetensors` and `text.jsonl`, for `cliptell train`. The slow
steps keep their results there, so a stopped run carries on.
"""

import json
import re
import sys
import tarfile
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from gzip import decompress
from pathlib import Path

import numpy as np

from cliptell import Captioner
from cliptell.annotations import Dataset, Example, read_annotations
from cliptell.config import EncoderConfig
from cliptell.describers.frames import load_frame_encoder, sampling_for
from cliptell.describers.options import ModelOptions
from cliptell.generation import people
from cliptell.metrics.wording import claims_sound, dangling
from cliptell.storage.features import FeatureFile, Features, provenance, write_features
from cliptell.text.sentences import FUNCTION_WORDS, split_words
from cliptell.video.reader import read_clip

ENCODER = EncoderConfig()
PHOTOS = {"coco": 2945, "flickr8k": 2000}
"""The captioned come first. Of the others, the teacher captions those with nobody in them."""
TEXT_SCENES = 8000
SURELY_NOBODY = 1.5
"""In log-odds. Under this, a clip often shows someone's hands."""
OPENING = re.compile(
    "a|an|the|two|three|four|some|several|many|people|someone|children|kids|men|women|cartoon"
)


def main(data: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    msrvtt = read_annotations(data / "msrvtt/train_val_videodatainfo.json.gz")
    stored = FeatureFile(data / "msrvtt/siglip_features.safetensors")
    clips = {e.id: stored[e.id] for e in msrvtt.split("train") if e.id in stored}
    empty = [data / f"msrvtt/train/{clip}.mp4" for clip in clips if absence(clips[clip]) > 0]
    taught = teach(empty, out / "taught-clips.jsonl")

    photos, captions = {}, {}
    for name in ("coco", "flickr8k"):
        rows = map(json.loads, (data / f"photos/{name}.jsonl").read_text().splitlines())
        captions |= {Path(row["file"]).stem: tuple(row["captions"]) for row in rows}
        photos |= embed_photos(data / f"photos/{name}.tar", captions, out)
    empty = [out / f"coco/{p}.webp" for p in photos if p not in captions and absence(photos[p]) > 0]
    captions |= teach(empty, out / "taught-photos.jsonl")
    captions = {photo: captions[photo] for photo in photos if photo in captions}

    rng, donors = np.random.default_rng(0), list(clips.values())
    features = clips | {p: as_clip(photos[p], donors[rng.integers(len(donors))]) for p in captions}
    examples = [
        replace(e, captions=e.captions + taught.get(e.id, ())) for e in msrvtt.split("train")
    ]
    examples += [Example(photo, photo, said, "train") for photo, said in captions.items()]
    paired = list(cleaned((e for e in examples if e.id in features), features))
    validation = [e for e in msrvtt.split("val") if e.id in stored]
    features |= {e.id: stored[e.id] for e in validation}
    write_features(out / "features.safetensors", features.items(), provenance(ENCODER))
    Dataset((*paired, *validation)).write_jsonl(out / "dataset.jsonl")

    checked = {clip.stem for clip in (data / "msvd/clips").iterdir()}
    msvd = read_annotations(data / "msvd/AllVideoDescriptions.txt.gz").split("train")
    sentences = decompress((data / "text/coco.txt.gz").read_bytes()).decode().splitlines()
    scenes = list(scenes_of(sentences))
    text = [
        *(e for e in examples if e.id not in features),
        *(e for e in msvd if e.video not in checked),
        *read_annotations(data / "text/vatex_validation.json.gz"),
        *(scenes[index] for index in rng.permutation(len(scenes))[:TEXT_SCENES]),
    ]
    Dataset(tuple(replace(e, split="train") for e in cleaned(text, {}))).write_jsonl(
        out / "text.jsonl"
    )


def absence(features: Features) -> float:
    return float(people.absence(features[None])[0])


def embed_photos(archive: Path, captioned: Container[str], out: Path) -> dict[str, Features]:
    folder, kept = out / archive.stem, out / f"{archive.stem}.safetensors"
    if not kept.exists():
        with tarfile.open(archive) as photos:
            photos.extractall(out, filter="data")
        frames, still = load_frame_encoder(ENCODER, ModelOptions()), sampling_for(ENCODER, 1)
        files = sorted(folder.iterdir(), key=lambda file: (file.stem not in captioned, file))
        rows = (
            (f.stem, frames.embed([read_clip(f, still)])[0]) for f in files[: PHOTOS[folder.name]]
        )
        write_features(kept, rows, provenance(ENCODER))
    return dict(sorted(FeatureFile(kept).items()))


def teach(files: Sequence[Path], kept: Path) -> dict[str, tuple[str, ...]]:
    """d2-vl's three best captions of each file. They are model-labelled."""
    kept.touch()
    taught = dict(map(json.loads, kept.read_text().splitlines()))
    if missing := [file for file in files if file.stem not in taught]:
        with Captioner.from_pretrained("d2-vl") as teacher, kept.open("a") as stream:
            for result in teacher.caption_many(missing, timeline=False, candidates=3):
                name, said = Path(result.file).stem, result.segments[0].candidates
                taught[name] = said
                print(json.dumps([name, said]), file=stream, flush=True)
    return {file.stem: tuple(taught[file.stem]) for file in files}


def as_clip(photo: Features, donor: Features) -> Features:
    """With a real clip's changes, or the photos' words would be kept for what never moves."""
    frames = donor / np.linalg.norm(donor, axis=1, keepdims=True)
    return photo + (frames - frames.mean(axis=0)) * np.linalg.norm(photo)


def scenes_of(sentences: Sequence[str]) -> Iterator[Example]:
    """The file lists a photo's captions together, unmarked. Three that share a word are of one."""
    first = 0
    while len(three := sentences[first : first + 3]) == 3:
        if set.intersection(*(set(split_words(each)) for each in three)) - FUNCTION_WORDS:
            yield Example(f"scene-{first}", f"scene-{first}", tuple(three))
            first += 2
        first += 1


def cleaned(examples: Iterable[Example], features: Mapping[str, Features]) -> Iterator[Example]:
    """Without the captions that are in note form, or tell of what the frames cannot show."""
    for example in examples:
        nobody = example.id in features and absence(features[example.id]) > SURELY_NOBODY
        if kept := tuple(text for text in example.captions if worth_learning(text, nobody)):
            yield replace(example, captions=kept)


def worth_learning(caption: str, nobody: bool) -> bool:
    words = split_words(caption)
    if not words or not OPENING.fullmatch(words[0]) or dangling(caption) or claims_sound(caption):
        return False
    return not nobody or set(words).isdisjoint(people.WORDS)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
