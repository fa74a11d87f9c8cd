import json
import shutil
from dataclasses import replace

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from cliptell.describers.options import ModelOptions
from cliptell.describers.vlm import load_vlm
from cliptell.describers.vlm.local import LocalDescriber
from cliptell.errors import InputError, UsageError
from tests.describers.vlm.clips import make_clip

TEXT = {
    "model_type": "llama",
    "vocab_size": 64,
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 200,
    "initializer_range": 1.0,
}
VISION = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
}
TEMPLATE = (
    "{% for part in messages[0].content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}"
)


def tiny_tokenizer():
    words = ["<image>", "<fake_token_around_image>", "<global-img>", *(f"w{n}" for n in range(61))]
    core = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, unk_token="w0"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    core.add_special_tokens(words[:3])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core)


@pytest.fixture(scope="module")
def llava(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llava")
    torch.manual_seed(0)
    config = transformers.LlavaConfig(
        text_config=TEXT, vision_config=VISION, image_token_index=0, vision_feature_layer=-1
    )
    transformers.LlavaForConditionalGeneration(config).save_pretrained(folder)
    transformers.LlavaProcessor(
        transformers.CLIPImageProcessorPil(size=32, crop_size=32),
        tiny_tokenizer(),
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=TEMPLATE,
    ).save_pretrained(folder)
    return folder


def options(model, **others):
    return ModelOptions(str(model), device="cpu", threads=torch.get_num_threads(), **others)


def test_a_model_looks_and_a_caption_does_not_depend_on_its_batch(llava):
    describer = LocalDescriber(options(llava), max_tokens=8)
    first = make_clip()
    second = replace(first, frames=255 - first.frames)
    together = [said.text for said in describer.describe([first, second])]
    assert all(together)
    assert together[0] != together[1]
    assert describer.describe([second])[0].text == together[1]


def test_generation_sees_the_frames_once_and_then_one_token_a_step(llava):
    describer = LocalDescriber(options(llava), max_tokens=4)
    model, lengths, looks = describer._model, [], []
    model.generation_config.use_cache = model.config.use_cache = False  # as some are published
    model.get_input_embeddings().register_forward_hook(lambda *a: lengths.append(a[2].shape[1]))
    model.model.vision_tower.register_forward_hook(lambda *_: looks.append(1))
    describer.describe([make_clip()])
    assert [length for length in lengths if length > 1] == [max(lengths)]
    assert (len(looks), model.dtype) == (1, torch.float32)


def test_more_frames_than_the_context_holds_fail_that_clip(llava):
    (said,) = load_vlm(options(llava, frames=30)).describe([make_clip(range(30), end=30)])
    assert said.error.endswith("reads 200; lower --frames")


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


def drop_a_tensor(folder):
    tensors = {k: v.clone() for k, v in load_file(folder / "model.safetensors").items()}
    del tensors[next(name for name in tensors if name.endswith("model.norm.weight"))]
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


DAMAGE = {
    "no safetensors weights": lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"),
    "can run code": lambda f: edit_config(f, transformers_weights="adapter_model.bin"),
    "needs its own code": lambda f: edit_config(f, model_type="new", auto_map={"AutoModel": "a.B"}),
    "is a 'gpt2' model": lambda f: edit_config(f, model_type="gpt2"),
    "is missing": drop_a_tensor,
    "cannot be loaded": lambda f: (f / "model.safetensors").write_bytes(b"\x10\0\0\0\0\0\0\0{"),
    "config.json: no such file": lambda f: (f / "config.json").unlink(),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_or_unsafe_model_is_refused(llava, tmp_path, message):
    DAMAGE[message](folder := shutil.copytree(llava, tmp_path / "model"))
    with pytest.raises(InputError, match=message):
        load_vlm(options(folder))


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"prompt": "<image> Who?"}, "leave <image> out"),
        ({"runtime": "onnx"}, "runs with torch"),
        ({"device": "tpu"}, "unknown device"),
    ],
)
def test_wrong_usage(llava, wrong, message):
    with pytest.raises(UsageError, match=message):
        load_vlm(replace(options(llava), **wrong))
