"""A transformers vision-language model, run in this process."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

from cliptell.cpu import available_cores
from cliptell.describers.options import ModelOptions
from cliptell.describers.protocols import Description
from cliptell.describers.vlm import files, question
from cliptell.errors import InputError, UsageError, first_line
from cliptell.models.pretrained import load_model, loading, quiet
from cliptell.models.runtime import choose_device
from cliptell.video.clip import Clip


class LocalDescriber:
    """Describes one clip at a time: a clip's frames already make a full batch."""

    embedding_space = None
    batch = 1

    def __init__(self, options: ModelOptions, max_tokens: int = question.MAX_NEW_TOKENS) -> None:
        self.name = options.model
        self._device = choose_device(options.device)
        self._prompt = question.prompt_for(options)
        self._beam = options.beam or 1
        self._max_tokens = max_tokens
        _check_kind(options.model)
        folder = files.model_folder(options.model)
        torch.set_num_threads(options.threads or available_cores())
        # Most CPUs only emulate half precision, far more slowly than they run float32.
        dtype = torch.float32 if self._device.type == "cpu" else "auto"
        with loading(options.model):
            self._inputs = _ImageInputs(folder)
            _check_prompt(self._prompt, self._inputs.tokenizer)
            kind = transformers.AutoModelForImageTextToText
            self._model = load_model(kind, options.model, None, dtype=dtype).to(self._device)
        text = self._model.config.get_text_config()
        self._context = getattr(text, "max_position_embeddings", math.inf)
        self.sampling = question.sampling_for(options, question.DEFAULT_SAMPLING)
        self.fingerprint = question.fingerprint_of(
            files.identity(folder), self.sampling, self._prompt, self._beam, max_tokens
        )

    def describe(
        self, clips: Sequence[Clip], *, explain: bool = False, candidates: int = 0
    ) -> list[Description]:
        return [self._describe(clip) for clip in clips]

    def _describe(self, clip: Clip) -> Description:
        frames = question.frames_of(clip, self.sampling)
        try:
            inputs = self._inputs(frames, self._prompt)
            length = inputs["input_ids"].shape[1]
            room = min(self._max_tokens, self._context - length)
            if room < 1:
                return _failure(
                    f"{len(frames)} frames and the prompt take {length:,} tokens, and {self.name} "
                    f"reads {self._context:,}; lower --frames"
                )
            tokens = self._generate(inputs, room)
        except (ValueError, RuntimeError) as error:  # too many images for it, or out of memory
            return _failure(f"{self.name} failed on {len(frames)} frames: {first_line(error)}")
        answer = self._inputs.tokenizer.decode(tokens, skip_special_tokens=True)
        # A reasoning model's template may open its thoughts, so that they carry no tag.
        asked = self._inputs.tokenizer.decode(inputs["input_ids"][0, -8:])
        if asked.rstrip().endswith("<think>") and "</think>" not in answer:
            return _failure(f"{self.name} spent all of its tokens on reasoning")
        text = question.tidied(answer, cut_short=len(tokens) >= room)
        return Description(text) if text else _failure(f"{self.name} gave an empty answer")

    def _generate(self, inputs: dict[str, Any], max_tokens: int) -> list[int]:
        batch = transformers.BatchFeature(inputs).to(self._device, self._model.dtype)
        with torch.inference_mode(), quiet():
            output = self._model.generate(
                **batch,
                do_sample=False,
                num_beams=self._beam,
                max_new_tokens=max_tokens,
                use_cache=True,  # a config that is left over from training may turn it off
            )
        echoed = 0 if self._model.config.is_encoder_decoder else batch["input_ids"].shape[1]
        return output[0, echoed:].tolist()


class _ImageInputs:
    """For any chat model: the frames as images, through its own processor and template."""

    def __init__(self, folder: Path) -> None:
        self._processor = transformers.AutoProcessor.from_pretrained(
            folder, trust_remote_code=False
        )
        if not getattr(self._processor, "chat_template", None):
            raise ValueError("it has no chat template, so it cannot be given a prompt")
        self.tokenizer = self._processor.tokenizer
        # Tiling is for reading documents; on frames it multiplies the cost many times over.
        if hasattr(images := self._processor.image_processor, "do_image_splitting"):
            images.do_image_splitting = False

    def __call__(self, frames: list[question.Frame], prompt: str) -> dict[str, Any]:
        content: list[dict[str, Any]] = [{"type": "image", "image": image} for _, image in frames]
        content.append({"type": "text", "text": f"{question.introduction(frames)} {prompt}"})
        return dict(
            self._processor.apply_chat_template(
                [{"role": "user", "content": content}],
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
            )
        )


def _check_kind(model: str) -> None:
    config = files.read_config(model)
    kind = str(config.get("model_type"))
    if kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
        return
    if "auto_map" in config:
        raise InputError(
            model, "needs its own code, which cliptell never runs; serve it and use --endpoint"
        )
    raise InputError(
        model, f"is a {kind!r} model, which transformers does not know as a vision-language model"
    )


def _check_prompt(prompt: str, tokenizer: Any) -> None:
    for token in tokenizer.added_tokens_decoder.values():
        if token.special and token.content in prompt:
            raise UsageError(f"leave {token.content} out of the prompt: it is a token of the model")


def _failure(cause: str) -> Description:
    return Description("", error=cause)
