"""`d2-vl` at work: cheap frames choose a key frame, and steer what the prior says of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from cliptell.cpu import available_cores, side_by_side
from cliptell.describers.frames import load_frame_encoder
from cliptell.describers.key_frames import key_frame, parts, sampling_with_key_frame, shrunk
from cliptell.describers.options import ModelOptions
from cliptell.describers.prior import Prior
from cliptell.describers.protocols import Description
from cliptell.describers.trained import choose_profile
from cliptell.describers.vlm import question
from cliptell.describers.vlm.smolvlm import as_video
from cliptell.errors import UsageError
from cliptell.generation.continuation import Answer
from cliptell.generation.decoding import Floats, Tokens
from cliptell.generation.guidance import HintedGuidance
from cliptell.generation.selection import Draft
from cliptell.onnx.d2_vl import Steering
from cliptell.onnx.text import load_text_encoder
from cliptell.results import Word
from cliptell.storage.features import Features, pick_frames
from cliptell.storage.model_folder import Bundle
from cliptell.text.paragraphs import in_order
from cliptell.text.sentences import as_sentence
from cliptell.video.clip import Clip, Pixels

_ROWS_A_CORE = 16
"""Hypotheses that share each reading of the prior's weights. More gain little, and take memory."""
_MATCHED = 3
"""How many of a beam's sentences are matched against the frames; each costs a third of a frame."""
_ELABORATE = "Describe this image in detail."
_ELABORATION_TOKENS = 64


@dataclass(frozen=True, eq=False)
class View:
    """What the model has seen of a clip, or of a part of one."""

    features: Features
    """(frames, width), of the cheap frames."""
    key: Floats
    """The key frame, as the prior's tokens."""


