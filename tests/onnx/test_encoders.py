import json
import subprocess
import sys

import av
import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from cliptell.config import EncoderConfig
from cliptell.errors import InputError, UsageError
from cliptell.onnx.text import load_text_encoder
from cliptell.onnx.vision import load_frame_encoder, supports

TOWER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
VISION = TOWER | {"image_size": 32, "patch_size": 8, "intermediate_size": 48}
TEXT = TOWER | {"vocab_size": 6, "max_position_embeddings": 5, "intermediate_size": 48}
MODELS = {
    "SiglipModel": {"vision_config": VISION, "text_config": TEXT},
    "SiglipVisionModel": VISION,
    "ViTModel": VISION | {"qkv_bias": False},
    "ViTForImageClassification": VISION,
    "Dinov2Model": VISION,
}
MEAN, SPREAD = np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.3, 0.25])


def save_model(folder, kind="SiglipModel", seed=0):
    torch.manual_seed(seed)
    kind = getattr(transformers, kind)
    model = kind(kind.config_class(**MODELS[kind.__name__])).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    statistics = {"image_mean": MEAN.tolist(), "image_std": SPREAD.tolist()}
    (folder / "preprocessor_config.json").write_text(json.dumps(statistics))
    words = ["<pad>", "</s>", "<unk>", "a", "red", "car"]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    return model


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model"


def frames(count, size=32):
    return np.random.default_rng(0).integers(0, 256, (count, size, size, 3), np.uint8)


def cosines(a, b):
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


@pytest.mark.parametrize("size", [32, 20, 48])
@pytest.mark.parametrize("kind", MODELS)
def test_float_graphs_match_transformers(folder, kind, size):
    model = save_model(folder, kind)
    pixels = torch.tensor((frames(3, size) / 255 - MEAN) / SPREAD).permute(0, 3, 1, 2).float()
    tower = model.vision_model if kind == "SiglipModel" else model.base_model
    output = tower(pixels, interpolate_pos_encoding=True)
    expected = output.pooler_output if "Siglip" in kind else output.last_hidden_state[:, 0]

    assert supports(str(folder), None)
    encoder = load_frame_encoder(str(folder), None, quantised=False, size=size)
    np.testing.assert_allclose(encoder.embed_frames(frames(3, size)), expected, atol=5e-5)


@pytest.mark.parametrize("kind", ["SiglipModel", "ViTModel"])
@pytest.mark.parametrize("merge", [0, 2, 100])
def test_a_frame_depends_on_neither_batch_nor_threads(folder, kind, merge):
    save_model(folder, kind)
    one, many = (load_frame_encoder(str(folder), None, threads=n, merge=merge) for n in (1, 3))
    together = many.embed_frames(frames(7))
    np.testing.assert_array_equal(together, [one.embed_frames(f[None])[0] for f in frames(7)])
    assert many.embed_frames(frames(0)).shape == (0, 32)
    exact = load_frame_encoder(str(folder), None, quantised=False).embed_frames(frames(7))
    assert (0.999 if merge == 0 else 0.8) < cosines(together, exact).mean() < 1


def test_changed_weights_are_noticed(folder):
    save_model(folder)
    before = load_frame_encoder(str(folder), None).embed_frames(frames(1))
    save_model(folder, seed=1)
    assert not np.allclose(load_frame_encoder(str(folder), None).embed_frames(frames(1)), before)


@pytest.mark.parametrize("name", ["encoder.layers.1.mlp.fc2.bias", "head.probe"])
def test_a_missing_tensor_is_named_and_nothing_is_cached(folder, cache, name):
    save_model(folder)
    tensors = load_file(folder / "model.safetensors")
    del tensors[f"vision_model.{name}"]
    save_file(tensors, folder / "model.safetensors")
    with pytest.raises(InputError, match=f"the tensor vision_model.{name} is missing"):
        load_frame_encoder(str(folder), None)
    assert not list(cache.rglob("*.weights"))


def test_other_architectures_are_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "resnet"}')
    assert not supports(str(tmp_path), None)
    for load in (load_frame_encoder, load_text_encoder):
        with pytest.raises(UsageError):
            load(str(tmp_path), None)


def test_a_warm_start_imports_no_builder_and_no_network_client(folder):
    save_model(folder)
    load_frame_encoder(str(folder), None)
    script = (
        "import sys, cliptell.onnx.decoder, cliptell.onnx.vision as vision;"
        "vision.load_frame_encoder(sys.argv[1], None); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script, folder], text=True).split()
    assert "onnxruntime" in modules
    assert not {"onnx", "huggingface_hub", "torch", "transformers"} & set(modules)


def test_text_matches_transformers(folder):
    model = save_model(folder)
    texts = ["A  red, CAR!\udcff", "", "a car a car a car"]
    tokens = torch.tensor([[3, 4, 5, 1, 1], [1, 1, 1, 1, 1], [3, 5, 3, 5, 1]])
    features = load_text_encoder(str(folder), None).embed(texts)
    np.testing.assert_allclose(features, model.text_model(tokens).pooler_output, atol=2e-5)


@pytest.mark.hub
def test_int8_siglip_agrees_with_the_reference_features(shared):
    clips = sorted((shared / "data/msrvtt/val").iterdir())[:4]
    pixels = []
    for clip in clips:
        with av.open(clip) as container:
            image = next(container.decode(video=0)).to_image()
        pixels.append(image.resize((224, 224), Image.Resampling.BICUBIC))
    with safe_open(shared / "data/msrvtt/siglip_features.safetensors", "np") as store:
        expected = np.array([store.get_tensor(clip.stem)[0] for clip in clips], np.float32)
    features = load_frame_encoder(*EncoderConfig().source).embed_frames(np.array(pixels))
    assert cosines(features, expected).mean() > 0.997
