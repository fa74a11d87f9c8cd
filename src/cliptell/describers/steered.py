"""`d2-vl` at work: cheap frames choose what the prior sees, and steer and check what it says."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from cliptell.cpu import thread_map
from cliptell.describers import key_frames
from cliptell.describers.actions import action_of, before_and_after, with_action
from cliptell.describers.answers import answer
from cliptell.describers.consensus import Candidate, Consensus, Scene, Verdict, confidence
from cliptell.describers.frames import load_frame_encoder
from cliptell.describers.options import ModelOptions
from cliptell.describers.protocols import Description
from cliptell.describers.trained import choose_profile
from cliptell.describers.vlm import question
from cliptell.describers.wording import with_text
from cliptell.errors import UsageError
from cliptell.generation.continuation import log_softmax
from cliptell.generation.decoding import Tokens
from cliptell.results import Word
from cliptell.storage.features import Features, pick_frames
from cliptell.storage.model_folder import Bundle
from cliptell.text.paragraphs import in_order, tells_more
from cliptell.text.sentences import without_preamble
from cliptell.video.clip import Clip

_ELABORATE = "Describe this image in detail."
_DETAILS, _DETAIL_TOKENS = 2, 64
_WORTH_ADDING = 0.5
"""The least confidence of a sentence of detail."""


class SteeredDescriber:
    def __init__(self, bundle: Bundle, options: ModelOptions, *, from_video: bool = True) -> None:
        if not from_video:
            raise UsageError(
                f"{options.model} looks at a frame, so it needs the videos, not features"
            )
        config = self._config = bundle.config
        profile = self._profile = choose_profile(config, options)
        self.name, self._options = options.model, options
        self.sampling = key_frames.sampling_with_key_frame(config, options)
        self.embedding_space = config.encoder.source
        settings = self.sampling.frames, profile.beam, options.detail, options.prompt
        self.fingerprint = f"{bundle.digest}/{options.profile}/{question.fingerprint_of(*settings)}"
        profile = profile.model_copy(update={"frames": self.sampling.frames})
        self.consensus = Consensus(bundle, options, profile)
        self._prior, self._threads = self.consensus.prior, self.consensus.threads
        self.batch = 1 if options.needs_prior else max(self._threads, 8)
        self._prior.check(options.prompt or "")
        self._frames = load_frame_encoder(config.encoder, options, profile.merge)

    def describe(
        self, clips: Sequence[Clip], *, explain: bool = False, candidates: int = 0
    ) -> list[Description]:
        if not clips:
            return []
        features = self._embed(clips)
        if self._options.prompt is not None:
            return list(map(self._answer, clips, features))
        if self._options.detail == "long":
            return list(map(self._paragraph, clips, features))
        verdicts = self.consensus.judge(list(map(self.scene, clips, features)))
        return thread_map(
            lambda pair: self._sentence(*pair, explain=explain, candidates=candidates),
            zip(clips, verdicts, strict=True),
            self._threads,
        )

    def scene(self, clip: Clip, features: Features) -> Scene:
        views = key_frames.two_views(features, clip.frames)
        scene = Scene(features, views, key_frames.sharpness(clip.frames))
        if (action := action_of(clip.motion)) and (around := before_and_after(clip, action)):
            return replace(scene, views=around[-self._profile.views :], needs_all=True)
        if (close_up := key_frames.close_up(clip)) is not None:
            (seen,) = self._embed([replace(clip, frames=close_up[None])])
            return replace(scene, views=[close_up, views[0]], needs_all=True, close_up=seen)
        return scene

    def _embed(self, clips: Sequence[Clip]) -> list[Features]:
        return self._frames.embed([key_frames.shrunk(c, self._config.encoder.size) for c in clips])

    def _sentence(
        self, clip: Clip, verdict: Verdict, *, explain: bool = False, candidates: int = 0
    ) -> Description:
        best, ranked = verdict.candidates[0], [each.text for each in verdict.candidates]
        written = [
            [self.consensus.sentence(answer.tokens) for answer in look.answers]
            for look in verdict.looks
        ]
        said = Description(
            best.text,
            confidence(verdict.scene, best),
            verdict.scene.features,
            self._explain(verdict) if explain else (),
            candidates=(*ranked, *chain(*written)),
        )
        action = action_of(clip.motion)
        text = (action and with_action(ranked, written[-1], action)) or without_preamble(best.text)
        said = with_text(said, text, *map(without_preamble, said.candidates))
        return replace(said, candidates=said.candidates[:candidates])

    def _explain(self, verdict: Verdict) -> tuple[Word, ...]:
        """A word of several pieces is explained by its first, which is where it was chosen."""
        prior, consensus, best = self._prior, self.consensus, verdict.candidates[0]
        tokens, frames = best.tokens, np.eye(len(verdict.scene.features), dtype=np.float32)
        (states,) = prior.states(verdict.looks[best.view].reading, [tokens])
        attention = consensus.steering.attention(consensus.memory([verdict.scene]), states)
        shares = attention[:, :-1] @ pick_frames(frames, consensus.frames_shown)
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

    def _paragraph(self, clip: Clip, features: Features) -> Description:
        """What each part of the clip shows, in order. It is as sure as its least sure sentence."""
        runs = key_frames.parts(features)
        if action_of(clip.motion) or key_frames.close_up(clip) is not None:
            runs = [slice(0, len(features))]  # the motion tells that story, and of the whole clip
        pieces = [replace(clip, frames=clip.frames[run], times=clip.times[run]) for run in runs]
        scenes = [self.scene(piece, features[run]) for piece, run in zip(pieces, runs, strict=True)]
        verdicts = self.consensus.judge(scenes)
        said = list(map(self._sentence, pieces, verdicts))
        cuts = [key_frames.begins_scene(features, run.start) for run in runs]
        told = in_order([each.text for each in said], cuts)
        sentences = [(text, said[index].confidence or 0.0) for index, text in told.items()]
        if len(told) == 1:  # nothing changes, so there is room to say what else is there
            sentences += self._details(verdicts[0], said[0].text)
        texts, confidences = zip(*sentences, strict=True)
        return Description(" ".join(texts), min(confidences), features, form="paragraph")

    def _details(self, verdict: Verdict, caption: str) -> list[tuple[str, float]]:
        """Sentences that carry on from the caption, with their confidence, up to a doubtful one."""
        prior, best = self._prior, verdict.candidates[0]
        prompt = prior.prompt(verdict.looks[best.view].tokens, _ELABORATE, answer=f" {caption}")
        reading = prior.read(prompt, _DETAIL_TOKENS)

        def stops(tokens: Tokens) -> list[int]:
            return [n + 1 for n, token in enumerate(tokens) if prior.ends_sentence((token,))]

        def ends(tokens: Tokens) -> bool:
            return prior.ends_answer(tokens) or len(stops(tokens)) == _DETAILS

        tokens = prior.write([reading], ends, _DETAIL_TOKENS, self._profile.beam)[0][0].tokens
        (states,) = prior.states(reading, [tokens])
        likelihoods = log_softmax(prior.language.logits(states))[np.arange(len(tokens)), tokens]
        details: list[tuple[str, float]] = []
        start = 0
        for end in stops(tokens):
            text = question.tidied(prior.decode(tokens[start:end]), cut_short=False)
            if not tells_more(text, [caption, *(each for each, _ in details)]):
                break
            likelihood = float(likelihoods[start:end].sum())
            detail = Candidate(text, (), best.view, likelihood, self.consensus.embed(text))
            if (sure := confidence(verdict.scene, detail)) < _WORTH_ADDING:
                break
            details.append((text, sure))
            start = end
        return details

    def _answer(self, clip: Clip, features: Features) -> Description:
        options = self._options
        assert options.prompt is not None
        said = answer(self._prior, options.prompt, clip, features, options.beam or 1, self._threads)
        return replace(said, embeddings=features, form="answer")
