"""Named recipes, each as what it changes in `Recipe`'s defaults."""

from cliptell.config import ModelConfig
from cliptell.errors import UsageError
from cliptell.training.recipe import Recipe, Settings, flatten


def _combined(*layers: Settings) -> Settings:
    return {key: value for layer in layers for key, value in flatten(layer).items()}


_D2_PAPER: Settings = {
    "encoder": {"size": 256, "standardise": False},
    "train": {"end_to_end": True, "gradient_checkpointing": True, "accumulation": 6},
}

_VADD_PAPER: Settings = {
    "architecture": "vadd",
    "encoder": {
        "name": "microsoft/resnet-152",
        "motion": {"name": "MCG-NJU/videomae-base-finetuned-kinetics", "stride": 4},
        "frames": 50,
        "standardise": False,
    },
    "text": {"max_words": 18, "min_count": 2},  # twenty tokens with both markers
    "best": {"beam": 4},
    "data": {"frames_per_segment": 1},
    "train": {
        "epochs": 20,
        "clips_per_batch": 64,
        "schedule": "thirds",
        "patience": 0,
        "max_gradient_norm": 5.0,
        "validation_beam": 4,
    },
    "scst": {"epochs": 0},
}

_CHOICE: Settings = {
    **{"beam": 6, "length_reward": 0.4, "forecast_share": 0.6, "trigram_penalty": 4.0},
    **{"specificity": 0.6, "likelihood": 0.2, "fluency": 0.5, "absence": 2.0},
}
# VADD's grammar is weaker, so it is pushed less towards rare words and long sentences.
_CAUTIOUS_CHOICE: Settings = {"length_reward": 0.3, "specificity": 0.5, "fluency": 1.0}

# Data is scarce on a laptop, so narrow and regularised beats the papers' widths.
_LAPTOP: Settings = {
    "text": {"max_words": 20, "vocabulary_limit": 5000},
    "syntax": {"name": "distilbert/distilgpt2", "tuning": "adapter"},
    "d2": {
        "width": 256,
        "heads": 4,
        "feedforward": 512,
        "temporal_layers": 1,
        "decoder_layers": 2,
        "tie_embeddings": True,
    },
    "vadd": {"hidden": 192, "embedding": 192, "attention": 128, "dropout": 0.2},
    "hint_width": 512,
    "hint_gates": 8,
    "forecast_width": 512,
    "best": {**_CHOICE, "samples": 24, "guidance": (0, 0.7)},
    "fast": {**_CHOICE, "samples": 16, "guidance": (0.5,), "merge": 8},
    "data": {
        "caption_share": 0.6,
        "consensus_power": 0.5,
        "frames_per_segment": 1,
        "vary_frames": True,
        "feature_dropout": 0.3,
        "group_by_length": True,
    },
    "language": {"epochs": 1, "learning_rate": 2e-3, "max_captions": 2400},
    "train": {
        "epochs": 3,
        "learning_rate": 1.5e-3,
        "schedule": "linear",
        "warmup_steps": 30,
        "clips_per_batch": 40,
        "captions_per_clip": 3,
        "min_epoch_steps": 30,
        "weight_decay": 0.1,
        "identification_weight": 1.0,
        "validation_beam": 3,
    },
    "scst": {"epochs": 0, "learning_rate": 5e-5, "clips_per_batch": 32},
}

_D2_VL: Settings = {
    "architecture": "d2-vl",
    "encoder": {"frames": 6},
    "text": {"max_words": 24},
    "d2": {"width": 192, "heads": 4, "feedforward": 384, "temporal_layers": 1, "dropout": 0.2},
    "prior": {"strength": 0.3, "hint_strength": 2.0},
    "hint_width": 512,
    "best": {"specificity": 100, "frames": 4, "beam": 3, "key_merge": 0.12, "views": 2},
    "fast": {"specificity": 100, "frames": 2, "beam": 2, "merge": 8, "key_merge": 0.15},
    "data": {"vary_frames": True, "own_captions": True},
    "forecast": {"epochs": 7, "learning_rate": 5e-4},
    "train": {
        "epochs": 3,
        "learning_rate": 1e-3,
        "schedule": "linear",
        "warmup_steps": 20,
        "clips_per_batch": 8,
        "captions_per_clip": 5,
        "weight_decay": 0.1,
    },
    "scst": {"epochs": 0},
}

_FINE_TUNING: Settings = {
    "data": {"caption_share": 1.0},
    "language": {"epochs": 0},
    # A few held-out clips are too noisy to choose by, and so stay fair to report on.
    "train": {
        "epochs": 3,
        "learning_rate": 3e-4,
        "warmup_steps": 5,
        "clips_per_batch": 16,
        "patience": 0,
        "keep": "last",
        "sweep_teacher_share": False,
        "hint_scale": 1.0,
    },
    "forecast": {"learning_rate": 1e-3, "clips_per_batch": 64},
    "scst": {"epochs": 0},
}

_FINE_TUNING_BY_FAMILY: dict[str, Settings] = {
    # At D²'s rate, its LSTMs take up only half of the new words.
    "vadd": _combined(_FINE_TUNING, {"train.learning_rate": 1e-3}),
    "d2-vl": {
        "data": {"own_captions": False, "max_clips": "none"},
        "train": {"learning_rate": 2e-3, "warmup_steps": 5, "min_epoch_steps": 50},
    },
}

