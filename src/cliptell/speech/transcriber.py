"""Chooses between subtitles and Whisper. Files are read in a worker process, as for captions."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

from cliptell.results import Speech
from cliptell.speech.whisper import RATE, Whisper
from cliptell.video.workers import Task, Worker

if TYPE_CHECKING:
    from cliptell.video.sound import Samples

DEFAULT_MODEL = "openai/whisper-base"

_PASSAGE = 300 * RATE  # transcribed at once, so that memory does not grow with the recording
_PAUSE, _PAUSE_WITHIN = RATE // 4, 20 * RATE
_SILENT = 1e-3  # -60 dB


@dataclass(frozen=True, eq=False)
class _Passage:
    start: float
    samples: Samples


class Transcriber:
    """Finds what is said in videos. Whisper is loaded for the first one that needs it."""

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        *,
        language: str | None = None,
        threads: int | None = None,
        timeout: float | None = None,
    ) -> None:
        """`model` is a Hub id or a folder. `language`, such as "de", is detected by default."""
        self._model, self._language, self._threads = model, language, threads
        self._worker = Worker(timeout)

    def transcribe(
        self, video: str | os.PathLike[str], *, captions: Collection[str] = ()
    ) -> tuple[Speech, ...]:
        """The speech of one file, in order. Raises `InputError` if that file is at fault.

        `captions` are the video's own, so that a sidecar of them is not taken for subtitles.
        """
        arguments = (self._language, frozenset(captions))
        self._worker.submit(Task(_listen, os.fspath(video), arguments))
        speech: list[Speech] = []
        with closing(self._worker.collect()) as parts:
            for part in parts:
                if isinstance(part, _Passage):
                    speech += self._whisper.transcribe(part.samples, part.start)
                else:
                    speech += part
        return tuple(speech)

    def close(self) -> None:
        self._worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _whisper(self) -> Whisper:
        return Whisper(self._model, self._language, self._threads)


def _listen(
    path: str, language: str | None, captions: Collection[str]
) -> Iterator[list[Speech] | _Passage]:
    """The video's subtitles if it has any, and otherwise the passages that are not silent."""
    from cliptell.speech.subtitles import read_subtitles
    from cliptell.video.footage import Footage
    from cliptell.video.reader import Video
    from cliptell.video.sound import Sound

    with Video(path) as video, Sound(path, video) as sound:
        if not isinstance(video.source, Footage):
            return
        if subtitles := read_subtitles(path, video, sound.end, language, captions):
            yield subtitles
            return
        passages = _passages(sound.read((0, sound.end), RATE, "mono", pad=False))
        yield from (passage for passage in passages if abs(passage.samples).max() > _SILENT)


def _passages(pieces: Iterable[Samples]) -> Iterator[_Passage]:
    """Join the pieces, and part them at the quietest moments so that no word is cut in two."""
    import numpy as np

    held: list[Samples] = []
    start = length = 0
    for piece in pieces:
        held.append(piece[0])
        length += piece.shape[1]
        if length >= _PASSAGE:
            samples = np.concatenate(held)
            loudness = abs(samples[-_PAUSE_WITHIN:]).reshape(-1, _PAUSE).mean(axis=1)
            cut = length - _PAUSE_WITHIN + int(loudness.argmin()) * _PAUSE + _PAUSE // 2
            yield _Passage(start / RATE, samples[:cut])
            held, start, length = [samples[cut:]], start + cut, length - cut
    if length:
        yield _Passage(start / RATE, np.concatenate(held))
