"""Finds the voices in a passage with Silero, since Whisper writes words for silence and music."""

import numpy as np
from faster_whisper.vad import VadOptions, get_speech_timestamps

from cliptell.video.sound import Samples

Utterance = tuple[int, int]
"""Its first sample and the one after its last."""

_VAD = VadOptions(min_silence_duration_ms=300, speech_pad_ms=300, max_speech_duration_s=15)
_PEAK, _MOST_GAIN = 0.5, 30.0  # Silero misses a voice that was recorded far too low.
_NEARLY_ALL = 0.8


def find_voices(channels: list[Samples]) -> tuple[Samples, list[Utterance]]:
    """One channel that holds what is said on any of `channels`, and its utterances in order.

    It is the first channel to hear nearly as much as any other, with what it missed filled in.
    """
    channels = [channel * min(_PEAK / abs(channel).max(), _MOST_GAIN) for channel in channels]
    found = [_utterances(channel) for channel in channels]
    amounts = [sum(end - start for start, end in utterances) for utterances in found]
    main = next(n for n, amount in enumerate(amounts) if amount >= _NEARLY_ALL * max(amounts))
    mix, heard = channels[main].copy(), np.zeros(len(channels[main]), bool)
    kept: list[Utterance] = []
    for number in sorted(range(len(channels)), key=lambda number: number != main):
        for start, end in found[number]:
            part = slice(start, end)
            if heard[part].mean() < 0.5:
                mix[part] = mix[part] * heard[part] + channels[number][part]
                heard[part] = True
                kept.append((start, end))
    return mix, _without_overlap(kept)


def _utterances(channel: Samples) -> list[Utterance]:
    return [(part["start"], part["end"]) for part in get_speech_timestamps(channel, _VAD)]


def _without_overlap(utterances: list[Utterance]) -> list[Utterance]:
    apart, reached = [], 0
    for start, end in sorted(utterances):
        if end > reached:
            apart.append((max(start, reached), end))
            reached = end
    return apart
