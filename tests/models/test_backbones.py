import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from cliptell.config import EncoderConfig
from cliptell.errors import InputError, UsageError
from cliptell.models.backbones import (
    FirstBlocks,
    ImageBackbone,
    LastBlocks,
    MotionBackbone,
    feature_width,
)
from tests import tiny
from tests.onnx.test_encoders import MEAN, MODELS, SPREAD, frames

FAMILIES = ["VideoMAE", "Timesformer", "Vivit"]


def normalised(pixels):
    return torch.tensor((pixels - MEAN) / SPREAD).movedim(-1, -3).float()


@pytest.mark.parametrize("size", [32, 48])
@pytest.mark.parametrize("kind", MODELS)
def test_a_vit_gives_its_class_token_and_siglip_its_pooled_output(kind, size):
    folder, pixels = tiny.encoder(kind), frames(2, size)
    model = getattr(transformers, kind).from_pretrained(folder)
    tower = model.vision_model if kind == "SiglipModel" else model.base_model
    output = tower(normalised(pixels / 255), interpolate_pos_encoding=True)
    expected = output.pooler_output if "Siglip" in kind else output.last_hidden_state[:, 0]
    actual = ImageBackbone(folder, "main")(torch.tensor(pixels))
    assert_close(actual, expected, atol=1e-4, rtol=1e-4)
    assert feature_width(EncoderConfig(name=folder)) == actual.shape[1]


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("kind", MODELS)
def test_the_last_blocks_finish_what_the_first_began(kind, count):
    pixels, source = torch.tensor(frames(3, 48))[[0, 0, 1, 2, 2, 0]], (tiny.encoder(kind), "main")
    whole, first, last = (
        ImageBackbone(*source),
        FirstBlocks(*source, count),
        LastBlocks(*source, count),
    )
    # One frame at a time, so that repeats are equal to the bit, as they are in the cache.
    ours, theirs = last(torch.cat([first(frame[None]) for frame in pixels])), whole(pixels)
    assert_close(ours, theirs, atol=1e-4, rtol=1e-4)

    (ours.square().sum() + theirs.square().sum()).backward()
    for name in last.tensors():
        gradients = (each.get_parameter(name).grad for each in (last, whole))
        assert_close(*gradients, atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize(
    ("folder", "words"), [(tiny.resnet, "not resnet"), (tiny.encoder, "is 3, but .* has 2")]
)
def test_blocks_that_an_encoder_lacks_are_refused(folder, words):
    with pytest.raises(UsageError, match=words):
        LastBlocks(folder(), "main", 3)


def test_a_resnet_gives_what_its_classifier_reads():
    model = transformers.ResNetForImageClassification.from_pretrained(tiny.resnet())
    features = ImageBackbone(tiny.resnet(), "main")(torch.tensor(frames(2)))
    assert_close(model.classifier(features), model(normalised(frames(2) / 255)).logits)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_motion_model_gives_what_its_classifier_reads(family):
    folder, windows = tiny.motion(family), frames(8, 16).reshape(2, 4, 16, 16, 3)
    model = getattr(transformers, f"{family}ForVideoClassification").from_pretrained(folder)
    scaled = windows / 127.5 - 1 if family == "Vivit" else windows / 255
    backbone = MotionBackbone(folder, "main")
    features = backbone(torch.tensor(windows))
    assert_close(model.classifier(features), model(normalised(scaled)).logits, atol=1e-4, rtol=1e-4)

    assert not torch.allclose(backbone(torch.tensor(windows).flip(1)), features, atol=1e-3)
    assert backbone(torch.tensor(np.tile(windows, (1, 1, 2, 2, 1)))).shape == (2, 12)
    assert feature_width(EncoderConfig(name=tiny.resnet(), motion={"name": folder})) == 16 + 12


def test_a_model_of_the_wrong_kind_is_refused():
    for folder in (tiny.gpt(), tiny.motion("VideoMAE")):
        with pytest.raises(InputError):
            ImageBackbone(folder, "main")
    with pytest.raises(InputError, match="a motion model must be one of"):
        MotionBackbone(tiny.resnet(), "main")


def test_pretrained_weights_are_never_random_and_never_a_pickle(tmp_path):
    folder = shutil.copytree(tiny.encoder("ViTModel"), tmp_path / "vit")
    file = folder / "model.safetensors"
    weights = {name: tensor.clone() for name, tensor in load_file(file).items()}

    save_file({name: t for name, t in weights.items() if name != "layernorm.weight"}, file)
    with pytest.raises(InputError, match=r"layernorm\.weight is missing"):
        ImageBackbone(str(folder), "main")
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(InputError, match="cannot be loaded"):
        ImageBackbone(str(folder), "main")
    file.unlink()
    torch.save(weights, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="has no safetensors"):
        ImageBackbone(str(folder), "main")
