"""Measures the activation statistics that let a frame encoder or GPT-2 run faithfully in int8.

    python benchmarks/calibrate.py [MODEL...]

It reads MSR-VTT's training split, and rewrites the package's calibration file for each model.
SmolVLM2's was made with `--samples 16`. If a file changes, raise `RECIPE` in the module of
`cliptell.onnx` that reads it.
"""

import argparse
import gzip
import json
import random
import tempfile
from pathlib import Path

import av
import numpy as np
from PIL import Image
from tokenizers import Tokenizer

from cliptell.config import PINNED, Pretrained
from cliptell.cpu import thread_map
from cliptell.onnx.balance import CALIBRATIONS
from cliptell.onnx.graph import Graph
from cliptell.onnx.session import Session
from cliptell.onnx.syntax import Gpt
from cliptell.onnx.towers import Tower
from cliptell.onnx.vision import embed_patches
from cliptell.storage.hub import fetch_file, fetch_json, identify


def write_probe(x, blocks, mask=None):
    """Output the mean, least and most of each channel that is balanced, in float."""
    g, seen = x.graph, []
    for block in blocks:
        attended = block.attend(*block.project(x), mask)
        middle = x + block.out(attended)
        seen += [block.attention_norm(x), attended, block.mlp_norm(middle)]
        x = middle + block.mlp(middle)
    for name, reduce in {"mean": g.ReduceMean, "least": g.ReduceMin, "most": g.ReduceMax}.items():
        g.output(**{name: g.Concat(*(reduce(each, [0]) for each in seen), axis=0)})


def probe_frames(path, source, data, count):
    tower = Tower(*source, "vision")
    with Graph(path) as g:
        write_probe(embed_patches(g, tower, None)[0], tower.blocks())
    probe = Session(path)

    def measure(clip):
        with av.open(clip) as container:
            image = next(container.decode(video=0)).to_image()
        size = probe.inputs["pixels"][:2]
        return probe(pixels=np.asarray(image.resize(size, Image.Resampling.BICUBIC)))

    clips = random.Random(0).sample(sorted((data / "msrvtt/train").iterdir()), count)
    return thread_map(measure, clips, None)


def probe_captions(path, source, data, count):
    gpt = Gpt(source, {})
    with Graph(path) as g:
        write_probe(g.input("x", np.float32), gpt.blocks(), g.input("mask", np.float32))
    probe, words, positions = Session(path), gpt["wte.weight"], gpt["wpe.weight"]
    tokenizer = Tokenizer.from_file(str(fetch_file(*source, "tokenizer.json")))

    def measure(caption):
        ids = tokenizer.encode(f"<|endoftext|> {caption}").ids
        mask = np.triu(np.full((len(ids), len(ids)), -np.inf, np.float32), 1)
        return probe(x=words[ids] + positions[: len(ids)], mask=mask)

    with gzip.open(data / "msrvtt/train_val_videodatainfo.json.gz") as stream:
        annotations = json.load(stream)
    train = {video["video_id"] for video in annotations["videos"] if video["split"] == "train"}
    captions = [row["caption"] for row in annotations["sentences"] if row["video_id"] in train]
    return thread_map(measure, random.Random(0).sample(captions, count), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", default=list(PINNED), help="Hub ids")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--samples", type=int, default=48, help="frames or captions")
    arguments = parser.parse_args()

    for name in arguments.models:
        source = Pretrained(name=name).source
        is_gpt = fetch_json(*source, "config.json")["model_type"] == "gpt2"
        with tempfile.TemporaryDirectory() as folder:
            probe = probe_captions if is_gpt else probe_frames
            seen = probe(Path(folder, "probe.onnx"), source, arguments.data, arguments.samples)
        mean = np.mean([each["mean"] for each in seen], axis=0)
        reach = np.mean([np.maximum(e["most"] - mean, mean - e["least"]) for e in seen], axis=0)
        statistics = np.stack([mean, reach], axis=1).reshape(-1, 3, 2, mean.shape[-1])
        path = CALIBRATIONS / f"{identify(*source)}.npy"
        np.save(path, statistics.astype(np.float16))
        print(f"{name}: wrote {path}")


if __name__ == "__main__":
    main()
