"""From clips to features, on whichever runtime suits, and never twice for one picture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from cliptell.config import EncoderConfig
from cliptell.describers.options import ModelOptions
from cliptell.errors import UsageError, require_extra
from cliptell.storage.features import Features
from cliptell.storage.hub import fetch_json
from cliptell.video.clip import Clip, Pixels, Sampling

Embed = Callable[[Pixels], Features]

_REPEAT_TOLERANCE = 6
"""The most that a pixel of a still picture drifts, out of 255, as a codec refreshes it."""
_WINDOWS = {"timesformer": 8, "videomae": 16, "vivit": 32}
"""The defaults of transformers' configuration classes, which are too slow to import here."""


@dataclass(frozen=True)
class FrameEncoder:
    appearance: Embed
    motion: Embed | None = None

    def embed(self, clips: Sequence[Clip]) -> list[Features]:
        """(frames, width) for each clip.

        Values are rounded to half precision, as feature files hold them, so that a clip gets the
        same caption from its file and from its stored features.
        """
        plans = [np.unique(_originals(clip.frames), return_inverse=True) for clip in clips]
        fresh = [clip.frames[new] for clip, (new, _) in zip(clips, plans, strict=True)]
        ends = np.cumsum([len(frames) for frames in fresh])
        embedded = np.split(self.appearance(np.concatenate(fresh)), ends[:-1])
        features = [rows[order] for rows, (_, order) in zip(embedded, plans, strict=True)]
        if self.motion is not None:
            features = [
                np.concatenate([self._motion(clip), rows], axis=1)
                for clip, rows in zip(clips, features, strict=True)
            ]
        return [rows.astype(np.float16).astype(np.float32) for rows in features]

    def _motion(self, clip: Clip) -> Features:
        assert self.motion is not None and clip.windows is not None
        _, new, order = np.unique(clip.times, return_index=True, return_inverse=True)
        return self.motion(clip.windows[new])[order]


def sampling_for(encoder: EncoderConfig, frames: int) -> Sampling:
    if encoder.motion is None:
        return Sampling(frames=frames, size=encoder.size)
    settings = fetch_json(*encoder.motion.source, "config.json")
    window = settings.get("num_frames", _WINDOWS.get(settings.get("model_type", ""), 16))
    return Sampling(frames=frames, size=encoder.size, window=window, stride=encoder.motion.stride)


def load_frame_encoder(
    encoder: EncoderConfig, options: ModelOptions, merge: int = 0
) -> FrameEncoder:
    """On ONNX Runtime, unless `options` or the architecture need PyTorch."""
    if not options.wants_torch:
        from cliptell.onnx import vision

        if encoder.motion is None and vision.supports(*encoder.source):
            loaded = vision.load_frame_encoder(
                *encoder.source, threads=options.threads, merge=merge, size=encoder.size
            )
            return FrameEncoder(loaded.embed_frames)
        if options.runtime == "onnx":
            name = (encoder.motion or encoder).name
            raise UsageError(f"the ONNX runtime cannot run {name}; use --runtime torch")

    require_extra("train", f"Running {encoder.name} in PyTorch", "torch", "transformers")
    from cliptell.models.backbones import ImageBackbone, MotionBackbone
    from cliptell.models.runtime import choose_device, frame_embedder

    device, motion = choose_device(options.device), None
    if encoder.motion is not None:
        motion = frame_embedder(MotionBackbone(*encoder.motion.source), device, batch=2)
    return FrameEncoder(frame_embedder(ImageBackbone(*encoder.source), device), motion)


def _originals(frames: Pixels) -> list[int]:
    """For each frame, the earlier one that it repeats, or else itself."""
    originals = [0]
    for index, frame in enumerate(frames[1:], 1):
        original = frames[originals[-1]]
        drift = (np.maximum(frame, original) - np.minimum(frame, original)).max()
        originals.append(originals[-1] if drift <= _REPEAT_TOLERANCE else index)
    return originals
