"""Blind grades of captions: lay them out for graders, keep the grades, and compare in pairs.

    python benchmarks/grading.py clips reporting > clips.txt
    python benchmarks/grading.py sheets FOLDER default.jsonl prior.jsonl ...
    python benchmarks/grading.py keep FOLDER NAME
    python benchmarks/grading.py table NAME [--against SYSTEM] [--only everyday]

Each results file is a system, named after the file. A grader sees FOLDER/blind alone, and leaves
FOLDER/blind/grades-ANYTHING.txt. `keep` stores each caption and its grades in `grades/NAME.jsonl`.
"""

import argparse
import json
import random
import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from cliptell.video.clip import Sampling
from cliptell.video.reader import read_clip

GRADINGS = Path(__file__).with_name("grades")
GRADES = {"g": "good", "v": "vague", "f": "false", "b": "broken"}
RUBRIC = """\
A sheet shows three clips, each as six frames in the order of time. captions.txt lists numbered
captions for each clip, in random order. Judge each one on its own, as someone who has to keep a log
of this footage would.

g (good): sound English that makes sense, names the main subject or the main action, and states
   nothing false that matters. A mistaken colour, a count that is out by one, and a small detail
   that the frames cannot settle do not matter.
v (vague): sound English and not false, but the main subject or action is missing.
f (false): it states a person, animal, object, place or action that is not there.
b (broken): so ungrammatical or senseless that nobody would leave it in a log. If this applies,
   it is the grade.

Be strict, and be consistent. A caption gains nothing by its length.
Write one line for each clip, with a grade for every number: clip007 1g 2f 3g 4v
"""
CELL, TITLE = (400, 224), 22


def clips(kind):
    """Paths under the research data's folder."""
    return (GRADINGS / f"{kind}.txt").read_text().split()


