"""`--prompt` for `d2-vl`: the prior's own answer, since the steering has learned captions only."""

import re

import numpy as np

from cliptell.cpu import thread_map
from cliptell.describers.key_frames import distinct_frames
from cliptell.describers.prior import Prior
from cliptell.describers.protocols import Description
from cliptell.describers.vlm.question import MAX_NEW_TOKENS
from cliptell.describers.vlm.smolvlm import as_video
from cliptell.describers.wording import camera_sentence
from cliptell.generation.decoding import Floats
from cliptell.storage.features import Features
from cliptell.video.clip import Clip

_MOST_FRAMES = 6
_YES_OR_NO = re.compile(
    r"\s*(?:is|are|was|were|do|does|did|has|have|can|could)\b(?!\s+you\s+(?!see))(?:(?!\bor\b)[^.?])*\??\s*",
    re.IGNORECASE,
)
_ABOUT_THE_CAMERA = re.compile(
    r"\b(?:(?:is|was|does|did|how) the camera|camera's|the camera)\s+(?:\w+\s+)?"
    r"(?:mov|motion|pan|tilt|zoom|shak|static|stationary|still|steady|fixed)",
    re.IGNORECASE,
)
_TOWARDS_THE_CAMERA = re.compile(
    r"\b(?:at|to|of|from|towards?|near|facing) the camera", re.IGNORECASE
)


def answer(
    prior: Prior, question: str, clip: Clip, features: Features, beam: int, threads: int
) -> Description:
    if _asks_about_camera(question) and clip.motion and clip.motion.camera:
        return Description(camera_sentence(clip.motion))  # the prior would make it up
    frames = distinct_frames(features, _MOST_FRAMES)
    seen = thread_map(prior.see, clip.frames[frames], threads)
    if _YES_OR_NO.fullmatch(question):
        # Shown several frames at once, it says yes to nearly anything.
        yes = max(thread_map(lambda view: _chance_of_yes(prior, view, question), seen, threads))
        return Description("Yes.", yes) if yes > 0.5 else Description("No.", 1 - yes)
    times = [max(0.0, clip.times[frame] - clip.start) for frame in frames]
    video = as_video(list(zip(times, seen, strict=True)), clip.end - clip.start)
    return prior.reply(prior.prompt(*(video if seen[1:] else seen), question), MAX_NEW_TOKENS, beam)


def _asks_about_camera(question: str) -> bool:
    return bool(_ABOUT_THE_CAMERA.search(_TOWARDS_THE_CAMERA.sub("", question)))


def _chance_of_yes(prior: Prior, view: Floats, question: str) -> float:
    reading = prior.read(prior.prompt(view, f"{question.strip()}\nAnswer yes or no."), 0)
    (logits,) = prior.language.logits(reading.state[None])
    yes, no = (
        np.logaddexp(*(logits[prior.encode(f" {form}")[0]] for form in (word, word.lower())))
        for word in ("Yes", "No")
    )
    return float(np.exp(yes - np.logaddexp(yes, no)))
