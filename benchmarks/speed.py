"""cliptell's models and their peers, side by side on MSR-VTT's test clips.

    python benchmarks/speed.py [--llama-cpp DIR] [--release DIR]

Each contender runs in its own process, warm, with decoding included and no clip seen twice. The
clips are those nearest to the mean length. Run it on an idle machine. Needs the `dev` extra.
`peers.py` says how to build llama.cpp for it.
"""

import argparse
import contextlib
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict, namedtuple
from pathlib import Path

import memory

Run = namedtuple("Run", "seconds captions from_start megabytes")


@contextlib.contextmanager
def cliptell(**options):
    from cliptell import Captioner

    with Captioner.from_pretrained(**options) as captioner:
        yield lambda paths: [
            each.caption or sys.exit(each.error) for each in captioner.caption_many(paths)
        ]


def contend(kind, settings, clips, spare):
    """In the contender's process."""
    if kind == "cliptell":
        load = cliptell
    else:
        import peers

        load = getattr(peers, kind)
    with load(**settings) as caption:
        caption(spare)
        start = time.perf_counter()
        captions = caption(clips)
        print(json.dumps([(time.perf_counter() - start) / len(clips), captions]))


def watch(command, environment=None):
    """A command's output, seconds, and the peak resident megabytes of it and its children."""
    start, peak, environment = time.perf_counter(), 0, os.environ | (environment or {})
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        while True:
            try:
                output, _ = process.communicate(timeout=0.1)
                break
            except subprocess.TimeoutExpired:
                peak = max(peak, memory.megabytes(process.pid))
        if process.wait():
            sys.exit(f"failed: {' '.join(command)}")
    return output, time.perf_counter() - start, peak


def typical_clips(folder):
    import av

    def duration(path):
        with av.open(path) as container:
            return container.duration

    durations = {str(path): duration(path) for path in sorted(folder.glob("*.mp4"))}
    mean = statistics.mean(durations.values())
    return sorted(durations, key=lambda path: abs(durations[path] - mean))


def contenders(arguments):
    """Each as its name, kind, settings and environment."""
    for model in arguments.models:
        yield model, "cliptell", {"model": model}, {}
        yield f"{model} --profile fast", "cliptell", {"model": model, "profile": "fast"}, {}
    if arguments.release:
        yield (
            "the other release's default",
            "cliptell",
            {},
            {"PYTHONPATH": str(arguments.release / "src")},
        )
    if folder := arguments.llama_cpp:
        files = {"server": "llama-server", "model": "model.gguf", "projector": "mmproj.gguf"}
        files = {key: str(folder / name) for key, name in files.items()}
        for parallel, frames in itertools.product(arguments.parallel, arguments.frames):
            settings = files | {"parallel": parallel, "frames": frames}
            yield f"llama.cpp, {frames} frames, {parallel} at once", "llama_cpp", settings, {}
    for dtype in arguments.dtypes:
        yield f"transformers, {dtype}", "in_transformers", {"dtype": dtype}, {}


def measure(kind, settings, environment, clips, arguments):
    slow = kind != "cliptell"
    count = arguments.slow_clips if slow else arguments.clips
    job = json.dumps([kind, settings, clips[:count], clips[count : count + (1 if slow else 2)]])
    output, _, megabytes = watch([sys.executable, __file__, "--contend", job], environment)
    from_start = ""
    if kind == "cliptell":
        flags = [f"--{key}={value}" for key, value in settings.items()]
        command = [sys.executable, "-m", "cliptell", "caption", clips[0], *flags]
        from_start = f"{watch(command, environment)[1]:.1f}"
    return Run(*json.loads(output.splitlines()[-1]), from_start, megabytes)


def print_table(*rows):
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("| " + " | ".join(str(cell).replace("|", "\\|") for cell in row) + " |")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--data", type=Path, default=Path("../shared/data"))
    add("--clips", type=int, default=24)
    add("--rounds", type=int, default=2, help="of which each contender's quickest counts")
    add("--models", nargs="+", default=["d2-vl", "d2"])
    add("--frames", type=int, nargs="+", default=[1, 2, 4], help="for llama.cpp")
    add("--slow-clips", type=int, default=3, help="for the peers")
    add("--dtypes", nargs="*", default=["float32", "bfloat16"], help="for transformers")
    add("--llama-cpp", type=Path, metavar="DIR", help="with llama-server, model.gguf, mmproj.gguf")
    add("--parallel", type=int, nargs="+", default=[1, 8], help="llama.cpp's requests at once")
    add("--release", type=Path, metavar="DIR", help="a checkout of another release of cliptell")
    arguments = parser.parse_args()

    clips, runs = typical_clips(arguments.data / "msrvtt/test"), defaultdict(list)
    for _ in range(arguments.rounds):
        for name, *contender in contenders(arguments):
            runs[name].append(measure(*contender, clips, arguments))
            print(f"{name}: {runs[name][-1].seconds:.2f} s a clip", file=sys.stderr)
    best = {name: min(own) for name, own in runs.items()}

    header = ["Contender", "Clips", "Seconds a clip", "Times d2-vl's", "One clip from start"]
    rows = [
        [
            *(name, len(run.captions), f"{run.seconds:.2f}"),
            f"{run.seconds / best['d2-vl'].seconds:.1f}",
            run.from_start,
            f"{max(each.megabytes for each in runs[name]):,.0f}",
        ]
        for name, run in best.items()
    ]
    print_table([*header, "Peak MB"], *rows)
    said = ([name, *run.captions[:2]] for name, run in best.items())
    print_table(["Contender", *(Path(clip).stem for clip in clips[:2])], *said)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--contend"]:
        contend(*json.loads(sys.argv[2]))
    else:
        main()
