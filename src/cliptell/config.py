"""What a model is: everything that its folder must record to be run again."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

Count = Annotated[int, Field(ge=1, le=16384)]
Depth = Annotated[int, Field(ge=1, le=48)]
Frames = Annotated[int, Field(ge=1, le=256)]
Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]

PINNED = {
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "distilbert/distilgpt2": "2290a62682d06624634c1f46a6ad5be0f47f38aa",
    "openai-community/gpt2": "607a30d783dfa663caf39e06633721c8d4cfcd7e",
    "HuggingFaceTB/SmolVLM2-256M-Video-Instruct": "9cda5c165b28c68a52e9bb542d2b89f0f6963709",
}
"""The revisions meant where a configuration names none."""

HINT_KNEE = 1.5
"""In `d2-vl`, a word that matches the clip by more standard deviations gets a second gate."""


class Section(BaseModel):
    """Settings are immutable, and a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Pretrained(Section):
    """A model on the Hugging Face Hub, or in a folder."""

    name: str
    revision: str | None = None

    @property
    def source(self) -> tuple[str, str]:
        return self.name, self.revision or PINNED.get(self.name, "main")


class MotionConfig(Pretrained):
    stride: Annotated[int, Field(ge=1, le=64)] = 1
    """The step between the frames that it sees, which should be the one that it learned from."""


class EncoderConfig(Pretrained):
    """What turns frames into features."""

    name: str = "google/siglip-base-patch16-224"
    """Empty where features are imported; such a model cannot read video."""
    size: Annotated[int, Field(ge=16, le=1024)] = 224
    frames: Frames = 12
    motion: MotionConfig | None = None
    """A video model whose vector for the frames around each frame goes before the frame's own."""
    standardise: bool = True
    """Give features unit length, then centre and scale them as the training set was."""


class TextConfig(Section):
    max_words: Annotated[int, Field(ge=1, le=200)] = 30
    keep_punctuation: bool = False
    min_count: Count = 1
    """Rarer words are unknown to the model."""
    vocabulary_limit: Annotated[int, Field(ge=1)] | None = None
    """So are all but this many of the words that describe the most clips."""


class SyntaxConfig(Pretrained):
    """The GPT-2 whose tokenizer D² shares and whose states it attends to."""

    name: str = "openai-community/gpt2"
    tuning: Literal["whole", "adapter", "none"] = "whole"
    rank: Count = 8


class D2Config(Section):
    width: Count = 512
    heads: Count = 8
    feedforward: Count = 2048
    temporal_layers: Depth = 3
    decoder_layers: Depth = 3
    dropout: Dropout = 0.1
    residual_attention: bool = True
    temporal_attention: bool = True
    syntax_aware: bool = True
    readout: bool = False
    """Keep the syntax-aware decoder's last attention even without GPT-2, to compare the two."""
    tie_embeddings: bool = False

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} is not a multiple of {self.heads} heads")
        return self


class VaddConfig(Section):
    hidden: Count = 1024
    embedding: Count = 512
    attention: Count = 512
    dropout: Dropout = 0.5
    visual_aware: bool = True
    dual_stream: bool = True
    self_forcing_weight: Annotated[float, Field(ge=0)] = 0.8
    """The paper's λ."""
    teacher_share: Share = 0.7
    """The paper's γ."""


class PriorConfig(Pretrained):
    """The vision-language model that `d2-vl` steers, and how hard."""

    name: str = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
    size: Annotated[int, Field(ge=16, le=1024)] = 512
    """The side of the key frame."""
    question: str = "Provide a one-sentence caption for the provided image."
    strength: Annotated[float, Field(ge=0, le=4)] = 1.0
    """Scales the residual logits; 0 leaves the prior alone."""
    hint_strength: Annotated[float, Field(ge=0, le=8)] = 1.0
    """Scales the concept hints among them again."""


