"""Pretrained networks that turn frames into features."""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional as F

from cliptell.config import EncoderConfig
from cliptell.errors import InputError, UsageError
from cliptell.models.pretrained import load_config, load_model, quiet
from cliptell.storage.hub import fetch_json

_PREPROCESSOR = "preprocessor_config.json"
_VISION_TOWERS = {
    "siglip": "SiglipVisionModel",
    "siglip_vision_model": "SiglipVisionModel",
    "clip": "CLIPVisionModel",
    "clip_vision_model": "CLIPVisionModel",
}
_ENDINGS = {
    "siglip": ("encoder.layers", "post_layernorm", "head"),
    "siglip_vision_model": ("encoder.layers", "post_layernorm", "head"),
    "vit": ("layers", "layernorm"),
    "dinov2": ("encoder.layer", "layernorm"),
}
"""Each kind's list of blocks, and the modules that follow them."""
_VIDEO_MODELS = {
    "videomae": "VideoMAEForVideoClassification",
    "timesformer": "TimesformerModel",
    "vivit": "VivitModel",
}


class Normalise(nn.Module):
    """From (..., height, width, 3) bytes to (..., 3, height, width), as a checkpoint expects."""

    gain: Tensor
    shift: Tensor

    def __init__(self, name: str, revision: str) -> None:
        super().__init__()
        self.settings = settings = fetch_json(name, revision, _PREPROCESSOR)
        mean, std = (torch.tensor(settings.get(key, 0.5)) for key in ("image_mean", "image_std"))
        # ViViT rescales to [-1, 1] first, and does so where its settings are silent.
        vivit = settings.get("image_processor_type", "").startswith("Vivit")
        offset = float(settings.get("offset", vivit))
        self.register_buffer(
            "gain", settings.get("rescale_factor", (1 + offset) / 255) / std, False
        )
        self.register_buffer("shift", -(offset + mean) / std, False)

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels * self.gain + self.shift).movedim(-1, -3)


class ImageBackbone(nn.Module):
    """A ViT's class token; SigLIP and ResNet have none, and give their pooled output."""

    def __init__(self, name: str, revision: str) -> None:
        super().__init__()
        self.kind: str = load_config(name, revision).model_type
        loader = getattr(transformers, _VISION_TOWERS.get(self.kind, "AutoModel"))
        options = {"add_pooling_layer": False} if self.kind in ("vit", "deit") else {}
        self.network = load_model(loader, name, revision, **options)
        if self.network.main_input_name != "pixel_values" or self.kind in _VIDEO_MODELS:
            raise InputError(name, f"a {self.kind} model is not an image encoder")
        self.normalise = Normalise(name, revision)

    def forward(self, frames: Tensor) -> Tensor:
        """From (frames, size, size, 3) bytes to (frames, width)."""
        output = self._run(frames)
        if self.kind.startswith("siglip") or output.last_hidden_state.dim() == 4:
            return output.pooler_output.flatten(1)
        return output.last_hidden_state[:, 0]

    def _run(self, frames: Tensor) -> Any:
        size, options = frames.shape[1], {}
        if getattr(self.network.config, "image_size", size) != size:
            options["interpolate_pos_encoding"] = True
        return self.network(self.normalise(frames), **options)

    def tensors(self) -> dict[str, Tensor]:
        """Those that training may change."""
        return self.state_dict()

    def checkpoint_activations(self) -> None:
        """Work them out again in the backward pass to save memory, if the network can."""
        if self.network.supports_gradient_checkpointing:
            renamed = getattr(self.network, "activation_checkpointing_enable", None)
            (renamed or self.network.gradient_checkpointing_enable)({"use_reentrant": False})

    def save(self, folder: Path) -> None:
        try:
            with quiet():
                self.network.save_pretrained(folder)
        except SafetensorError as error:  # how a full disk arrives
            raise OSError(str(error)) from error
        (folder / _PREPROCESSOR).write_text(json.dumps(self.normalise.settings), encoding="utf-8")


