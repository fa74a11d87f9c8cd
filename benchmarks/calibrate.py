"""Measures the activation statistics that let a frame encoder run faithfully in int8.

    python benchmarks/calibrate.py

This rewrites the package's calibration file for the model. Raise `vision.RECIPE` if it changes.
"""

import argparse
import random
import tempfile
from pathlib import Path

import av
import numpy as np
from PIL import Image

from cliptell.config import EncoderConfig
from cliptell.hub import identify
from cliptell.runtimes.onnx.balance import CALIBRATIONS
from cliptell.runtimes.onnx.graph import Graph
from cliptell.runtimes.onnx.session import Session, side_by_side
from cliptell.runtimes.onnx.towers import Tower
from cliptell.runtimes.onnx.vision import embed_patches


def write_probe(path, tower):
    """A float graph that gives the mean, least and most of each channel that is balanced."""
    with Graph(path) as g:
        x, _ = embed_patches(g, tower, None)
        seen = []
        for block in map(tower.block, range(tower.depth)):
            attended = block.attend(*block.project(x))
            middle = x + block.out(attended)
            seen += [block.attention_norm(x), attended, block.mlp_norm(middle)]
            x = middle + block.mlp(middle)
        reductions = {"mean": g.ReduceMean, "least": g.ReduceMin, "most": g.ReduceMax}
        for name, reduce in reductions.items():
            g.output(**{name: g.Concat(*(reduce(each, [0]) for each in seen), axis=0)})


def first_frame(path, size):
    with av.open(path) as container:
        image = next(container.decode(video=0)).to_image()
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--model", default=EncoderConfig().name, help="a Hub id")
    parser.add_argument("--frames", type=int, default=48, help="one from each of so many clips")
    arguments = parser.parse_args()

    source = EncoderConfig(name=arguments.model).source
    tower = Tower(*source, "vision")
    clips = sorted((arguments.data / "msrvtt/train").iterdir())
    clips = random.Random(0).sample(clips, arguments.frames)
    with tempfile.TemporaryDirectory() as folder:
        write_probe(Path(folder, "probe.onnx"), tower)
        probe = Session(Path(folder, "probe.onnx"))
        size = probe.inputs["pixels"][0]
        seen = side_by_side(lambda clip: probe(pixels=first_frame(clip, size)), clips, None)

    mean = np.mean([each["mean"] for each in seen], axis=0)
    reach = np.mean([np.maximum(e["most"] - mean, mean - e["least"]) for e in seen], axis=0)
    statistics = np.stack([mean, reach], axis=1).reshape(tower.depth, 3, 2, -1)
    path = CALIBRATIONS / f"{identify(*source)}.npy"
    path.parent.mkdir(exist_ok=True)
    np.save(path, statistics.astype(np.float16))
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
