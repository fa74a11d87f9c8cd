"""SmolVLM2's own way of showing it a video, without the torchvision that its processor needs."""

from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoTokenizer
from transformers.models.smolvlm import processing_smolvlm as published

from cliptell.describers.vlm.files import read_settings
from cliptell.describers.vlm.question import Frame
from cliptell.video.clip import Sampling

_UNITS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen"""
_TENS = "- - twenty thirty forty fifty sixty seventy eighty ninety"


class SmolVlmInputs:
    """Each frame whole, as one square tile after its timestamp."""

    def __init__(self, folder: Path, config: Any) -> None:
        self.tokenizer: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        settings = read_settings(folder / "preprocessor_config.json")
        # Newer saves keep the same settings in one of two other files.
        settings |= read_settings(folder / "video_preprocessor_config.json")
        settings |= read_settings(folder / "processor_config.json").get("video_processor", {})
        video = settings.get("video_sampling", {})
        vision = config.vision_config
        self._side = vision.image_size
        self._tokens = (vision.image_size // vision.patch_size) ** 2 // config.scale_factor**2
        self._mean = np.float32(settings.get("image_mean", 0.5))
        self._deviation = np.float32(settings.get("image_std", 0.5))
        self.sampling = Sampling(
            frames=video.get("max_frames", 64),
            size=self._side,
            keep_aspect=True,
            rate=float(video.get("fps", 1)),
        )

    def __call__(self, frames: list[Frame], duration: float, prompt: str) -> dict[str, Any]:
        text = self.text([seconds for seconds, _ in frames], duration, prompt)
        tiles = [
            image.resize((self._side, self._side), Image.Resampling.LANCZOS) for _, image in frames
        ]
        pixels = (np.array(tiles) / np.float32(255) - self._mean) / self._deviation
        return {
            **self.tokenizer(text, return_tensors="pt", add_special_tokens=False),
            "pixel_values": torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous()[None],
        }

    def text(self, times: list[float], duration: float, prompt: str) -> str:
        """The conversation, with a run of image tokens for each frame."""
        tile = published.get_image_prompt_string(
            0, 0, self._tokens, "<fake_token_around_image>", "<image>", "<global-img>"
        )
        video = published.DEFAULT_VIDEO_INTRO.format(
            frame_count=in_words(len(times)), video_duration=timedelta(seconds=int(duration))
        )
        for minutes, seconds in (divmod(int(time), 60) for time in times):
            timestamp = f"{minutes:02}:{seconds:02}"
            video += published.FRAME_TIMESTAMP_MESSAGE.format(timestamp=timestamp) + tile
        return self.tokenizer.apply_chat_template(
            [{"role": "user", "content": [_text(video + published.DEFAULT_MEDIA_OUTTRO + prompt)]}],
            chat_template=published.DEFAULT_CHAT_TEMPLATE,
            add_generation_prompt=True,
            tokenize=False,
        )


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def in_words(number: int) -> str:
    """The model learned with the count of frames spelled out."""
    if number < 20:
        return _UNITS.split()[number]
    if number < 100:
        tens, units = divmod(number, 10)
        return _TENS.split()[tens] + (f"-{in_words(units)}" if units else "")
    hundreds, rest = divmod(number, 100)
    return f"{in_words(hundreds)} hundred" + (f" and {in_words(rest)}" if rest else "")
