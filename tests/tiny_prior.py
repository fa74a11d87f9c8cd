"""A SmolVLM that is small enough for any test, and a `d2-vl` that is trained on it."""

import json
from functools import cache

import numpy as np
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from cliptell.storage.model_folder import load_bundle, write_bundle
from tests import tiny

SPECIAL = [
    "<image>",
    "<fake_token_around_image>",
    "<global-img>",
    "<end_of_utterance>",
    "<|im_start|>",
]
TEXT = {"model_type": "llama", "hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 2}
TEXT |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 600}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
VISION |= {"num_attention_heads": 2, "image_size": 32, "patch_size": 8}


@cache
def smolvlm():
    import transformers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        initial_alphabet=alphabet, special_tokens=SPECIAL, show_progress=False
    )
    tokenizer.train_from_iterator(
        [f" {text} {text.capitalize()}." for text in tiny.CAPTIONS], trainer
    )

    torch.manual_seed(0)
    text = TEXT | {"vocab_size": tokenizer.get_vocab_size(), "initializer_range": 0.2}
    config = transformers.SmolVLMConfig(
        text_config=text, vision_config=VISION, image_token_id=0, pad_token_id=3, scale_factor=2
    )
    model = transformers.SmolVLMForConditionalGeneration(config)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder := tiny.home("smolvlm"))
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"video_sampling": {"fps": 2, "max_frames": 6}}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder


def flags(*changes):
    small = {
        "prior.name": str(smolvlm()),
        "prior.size": 32,
        "prior.strength": 1,
        "prior.hint_strength": 1,
    }
    small |= {
        "hint_width": 8,
        "forecast.clips_per_batch": 4,
        "d2.dropout": 0,
        "best.specificity": 0,
    }
    # The prior is random, so it says nothing alike of a frame that is merged differently.
    small |= {"best.key_merge": 0, "fast.key_merge": 0, "fast.merge": 0, "best.frames": 4}
    small |= {"best.views": 1}
    return tiny.flags(small, *changes)


@cache
def trained():
    """A `d2-vl` that knows `tiny.videos` by heart, though its prior talks nonsense."""
    annotations = tiny.annotate(tiny.home("steered.jsonl"), splits=["train"] * 7 + ["val"])
    changes = {"train.min_epoch_steps": 200, "train.clips_per_batch": 7, "data.vary_frames": False}
    where = ["--videos", tiny.videos(), "--out", out := tiny.home("trained-d2-vl")]
    tiny.cliptell("train", annotations, *where, "--preset", "d2-vl", *flags(changes))
    return out


def adapter():
    return 0.1 * np.random.default_rng(0).standard_normal((2, 2, 3, 64), np.float32)


def with_adapter(folder, weights):
    """A copy of `trained`."""
    bundle = load_bundle(trained())
    write_bundle(
        folder, bundle.manifest, bundle.vocabulary, bundle.weights, {"adapter": weights}, ""
    )
    return folder
