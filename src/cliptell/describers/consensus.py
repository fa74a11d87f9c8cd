"""Saying what several views of a clip agree on.

The prior writes two sentences of each view, and views fail in different ways. So every view then
reads every sentence, and SigLIP matches each to all of the clip's frames.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, pairwise

import numpy as np

from cliptell.config import Profile
from cliptell.cpu import available_cores, thread_map
from cliptell.describers.options import ModelOptions
from cliptell.describers.prior import Prior, Reading
from cliptell.generation.continuation import Answer, log_softmax
from cliptell.generation.decoding import Floats, Tokens, sigmoid
from cliptell.onnx.d2_vl import Memory, Steering
from cliptell.onnx.text import load_text_encoder
from cliptell.storage.features import Features, pick_frames
from cliptell.storage.model_folder import Bundle
from cliptell.text.sentences import as_sentence, without_preamble
from cliptell.vectors import unit
from cliptell.video.clip import Pixels

CONFIDENCE = (1.105, 13.69, 0.216, 1.111)
"""A constant, then the weights of `evidence`. `benchmarks/confidence.py` fits them."""

_ROWS_A_CORE = 16
"""Hypotheses that share each pass over the prior's weights. More gain little, and take memory."""
_SENTENCES_A_VIEW = 2
_COSINE_IN_NATS, _ENOUGH = 100.0, 5.0
"""One view is enough if its sentence is this likely, counting its cosine to the worst frame."""
_TYPICAL_SHARPNESS = 8.0


@dataclass(eq=False)
class Scene:
    """What the model has of a clip, or of a part of one."""

    features: Features
    """(frames, width), of the cheap frames."""
    views: Sequence[Pixels | Floats]
    """Pictures, or the prior's tokens for them, in the order in which to look."""
    sharpness: float = _TYPICAL_SHARPNESS
    needs_all: bool = False
    """Whether each view is known to show something that the others do not."""
    close_up: Features | None = None
    """(1, width): counts for as much as the frames, in which its subject is too small to see."""


