"""Both profiles, the torch runtime and SmolVLM2, side by side on MSR-VTT's test clips.

    python benchmarks/speed.py --plot speed.svg

Each contender runs in its own process, with decoding included and no clip seen twice. The peer
is timed on the few clips nearest to the mean length, and ratios to it use those clips alone.
Run it on an idle machine. Needs the `dev` extra.
"""

import argparse
import contextlib
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PEER = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
# Its default prompt gets a paragraph, which would flatter us in both time and CIDEr.
PROMPT = "Describe this video in one short sentence."


@dataclass
class Outcome:
    captions: dict[str, str]
    seconds: float
    """For each clip."""
    shared_seconds: float
    """For each of the clips that the peer is timed on."""
    first_caption: float
    """Seconds from the start of the process."""
    megabytes: float
    frames: str


def contend(job):
    """In the contender's process: warm up, then time each group of clips."""
    from cliptell import Captioner

    with Captioner.from_pretrained(**job["options"]) as captioner:
        sampling = captioner.describer.sampling
        report = {"loading": time.time() - job["started"], "captions": {}, "times": []}
        report["frames"] = f"{sampling.rate:g} a second" if sampling.rate else str(sampling.frames)
        captioner.caption(job["spare"], span=(0, 0.1))
        for group in job["groups"]:
            start, times = time.perf_counter(), []
            for result in captioner.caption_many(group):
                if result.error:
                    sys.exit(result.error)
                report["captions"][Path(result.file).stem] = result.caption
                times.append(time.perf_counter() - start)
            report["times"].append(times)
    print(json.dumps(report))


def watch(command, stdin=""):
    """A command's output, seconds, and the peak resident megabytes of it and its children."""
    import psutil

    start, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        while True:
            try:
                output, _ = process.communicate(stdin, timeout=0.1)
                break
            except subprocess.TimeoutExpired:
                stdin = None
                with contextlib.suppress(psutil.NoSuchProcess):
                    family = [process, *process.children(recursive=True)]
                    peak = max(peak, sum(member.memory_info().rss for member in family))
        if process.wait():
            sys.exit(f"failed: {' '.join(command)}")
    return output, time.perf_counter() - start, peak / 1e6


def run_contender(name, options, groups, spare):
    print(f"timing {name}", file=sys.stderr)
    job = {"options": options, "groups": groups, "spare": spare, "started": time.time()}
    output, _, megabytes = watch([sys.executable, __file__, "--contend"], json.dumps(job))
    report = json.loads(output)
    times = [group for group in report["times"] if group]
    return Outcome(
        report["captions"],
        sum(group[-1] for group in times) / len(report["captions"]),
        times[-1][-1] / len(times[-1]),
        report["loading"] + times[0][0],
        megabytes,
        report["frames"],
    )


def run_command(arguments, repeats):
    """The median seconds and the most megabytes of a whole `cliptell` command."""
    runs = [watch([sys.executable, "-m", "cliptell", *arguments]) for _ in range(repeats)]
    return statistics.median(run[1] for run in runs), max(run[2] for run in runs)


def choose_clips(folder, count, shared):
    """A seeded sample, as the peer's clips and the rest, and one more clip to warm up on."""
    import av

    def duration(path):
        with av.open(path) as container:
            return container.duration / av.time_base

    durations = {str(path): duration(path) for path in sorted(folder.glob("*.mp4"))}
    mean = statistics.mean(durations.values())
    typical = sorted(durations, key=lambda path: abs(durations[path] - mean))[:shared]
    others = [path for path in durations if path not in typical]
    random.Random(0).shuffle(others)
    spare = others.pop()
    return typical, others[: max(count - shared, 0)], spare