# The papers' methods at a laptop's width: none of our additions, and trained until they settle.
_NARROW = _combined(
    _LAPTOP,
    {
        "encoder": {"standardise": False},
        "text": {"vocabulary_limit": 2000},
        "d2": {"width": 128, "feedforward": 256},
        "vadd": {"hidden": 96, "embedding": 96, "attention": 64},
        "hint_width": 0,
        "best": {"beam": 5, "length_reward": 0.0, "samples": 0},
        "fast": {"merge": 0, "beam": 1, "length_reward": 0.0, "samples": 0},
        "data": {
            **{"caption_share": 1.0, "consensus_power": 0.0},
            **{"vary_frames": False, "feature_dropout": 0.0},
        },
        "train": {
            **{"epochs": 30, "monitor": "perplexity", "min_gain": 0.01, "patience": 1},
            **{"learning_rate": 2e-3, "schedule": "constant", "average_steps": 200},
            **{"clips_per_batch": 24, "captions_per_clip": 5},
            **{"identification_weight": 0.0, "validation_beam": 1},
        },
        "scst": {"epochs": 30, "patience": 2, "learning_rate": 1e-4},
    },
)
_NARROW_BY_PAPER = {"d2": _NARROW, "vadd": _combined(_NARROW, {"train.learning_rate": 6e-3})}


def _d2(residual: bool, temporal: bool, syntax: bool, more: Settings | None = None) -> Settings:
    switches = {
        "d2.residual_attention": residual,
        "d2.temporal_attention": temporal,
        "d2.syntax_aware": syntax,
    }
    return _combined({"d2.readout": True, "scst.epochs": 0}, switches, more or {})


def _vadd(visual_aware: bool, dual_stream: bool, weight: float = 0.8) -> Settings:
    switches = {
        "vadd.visual_aware": visual_aware,
        "vadd.dual_stream": dual_stream,
        "vadd.self_forcing_weight": weight,
    }
    return _combined({"architecture": "vadd", "best.beam": 4, "scst.epochs": 0}, switches)


_ABLATIONS: dict[str, Settings] = {
    "d2-baseline": _d2(False, False, False),
    "d2-ra": _d2(True, False, False),
    "d2-ta": _d2(False, True, False),
    "d2-ratb": _d2(True, True, False),
    "d2-sad": _d2(False, False, True),
    "d2-full": _d2(True, True, True),
    "d2-full-scst": _d2(True, True, True, {"scst.epochs": 30}),
    "d2-8-frames": _d2(True, True, True, {"encoder.frames": 8}),
    "d2-16-frames": _d2(True, True, True, {"encoder.frames": 16}),
    "d2-frozen": _d2(True, True, True, {"train.end_to_end": False}),
    "d2-end-to-end": _d2(True, True, True, {"train.end_to_end": True}),
    "d2-last-blocks": _d2(True, True, True, {"train.end_to_end": True, "train.encoder_blocks": 2}),
    "d2-vit": _d2(False, False, False, {"encoder.name": "google/vit-base-patch16-224"}),
    "d2-resnet": _d2(False, False, False, {"encoder.name": "microsoft/resnet-152"}),
    "d2-resnet-50": _d2(False, False, False, {"encoder.name": "microsoft/resnet-50"}),
    "vadd-baseline": _vadd(False, False),
    "vadd-va": _vadd(True, False),
    "vadd-dd": _vadd(False, True),
    "vadd-full": _vadd(True, True),
    **{f"vadd-lambda-{weight}": _vadd(True, True, weight) for weight in (0.4, 0.6, 1.0, 1.2)},
}

SECOND_STAGE: Settings = {
    # All of a clip's captions share one pass through the encoder, which is nearly all the cost.
    **{"train.clips_per_batch": 12, "train.captions_per_clip": 20},
    # The paper's rates. At five times those, perplexity on validation clips rises.
    **{"train.learning_rate": 1e-4, "train.parent_clips": 0},
    # Or else the variant that is tested could be the very model that it started from.
    "train.keep_start": False,
}
"""For a variant that starts from another's finished model."""

PRESETS: dict[str, Settings] = {
    "d2-vl": _D2_VL,
    "d2": _LAPTOP,
    "vadd": _combined(
        _LAPTOP,
        {"architecture": "vadd", "hint_width": 384, "train.learning_rate": 3e-3},
        {"vadd.teacher_share": 0.9, "train.sweep_teacher_share": False},
        {"best": _CAUTIOUS_CHOICE, "fast": _CAUTIOUS_CHOICE},
        {"best.guidance": (0, 1), "train.hint_scale": 0.75},
    ),
    "d2-paper": _D2_PAPER,
    "vadd-paper": _VADD_PAPER,
    **{
        name: _combined(_NARROW_BY_PAPER[switches.get("architecture", "d2")], switches)
        for name, switches in _ABLATIONS.items()
    },
}


def preset(name: str) -> Recipe:
    if name not in PRESETS:
        raise UsageError(f"unknown preset {name!r}: choose from {', '.join(PRESETS)}")
    return Recipe().changed(PRESETS[name], name)


def ablation(name: str, *, paper: bool = False) -> Recipe:
    """A variant of the papers' tables, at a laptop's size or at its paper's."""
    narrow = preset(name)
    return preset(f"{narrow.architecture}-paper").changed(_ABLATIONS[name]) if paper else narrow


def fine_tuning(model: ModelConfig) -> Recipe:
    """The recipe that teaches an existing model a little more."""
    changes = _FINE_TUNING_BY_FAMILY.get(model.architecture, _FINE_TUNING)
    recipe = preset(model.architecture).changed(changes)
    return recipe.model_copy(update=dict(model)).changed({"text.min_count": 1})
