"""What any vision-language model is shown and asked, and how its answer is tidied."""

import hashlib
import re
from dataclasses import replace

import numpy as np
from PIL import Image

from cliptell.describers.options import ModelOptions
from cliptell.video.clip import Clip, Sampling

DEFAULT_PROMPT = "Describe what happens in this video."
LONG_PROMPT = "Describe this video in one paragraph that follows it from start to end."
DEFAULT_SAMPLING = Sampling(frames=8, size=512, keep_aspect=True, rate=1.0)
"""For models that publish none."""
FAST_FRAMES = 4
MAX_NEW_TOKENS = 256

Frame = tuple[float, Image.Image]
"""Seconds from the clip's start, and the picture."""

_THOUGHTS = re.compile(r"\A.*</think>|<think>.*", re.DOTALL)
_MARKDOWN = re.compile(r"^ *(#+ .*\n(?=\s*\S)|#+ |[-*+] |[-*_]{3,} *$)|\*\*|`", re.MULTILINE)
"""Headings, bullets, rules, bold and code marks."""
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_WHOLE_SENTENCES = re.compile(r".*[^\W\d][\"')]?[.!?][\"')]?(?= |$)")


def prompt_for(options: ModelOptions) -> str:
    return options.prompt or (LONG_PROMPT if options.detail == "long" else DEFAULT_PROMPT)


def sampling_for(options: ModelOptions, own: Sampling) -> Sampling:
    """The model's `own` sampling, unless the options ask for a number of frames or for speed."""
    if options.frames is not None:
        return replace(own, frames=options.frames, rate=None)
    if options.profile == "fast":
        return replace(own, frames=min(own.frames, FAST_FRAMES))
    return own


def frames_of(clip: Clip, sampling: Sampling) -> list[Frame]:
    """The frames worth a model's time: no repeats, and none for a last part of a second."""
    _, indices = np.unique(clip.times, return_index=True)
    if sampling.rate is not None:
        # The reader rounds the count up, where published samplers round it to the nearest.
        count = max(1, round((clip.end - clip.start) * sampling.rate))
        if count < len(indices):
            indices = indices[np.linspace(0, len(indices) - 1, count).round().astype(int)]
    return [
        (max(0.0, clip.times[i] - clip.start), Image.fromarray(clip.frames[i])) for i in indices
    ]


def introduction(frames: list[Frame]) -> str:
    """Tells a model that knows only images that these are one video."""
    if len(frames) == 1:
        return "This is a frame of a video."
    times = ", ".join(f"{seconds:.1f}" for seconds, _ in frames)
    return f"These are {len(frames)} frames of one video, taken at {times} seconds."


def tidied(answer: str, *, cut_short: bool) -> str:
    """One plain line, without a model's thoughts or a sentence that the length limit broke."""
    text = " ".join(_UNPRINTABLE.sub(" ", _MARKDOWN.sub("", _THOUGHTS.sub("", answer))).split())
    whole = _WHOLE_SENTENCES.match(text) if cut_short else None
    return whole[0] if whole else text


def fingerprint_of(*settings: object) -> str:
    return hashlib.sha256(ascii((MAX_NEW_TOKENS, *settings)).encode()).hexdigest()[:16]