def encoder_efficiency(bundle):
    """A sentence on how near the int8 encoder comes to this machine's best matrix products."""
    import numpy as np

    from cliptell.cpu import available_cores, side_by_side
    from cliptell.onnx.graph import Graph
    from cliptell.onnx.session import Session
    from cliptell.onnx.towers import Tower
    from cliptell.onnx.vision import load_frame_encoder

    cores, rng, side = available_cores(), np.random.default_rng(0), 1536

    def seconds_each(work, item, count):
        timings = []
        for _ in range(3):
            start = time.perf_counter()
            side_by_side(work, [item] * count * cores, cores)
            timings.append((time.perf_counter() - start) / (count * cores))
        return min(timings)

    def peak(operator, input_type, weight_type):
        matrix = rng.integers(0, 64, (side, side))
        with tempfile.TemporaryDirectory() as folder:
            with Graph(path := Path(folder, "peak.onnx")) as g:
                x = g.input("x", input_type, side, side)
                g.output(y=g.node(operator, x, matrix.astype(weight_type))[0])
            session = Session(path)
            return 2 * side**3 / seconds_each(lambda x: session(x=x), matrix.astype(input_type), 4)

    float_peak = peak("MatMul", np.float32, np.float32)
    int8_peak = peak("MatMulInteger", np.uint8, np.int8)
    encoder = load_frame_encoder(*bundle.encoder.source, size=bundle.config.encoder.size)
    frame = rng.integers(0, 256, (1, encoder.size, encoder.size, 3), np.uint8)
    seconds = seconds_each(encoder.embed_frames, frame, 3)

    tower, width = Tower(*bundle.encoder.source, "vision"), encoder.width
    tokens = (encoder.size // tower.config.get("patch_size", 16)) ** 2
    inner = tower.config.get("intermediate_size", 4 * width)
    int8_work = tower.depth * 2 * tokens * width * (4 * width + 2 * inner)
    float_work = tower.depth * 4 * tokens**2 * width + 2 * frame.size * width
    rate = (int8_work + float_work) / seconds
    share = (int8_work / int8_peak + float_work / float_peak) / seconds
    return (
        f"On {cores} cores the measured peaks are {float_peak / 1e9:.0f} GFLOP/s in float32 and "
        f"{int8_peak / 1e9:.0f} GOP/s in int8. The encoder does {rate / 1e9:.0f} GOP/s: "
        f"{share:.0%} of the peak for its mix of the two, and {rate / float_peak:.2f} times "
        "the float32 peak."
    )


def cider_scorer(data):
    """Mean CIDEr of a map of clip to caption, with document frequencies from the whole split."""
    from cliptell.annotations import read_annotations
    from cliptell.metrics import CiderD

    cider = CiderD(read_annotations(data / "msrvtt/test_videodatainfo.json.gz").references())
    return lambda captions: 100 * statistics.mean(cider.score(*pair) for pair in captions.items())


def print_table(*rows):
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print("| " + " | ".join(str(cell).replace("|", "\\|") for cell in row) + " |")
    print()


def print_verdicts(outcomes, quality, megabytes, help_seconds):
    best, fast, torch = (outcomes[name] for name in ("best", "fast", "torch"))
    starting = best.first_caption / torch.first_caption
    checks = [
        ("best: times as fast as torch", torch.seconds / best.seconds, ">=", 1.6),
        ("best: CIDEr below torch", quality["torch"] - quality["best"], "<=", 1),
        ("fast: CIDEr below best", quality["best"] - quality["fast"], "<=", 2),
        ("one clip from process start: share of torch's time", starting, "<=", 0.4),
        ("one clip from process start: MB", megabytes, "<=", 1000),
        ("--help: seconds", help_seconds, "<=", 0.5),
    ]
    if peer := outcomes.get("peer"):
        checks += [
            ("best: times as fast as the peer", peer.seconds / best.shared_seconds, ">=", 16),
            ("fast: times as fast as the peer", peer.seconds / fast.shared_seconds, ">=", 60),
        ]
    rows = []
    for name, value, sign, target in checks:
        met = value >= target if sign == ">=" else value <= target
        rows.append([name, f"{value:.2f}", f"{sign} {target}", "met" if met else "MISSED"])
    print_table(["Check", "Measured", "Target", "Verdict"], *rows)


def plot(path, outcomes, quality, counts):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    # Labels alternate above and below, since neighbours in cost are often level.
    by_cost = sorted(outcomes.items(), key=lambda item: item[1].seconds)
    for index, (name, outcome) in enumerate(by_cost):
        point = outcome.seconds, quality[name]
        axes.scatter(*point, color="#b4501e" if name.startswith("peer") else "#1f5fa8", zorder=3)
        label = f"{name.replace('peer', 'SmolVLM2')}\n({counts[name]})"
        side = {"xytext": (0, -7), "va": "top"} if index % 2 else {"xytext": (0, 7), "va": "bottom"}
        axes.annotate(label, point, textcoords="offset points", ha="center", size=7.5, **side)
    top = max(quality.values())
    axes.set(xscale="log", xlabel="Seconds a clip, decoding included", ylabel="CIDEr")
    axes.set_ylim(-0.2 * top, 1.25 * top + 1)
    axes.set_yticks([tick for tick in axes.get_yticks() if 0 <= tick <= 1.25 * top + 1])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(x=0.15)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--model", default="d2", help="a bundled name or a folder")
    parser.add_argument("--clips", type=int, default=24, help="the peer's included")
    # Fewer than one batch of ours would time how the pipeline fills, not how it runs.
    parser.add_argument("--peer-clips", type=int, default=8)
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=["own", "best", "fast"],
        default=["own", "best", "fast"],
        help="the peer's samplings: its own, or a profile's frames",
    )
    parser.add_argument("--starts", type=int, default=3, help="runs of the one-clip command")
    parser.add_argument(
        "--quality",
        metavar="JSON",
        default="{}",
        help='whole-split CIDEr for the verdicts and plot, inline or in a file: {"best": 50.0, '
        '"fast": 49.0, "torch": 50.0}',
    )
    parser.add_argument("--plot", type=Path, default=Path("speed.svg"))
    arguments = parser.parse_args()
    if min(arguments.clips, arguments.peer_clips, arguments.starts) < 1:
        parser.error("counts must be at least 1")
    inline = arguments.quality.lstrip().startswith("{")
    given = json.loads(arguments.quality if inline else Path(arguments.quality).read_bytes())
    if given and not given.keys() >= {"best", "fast", "torch"}:
        parser.error("--quality needs best, fast and torch, since the verdicts compare them")
    return arguments, given


