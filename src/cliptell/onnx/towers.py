"""The pretrained transformers that encode frames and text, read from transformers' files."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from cliptell.onnx.int8 import Floats
from cliptell.onnx.layers import ACTIVATIONS, Block, Linear, Norm
from cliptell.storage.hub import fetch_json
from cliptell.storage.weights import Tensors, fetch_tensors

# The names of a block's first norm, q, k, v and out, then of its second norm, up and down.
_SIGLIP_BLOCK = (
    *("layer_norm1", *(f"self_attn.{part}_proj" for part in ("q", "k", "v", "out"))),
    *("layer_norm2", "mlp.fc1", "mlp.fc2"),
)
_VIT_ATTENTION = (
    *(f"attention.attention.{part}" for part in ("query", "key", "value")),
    "attention.output.dense",
)
_VIT_BLOCK = (
    *("layernorm_before", *_VIT_ATTENTION),
    *("layernorm_after", "intermediate.dense", "output.dense"),
)
_DINOV2_BLOCK = ("norm1", *_VIT_ATTENTION, "norm2", "mlp.fc1", "mlp.fc2")


@dataclass(frozen=True)
class _Family:
    layers: str
    block: tuple[str, ...]
    activation: str
    epsilon: float
    """This and `activation` hold where config.json is silent."""


_SIGLIP = _Family("encoder.layers", _SIGLIP_BLOCK, "gelu_pytorch_tanh", 1e-6)
_FAMILIES = {
    "siglip": _SIGLIP,
    "siglip_vision_model": _SIGLIP,
    "smolvlm": _SIGLIP,
    "vit": _Family("encoder.layer", _VIT_BLOCK, "gelu", 1e-12),
    "dinov2": _Family("encoder.layer", _DINOV2_BLOCK, "gelu", 1e-6),
}


class Tower:
    """One side of a model: "vision" or "text". Weights are fetched when first asked for."""

    def __init__(self, name: str, revision: str | None, side: str) -> None:
        self.source = name, revision
        self._side = side
        config = fetch_json(name, revision, "config.json")
        self.kind: str = config.get("model_type", "")
        self.config = config.get(f"{side}_config") or config
        family = _FAMILIES.get(self.kind, _SIGLIP)
        self._family = family
        self._epsilon: float = self.config.get("layer_norm_eps", family.epsilon)
        self.activation: str = self.config.get("hidden_act", family.activation)
        self.has_class_token = family is not _SIGLIP
        self.depth: int = self.config.get("num_hidden_layers", 12)
        self.heads: int = self.config.get("num_attention_heads", 12)

    @property
    def supported(self) -> bool:
        return (
            self.kind in _FAMILIES
            and self.activation in ACTIVATIONS
            and self.config.get("vision_use_head", True)
            and not self.config.get("use_swiglu_ffn")
        )

    def __getitem__(self, name: str) -> Floats:
        return self._tensors[self._prefix + name]

    def norm(self, name: str) -> Norm:
        return Norm.read(self, name, self._epsilon)

    def blocks(self) -> Iterator[Block]:
        return map(self._block, range(self.depth))

    def _block(self, index: int) -> Block:
        layer = f"{self._family.layers}.{index}"
        norm1, q, k, v, out, norm2, up, down = (f"{layer}.{part}" for part in self._family.block)
        mixer, closer = Linear.read(self, out), Linear.read(self, down)
        if self.kind == "dinov2":
            mixer = mixer.times(self[f"{layer}.layer_scale1.lambda1"])
            closer = closer.times(self[f"{layer}.layer_scale2.lambda1"])
        return Block(
            self.norm(norm1),
            Linear.read(self, q, k, v, biased=self.config.get("qkv_bias", True)),
            mixer,
            self.norm(norm2),
            Linear.read(self, up),
            closer,
            self.heads,
            self.activation,
        )

    @cached_property
    def _tensors(self) -> Tensors:
        return fetch_tensors(*self.source, f"{self._side}_model." if self.kind == "siglip" else "")

    @cached_property
    def _prefix(self) -> str:
        """A checkpoint with a head, or with two towers, nests the one that we want."""
        for prefix in (f"{self._side}_model.", f"model.{self._side}_model.", f"{self.kind}."):
            if f"{prefix}{self._family.layers}.0.{self._family.block[0]}.weight" in self._tensors:
                return prefix
        return ""
