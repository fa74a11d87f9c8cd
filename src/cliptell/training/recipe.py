"""A model's configuration together with how to train it. The defaults are D²'s paper's."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from cliptell.config import Count, Dropout, ModelConfig, Section, Share, first_problem
from cliptell.errors import InputError, UsageError
from cliptell.text.encoding import to_text

Rate = Annotated[float, Field(gt=0)]
Amount = Annotated[float, Field(ge=0)]
Natural = Annotated[int, Field(ge=0)]
Portion = Annotated[float, Field(gt=0, le=1)]
Settings = Mapping[str, Any]
"""Nested as in TOML, or with dotted keys."""

MAX_TOML_BYTES = 2**20


class DataConfig(Section):
    caption_share: Portion = 1.0
    """How much of each clip's captions to learn from, best first; never fewer than three."""
    text_caption_share: Portion = 0.3
    """The same for captions without video."""
    consensus_power: Amount = 0.0
    """A caption counts as its CIDEr-D against the clip's others, to this power."""
    frames_per_segment: Count = 3
    """Frames extracted in each segment, of which a training step sees a random one."""
    vary_frames: bool = False
    """Give each batch a random number of frames, up to the encoder's."""
    feature_dropout: Dropout = 0.0
    imagined_noise: Amount = 0.7
    """Noise on the features that stand in for absent video, as a share of their real error."""
    group_by_length: bool = False
    """Batch captions of like length, which saves about half the arithmetic."""
    max_clips: Annotated[int, Field(ge=1)] | None = None
    """For `d2-vl`: the prior reads this many, at about a second each. The hints learn from all."""
    own_captions: bool = False
    """For `d2-vl`: the last caption that is learned of a still is the prior's own."""


class LanguageConfig(Section):
    """Fine-tuning GPT-2 on the captions alone."""

    epochs: Natural = 3
    learning_rate: Rate = 5e-5
    batch: Count = 32
    max_captions: Annotated[int, Field(ge=1)] | None = None
    """Tune on a random sample of this many."""


class ForecastConfig(Section):
    """Training the forecaster, on all of every clip's captions."""

    epochs: Natural = 8
    min_steps: Natural = 100
    learning_rate: Rate = 3e-3
    clips_per_batch: Count = 256
    blend: Share = 0.5
    """The most of another clip that is mixed into each."""


class Stage(Section):
    epochs: Natural
    """The most; patience may end the stage sooner."""
    learning_rate: Rate
    clips_per_batch: Count = 48
    """Over all processes and accumulation steps."""
    schedule: Literal["constant", "linear", "thirds"] = "constant"
    """Linear falls to zero at the last epoch; thirds divides by three every five epochs."""
    warmup_steps: Natural = 0
    patience: Natural = 5
    """Epochs without a new validation best that end the stage; 0 never ends it early."""