class SteeredDescriber:
    def __init__(self, bundle: Bundle, options: ModelOptions, *, from_video: bool = True) -> None:
        if not from_video:
            raise UsageError(
                f"{options.model} looks at a frame, so it needs the videos, not features"
            )
        config = self._config = bundle.config
        profile = self._profile = choose_profile(config, options)
        self.name, self._options = options.model, options
        self.sampling = sampling_with_key_frame(config, options)
        self._shown = min(self.sampling.frames, config.encoder.frames)
        self.embedding_space = config.encoder.source
        settings = self.sampling.frames, profile.beam, options.detail, options.prompt
        self.fingerprint = f"{bundle.digest}/{options.profile}/{question.fingerprint_of(*settings)}"
        # PyTorch spreads each operator over the cores by itself.
        self._threads = 1 if options.wants_torch else options.threads or available_cores()
        self._at_once = max(1, _ROWS_A_CORE // profile.beam)
        self.batch = 1 if options.detail == "long" else max(self._threads, 8)
        self._calibration = bundle.manifest.calibration.get(options.profile)
        self._prior = Prior(config.prior.source, options, profile.key_merge)
        self._prior.check(options.prompt or "")
        self._steering = Steering(bundle)
        self._guidance = None
        if profile.guidance:
            self._guidance = HintedGuidance(bundle.weights, profile.guidance[0])
        self._frames = load_frame_encoder(config.encoder, options, profile.merge)
        self._text = load_text_encoder(*config.encoder.source, threads=1, quantised=True)

    def describe(
        self, clips: Sequence[Clip], *, explain: bool = False, candidates: int = 0
    ) -> list[Description]:
        if not clips:
            return []
        features = self._frames.embed([shrunk(clip, self._config.encoder.size) for clip in clips])
        if self._options.detail == "long":
            return list(map(self._follow, clips, features))
        views = self._look([clip.frames for clip in clips], features)
        if self._options.prompt is not None:
            return side_by_side(
                lambda view: self._answer([view.key], view.features), views, self._threads
            )
        return self.describe_views(views, explain=explain, candidates=candidates)

    def describe_views(
        self, views: Sequence[View], *, explain: bool = False, candidates: int = 0
    ) -> list[Description]:
        size = min(self._at_once, -(-len(views) // self._threads))
        shares = [views[first : first + size] for first in range(0, len(views), size)]
        pools = chain(*side_by_side(self._search, shares, self._threads))
        ranked = side_by_side(
            lambda pair: self._rank(*pair), zip(views, pools, strict=True), self._threads
        )
        return [
            Description(
                sentences[0],
                drafts[0].confidence(self._calibration) if self._calibration else None,
                view.features,
                self._explain(view, drafts[0].tokens) if explain else (),
                candidates=tuple(dict.fromkeys(sentences))[:candidates],
            )
            for view, drafts in zip(views, ranked, strict=True)
            for sentences in [[as_sentence(draft.words) for draft in drafts]]
        ]

    def _look(self, frames: Sequence[Pixels], features: Sequence[Features]) -> list[View]:
        keys = [
            pixels[key_frame(rows, pixels)] for pixels, rows in zip(frames, features, strict=True)
        ]
        return list(map(View, features, side_by_side(self._prior.see, keys, self._threads)))

    def _search(self, views: Sequence[View]) -> list[list[Answer]]:
        prior, config, guidance = self._prior, self._config, self._guidance
        memory = self._steering.encode([pick_frames(view.features, self._shown) for view in views])
        matches = memory["memory.match"][:, 0]
        return prior.write(
            [prior.prompt(view.key, config.prior.question) for view in views],
            prior.ends_sentence,
            config.max_tokens,
            self._profile.beam,
            partial(self._steering.steer, memory),
            partial(guidance.reward, guidance.worth(matches)) if guidance else None,
        )

    def _rank(self, view: View, pool: list[Answer]) -> list[Draft]:
        """The search's sentences, of which the first few are matched against the frames too."""
        texts = [self._prior.decode(answer.tokens) for answer in pool]
        weight, clip = self._profile.specificity, _unit(_unit(view.features).mean(axis=0))
        matches = np.zeros(len(pool))
        count = min(len(pool), _MATCHED if weight else 1)
        matches[:count] = _unit(self._text.embed(texts[:count])) @ clip
        order = sorted(range(count), key=lambda i: -pool[i].score - weight * matches[i])
        return [
            Draft(pool[i].tokens, texts[i].split(), (pool[i].log_probability, matches[i]))
            for i in (*order, *range(count, len(pool)))
        ]

    def _explain(self, view: View, tokens: Tokens) -> tuple[Word, ...]:
        """A word of several pieces is explained by its first, which is where it was chosen."""
        prior, shown = self._prior, self._shown
        (states,) = prior.states(prior.prompt(view.key, self._config.prior.question), [tokens])
        memory = self._steering.encode([pick_frames(view.features, shown)])
        attention = self._steering.attention(memory, states)
        shares = attention[:, :-1] @ pick_frames(
            np.eye(len(view.features), dtype=np.float32), shown
        )
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-30)
        starts = [
            i for i in range(len(tokens)) if not i or prior.decode(tokens[i : i + 1])[:1] == " "
        ]
        return tuple(
            Word(
                prior.decode(tokens[i:end]).strip(" .,"),
                tuple(shares[i].tolist()),
                float(attention[i, -1]),
            )
            for i, end in zip(starts, [*starts[1:], len(tokens)], strict=True)
        )

    def _follow(self, clip: Clip, features: Features) -> Description:
        """A paragraph: what each part of the clip shows, in order."""
        runs = parts(features)
        views = self._look([clip.frames[run] for run in runs], [features[run] for run in runs])
        if self._options.prompt is not None:
            times = [max(0.0, clip.times[run.start] - clip.start) for run in runs]
            keys = [(time, view.key) for time, view in zip(times, views, strict=True)]
            return self._answer(as_video(keys, clip.end - clip.start), features)
        said = self.describe_views(views)
        text = in_order([each.text for each in said])
        if text == said[0].text:  # nothing changes, so there is room to say what else is there
            text = self._elaborate(views[len(views) // 2], text)
        known = [each.confidence for each in said if each.confidence is not None]
        return Description(text, min(known, default=None), features)

    def _elaborate(self, view: View, caption: str) -> str:
        prior = self._prior
        prompt = prior.prompt(view.key, _ELABORATE, answer=f" {caption}")

        def ends(tokens: Tokens) -> bool:
            stops = sum(prior.ends_sentence((token,)) for token in tokens)
            return prior.ends_answer(tokens) or stops == 2

        answer = prior.write([prompt], ends, _ELABORATION_TOKENS, self._profile.beam)[0][0]
        return question.tidied(caption + prior.decode(answer.tokens), cut_short=not answer.finished)

    def _answer(self, shown: Sequence[str | Floats], features: Features) -> Description:
        """The prior's own reply to `--prompt`. The steering has learned captions only."""
        prompt = self._prior.prompt(*shown, self._options.prompt or "")
        return replace(
            self._prior.reply(prompt, question.MAX_NEW_TOKENS, self._options.beam or 1),
            embeddings=features,
        )


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