class FirstBlocks(ImageBackbone):
    """A ViT without its last `count` blocks and its pooling. Frozen, it need run only once."""

    def __init__(self, name: str, revision: str, count: int) -> None:
        super().__init__(name, revision)
        blocks, *ending = _parts(self, name, count)
        del self.network.get_submodule(blocks)[-count:]
        for module in ending:
            self.network.set_submodule(module, nn.Identity())

    def forward(self, frames: Tensor) -> Tensor:
        """From (frames, size, size, 3) bytes to (frames, tokens, width)."""
        return self._run(frames).last_hidden_state


class LastBlocks(ImageBackbone):
    """What `FirstBlocks` leaves out. It holds the frozen rest too, so as to save a whole ViT."""

    def __init__(self, name: str, revision: str, count: int) -> None:
        super().__init__(name, revision)
        blocks, *ending = map(self.network.get_submodule, _parts(self, name, count))
        # Plain lists, so that each tensor keeps its one name.
        self._blocks, self._ending = list(blocks)[-count:], ending
        self.network.requires_grad_(False)
        for module in (*self._blocks, *self._ending):
            module.requires_grad_(True)

    def forward(self, frames: Tensor) -> Tensor:
        # A short clip fills its segments by repeating frames, and each need run only once.
        is_new = F.pad((frames[1:] != frames[:-1]).flatten(1).any(1), (1, 0), value=True)
        x = frames[is_new]
        for block in self._blocks:
            x = block(x, None)
        for module in self._ending:
            x = module(x)
        return (x if self.kind.startswith("siglip") else x[:, 0])[is_new.cumsum(0) - 1]

    def tensors(self) -> dict[str, Tensor]:
        return {name: p.detach() for name, p in self.named_parameters() if p.requires_grad}


def _parts(backbone: ImageBackbone, name: str, count: int) -> tuple[str, ...]:
    kind = backbone.kind
    if kind not in _ENDINGS:
        raise UsageError(f"train.encoder_blocks is for SigLIP, ViT and DINOv2, not {kind}")
    if count > (blocks := backbone.network.config.num_hidden_layers):
        raise UsageError(f"train.encoder_blocks is {count}, but {name} has {blocks}")
    return _ENDINGS[kind]


class MotionBackbone(nn.Module):
    """A Kinetics model from transformers: VideoMAE, TimeSformer or ViViT."""

    def __init__(self, name: str, revision: str) -> None:
        super().__init__()
        self.kind: str = load_config(name, revision).model_type
        if self.kind not in _VIDEO_MODELS:
            raise InputError(name, f"a motion model must be one of {', '.join(_VIDEO_MODELS)}")
        options = {"add_pooling_layer": False} if self.kind == "vivit" else {}
        loader = getattr(transformers, _VIDEO_MODELS[self.kind])
        self.network: Any = load_model(loader, name, revision, **options)
        self.normalise = Normalise(name, revision)

    def forward(self, windows: Tensor) -> Tensor:
        """From (windows, frames, size, size, 3) bytes to (windows, width)."""
        pixels, size = self.normalise(windows), self.network.config.image_size
        if pixels.shape[-1] != size:
            resized = F.interpolate(pixels.flatten(0, 1), size, mode="bicubic", antialias=True)
            pixels = resized.unflatten(0, pixels.shape[:2])
        if self.kind != "videomae":
            return self.network(pixels).last_hidden_state[:, 0]
        tokens, norm = self.network.videomae(pixels).last_hidden_state, self.network.fc_norm
        return tokens[:, 0] if norm is None else norm(tokens.mean(1))


def feature_width(encoder: EncoderConfig) -> int:
    """How wide the encoder's features are, without loading its weights."""
    config = load_config(*encoder.source)
    config = getattr(config, "vision_config", config)
    width = config.hidden_sizes[-1] if hasattr(config, "hidden_sizes") else config.hidden_size
    return width + (load_config(*encoder.motion.source).hidden_size if encoder.motion else 0)
