"""Fine-tunes on 20 everyday clips with one caption each, and measures what is gained and lost.

Every caption has a word that neither bundled model knows. Arguments that this script does not
take, such as `--set`, go to `cliptell train`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cliptell.annotations import Dataset, read_annotations
from cliptell.captioner import Captioner
from cliptell.describers.loading import load_describer, load_trained
from cliptell.describers.options import ModelOptions
from cliptell.evaluation import captioning
from cliptell.metrics import score
from cliptell.metrics.wording import stutters
from cliptell.storage.cache import cache_dir
from cliptell.storage.features import FeatureFile
from cliptell.text.sentences import split_words

WEB = (0, 1, 2, 11, 12, 13, 14, 15, 17, 25, 26, 28, 34, 35, 36, 38, 42, 49, 63, 67)
CLIPS = [f"web-{number:02}.mp4" for number in WEB]
LEAST_CLIPS, MOST_LOSS = 14, 0.1


def on_msrvtt(folder, split, model, profile):
    """The model's captions of a split's clips, and their CIDEr."""
    name = "test" if split == "test" else "train_val"
    whole = read_annotations(folder / f"{name}_videodatainfo.json.gz").split(split)
    features = FeatureFile(folder / "siglip_features.safetensors")
    clips = Dataset(tuple(example for example in whole if example.id in features))
    describer = load_describer(ModelOptions(str(model), profile=profile), from_video=False)
    said = {e.id: row.caption for e, row in captioning.from_features(clips, describer, features)}
    scores = score(said, clips.references(), idf_from=whole.references(), meteor=False)
    return list(said.values()), scores["CIDEr"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--model", default="d2")
    parser.add_argument("--profile", default="best")
    parser.add_argument("--split", default="test", help="of MSR-VTT; choose settings on val")
    parser.add_argument("--time-only", action="store_true", help="which suits d2-vl too")
    args, for_training = parser.parse_known_args()
    folder = args.data / "everyday"
    rows = map(json.loads, (folder / "captions.jsonl").read_text(encoding="utf-8").splitlines())
    captions = {row["file"]: row["caption"] for row in rows if row["file"] in CLIPS}

    with tempfile.TemporaryDirectory() as scratch:
        annotations, mine = Path(scratch, "mine.json"), Path(scratch, "mine")
        annotations.write_text(json.dumps(captions), encoding="utf-8")
        command = [sys.executable, "-m", "cliptell", "train", annotations, "--videos", folder]
        command += ["--from", args.model, "--out", mine, *for_training]
        # An earlier run has cached its work on these clips, so only converted models are shared.
        (graphs := cache_dir() / "graphs").mkdir(parents=True, exist_ok=True)
        Path(scratch, "graphs").symlink_to(graphs.absolute())
        start = time.perf_counter()
        subprocess.run(command, check=True, env=os.environ | {"CLIPTELL_CACHE": scratch})
        print(f"{args.model}: trained in {(time.perf_counter() - start) / 60:.1f} minutes.\n")
        if args.time_only:
            return
        with Captioner.from_pretrained(mine, profile=args.profile) as captioner:
            own = [row.caption for row in captioner.caption_many(folder / n for n in captions)]
        other, after = on_msrvtt(args.data / "msrvtt", args.split, mine, args.profile)
    _, before = on_msrvtt(args.data / "msrvtt", args.split, args.model, args.profile)

    vocabulary = load_trained(args.model).vocabulary
    whole_words = filter(vocabulary.opens_word, range(len(vocabulary)))
    known = {word for token in whole_words for word in vocabulary.decode([token])}
    using = 0
    for wanted, said in zip(captions.values(), own, strict=True):
        used = (set(split_words(wanted)) - known) & set(split_words(said))
        using += bool(used)
        print(f"{'+' if used else '-'} {said}")
    stuttered = list(filter(stutters, [*own, *other]))
    print()
    for figure, met in (
        (
            f"New words for {using} of {len(own)} clips ({LEAST_CLIPS} or more)",
            using >= LEAST_CLIPS,
        ),
        (f"{len(stuttered)} of {len(own + other)} captions stutter {stuttered}", not stuttered),
        (
            f"MSR-VTT CIDEr from {before:.1f} to {after:.1f} (a loss under {MOST_LOSS:.0%})",
            after > (1 - MOST_LOSS) * before,
        ),
    ):
        print(f"{figure}: {'met' if met else 'MISSED'}.")


if __name__ == "__main__":
    main()
