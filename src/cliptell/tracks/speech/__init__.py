"""What is said in a video, from its own subtitles or else from Whisper."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import closing
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from cliptell.errors import UsageError, require_extra
from cliptell.results import Span
from cliptell.tracks import TrackOptions
from cliptell.tracks.speech.languages import language_code
from cliptell.video.workers import Task, Worker

if TYPE_CHECKING:
    from cliptell.tracks.speech.whisper import Whisper

DEFAULT_MODEL = "openai/whisper-base"


class Reader:
    """Files are read in a worker process. Whisper is loaded for the first one that needs it."""

    def __init__(self, options: TrackOptions) -> None:
        self._options = options
        asked = options.speech_language
        self._language = language_code(asked)
        if asked and not self._language:
            raise UsageError(f"{asked!r} is not a language: give a code or a name, such as de")
        self._worker = Worker(options.timeout)

    def read(self, path: str, captions: Collection[str] = ()) -> tuple[Span, ...]:
        """`captions` are the video's own, so that a sidecar of them is not taken for subtitles."""
        self._worker.submit(Task(_sources, path, (self._language, frozenset(captions))))
        subtitles, groups = self._worker.collect()
        if subtitles:
            return tuple(subtitles)
        return next(filter(None, (self._listen(path, tracks) for tracks in groups)), ())

    def close(self) -> None:
        self._worker.close()

    def _listen(self, path: str, tracks: list[int]) -> tuple[Span, ...]:
        from cliptell.tracks.speech.passages import read_passages

        self._worker.submit(Task(read_passages, path, (tracks,)))
        with closing(self._worker.collect()) as passages:
            audible = (passage for passage in passages if passage.channels)
            if (first := next(audible, None)) is None:
                return ()
            return tuple(self._whisper.transcribe(chain([first], audible)))

    @cached_property
    def _whisper(self) -> Whisper:
        require_extra("speech", "transcribing a video without subtitles", "faster_whisper")
        from cliptell.tracks.speech.whisper import Whisper

        model = self._options.speech_model or DEFAULT_MODEL
        return Whisper(model, self._language, self._options.threads)


def _sources(
    path: str, language: str | None, captions: Collection[str]
) -> Iterator[list[Span] | list[list[int]]]:
    """The speech of the video's subtitles, then the groups of sound tracks to try without any."""
    from cliptell.tracks.speech.passages import track_groups
    from cliptell.tracks.speech.subtitles import read_subtitles
    from cliptell.video.footage import Footage
    from cliptell.video.reader import Video
    from cliptell.video.sound import Sound

    with Video(path) as video, Sound(path, video) as sound:
        is_video = isinstance(video.source, Footage)
        yield read_subtitles(path, video, sound, language, captions) if is_video else []
        yield track_groups(sound.tracks, language)