def lay_out(folder, data, entries):
    """`entries` are a grading's lines, as yet without grades."""
    shuffle, by_clip = random.Random(0).shuffle, defaultdict(list)
    entries = sorted(entries, key=lambda entry: (entry["clip"], entry["caption"]))
    shuffle(entries)
    for entry in entries:
        by_clip[entry["clip"]].append(entry)
    key = {f"clip{number:03}": own for number, own in enumerate(by_clip.values())}
    (blind := folder / "blind").mkdir(parents=True)
    lines, names = [], list(key)
    for first in range(0, len(names), 3):
        sheet = Image.new("RGB", (3 * CELL[0], 3 * (TITLE + 2 * CELL[1])), "white")
        for place, name in enumerate(names[first : first + 3]):
            sheet.paste(_strip(name, data / key[name][0]["clip"]), (0, place * sheet.height // 3))
            lines.append(f"\n{name} (sheet{first // 3:02}.png)")
            lines += [f"{n} {entry['caption']}" for n, entry in enumerate(key[name], 1)]
        sheet.save(blind / f"sheet{first // 3:02}.png", compress_level=1)
    (blind / "captions.txt").write_text("\n".join(lines) + "\n")
    (blind / "RUBRIC.txt").write_text(RUBRIC)
    (folder / "key.json").write_text(json.dumps(key))


def _strip(name, path):
    strip = Image.new("RGB", (3 * CELL[0], TITLE + 2 * CELL[1]), "white")
    ImageDraw.Draw(strip).text((4, 0), name, fill="red", font_size=18)
    for number, pixels in enumerate(read_clip(path, Sampling(6, CELL[0], keep_aspect=True)).frames):
        (frame := Image.fromarray(pixels)).thumbnail((CELL[0] - 4, CELL[1] - 2))
        strip.paste(frame, (number % 3 * CELL[0], TITLE + number // 3 * CELL[1]))
    return strip


def entries_of(results, data):
    """One for each distinct caption of a clip, with the confidence of each system that wrote it."""
    entries = {}
    for path in results:
        for row in map(json.loads, path.read_text().splitlines()):
            clip = Path(row["file"]).resolve().relative_to(data.resolve()).as_posix()
            new = {"clip": clip, "caption": row["caption"], "systems": {}}
            entry = entries.setdefault((clip, row["caption"]), new)
            entry["systems"][path.stem] = row.get("segments", [{}])[0].get("confidence")
            entry |= {"evidence": row["evidence"]} if "evidence" in row else {}
    return list(entries.values())


def graded(folder):
    key = json.loads((folder / "key.json").read_text())
    for path in sorted(folder.glob("blind/grades-*.txt")):
        for name, given in re.findall(r"(?m)^(clip\d+)(.*)", path.read_text()):
            grades = {int(n): GRADES[letter] for n, letter in re.findall(r"(\d+)([gvfb])", given)}
            for number, entry in enumerate(key[name], 1):
                entry.setdefault("grades", []).append(grades[number])
    entries = [entry for own in key.values() for entry in own]
    assert all("grades" in entry for entry in entries), "some clips have no grades"
    return sorted(entries, key=lambda entry: (entry["clip"], entry["caption"]))


def read_grading(name):
    return [json.loads(line) for line in (GRADINGS / f"{name}.jsonl").read_text().splitlines()]


def share(entry, *grades):
    return np.mean([grade in grades for grade in entry["grades"]])


def auc(confidences, good):
    """The chance that a good grade went to a surer caption than another grade did."""
    wins = (1 + np.sign(np.subtract.outer(confidences, confidences))) / 2
    return good @ wins @ (1 - good) / (good.sum() * (1 - good).sum())


def change(ours, theirs, *grades):
    """In points, with a 95% bootstrap interval that is paired over the clips."""
    gaps = 100 * np.array([share(ours[c], *grades) - share(theirs[c], *grades) for c in ours])
    means = np.random.default_rng(0).choice(gaps, (4000, len(gaps))).mean(axis=1)
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(gaps.mean(), *np.percentile(means, [2.5, 97.5]))


def print_table(entries, against):
    systems = defaultdict(dict)
    for entry in entries:
        for name in entry["systems"]:
            systems[name][entry["clip"]] = entry
    base = systems[against or min(systems)]
    header = "System,Clips,Good,Vague,False,Broken,Words,Change in good,AUC,Good in the surer half"
    print("|", header.replace(",", " | "), "|\n" + "|---" * 10 + "|")
    for name, own in sorted(systems.items()):
        counts = Counter(grade for entry in own.values() for grade in entry["grades"])
        cells = [
            name,
            str(len(own)),
            *(f"{counts[g] / counts.total():.1%}" for g in GRADES.values()),
        ]
        cells.append(f"{np.mean([len(entry['caption'].split()) for entry in own.values()]):.1f}")
        cells.append("" if own is base else change(own, base, "good"))
        sure = [entry["systems"][name] for entry in own.values()]
        if None not in sure:
            good = np.array([share(entry, "good") for entry in own.values()])
            surer = np.argsort(sure)[len(sure) // 2 :]
            cells += [f"{auc(sure, good):.2f}", f"{good[surer].mean():.1%}"]
        print("|", " | ".join(cells), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    step = parser.add_subparsers(dest="step", required=True).add_parser
    step("clips").add_argument("kind", choices=["tuning", "reporting"])
    sheets, keep, table = step("sheets"), step("keep"), step("table")
    sheets.add_argument("folder", type=Path)
    sheets.add_argument("results", type=Path, nargs="+")
    keep.add_argument("folder", type=Path)
    keep.add_argument("name")
    table.add_argument("name")
    table.add_argument("--against", metavar="SYSTEM")
    table.add_argument("--only", metavar="FOLDER", default="", help="of the clips, as in everyday")
    given = parser.parse_args()

    if given.step == "clips":
        print(*(given.data / clip for clip in clips(given.kind)), sep="\n")
    elif given.step == "sheets":
        lay_out(given.folder, given.data, entries_of(given.results, given.data))
    elif given.step == "keep":
        lines = [json.dumps(entry) + "\n" for entry in graded(given.folder)]
        (GRADINGS / f"{given.name}.jsonl").write_text("".join(lines))
    else:
        entries = read_grading(given.name)
        print_table(
            [each for each in entries if each["clip"].startswith(given.only)], given.against
        )


if __name__ == "__main__":
    main()