@dataclass(frozen=True, eq=False)
class Look:
    """One view, and what the prior wrote of it."""

    tokens: Floats
    reading: Reading
    answers: list[Answer]
    """Best first."""
    log_probabilities: dict[Tokens, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Candidate:
    text: str
    tokens: Tokens
    view: int
    """The first one of which it was written."""
    log_probability: float
    """The mean over the views."""
    embedding: Floats


@dataclass(frozen=True, eq=False)
class Verdict:
    scene: Scene
    looks: list[Look]
    candidates: list[Candidate]
    """Best first."""


class Consensus:
    def __init__(self, bundle: Bundle, options: ModelOptions, profile: Profile) -> None:
        config = self._config = bundle.config
        self._profile = profile
        # PyTorch spreads each operator over the cores by itself.
        self.threads = 1 if options.wants_torch else options.threads or available_cores()
        self.prior = Prior(config.prior.source, options, profile.key_merge)
        self._adapter = self.prior.adapter_of(bundle)
        self.steering = Steering(bundle)
        self._text = load_text_encoder(*config.encoder.source, threads=1, quantised=True)

    def judge(self, scenes: Sequence[Scene]) -> list[Verdict]:
        """A scene's verdict depends on that scene alone."""
        looks: dict[Scene, list[Look]] = {scene: [] for scene in scenes}
        texts: dict[str, Floats] = {}

        def rank(scene: Scene, count: int) -> Verdict:
            return self._rank(scene, looks[scene][:count], texts)

        # A core that would be idle takes the second view, in case it is needed.
        spare = 2 * len(scenes) <= self.threads
        self._look(looks, {s: self._views(s) if spare or s.needs_all else 1 for s in scenes})
        first = thread_map(
            lambda s: rank(s, self._views(s) if s.needs_all else 1), scenes, self.threads
        )
        verdicts = dict(zip(scenes, first, strict=True))
        unsettled = [
            v.scene for v in first if len(v.looks) < self._views(v.scene) and not _is_settled(v)
        ]
        self._look(looks, {scene: self._views(scene) for scene in unsettled})
        second = thread_map(lambda s: rank(s, self._views(s)), unsettled, self.threads)
        verdicts.update(zip(unsettled, second, strict=True))
        return list(verdicts.values())

    def embed(self, text: str) -> Floats:
        return unit(self._text.embed([text])[0])

    def memory(self, scenes: Sequence[Scene]) -> Memory:
        shown = self.frames_shown
        return self.steering.encode([pick_frames(scene.features, shown) for scene in scenes])

    @property
    def frames_shown(self) -> int:
        """To the steering."""
        most = self._config.encoder.frames
        return min(self._profile.frames or most, most)

    def _views(self, scene: Scene) -> int:
        return min(len(scene.views), self._profile.views)

    def _look(self, looks: dict[Scene, list[Look]], counts: dict[Scene, int]) -> None:
        """Add to `looks` until each of these scenes has its count."""
        jobs = [(s, s.views[n]) for s, count in counts.items() for n in range(len(looks[s]), count)]
        if not jobs:
            return
        seen = thread_map(lambda job: (job[0], *self._read(job[1])), jobs, self.threads)
        shares = -(-len(jobs) * self._profile.beam // (_ROWS_A_CORE * self.threads)) * self.threads
        edges = np.unique(np.linspace(0, len(jobs), shares + 1).round().astype(int))
        groups = [seen[start:end] for start, end in pairwise(edges)]
        written = chain(*thread_map(self._search, groups, self.threads))
        for (scene, tokens, reading), answers in zip(seen, written, strict=True):
            looks[scene].append(Look(tokens, reading, answers))

    def _read(self, view: Pixels | Floats) -> tuple[Floats, Reading]:
        prior, config = self.prior, self._config
        tokens = prior.see(view.astype(np.uint8)) if view.ndim == 3 else view.astype(np.float32)
        prompt = prior.prompt(tokens, config.prior.question)
        return tokens, prior.read(prompt, config.max_tokens, self._adapter)

    def _search(self, seen: list[tuple[Scene, Floats, Reading]]) -> list[list[Answer]]:
        scenes, _, readings = zip(*seen, strict=True)
        steer, prior = partial(self.steering.steer, self.memory(scenes)), self.prior
        most, beam = self._config.max_tokens, self._profile.beam
        return prior.write(readings, prior.ends_sentence, most, beam, steer)

    def _rank(self, scene: Scene, looks: list[Look], texts: dict[str, Floats]) -> Verdict:
        written: dict[Tokens, int] = {}
        for view, look in enumerate(looks):
            for answer in look.answers[:_SENTENCES_A_VIEW]:
                written.setdefault(answer.tokens, view)
        candidates = []
        likelihoods = np.mean([self._score(scene, look, list(written)) for look in looks], axis=0)
        for (tokens, view), likelihood in zip(written.items(), likelihoods.tolist(), strict=True):
            if (text := self.sentence(tokens)) not in texts:
                texts[text] = self.embed(text)
            candidates.append(Candidate(text, tokens, view, likelihood, texts[text]))
        gist = self._profile.specificity * _frames(scene).mean(axis=0)
        candidates.sort(
            key=lambda c: (
                without_preamble(c.text) != c.text,
                -c.log_probability - c.embedding @ gist,
            )
        )
        return Verdict(scene, looks, candidates)

    def sentence(self, tokens: Tokens) -> str:
        return as_sentence(self.prior.decode(tokens).split())

    def _score(self, scene: Scene, look: Look, answers: list[Tokens]) -> list[float]:
        """Steered, so that what a fine-tune has learned counts as likely."""
        known = look.log_probabilities
        known.update((answer.tokens, answer.log_probability) for answer in look.answers)
        if new := [tokens for tokens in answers if tokens not in known]:
            states = np.concatenate(self.prior.states(look.reading, new))
            before = [tokens[:n] for tokens in new for n in range(len(tokens))]
            logits, clips = self.prior.language.logits(states), np.zeros(len(states), np.int64)
            step = log_softmax(
                self.steering.steer(self.memory([scene]), states, logits, clips, before)
            )
            each = step[np.arange(len(step)), list(chain(*new))]
            starts = np.cumsum([0, *map(len, new[:-1])])
            known.update(zip(new, np.add.reduceat(each, starts).tolist(), strict=True))
        return [known[tokens] for tokens in answers]


def evidence(scene: Scene, said: Candidate) -> Floats:
    """How well it matches the frames, how likely the views find it, and any lack of sharpness.

    "A blurry view of a hand" matches any blur well, so the match alone would trust it.
    """
    sharpness = min(0, math.log((scene.sharpness + 0.1) / _TYPICAL_SHARPNESS))
    return np.array([_frames(scene).mean(axis=0) @ said.embedding, said.log_probability, sharpness])


def confidence(scene: Scene, said: Candidate) -> float:
    return float(sigmoid(np.dot(CONFIDENCE, (1, *evidence(scene, said)))))


def _frames(scene: Scene) -> Features:
    """The unit vectors to which a sentence is matched."""
    if scene.close_up is None:
        return unit(scene.features)
    return unit(np.concatenate([scene.features, scene.close_up.repeat(len(scene.features), 0)]))


def _is_settled(verdict: Verdict) -> bool:
    best = verdict.candidates[0]
    worst = (_frames(verdict.scene) @ best.embedding).min()
    return bool(best.log_probability + _COSINE_IN_NATS * worst >= _ENOUGH)
