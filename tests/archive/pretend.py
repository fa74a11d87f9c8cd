"""Videos that are text files, and a model that reads them, so that a run takes no time."""

import csv
import io
import json
import math
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest import mock

import numpy as np

from cliptell.archive import run
from cliptell.archive.index import Index, index_path
from cliptell.archive.options import RunOptions
from cliptell.archive.plan import ModelInfo
from cliptell.describers.options import ModelOptions
from cliptell.results import Result, Segment
from cliptell.tracks import TRACKS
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
    prompt: str | None = None
    seen: list[str] = field(default_factory=list)
    """The files that it has been given."""
    before_each: object = None

    @property
    def describer(self):
        return ModelInfo(self.name, f"{self.name}/{self.settings}/{self.prompt}", self.space)

    def caption_many(self, files, timeline, watchers):
        self.timeline = timeline
        for file in files:
            if self.before_each:
                self.before_each(file)
            self.seen.append(file)
            yield self.result(file)

    def result(self, file):
        shots = shots_of(file) if Path(file).exists() else ["broken"]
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
    """Run `caption`, and return the files that the model was given.

    An archive gets embeddings only on request, so that most searches are by words alone.
    """
    has_embeddings = Index(index_path(Path(output))).space
    flags.setdefault("keep_embeddings", None if has_embeddings else False)
    model = model or Model()
    before = len(model.seen)
    asked = RunOptions(list(paths or ["v"]), output=Path(output), **flags)
    with (
        mock.patch.object(run, "_engine", lambda *arguments: nullcontext(model)),
        mock.patch.dict(TRACKS, recorded=replace(TRACKS["recorded"], reader=None)),
    ):
        model.tally = run.run(asked, ModelOptions(model.name, prompt=model.prompt), Quiet())
    return model.seen[before:]


def shots_of(path):
    """A word that begins with # is a tag."""
    return [word for word in Path(path).read_text().split() if not word.startswith("#")]


def signature(path, stat, counts):
    """In place of the real one, with ten packets to a shot."""
    if not stat:
        return ""
    shots = shots_of(path)
    count = math.ceil(counts[0] / 10) if counts else len(shots)
    return f"{10 * count}-0-{'.'.join(shots[:count])}-{'.'.join(shots)}"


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
