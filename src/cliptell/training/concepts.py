"""What the frame encoder's text tower adds to training: hints, and stand-ins for absent video."""

import json
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cliptell.annotations import Example
from cliptell.config import EncoderConfig
from cliptell.errors import InputError
from cliptell.models.d2_vl import Steering
from cliptell.models.hints import ConceptHints
from cliptell.storage.cache import cache_dir
from cliptell.storage.features import Features
from cliptell.storage.hub import fetch_json, identify
from cliptell.text.sentences import FUNCTION_WORDS
from cliptell.training import Track
from cliptell.training.corpus import Tokeniser, word_counts, word_uses

_MOST_CONCEPTS = 4000
_RIDGE = 3.0
_WHITENING_FLOOR = 2.0
"""Added to each direction's variance, in units of their mean, since the faintest are noise."""


@dataclass(frozen=True)
class Concepts:
    """Words that may name something in a picture, the most used first."""

    words: list[str]
    vectors: Tensor
    """(words, feature width), of unit length."""


def has_text_tower(encoder: EncoderConfig) -> bool:
    if not encoder.name or encoder.motion:
        return False
    return fetch_json(*encoder.source, "config.json").get("model_type") == "siglip"


def choose_concepts(examples: Sequence[Example], known: Sequence[str]) -> list[str]:
    """Ranked by the clips of which two captions use them, or one where a clip has few."""
    agreed: Counter[str] = Counter()
    for example in examples:
        needed = 2 if len(example.captions) > 3 else 1
        agreed.update(word for word, count in word_uses(example).items() if count >= needed)
    words = [w for w in known if agreed[w] and w.isalpha() and w not in FUNCTION_WORDS and w[1:]]
    return sorted(words, key=lambda word: (-agreed[word], word))[:_MOST_CONCEPTS]


def embed_words(
    words: list[str], encoder: EncoderConfig, track: Track, *, quantised: bool = False
) -> Concepts:
    """A word costs about as much as half a frame, so each is embedded once and cached."""
    tower = json.dumps([encoder.name, identify(*encoder.source), *["int8"] * quantised])
    path = cache_dir() / "words-1.sqlite"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=600)) as cache:
            cache.execute(
                "CREATE TABLE IF NOT EXISTS words (tower, word, vector, PRIMARY KEY (tower, word))"
            )
            known = dict(cache.execute("SELECT word, vector FROM words WHERE tower = ?", [tower]))
            if missing := [word for word in words if word not in known]:
                from cliptell.onnx.text import load_text_encoder

                text_encoder = load_text_encoder(*encoder.source, quantised=quantised)
                for first in track(range(0, len(missing), 16), "Embedding words"):
                    batch = missing[first : first + 16]
                    fresh = dict(zip(batch, map(bytes, text_encoder.embed(batch)), strict=True))
                    known |= fresh
                    with cache:
                        rows = [(tower, *item) for item in fresh.items()]
                        cache.executemany("INSERT OR REPLACE INTO words VALUES (?, ?, ?)", rows)
    except (OSError, sqlite3.Error) as error:
        raise InputError(path, f"the cache of word embeddings cannot be used: {error}") from error
    vectors = np.array([np.frombuffer(known[word], np.float32) for word in words], np.float32)
    return Concepts(words, F.normalize(torch.from_numpy(vectors), dim=-1))


def fit_hints(hints: ConceptHints | Steering, concepts: Concepts, clips: Tensor) -> None:
    """Choose the hints' basis. `clips` holds the centred mean frame of each.

    A few broad directions (cartoon or film, food or not) hold most of the variance, and would
    decide every match. Whitening lets the many narrow ones, which tell words apart, be heard.
    """
    # A handful of words would have themselves for a centre.
    hints.text_centre.copy_(concepts.vectors.sum(0) / (len(concepts.words) + 1))
    words, clips = concepts.vectors - hints.text_centre, F.normalize(clips, dim=-1)
    both = torch.cat([side / side.norm().clamp(min=1e-6) for side in (words, clips)])
    variances, directions = torch.linalg.eigh(both.T @ both)
    whitening = directions * (variances + _WHITENING_FLOOR * variances.mean()).rsqrt()
    basis = whitening.flip(1)[:, : hints.basis.shape[1]]
    matches = clips @ basis @ F.normalize(words @ basis, dim=-1).T
    hints.basis[:, : basis.shape[1]] = basis / matches.square().mean().sqrt().clamp(min=1e-3)


