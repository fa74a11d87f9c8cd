"""A model folder: configuration, vocabulary, weights and card. See docs/formats.md."""

import gzip
import hashlib
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load, save

from cliptell.config import Count, EncoderConfig, ModelConfig, Section, first_problem
from cliptell.errors import InputError
from cliptell.storage.hub import read_json
from cliptell.storage.weights import Tensors
from cliptell.text.trigrams import Trigrams
from cliptell.text.vocabulary import Vocabulary
from cliptell.version import __version__

FORMAT_VERSION = 1
CONFIG, VOCABULARY, CARD = "config.json", "vocabulary.json", "README.md"
WEIGHTS, SYNTAX_WEIGHTS, ENCODER_FOLDER = "weights.safetensors", "syntax.safetensors", "encoder"
TRIGRAMS = "trigrams.safetensors.gz"
MAX_TRIGRAM_BYTES = 2**28
COEFFICIENTS = 3
BUNDLED = Path(__file__).parents[1] / "bundled"

Arrays = Mapping[str, NDArray[Any]]


class Manifest(Section):
    """The content of config.json."""

    format_version: int = FORMAT_VERSION
    written_by: str = f"cliptell {__version__}"
    model: ModelConfig
    feature_width: Count
    calibration: dict[str, tuple[float, ...]] = {}  # noqa: RUF012 - pydantic copies defaults
    """For each profile, the coefficients that turn a caption's evidence into its confidence."""
    tuned_encoder: bool = False
    """Whether the folder holds its own, fine-tuned frame encoder."""
    tensors: dict[str, dict[str, tuple[int, ...]]] = {}  # noqa: RUF012
    """The shape of every tensor in each weights file."""

    @property
    def files(self) -> list[str]:
        """What the folder needs besides config.json."""
        encoder = ["config.json", "preprocessor_config.json", "model.safetensors"]
        tuned = [f"{ENCODER_FOLDER}/{name}" for name in encoder if self.tuned_encoder]
        return [*[VOCABULARY] * bool(self.model.family.network), *self.tensors, *tuned]


class Weights(dict[str, NDArray[np.float32]]):
    """The tensors of one file. Asking for an absent one is the file's fault, and says so."""

    def __init__(self, path: Path, tensors: Arrays) -> None:
        super().__init__({name: t.astype(np.float32, copy=False) for name, t in tensors.items()})
        self.path = path

    def __missing__(self, name: str) -> NDArray[np.float32]:
        raise InputError(self.path, f"the tensor {name} is missing")


@dataclass(frozen=True, eq=False)
class Bundle:
    folder: Path
    manifest: Manifest
    vocabulary: Vocabulary
    weights: Weights
    syntax_weights: Weights
    """GPT-2's fine-tuning: `NAME.down` and `NAME.up`, whose product is added to its tensor NAME,
    or a replacement for NAME itself. Empty where GPT-2 is untuned or unused. `d2-vl` keeps its
    prior's `adapter` here."""

    @property
    def config(self) -> ModelConfig:
        return self.manifest.model

    @property
    def encoder(self) -> EncoderConfig:
        """The frame encoder to run: the folder's own if it was fine-tuned."""
        if not self.manifest.tuned_encoder:
            return self.config.encoder
        folder = str((self.folder / ENCODER_FOLDER).resolve())
        return self.config.encoder.model_copy(update={"name": folder, "revision": None})

    @cached_property
    def digest(self) -> str:
        """Of the files as stored, so that it outlasts a release that adds a setting."""
        return self._digest_of(CONFIG, *self.manifest.files)

    @cached_property
    def weights_digest(self) -> str:
        """Of what the model has learned, whatever its settings for decoding."""
        return self._digest_of(*self.manifest.files)

    def _digest_of(self, *names: str) -> str:
        digest = hashlib.sha256()
        for name in names:
            if not name.startswith(ENCODER_FOLDER):
                digest.update((self.folder / name).read_bytes())
        return digest.hexdigest()[:16]


def is_bundle(folder: Path) -> bool:
    """Whether the folder is meant as a cliptell model, however damaged."""
    return (folder / VOCABULARY).exists() or (folder / WEIGHTS).exists()


def read_manifest(folder: Path) -> Manifest:
    raw = read_json(folder / CONFIG)
    version = raw.get("format_version")
    if not isinstance(version, int):
        raise InputError(folder / CONFIG, "not a cliptell model: it has no format_version")
    if version > FORMAT_VERSION:
        raise InputError(
            folder / CONFIG,
            f"model format {version} is newer than this cliptell reads ({FORMAT_VERSION}); upgrade",
        )
    try:
        manifest = Manifest.model_validate(raw)
    except ValidationError as error:
        raise InputError(folder / CONFIG, first_problem(error)) from error
    if any(len(each) != COEFFICIENTS for each in manifest.calibration.values()):
        raise InputError(folder / CONFIG, f"a calibration has {COEFFICIENTS} coefficients")
    if manifest.tensors.keys() - {SYNTAX_WEIGHTS, TRIGRAMS} != {WEIGHTS}:
        raise InputError(folder / CONFIG, "'tensors' does not list the model's weights files")
    return manifest