class Profile(Section):
    """One trade of quality against speed."""

    frames: Frames | None = None
    """By default, the encoder's."""
    beam: Annotated[int, Field(ge=1, le=64)] = 5
    merge: Annotated[int, Field(ge=0)] = 0
    """Patch tokens that the ONNX runtime's encoder drops by merging; 0 keeps them all."""
    key_merge: Annotated[float, Field(ge=0, lt=0.5)] = 0.0
    """For `d2-vl`, the share of its tokens that each block of the key frame's encoder merges."""
    views: Annotated[int, Field(ge=1, le=2)] = 1
    """For `d2-vl`, the most pictures of a clip that its prior sees."""
    length_reward: float = 0.0
    """Added to a hypothesis's log-probability for each token."""
    samples: Annotated[int, Field(ge=0, le=256)] = 0
    """Samples whose consensus chooses among the beam; 0 takes its first, as the papers do."""
    specificity: Annotated[float, Field(ge=0)] = 0.0
    """How much that choice favours naming what is rare and likely over plain agreement.
    For `d2-vl`, the weight of a sentence's cosine to the frames against its log-probability."""
    fluency: Annotated[float, Field(ge=0)] = 0.0
    """The weight in that choice of the decoder's mean log-probability of a token."""
    likelihood: Annotated[float, Field(ge=0)] = 0.0
    """The weight of their sum, which prefers a short sentence to one that piles up words."""
    absence: Annotated[float, Field(ge=0)] = 0.0
    """With samples, what naming a person costs, for each unit of log-odds that nobody is seen."""
    trigram_penalty: Annotated[float, Field(ge=0)] = 0.0
    """With samples, what three tokens in a row cost if no training caption has them."""
    forecast_share: Share = 0.0
    """The forecaster's say, against the samples', in which words are expected."""
    guidance: Annotated[tuple[Annotated[float, Field(ge=0)], ...], Field(max_length=8)] = ()
    """With samples, a beam search for each: how hard it is pulled towards the expected words."""


@dataclass(frozen=True)
class Family:
    """One kind of model. Its parts are named as `module:name`, and imported only when used."""

    title: str
    section: str
    """The field of `ModelConfig` that holds its own settings."""
    network: str | None = None
    """A `CaptionModel`. A family without one has no vocabulary.json, and gives the rest itself."""
    graph: str | None = None
    """The same network, as an `onnx.network.Network`."""
    describer: str = "cliptell.describers.trained:TrainedDescriber"
    trainer: str = "cliptell.training.run:train"
    subwords: bool = False
    """Whether its tokens are a language model's pieces of words, rather than whole words."""
    loss_per: Literal["token", "caption"] = "token"
    """What its cross-entropy is an average over."""

    def load(self, part: Literal["network", "graph", "describer", "trainer"]) -> Any:
        return resolve_name(getattr(self, part))


FAMILIES = {
    "d2": Family("D²", "d2", "cliptell.models.d2:D2", "cliptell.onnx.d2:D2", subwords=True),
    "vadd": Family(
        "VADD", "vadd", "cliptell.models.vadd:Vadd", "cliptell.onnx.vadd:Vadd", loss_per="caption"
    ),
    "d2-vl": Family(
        "D²-VL",
        "prior",
        describer="cliptell.describers.steered:SteeredDescriber",
        trainer="cliptell.training.steering.trainer:train",
        subwords=True,
    ),
}


class ModelConfig(Section):
    architecture: str = "d2"
    """A key of `FAMILIES`."""
    encoder: EncoderConfig = EncoderConfig()
    text: TextConfig = TextConfig()
    syntax: SyntaxConfig = SyntaxConfig()
    d2: D2Config = D2Config()
    vadd: VaddConfig = VaddConfig()
    prior: PriorConfig = PriorConfig()
    hint_width: Annotated[int, Field(ge=0, le=4096)] = 0
    """Dimensions kept of the word vectors behind concept hints; 0 turns hints off."""
    hint_gates: Annotated[int, Field(ge=1, le=64)] = 1
    """With more than one, each kind of word has its own gate for its hints."""
    forecast_width: Annotated[int, Field(ge=0, le=4096)] = 0
    """Of the forecaster, which builds on the hints; 0 leaves it out."""
    best: Profile = Profile()
    fast: Profile = Profile(frames=4, beam=3)

    @field_validator("architecture")
    @classmethod
    def _is_a_family(cls, name: str) -> str:
        if name not in FAMILIES:
            raise ValueError(f"choose from {', '.join(FAMILIES)}")
        return name

    @model_validator(mode="after")
    def _hints_have_standardised_features(self) -> Self:
        if self.hint_width and not self.encoder.standardise:
            raise ValueError("hint_width needs encoder.standardise")
        return self

    @property
    def family(self) -> Family:
        return FAMILIES[self.architecture]

    def has(self, switch: str) -> bool:
        """Whether the family's own section has this switch, and it is on."""
        return getattr(getattr(self, self.family.section), switch, False)

    @property
    def profiles(self) -> dict[str, Profile]:
        return {"best": self.best, "fast": self.fast}

    @property
    def uses_syntax(self) -> bool:
        return self.has("syntax_aware")

    @property
    def uses_prior(self) -> bool:
        return self.family.section == "prior"

    @property
    def forecasts(self) -> bool:
        return bool(self.hint_width and self.forecast_width)

    @property
    def max_tokens(self) -> int:
        """The most that a caption has, its end included. A word may be several BPE pieces."""
        words = self.text.max_words
        return (2 * words if self.family.subwords else words) + 1


def first_problem(error: ValidationError) -> str:
    """One line for a person, naming the key."""
    problem = error.errors()[0]
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"unknown key {key}"
    message = problem["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message
