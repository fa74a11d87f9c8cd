"""Speech recognition with Whisper, which faster-whisper runs in int8 on the CPU."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from cliptell.cpu import available_cores
from cliptell.errors import CliptellError, InputError, UsageError, require_extra
from cliptell.results import Speech
from cliptell.storage.writers import one_line

if TYPE_CHECKING:
    from faster_whisper.transcribe import Word

    from cliptell.video.sound import Samples

RATE = 16_000
"""The samples a second that Whisper takes."""

_LONGEST = 4.0  # seconds of one phrase, so that a search lands close to the word
_PAUSE = 0.7  # seconds between two words that end a phrase
_SILENCE = 3000  # milliseconds without a voice that Whisper is spared
_SENTENCE_ENDS = tuple(".?!\N{IDEOGRAPHIC FULL STOP}")
_MOST_COMPRESSION = 2.4  # Whisper's own threshold for text that repeats itself


class Whisper:
    def __init__(self, model: str, language: str | None, threads: int | None) -> None:
        require_extra("speech", "transcribing a video without subtitles", "faster_whisper")
        from faster_whisper import WhisperModel

        from cliptell.speech.conversion import ctranslate2_folder

        try:
            self._model = WhisperModel(
                str(ctranslate2_folder(model)),
                device="cpu",
                compute_type="int8",
                cpu_threads=threads or available_cores(),
            )
        except InputError as error:  # Callers take that type for a fault of one video.
            raise CliptellError(str(error)) from error
        except (RuntimeError, ValueError, LookupError, TypeError) as error:
            raise CliptellError(f"{model}: is not a usable Whisper model: {error}") from error
        if language is not None and language not in (known := self._model.supported_languages):
            raise UsageError(
                f"{model} has no language {language!r}: choose from {', '.join(known)}"
            )
        self._language = language

    def transcribe(self, samples: Samples, start: float) -> list[Speech]:
        """The speech in mono `samples` at 16 kHz, which begin `start` seconds into a video."""
        from faster_whisper.vad import get_speech_timestamps

        # Whisper writes words for silence and music, so it hears only what Silero calls a voice.
        if not (voiced := get_speech_timestamps(samples, min_silence_duration_ms=_SILENCE)):
            return []
        segments, _ = self._model.transcribe(
            samples,
            language=self._language,
            # Not `vad_filter`: it joins the stretches, and Whisper skips a line that it just heard.
            clip_timestamps=[part[edge] / RATE for part in voiced for edge in ("start", "end")],
            word_timestamps=True,
            temperature=[0.0, 0.4],  # A doubtful stretch gets one more try, not the usual five.
            condition_on_previous_text=False,  # One mistake would repeat through the recording.
        )
        words = (
            word
            for segment in segments
            if segment.compression_ratio <= _MOST_COMPRESSION
            for word in segment.words
        )
        return [
            Speech(start + float(phrase[0].start), start + float(phrase[-1].end), text)
            for phrase in _phrases(words)
            if any(map(str.isalnum, text := one_line("".join(word.word for word in phrase))))
        ]


def _phrases(words: Iterable[Word]) -> Iterator[list[Word]]:
    """Sentences, with the long ones in equal parts."""
    for sentence in _sentences(words):
        start, length = sentence[0].start, max(sentence[-1].end - sentence[0].start, _LONGEST)
        each = length / math.ceil(length / _LONGEST)
        parts = [(word.start - start) // each for word in sentence]
        for _, phrase in groupby(zip(parts, sentence, strict=True), key=lambda pair: pair[0]):
            yield [word for _, word in phrase]


def _sentences(words: Iterable[Word]) -> Iterator[list[Word]]:
    sentence: list[Word] = []
    for word in words:
        if sentence and (
            sentence[-1].word.endswith(_SENTENCE_ENDS) or word.start - sentence[-1].end > _PAUSE
        ):
            yield sentence
            sentence = []
        sentence.append(word)
    if sentence:
        yield sentence
