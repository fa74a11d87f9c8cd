"""Speech recognition with Whisper, which faster-whisper runs in int8 on the CPU."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from faster_whisper import WhisperModel
from faster_whisper.feature_extractor import FeatureExtractor

from cliptell.cpu import available_cores
from cliptell.errors import CliptellError, InputError, UsageError
from cliptell.results import Span
from cliptell.tracks.speech.conversion import ctranslate2_folder
from cliptell.tracks.speech.languages import language_code
from cliptell.tracks.speech.passages import RATE, Passage
from cliptell.tracks.speech.phrases import phrases, without_loops
from cliptell.tracks.speech.voices import Utterance, find_voices
from cliptell.video.sound import Samples

_WINDOW = 30 * RATE  # the most that Whisper hears at once
_SILENCE = 3 * RATE  # ends a window, or Whisper would skip a line that it has just heard
# Languages are told as well from 5 to 10 s as from a padded window, for a tenth of the work.
_LEAST_HEARD, _MOST_HEARD = 5 * RATE, 10 * RATE
_SWITCH = 8.0  # the cost of a change of language, in nats of evidence times seconds


@dataclass
class _Window:
    start: int
    end: int
    language: str


class Whisper:
    def __init__(self, model: str, language: str | None, threads: int | None) -> None:
        """`language` is a `language_code`. Without one, each utterance's is detected."""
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
        # The network says how many mel bands it takes, so no file of settings has to.
        self._model.feature_extractor = FeatureExtractor(self._model.model.n_mels)
        known = self._model.supported_languages
        self._languages = [own for own in known if language in (None, language_code(own))]
        if not self._languages:
            raise UsageError(
                f"{model} has no language {language!r}: choose from {', '.join(known)}"
            )

    def transcribe(self, passages: Iterable[Passage]) -> Iterator[Span]:
        """The speech in one recording."""
        language = None
        for passage in passages:
            samples, utterances = find_voices(passage.channels)
            languages = self._detect([samples[start:end] for start, end in utterances], language)
            for window in _windows(utterances, languages):
                language = window.language
                start = passage.start + window.start / RATE
                yield from phrases(self._words(samples[window.start : window.end], start, language))

    def _detect(self, utterances: list[Samples], before: str | None) -> list[str]:
        if len(self._languages) == 1:
            return self._languages * len(utterances)
        return likeliest_path([self._evidence(samples) for samples in utterances], before)

    def _evidence(self, samples: Samples) -> dict[str, float]:
        """Each language's log-probability, weighed by the seconds that were heard."""
        heard = samples[:_MOST_HEARD]
        features = self._model.feature_extractor(
            np.pad(heard, (0, max(0, _LEAST_HEARD - len(heard))))
        )
        (chances,) = self._model.model.detect_language(self._model.encode(features))
        return {token[2:-2]: math.log(p + 1e-6) * len(heard) / RATE for token, p in chances}

    def _words(self, samples: Samples, start: float, language: str) -> list[Span]:
        """A loop takes the place of the words after it, so it gets a second try."""
        for repetition_penalty in (1.0, 1.3):
            segments, _ = self._model.transcribe(
                samples,
                language=language,
                word_timestamps=True,
                # Whisper's own retries go by how well the UTF-8 compresses, as all Tamil does.
                temperature=0,
                repetition_penalty=repetition_penalty,
                condition_on_previous_text=False,
            )
            words = [
                Span(start + float(word.start), start + float(word.end), word.word)
                for segment in segments
                for word in segment.words
                if word.word
            ]
            if (said := without_loops(words)) == words:
                break
        return said


def likeliest_path(evidence: list[dict[str, float]], before: str | None) -> list[str]:
    """Each utterance's language, by Viterbi: a doubtful one goes with its neighbours."""
    paths: dict[str, tuple[float, list[str]]] = {}
    best: tuple[float, list[str]] = (0.0, [])
    if before:
        paths[before] = best
    for scores in evidence:
        switched = (best[0] - _SWITCH, best[1])
        for language, score in scores.items():
            total, path = max(paths.get(language, switched), switched)
            paths[language] = (total + score, [*path, language])
        best = max(paths.values())
    return best[1]


def _windows(utterances: list[Utterance], languages: list[str]) -> list[_Window]:
    windows: list[_Window] = []
    for (start, end), language in zip(utterances, languages, strict=True):
        last = windows[-1] if windows else None
        if (
            last
            and last.language == language
            and start - last.end < _SILENCE
            and end - last.start <= _WINDOW
        ):
            last.end = end
        else:
            windows.append(_Window(start, end, language))
    return windows
