"""The words that `--speech` finds in real speech, in one language and as languages take turns.

It needs Debian's asterisk-core-sounds-{en,es,fr,ru} and their -g722 packages, which hold
telephone prompts with their transcripts. With --baseline, the same for another version's `src`.
"""

import argparse
import gzip
import json
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
import unicodedata
from collections import Counter
from pathlib import Path

import av
import numpy as np

RATE, PAUSE = 16_000, 0.6
RECORDINGS = {
    "English": ["en"] * 8,
    "Spanish": ["es"] * 8,
    "A change every two sentences": [code for code in ("en", "fr", "ru", "es") for _ in range(2)],
    "A change every sentence": ["fr", "en", "ru", "en"] * 2,
}


def prompts(root, code):
    """Sentences of 3 to 7 seconds, as (file, transcript), in a fixed random order."""
    (folder,) = (root / "usr/share/asterisk/sounds").glob(f"{code}_*_f_*")
    listing = root / f"usr/share/doc/asterisk-core-sounds-{code}/core-sounds-{code}.txt.gz"
    lines = (
        line.partition(": ") for line in gzip.decompress(listing.read_bytes()).decode().splitlines()
    )
    found = [(folder / f"{name}.g722", text) for name, _, text in lines if len(words(text)) > 5]
    found = [(f, text) for f, text in found if f.exists() and 3 < f.stat().st_size / 8000 < 7]
    random.Random(0).shuffle(found)
    return found


def words(text):
    plain = "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))
    return re.findall(r"\w+", plain.casefold())


def write(path, files):
    parts = []
    for file in files:
        with av.open(file, format="g722") as source:
            parts += [frame.to_ndarray() for frame in source.decode(audio=0)]
        parts.append(np.zeros((1, round(PAUSE * RATE)), np.int16))
    sound = av.AudioFrame.from_ndarray(np.concatenate(parts, axis=1), "s16", "mono")
    sound.sample_rate, sound.pts = RATE, 0
    with av.open(path, "w") as output:
        picture = output.add_stream("mpeg4", 1, width=32, height=32)
        track = output.add_stream("pcm_s16le", RATE, layout="mono")
        black = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
        output.mux(
            [*picture.encode(black), *picture.encode(), *track.encode(sound), *track.encode()]
        )


def transcribe(folder, source):
    """Each file's words, and the CPU seconds of adding them to a finished archive."""
    env = os.environ | ({"PYTHONPATH": source} if source else {})
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "r.jsonl")
        command = [
            sys.executable,
            "-m",
            "cliptell",
            "caption",
            folder,
            "-o",
            results,
            "--threads=1",
        ]
        subprocess.run(command, env=env, check=True, capture_output=True)
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        subprocess.run([*command, "--speech"], env=env, check=True, capture_output=True)
        seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
        rows = map(json.loads, results.read_text(encoding="utf-8").splitlines())
        return {
            Path(r["file"]).stem: " ".join(p["text"] for p in r["speech"]) for r in rows
        }, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=Path("/"), help="where the packages are")
    parser.add_argument("--baseline", help="the src folder of the version to compare with")
    args = parser.parse_args()

    unused = {code: prompts(args.root, code) for code in ("en", "es", "fr", "ru")}
    said = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, codes in RECORDINGS.items():
            files, texts = zip(*(unused[code].pop() for code in codes), strict=True)
            write(Path(folder, f"{name}.mkv"), files)
            said[name] = Counter(words(" ".join(texts)))
        for source in [None, args.baseline] if args.baseline else [None]:
            heard, seconds = transcribe(folder, source)
            print(f"{source or 'This version'}: {seconds:.0f} CPU seconds", flush=True)
            for name, expected in said.items():
                found = (expected & Counter(words(heard[name]))).total()
                print(f"  {name}: {found} of {expected.total()} words", flush=True)


if __name__ == "__main__":
    main()
