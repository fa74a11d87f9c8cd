"""Fine-tunes `d2` on 50 of the 71 MSVD check clips, from the videos, and scores the other 21."""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from cliptell.annotations import Dataset, read_annotations
from cliptell.storage.cache import cache_dir

TRAINING_CLIPS = 50
TARGET_MINUTES = 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    folder = parser.parse_args().data / "msvd"
    present = {path.stem for path in (folder / "clips").iterdir()}
    clips = [e for e in read_annotations(folder / "AllVideoDescriptions.txt.gz") if e.id in present]
    random.Random(0).shuffle(clips)
    split = [
        replace(e, split="train" if n < TRAINING_CLIPS else "val") for n, e in enumerate(clips)
    ]

    with tempfile.TemporaryDirectory() as scratch:
        Dataset(tuple(split)).write_jsonl(annotations := Path(scratch, "clips.jsonl"))
        # The encoder is ready, as it is for anyone who has captioned a clip; no features are.
        cache = Path(scratch, "cache")
        shutil.copytree(cache_dir(), cache, ignore=shutil.ignore_patterns("features", "syntax"))
        command = [sys.executable, "-m", "cliptell", "train", annotations, "--from", "d2"]
        command += ["--videos", folder / "clips", "--out", Path(scratch, "mine")]
        start = time.perf_counter()
        subprocess.run(command, check=True, env=os.environ | {"CLIPTELL_CACHE": str(cache)})
        minutes = (time.perf_counter() - start) / 60
    verdict = "met" if minutes < TARGET_MINUTES else "MISSED"
    print(f"\n{minutes:.1f} minutes, extraction included (under {TARGET_MINUTES}): {verdict}.")


if __name__ == "__main__":
    main()
