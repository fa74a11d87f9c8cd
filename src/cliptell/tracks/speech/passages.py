"""A recording as passages of a few minutes, with every channel that may hold a voice."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise

import av
import numpy as np
from av.stream import Disposition

from cliptell.tracks.speech.languages import language_code
from cliptell.video.reader import Video
from cliptell.video.sound import Samples, Sound

RATE = 16_000
"""The samples a second that Whisper takes."""

MAX_TRACKS = 16
"""That are heard together. Broadcast cameras record as many."""

_PASSAGE = 120 * RATE  # transcribed at once, so that memory does not grow with the recording
_PAUSE, _PAUSE_WITHIN = RATE // 4, 20 * RATE
_SILENT = 1e-3  # -60 dB
_SAME = 0.97  # the correlation from which two channels hold one sound, in phase or not
_ASIDE = Disposition.comment | Disposition.visual_impaired | Disposition.descriptions


@dataclass(frozen=True, eq=False)
class Passage:
    start: float
    channels: list[Samples]
    """Mono and distinct, the most promising first."""


def track_groups(tracks: list[av.AudioStream], language: str | None) -> list[list[int]]:
    """The positions of tracks that belong together, such as a camera's microphones, best first.

    Each dub is a group of its own, and so is a commentary.
    """
    groups: dict[tuple[bool, str | None], list[int]] = {}
    for number, track in enumerate(tracks):
        title = track.metadata.get("title", "").casefold()
        aside = bool(track.disposition & _ASIDE) or "commentary" in title
        groups.setdefault((aside, language_code(track.language)), []).append(number)
    order = sorted(groups, key=lambda key: (key[0], language is None or key[1] != language))
    return [groups[key][:MAX_TRACKS] for key in order]


def read_passages(path: str, tracks: list[int]) -> Iterator[Passage]:
    """Channels stay apart: in a mix, noise drowns a voice, and opposite phases cancel it."""
    with ExitStack() as stack:
        video = stack.enter_context(Video(path))
        readers = []
        for number in tracks:
            sound = stack.enter_context(Sound(path, video, number))
            assert sound.track
            readers.append(
                _Reader(
                    sound.read((0, sound.end), RATE, sound.track.codec_context.layout, pad=False)
                )
            )
        start = 0
        while length := max(reader.fill(_PASSAGE) for reader in readers):
            cut = length if length < _PASSAGE else _quietest([r.held for r in readers])
            channels = [c for reader in readers for c in _clearest_first(reader.take(cut))]
            yield Passage(start / RATE, _distinct(channels))
            start += cut


class _Reader:
    """Hands out a track's samples in any lengths, with silence after its end."""

    def __init__(self, pieces: Iterator[Samples]) -> None:
        self._pieces = pieces
        self.held: Samples = np.zeros((0, 0), np.float32)

    def fill(self, length: int) -> int:
        """Hold `length` samples, if so many are left, and return how many are held."""
        pieces, count = [self.held] if self.held.size else [], self.held.shape[1]
        while count < length and (piece := next(self._pieces, None)) is not None:
            pieces.append(piece)
            count += piece.shape[1]
        if pieces:
            self.held = np.concatenate(pieces, axis=1)
        return count

    def take(self, length: int) -> Samples:
        taken, self.held = self.held[:, :length], self.held[:, length:]
        return np.pad(taken, ((0, 0), (0, length - taken.shape[1])))


def _quietest(tracks: list[Samples]) -> int:
    """Where to end a passage, so that no word is cut in two."""
    first = _PASSAGE - _PAUSE_WITHIN
    loudness = sum(
        abs(track[:, first:_PASSAGE]).sum(axis=0).reshape(-1, _PAUSE).mean(axis=1)
        for track in tracks
        if track.shape[1] >= _PASSAGE
    )
    return first + int(np.argmin(loudness)) * _PAUSE + _PAUSE // 2


def _clearest_first(track: Samples) -> list[Samples]:
    """A voice alone falls silent between its words, and a voice under music or noise does not."""

    def contrast(channel: Samples) -> float:
        edges = range(0, len(channel) + RATE // 20, RATE // 20)
        floor, loud = np.percentile([channel[a:b].std() for a, b in pairwise(edges)], [10, 95])
        return float(loud / (floor + _SILENT / 10))

    return sorted((c for c in track if abs(c).max() > _SILENT), key=contrast, reverse=True)


def _distinct(channels: Iterable[Samples]) -> list[Samples]:
    kept: list[Samples] = []
    for channel in channels:
        length = np.linalg.norm(channel)
        if all(abs(channel @ other) < _SAME * length * np.linalg.norm(other) for other in kept):
            kept.append(channel)
    return kept