class TrainConfig(Stage):
    """The cross-entropy stage, and what both stages share."""

    epochs: Natural = 50
    learning_rate: Rate = 1e-4
    captions_per_clip: Count = 1
    """Captions that share one encoding of their clip."""
    min_epoch_steps: Natural = 0
    """An epoch goes round a small dataset until it has this many steps."""
    weight_decay: Amount = 0.0
    label_smoothing: Dropout = 0.0
    max_gradient_norm: Rate = 1.0
    end_to_end: bool = False
    """Train the frame encoder too, from the videos themselves."""
    encoder_blocks: Annotated[int, Field(ge=1)] | None = None
    """With `end_to_end`, train only so many of its last blocks, from the others' cached output."""
    encoder_rate_share: Rate = 0.1
    """The frame encoder's learning rate, as a share of the stage's."""
    gradient_checkpointing: bool = False
    accumulation: Count = 1
    """Parts into which each process cuts its share of a batch, to save memory."""
    mixed_precision: Literal["auto", "no", "bf16", "fp16"] = "auto"
    """Auto is on for CUDA alone."""
    parent_clips: Natural = 150
    """In fine-tuning, the clips that the base model counts as; 0 turns rehearsing it off."""
    keep: Literal["best", "last"] = "best"
    keep_start: bool = True
    """Whether the best weights may be those of the model given, if no epoch beats them."""
    monitor: Literal["CIDEr", "perplexity"] = "CIDEr"
    """What says which cross-entropy epoch is best. On few clips, perplexity is much steadier."""
    min_gain: Share = 0.0
    """An epoch that lowers perplexity by less than this share counts against patience."""
    average_steps: Natural = 0
    """Validate and keep a moving average of the weights over about so many steps."""
    identification_weight: Amount = 0.0
    """The best checkpoint has the highest validation CIDEr + this * percent identified."""
    validation_beam: Count = 5
    sweep_teacher_share: bool = True
    """Choose VADD's γ on validation data when training ends."""
    hint_scale: Amount = 1.0
    """Multiplies the concept hints when training ends. Weaker ones break fewer sentences."""
    max_steps: Annotated[int, Field(ge=1)] | None = None
    """End each stage after this many steps, for trials."""
    checkpoint_minutes: Amount = 5.0
    seed: Natural = 0


class ScstConfig(Stage):
    """Self-critical training, which starts from the best cross-entropy weights."""

    epochs: Natural = 50
    learning_rate: Rate = 5e-6
    samples: Annotated[int, Field(ge=2)] = 5
    """At least two, since each sample's baseline is the mean reward of them all."""


class Recipe(ModelConfig):
    data: DataConfig = DataConfig()
    language: LanguageConfig = LanguageConfig()
    train: TrainConfig = TrainConfig()
    scst: ScstConfig = ScstConfig()
    forecast: ForecastConfig = ForecastConfig()

    @model_validator(mode="after")
    def _is_trainable(self) -> Self:
        if self.train.end_to_end and (self.encoder.motion or not self.encoder.name):
            raise ValueError("train.end_to_end needs an image encoder, and no motion model")
        if self.train.encoder_blocks and not self.train.end_to_end:
            raise ValueError("train.encoder_blocks needs train.end_to_end")
        if not self.train.epochs and not self.scst.epochs:
            raise ValueError("train.epochs and scst.epochs are both 0")
        return self

    @property
    def model(self) -> ModelConfig:
        return ModelConfig(**{name: getattr(self, name) for name in ModelConfig.model_fields})

    def changed(self, settings: Settings, source: str = "--set") -> "Recipe":
        """With `settings` laid over it; `source` is named if they are wrong."""
        merged = self.model_dump()
        for key, value in flatten(settings).items():
            *sections, name = key.split(".")
            table = merged
            for section in sections:
                if not isinstance(table.get(section), dict):
                    table[section] = {}
                table = table[section]
            table[name] = None if value == "none" and name != "tuning" else value
        try:
            return Recipe.model_validate(merged)
        except ValidationError as error:
            raise UsageError(f"{source}: {first_problem(error)}") from error

    def with_epochs(self, epochs: int) -> "Recipe":
        """That many for cross-entropy, and at most that many for the other stages."""
        others = {"scst": self.scst.epochs, "language": self.language.epochs}
        capped = {f"{stage}.epochs": min(own, epochs) for stage, own in others.items()}
        return self.changed({"train.epochs": epochs, **capped}, "--epochs")


def flatten(settings: Settings, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def read_settings(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_TOML_BYTES + 1)
        if len(content) > MAX_TOML_BYTES:
            raise InputError(path, "larger than the limit of 1 MB")
        return flatten(tomllib.loads(to_text(content)))
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from error
    except (ValueError, RecursionError) as error:
        raise InputError(path, f"not valid TOML: {error}") from error


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """From `KEY=VALUE`s. A value is TOML, or else a bare string."""
    settings = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, not {assignment!r}")
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except (ValueError, RecursionError):
            settings[key] = text
    return settings
