"""A run's log, as JSONL, for TensorBoard, and as a picture."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from cliptell.errors import InputError
from cliptell.storage.atomic import replacing, write_text

Record = dict[str, Any]

LOG, EVENTS, CURVES = "log.jsonl", "events.out.tfevents.cliptell", "curves.png"


class Journal:
    """Records past `steps` are dropped: they came after the checkpoint, and will come again."""

    def __init__(self, folder: Path, steps: int) -> None:
        self._folder = folder
        kept = [record for record in read_log(folder) if record["step"] <= steps]
        write_text(folder / LOG, "".join(f"{json.dumps(record)}\n" for record in kept))
        with self._appending(EVENTS) as stream:
            stream.truncate(0)
            writer = RecordWriter(stream)
            writer.write(Event(file_version="brain.Event:2").SerializeToString())
            writer.write(Event(session_log=SessionLog(status="START")).SerializeToString())
            for record in kept:
                writer.write(_event(record))

    def write(self, record: Record) -> None:
        # Not through SummaryWriter, whose thread would meet a full disk with a traceback.
        with self._appending(LOG) as stream:
            stream.write(f"{json.dumps(record)}\n".encode())
        with self._appending(EVENTS) as stream:
            RecordWriter(stream).write(_event(record))

    def draw(self) -> None:
        from matplotlib.figure import Figure

        records = read_log(self._folder)
        names = ("loss", "reward", "CIDEr", "identified", "perplexity")
        shown = [name for name in names if any(name in record for record in records)]
        figure = Figure(figsize=(3.6 * len(shown), 3), layout="constrained")
        for axes, name in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
            for stage in dict.fromkeys(record["stage"] for record in records):
                points = [r for r in records if name in r and r["stage"] == stage]
                steps, values = [r["step"] for r in points], [r[name] for r in points]
                axes.plot(steps, values, marker="o" if len(points) < 60 else "", label=stage)
            axes.set(title=name if name in names[:2] else f"validation: {name}", xlabel="step")
        figure.axes[0].legend()
        with replacing(self._folder / CURVES) as scratch:
            figure.savefig(scratch, format="png")

    @contextmanager
    def _appending(self, name: str) -> Iterator[Any]:
        try:
            with (self._folder / name).open("ab") as stream:
                yield stream
        except OSError as error:
            raise InputError(self._folder / name, f"cannot be written: {error.strerror}") from error


def read_log(folder: Path) -> list[Record]:
    if not (folder / LOG).exists():
        return []
    # A record that was written again after a resume replaces the first.
    records = {}
    for line in (folder / LOG).read_bytes().splitlines():
        with suppress(ValueError):  # a kill or a full disk tore it
            record = json.loads(line)
            records[record["stage"], record["step"], *record] = record
    return list(records.values())


def _event(record: Record) -> bytes:
    values = [
        Summary.Value(tag=f"{record['stage']}/{name}", simple_value=value)
        for name, value in record.items()
        if isinstance(value, float) and name != "time"
    ]
    event = Event(wall_time=record["time"], step=record["step"], summary=Summary(value=values))
    return event.SerializeToString()
