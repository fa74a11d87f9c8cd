"""A SmolVLM2 model as `--model`: it is shown a video as its own processor would show it."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

import numpy as np
from PIL import Image

from cliptell.cpu import thread_map
from cliptell.describers.options import ModelOptions
from cliptell.describers.prior import Prior
from cliptell.describers.protocols import Description
from cliptell.describers.vlm import files, question
from cliptell.generation.decoding import Floats
from cliptell.video.clip import Clip, Sampling

_UNITS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen"""
_TENS = "- - twenty thirty forty fifty sixty seventy eighty ninety"


class SmolVlmDescriber:
    """Describes one clip at a time: a clip's frames already keep every core busy."""

    embedding_space = None
    batch = 1

    def __init__(self, options: ModelOptions, max_tokens: int = question.MAX_NEW_TOKENS) -> None:
        self.name, self._options, self._max_tokens = options.model, options, max_tokens
        folder = files.model_folder(options.model)
        # A snapshot is named for its commit, by which its graphs and calibration are found.
        is_local = Path(options.model).expanduser().is_dir()
        self._prior = Prior((str(folder), None) if is_local else (self.name, folder.name), options)
        self._prompt = question.prompt_for(options)
        self._prior.check(self._prompt)
        self.sampling = question.sampling_for(options, _own_sampling(folder, self._prior.see.size))
        self.fingerprint = question.fingerprint_of(
            files.identity(folder), self.sampling, self._prompt, options.beam or 1, max_tokens
        )

    def describe(
        self, clips: Sequence[Clip], *, explain: bool = False, candidates: int = 0
    ) -> list[Description]:
        return [self._describe(clip) for clip in clips]

    def _describe(self, clip: Clip) -> Description:
        prior, frames = self._prior, question.frames_of(clip, self.sampling)

        def see(frame: question.Frame) -> tuple[float, Floats]:
            tile = frame[1].resize((prior.see.size,) * 2, Image.Resampling.LANCZOS)
            return frame[0], prior.see(np.asarray(tile))

        seen = thread_map(see, frames, 1 if self._options.wants_torch else self._options.threads)
        prompt = prior.prompt(*as_video(seen, clip.end - clip.start), self._prompt)
        return prior.reply(prompt, self._max_tokens, self._options.beam or 1)


def as_video(frames: Sequence[tuple[float, Floats]], duration: float) -> list[str | Floats]:
    """The parts of a prompt for frames at these seconds, in the words that the model learned."""
    count, length = in_words(len(frames)), timedelta(seconds=int(duration))
    parts: list[str | Floats] = [
        f" You are provided the following series of {count} frames "
        f"from a {length} [H:MM:SS] video.\n"
    ]
    for time, tokens in frames:
        parts += ["\nFrame from {:02}:{:02}:".format(*divmod(int(time), 60)), tokens]
    return [*parts, "\n\n"]


def _own_sampling(folder: Path, size: int) -> Sampling:
    settings = files.read_settings(folder / "preprocessor_config.json")
    # Newer saves keep the same settings in one of two other files.
    settings |= files.read_settings(folder / "video_preprocessor_config.json")
    settings |= files.read_settings(folder / "processor_config.json").get("video_processor", {})
    video = settings.get("video_sampling", {})
    return Sampling(
        video.get("max_frames", 64), size, keep_aspect=True, rate=float(video.get("fps", 1))
    )


def in_words(number: int) -> str:
    """The model learned with the count of frames spelled out."""
    if number < 20:
        return _UNITS.split()[number]
    if number < 100:
        tens, units = divmod(number, 10)
        return _TENS.split()[tens] + (f"-{in_words(units)}" if units else "")
    hundreds, rest = divmod(number, 100)
    return f"{in_words(hundreds)} hundred" + (f" and {in_words(rest)}" if rest else "")