def load_bundle(folder: Path) -> Bundle:
    """Anything missing, damaged or unexpected is an `InputError`."""
    manifest = read_manifest(folder)
    weights, syntax_weights = (
        _read_weights(folder / name, manifest.tensors.get(name))
        for name in (WEIGHTS, SYNTAX_WEIGHTS)
    )
    if not manifest.model.family.network:
        return Bundle(folder, manifest, Vocabulary(), weights, syntax_weights)
    vocabulary = _read_vocabulary(folder / VOCABULARY)
    if len(vocabulary) != (rows := len(weights["embedding.weight"])):
        raise InputError(folder / VOCABULARY, f"{len(vocabulary)} tokens, but weights for {rows}")
    if manifest.model.uses_syntax and vocabulary.gpt_ids is None:
        raise InputError(folder / VOCABULARY, "a syntax-aware decoder needs gpt_ids")
    if TRIGRAMS in manifest.tensors:
        vocabulary = replace(vocabulary, trigrams=_read_trigrams(folder / TRIGRAMS, rows))
    return Bundle(folder, manifest, vocabulary, weights, syntax_weights)


def write_bundle(
    folder: Path,
    manifest: Manifest,
    vocabulary: Vocabulary,
    weights: Arrays,
    syntax_weights: Arrays,
    card: str,
) -> None:
    """Fill `folder`, which the caller then moves into place."""
    files = {WEIGHTS: weights} | ({SYNTAX_WEIGHTS: syntax_weights} if syntax_weights else {})
    if vocabulary.trigrams:
        # Sorted columns compress far better than rows.
        columns = vocabulary.trigrams.rows.T.astype(np.min_scalar_type(len(vocabulary)), order="C")
        files[TRIGRAMS] = {"trigrams": columns}
    shapes = {file: {name: t.shape for name, t in held.items()} for file, held in files.items()}
    folder.mkdir(parents=True, exist_ok=True)
    for file, tensors in files.items():
        data = save(dict(tensors))
        (folder / file).write_bytes(gzip.compress(data, 6, mtime=0) if file == TRIGRAMS else data)
    config = manifest.model_copy(update={"tensors": shapes}).model_dump_json(indent=1)
    texts = {CONFIG: config + "\n", CARD: card}
    if manifest.model.family.network:
        stored = {name: getattr(vocabulary, name) for name in ("tokens", "gpt_ids", "rarity")}
        texts[VOCABULARY] = json.dumps(stored) + "\n"
    for file, text in texts.items():
        (folder / file).write_text(text, encoding="utf-8", newline="")


def _read_vocabulary(path: Path) -> Vocabulary:
    raw = read_json(path)
    try:
        gpt_ids = None if raw["gpt_ids"] is None else tuple(map(int, raw["gpt_ids"]))
        return Vocabulary(tuple(map(str, raw["tokens"])), gpt_ids, tuple(map(float, raw["rarity"])))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(path, f"not a vocabulary: {error}") from error


def _read_trigrams(path: Path, tokens: int) -> Trigrams:
    try:
        with gzip.open(path) as stream:
            data = stream.read(MAX_TRIGRAM_BYTES + 1)
        if len(data) > MAX_TRIGRAM_BYTES:
            raise InputError(path, f"unpacks to more than {MAX_TRIGRAM_BYTES >> 20} MB")
        rows = load(data)["trigrams"].T
    except (OSError, EOFError, zlib.error, SafetensorError, KeyError) as error:
        raise InputError(path, f"is missing, truncated or damaged ({error})") from error
    if rows.dtype.kind != "u" or rows.shape[1:] != (3,) or (rows >= tokens).any():
        raise InputError(path, f"does not hold trigrams of the model's {tokens} tokens")
    return Trigrams(rows)


def _read_weights(path: Path, shapes: dict[str, tuple[int, ...]] | None) -> Weights:
    if shapes is None:
        return Weights(path, {})
    weights = Weights(path, Tensors(path))
    for name, shape in shapes.items():
        if weights[name].shape != shape:
            raise InputError(path, f"the tensor {name} is {weights[name].shape}, not {shape}")
        if not np.isfinite(weights[name]).all():
            raise InputError(path, f"the tensor {name} holds values that are not finite")
    if unexpected := sorted(weights.keys() - shapes.keys()):
        raise InputError(path, f"the tensor {unexpected[0]} does not belong to this model")
    return weights
