"""A low-rank adapter for a Llama, in PyTorch. `onnx/llama.py` has it as a graph."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor


@contextmanager
def adapted(model: Any, adapter: Tensor) -> Iterator[None]:
    """Add a narrow branch beside each of the model's feed-forward layers.

    `adapter` is (layers, 2, rank, width): each layer's way down, and its way up again.
    """
    with ExitStack() as hooks:
        for layer, (down, up) in zip(model.layers, adapter, strict=True):
            hooks.enter_context(layer.mlp.register_forward_hook(partial(_add, down, up)))
        yield


def _add(down: Tensor, up: Tensor, _: object, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output + inputs[0] @ down.T @ up