def main():
    arguments, given = parse_arguments()

    from cliptell.storage.model_folder import BUNDLED, load_bundle

    model = Path(arguments.model)
    bundle = load_bundle(model if model.is_dir() else BUNDLED / model)
    folder = arguments.data / "msrvtt/test"
    typical, rest, spare = choose_clips(folder, arguments.clips, arguments.peer_clips)

    outcomes, start_megabytes = {}, {}
    ours = {"best": {"profile": "best"}, "fast": {"profile": "fast"}, "torch": {"runtime": "torch"}}
    for name, options in ours.items():
        options = {"model": arguments.model, "device": "cpu", **options}
        # The first group also pays for starting the other decoders, which the peer's pace hides.
        outcomes[name] = run_contender(name, options, [rest, typical], spare)
        # This comes second, when whatever the first use prepares is cached.
        command = ["caption", typical[0], *(f"--{key}={value}" for key, value in options.items())]
        outcomes[name].first_caption, start_megabytes[name] = run_command(command, arguments.starts)
    for sampling in arguments.peers:
        frames = None if sampling == "own" else int(outcomes[sampling].frames)
        name = f"peer, {frames} frames" if frames else "peer"
        options = {"model": PEER, "device": "cpu", "frames": frames, "prompt": PROMPT}
        outcomes[name] = run_contender(name, options, [typical], spare)

    cider = cider_scorer(arguments.data)
    timed = {name: cider(outcome.captions) for name, outcome in outcomes.items()}
    shared = [Path(path).stem for path in typical]
    header = ["Contender", "Frames", "Clips", "Clips/s", "s/clip", "s/clip, the peer's clips"]
    header += ["First caption, s", "Peak MB", "CIDEr", "CIDEr, the peer's clips"]
    rows = [
        [
            *(name, o.frames, len(o.captions), f"{1 / o.seconds:.3f}", f"{o.seconds:.2f}"),
            *(f"{o.shared_seconds:.2f}", f"{o.first_caption:.1f}", f"{o.megabytes:.0f}"),
            *(f"{timed[name]:.1f}", f"{cider({clip: o.captions[clip] for clip in shared}):.1f}"),
        ]
        for name, o in outcomes.items()
    ]
    print_table(header, *rows)
    print(
        f"The peer is {PEER} in float32. Its first caption is its loading plus its first clip; "
        "ours is a whole `cliptell caption` command. It is zero-shot, which is a disadvantage on "
        "CIDEr: that rewards the references' short style.\n"
    )
    print(encoder_efficiency(bundle), end="\n\n")
    help_seconds, _ = run_command(["--help"], arguments.starts)
    print_verdicts(outcomes, timed | given, start_megabytes["best"], help_seconds)
    basis = "the whole split, as given" if given else "the timed clips; a few hundred are needed"
    print(f"The verdicts on CIDEr rest on {basis}.\n")
    print_table(
        ["Clip", "Contender", "Caption"],
        *([clip, name, o.captions[clip]] for clip in shared for name, o in outcomes.items()),
    )
    counts = {
        n: "whole split" if n in given else f"{len(o.captions)} clips" for n, o in outcomes.items()
    }
    plot(arguments.plot, outcomes, timed | given, counts)


if __name__ == "__main__":
    if sys.argv[1:] == ["--contend"]:
        contend(json.load(sys.stdin))
    else:
        main()