def add_hinted_words(hints: ConceptHints, concepts: Concepts, tokeniser: Tokeniser) -> None:
    """Give each token that has no vector that of its own word, else of the commonest it is in."""
    lengths = hints.words.norm(dim=1)
    usual = lengths[lengths > 0].mean() if lengths.any() else 1.0
    vectors = usual * F.normalize((concepts.vectors - hints.text_centre) @ hints.basis, dim=-1)
    spellings = [tokeniser.tokens_of(word) for word in concepts.words]
    plain = {token for word in FUNCTION_WORDS for token in tokeniser.tokens_of(word)}
    for index in sorted(range(len(spellings)), key=lambda index: len(spellings[index]) > 1):
        for token in spellings[index]:
            if token not in plain and not hints.words[token].any():
                hints.words[token] = vectors[index]


class SyntheticFeatures:
    """Features for clips that have captions and no video.

    Kernel ridge regression, fitted on the clips that have both, predicts a clip's mean feature
    from the words of its captions and from those words' text embeddings. Each draw adds noise
    shaped like the regression's leave-one-out errors, so that the decoder trusts the stand-in no
    more than it deserves, and borrows its frame-to-frame variation from a real clip.
    """

    def __init__(
        self,
        concepts: Concepts,
        paired: Sequence[Example],
        means: Tensor,
        unseen: Sequence[Example],
    ) -> None:
        """`means` holds the mean unit frame of each of `paired`."""
        centre = means.mean(0)
        spread = Counter(word for example in (*paired, *unseen) for word in word_uses(example))
        total = len(paired) + len(unseen) + 1
        rarity = torch.tensor([total / (spread[word] + 1) for word in concepts.words]).log().sqrt()
        vectors = concepts.vectors - concepts.vectors.mean(0)

        def bags(examples: Sequence[Example]) -> Tensor:
            counts = word_counts(examples, concepts.words)
            return F.normalize(torch.from_numpy(counts) ** 0.7 * rarity, dim=-1)

        known = bags(paired)
        gist_centre = (known @ vectors).mean(0)
        gists, targets = F.normalize(known @ vectors - gist_centre), F.normalize(means - centre)
        # Text and picture share a space, so the regression starts from a scaled identity.
        scale = (gists * targets).sum() / gists.square().sum().clamp(min=1e-6)
        kernel = gists @ gists.T + known @ known.T + _RIDGE * torch.eye(len(known))
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
        dual = inverse @ (targets - scale * gists)
        from_gist, from_bag = gists.T @ dual + scale * torch.eye(len(centre)), known.T @ dual

        def predict(examples: Sequence[Example]) -> Tensor:
            bag = bags(examples)
            return F.normalize(bag @ vectors - gist_centre) @ from_gist + bag @ from_bag

        chunks = [predict(unseen[first : first + 1024]) for first in range(0, len(unseen), 1024)]
        errors = dual / inverse.diag()[:, None]
        variances, axes = torch.linalg.eigh(errors.T @ errors / len(errors))
        self._predictions = torch.cat(chunks).half().numpy()
        self._noise = (axes * variances.clamp(min=0).sqrt()).numpy()
        self._centre = centre.numpy()

    def draw(self, clip: int, like: Features, noise: float, rng: np.random.Generator) -> Features:
        """Frames for `unseen[clip]`, as many and as varied as those of `like`."""
        frames = like / np.linalg.norm(like, axis=1, keepdims=True)
        mean = frames.mean(0)
        error = self._noise @ rng.standard_normal(len(mean), np.float32)
        direction = self._predictions[clip] + np.float32(noise) * error
        direction *= np.linalg.norm(mean - self._centre) / np.linalg.norm(direction)
        return self._centre + direction + (frames - mean)
