"""Reads the tracks of a run's files, as the table of tracks says."""

from collections.abc import Collection, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from cliptell.errors import InputError
from cliptell.results import Result
from cliptell.rows.row import Row
from cliptell.tracks import TRACKS, Reader, TrackOptions, load
from cliptell.video.pool import Decoders, decoding_task


class TrackReader:
    """Starts what the tracks in `names` need at once, so that a missing extra is told first."""

    def __init__(self, names: Collection[str], options: TrackOptions) -> None:
        self._stack = ExitStack()
        self._decoders = self._stack.enter_context(closing(Decoders(options.timeout, width=1)))
        tracks = [track for track in TRACKS.values() if track.name in names]
        self._watchers = {t.name: load(t.watcher)(options) for t in tracks if t.watcher}
        self._readers: dict[str, Reader] = {
            track.name: self._stack.enter_context(closing(load(track.reader)(options)))
            for track in tracks
            if track.reader
        }

    def watchers(self, names: Iterable[str]) -> dict[str, Any]:
        """For those of the tracks that join the pass over the frames."""
        return {name: self._watchers[name] for name in names if name in self._watchers}

    def complete(
        self, result: Result, path: str, names: Collection[str], captions: Collection[str] = ()
    ) -> Result:
        """`result` with each of these tracks, or with why it is missing."""
        found, errors = {}, dict(result.track_errors)
        names = [name for name in names if name not in result.all_tracks and name not in errors]
        if watchers := self.watchers(names):
            try:
                task = decoding_task(path, None, False, watchers=watchers)
                for _, worker in self._decoders.run([task]):
                    (watched,) = worker.collect()
                    found, errors = dict(watched.tracks), errors | watched.errors
            except InputError as error:
                errors |= dict.fromkeys(watchers, error.cause)
        captions = [*captions, *(segment.text for segment in result.segments)]
        for name in (name for name in names if name in self._readers):
            try:
                if (spans := tuple(self._readers[name].read(path, captions))) or TRACKS[name].flag:
                    found[name] = spans
            except InputError as error:
                errors[name] = error.cause if error.path == path else str(error)
        return replace(result.with_tracks(found), track_errors=errors)

    def close(self) -> None:
        self._stack.close()


def tracks_to_read(asked: Iterable[str]) -> list[str]:
    """Those asked for, and those that are read whenever a file is opened anyway."""
    free = (t.name for t in TRACKS.values() if not t.flag and (t.reader or t.watcher))
    return [*asked, *free]


def revised(row: Row) -> Row:
    """With the model's captions as the row's tracks would have them, such as a slide's title."""
    if row.settings.get("prompt"):
        return row  # They answer a question.
    for name, spans in row.tracks.items():
        if spans and name in TRACKS and (revise := TRACKS[name].revise):
            segments = load(revise)([caption.segment() for caption in row.captions], spans)
            captions = [
                old._replace(text=new.text, confidence=new.confidence)
                if old.corrected is False
                else old
                for old, new in zip(row.captions, segments, strict=True)
            ]
            row = row if captions == row.captions else row.with_captions(captions)
    return row
