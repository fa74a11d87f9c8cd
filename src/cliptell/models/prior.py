"""SmolVLM in transformers: the reference for its graphs in `onnx/`, whose calls it shares."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import ArrayLike

from cliptell.cpu import available_cores
from cliptell.generation.decoding import Floats, Ids
from cliptell.models.adapter import adapted
from cliptell.models.pretrained import load_model
from cliptell.video.clip import Pixels


class TorchPrior:
    """Both the image encoder, when called, and the language model."""

    def __init__(
        self, name: str, revision: str | None, device: torch.device, threads: int | None
    ) -> None:
        torch.set_num_threads(threads or min(torch.get_num_threads(), available_cores()))
        kind = transformers.AutoModelForImageTextToText
        self._network = load_model(kind, name, revision or "main").to(device)
        self.size: int = self._network.config.vision_config.image_size

    @torch.inference_mode()
    def __call__(self, picture: Pixels) -> Floats:
        model, pixels = self._network.model, torch.tensor(picture, device=self._network.device)
        patches = model.vision_model(pixels.permute(2, 0, 1)[None] / 127.5 - 1).last_hidden_state
        return model.connector(patches)[0].cpu().numpy()

    @torch.inference_mode()
    def embed(self, tokens: ArrayLike) -> Floats:
        ids = torch.tensor(np.asarray(tokens, np.int64), device=self._network.device)
        return self._network.get_input_embeddings()(ids).cpu().numpy()

    @torch.inference_mode()
    def logits(self, states: Floats) -> Floats:
        head = self._network.lm_head
        return head(torch.tensor(states, device=self._network.device)).cpu().numpy()

    def begin(self, prompt: Floats, room: int) -> tuple["TorchContext", Floats]:
        context = TorchContext(self._network.model.text_model)
        return context, context.read(prompt[None])[0, -1]

    @torch.inference_mode()
    def stack(self, contexts: Sequence["TorchContext"], copies: int) -> "TorchContext":
        stacked = TorchContext(self._network.model.text_model)
        stacked.adapter = contexts[0].adapter
        for index, layers in enumerate(zip(*(each.cache.layers for each in contexts), strict=True)):
            keys = torch.cat([layer.keys for layer in layers])
            values = torch.cat([layer.values for layer in layers])
            stacked.cache.update(keys, values, index)
        stacked.cache.batch_repeat_interleave(copies)
        return stacked


class TorchContext:
    def __init__(self, model: Any) -> None:
        self._model, self.cache = model, transformers.DynamicCache(config=model.config)
        self.adapter = np.zeros((len(model.layers), 2, 1, model.config.hidden_size), np.float32)

    @property
    def length(self) -> int:
        return self.cache.get_seq_length()

    @torch.inference_mode()
    def read(self, x: Floats) -> Floats:
        embeddings = torch.tensor(x, device=self._model.device)
        with adapted(self._model, torch.tensor(self.adapter, device=self._model.device)):
            # By position, since transformers is renaming the cache's argument.
            output = self._model(None, None, None, self.cache, embeddings, use_cache=True)
        return output.last_hidden_state.cpu().numpy()

    def rewind(self, length: int) -> None:
        if extra := self.length - length:
            self.cache.crop(-extra)

    def reorder(self, parents: Ids, since: int) -> None:
        self.cache.reorder_cache(torch.tensor(parents))  # type: ignore[arg-type]
