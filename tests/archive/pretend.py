"""Videos that are text files, and a model that reads them, so that a run takes no time."""

import csv
import io
import json
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cliptell.archive import run
from cliptell.archive.state import Maker
from cliptell.describers.options import ModelOptions
from cliptell.results import Result, Segment
from tests.fakes import COLOURS

SPACE = ("fake/colours", "main")


class Killed(BaseException):
    """Stands in for a kill."""


@dataclass
class Model:
    """A video is a line of shots, such as "red blue". One that says "broken" fails."""

    name: str = "d2"
    timeline: bool = False
    settings: str = "best"
    space: tuple[str, str] | None = SPACE
    seen: list[str] = field(default_factory=list)
    """The files that it has been given."""
    before_each: object = None

    @property
    def maker(self):
        return Maker(self.name, f"{self.name}/{self.settings}", self.space)

    def caption(self, files):
        for file in files:
            if self.before_each:
                self.before_each(file)
            self.seen.append(file)
            yield self.result(file)

    def result(self, file):
        shots = Path(file).read_text().split() if Path(file).exists() else ["broken"]
        if "broken" in shots:
            return Result.failed(file, self.name, f"{file}: is broken")
        spans = [(n, n + 1, shot) for n, shot in enumerate(shots)]
        segments = tuple(
            self._segment(*span)
            for span in (spans if self.timeline else [(0, len(shots), shots[0])])
        )
        common = file, float(len(shots)), segments[0].text, segments, self.name
        return Result(*common, width=64, height=48, frame_rate=25.0)

    def _segment(self, start, end, shot):
        vector = np.array([[shot.startswith(colour) for colour in COLOURS]], np.float32) + 0.01
        text = f"{shot} by {self.name}"
        return Segment(float(start), float(end), text, 0.5, (start + 0.5,), (), vector)


class Quiet:
    def started(self, tally): ...

    def advanced(self, tally, result): ...

    def failed(self, message): ...


def caption(output, *paths, model=None, **flags):
    """Run `caption`, and return the files that the model was given."""
    model = model or Model()
    model.timeline = flags.get("timeline", False)
    before, engine = len(model.seen), run._engine
    run._engine = lambda *arguments: nullcontext(model)
    try:
        job = run.Job(list(paths or ["v"]), output=Path(output), **flags)
        run.run(job, ModelOptions(model=model.name), Quiet())
    finally:
        run._engine = engine
    return model.seen[before:]


def film(path, shots):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(shots)


def load(path):
    """The records, as another program reads them."""
    text = Path(path).read_bytes().decode("utf-8-sig")
    if Path(path).suffix == ".csv":
        return list(csv.DictReader(io.StringIO(text, newline="")))
    return [json.loads(line) for line in text.split("\n") if line.strip()]


def save(path, records):
    """As another program writes them."""
    with Path(path).open("w", encoding="utf-8", newline="") as stream:
        if Path(path).suffix == ".csv":
            writer = csv.DictWriter(stream, list({name: 0 for r in records for name in r}))
            writer.writeheader()
            writer.writerows(records)
        else:
            stream.writelines(json.dumps(record) + "\n" for record in records)


def edit(path, number, **values):
    records = load(path)
    records[number] |= values
    save(path, records)


def captions(path):
    return [(record["file"], record["caption"]) for record in load(path)]
