"""Gathers what the bundled d2-vl learns from: MSR-VTT's clips and COCO's captioned photos.

    python scripts/d2_vl_data.py DATA OUT

OUT gets `media/`, `dataset.jsonl` and `features.safetensors`, for `cliptell train`.
"""

import json
import sys
import tarfile
from pathlib import Path

from cliptell.annotations import Dataset, Example, read_annotations
from cliptell.config import EncoderConfig
from cliptell.describers.frames import load_frame_encoder, sampling_for
from cliptell.describers.options import ModelOptions
from cliptell.storage.features import FeatureFile, provenance, write_features
from cliptell.video.reader import read_clip


def main(data: Path, out: Path) -> None:
    media, encoder = out / "media", EncoderConfig()
    media.mkdir(parents=True, exist_ok=True)
    annotated = read_annotations(data / "msrvtt/train_val_videodatainfo.json.gz")
    stored = FeatureFile(data / "msrvtt/siglip_features.safetensors")
    examples = [example for example in annotated if example.id in stored]
    features = {example.id: stored[example.id] for example in examples}
    for example in examples:
        video = data / "msrvtt" / str(example.split) / f"{example.id}.mp4"
        (media / video.name).write_bytes(video.read_bytes())

    frames = load_frame_encoder(encoder, ModelOptions())
    rows = map(json.loads, (data / "photos/coco.jsonl").read_text().splitlines())
    with tarfile.open(data / "photos/coco.tar") as photos:
        for row in rows:
            photo = media / row["file"]
            photo.write_bytes(photos.extractfile(f"coco/{photo.name}").read())
            examples.append(Example(photo.stem, photo.stem, tuple(row["captions"]), "train"))
            (features[photo.stem],) = frames.embed([read_clip(photo, sampling_for(encoder, 1))])

    write_features(out / "features.safetensors", features.items(), provenance(encoder))
    Dataset(tuple(examples)).write_jsonl(out / "dataset.jsonl")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
