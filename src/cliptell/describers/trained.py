"""A cliptell model at work: frames to features, features to a sentence."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from cliptell.config import ModelConfig, Profile
from cliptell.cpu import available_cores, thread_map
from cliptell.describers.frames import FrameEncoder, load_frame_encoder, sampling_for
from cliptell.describers.options import ModelOptions
from cliptell.describers.protocols import Description
from cliptell.errors import InputError, UsageError, require_extra
from cliptell.generation.decoding import Floats, Runtime, trace_attention
from cliptell.generation.selection import CaptionSelector, Draft
from cliptell.results import Word
from cliptell.storage.features import Features, pick_frames
from cliptell.storage.model_folder import Bundle
from cliptell.text.sentences import as_sentence
from cliptell.video.clip import Clip

_FEW_FRAMES = 4


def choose_profile(config: ModelConfig, options: ModelOptions) -> Profile:
    """The model's own profile, with what the user overrides and its frames filled in."""
    profile = config.profiles[options.profile]
    frames = options.frames or profile.frames or config.encoder.frames
    return profile.model_copy(update={"frames": frames, "beam": options.beam or profile.beam})


class TrainedDescriber:
    """With `from_video` off, only `describe_features` works, and no frame encoder is loaded."""

    def __init__(self, bundle: Bundle, options: ModelOptions, *, from_video: bool = True) -> None:
        config, profile = bundle.config, choose_profile(bundle.config, options)
        assert profile.frames is not None
        self.name = options.model
        # Runtimes differ slightly in their arithmetic, but write rows that may share a file.
        self.fingerprint = f"{bundle.digest}/{options.profile}/{profile.frames}/{profile.beam}"
        self.sampling = sampling_for(config.encoder, profile.frames)
        self.embedding_space = None if config.encoder.motion else bundle.encoder.source
        # Clips that are searched together share each reading of GPT-2's weights. Where the
        # frames cost far more than the search, that is not worth the memory.
        self.batch = 8 if profile.frames <= _FEW_FRAMES else 4
        self._bundle = bundle
        self._calibration = bundle.manifest.calibration.get(options.profile)
        if from_video and not config.encoder.name:
            raise UsageError(
                f"{self.name} learned from imported features, so it cannot read video; "
                "use it through cliptell evaluate --features"
            )
        runtime = _load_runtime(bundle, options)
        self._selector = CaptionSelector(runtime, bundle.vocabulary, config, profile)
        # PyTorch spreads each operator over the cores by itself.
        self._threads = 1 if options.wants_torch else options.threads or available_cores()
        self._encoder: FrameEncoder | None = None
        if from_video:
            self._encoder = load_frame_encoder(bundle.encoder, options, profile.merge)

    def describe(
        self, clips: Sequence[Clip], *, explain: bool = False, candidates: int = 0
    ) -> list[Description]:
        assert self._encoder is not None
        if not clips:
            return []
        return self.describe_features(
            self._encoder.embed(clips), explain=explain, candidates=candidates
        )

    def describe_features(
        self, clips: Sequence[Features], *, explain: bool = False, candidates: int = 0
    ) -> list[Description]:
        """Each clip is (frames, width), with any number of frames."""
        width = self._bundle.manifest.feature_width
        if wrong := {clip.shape[1] for clip in clips} - {width}:
            raise InputError(self.name, f"takes features {width} wide, not {wrong.pop()}")
        features = np.stack([pick_frames(clip, self.sampling.frames) for clip in clips])
        shares = np.array_split(features, min(self._threads, len(features)))
        rankings = list(chain(*thread_map(self._selector.rank, shares, self._threads)))
        drafts = [ranking[0] for ranking in rankings]
        words: list[tuple[Word, ...]] = [()] * len(clips)
        if explain:
            stepper = self._selector.runtime.begin(features, copies=1)
            traces = trace_attention(stepper, [draft.tokens for draft in drafts])
            words = list(map(self._explain, drafts, traces, map(len, clips)))
        return [
            Description(
                as_sentence(draft.words),
                draft.confidence(self._calibration) if self._calibration else None,
                clip,
                explained,
                candidates=tuple(dict.fromkeys(as_sentence(d.words) for d in ranking))[:candidates],
            )
            for draft, ranking, clip, explained in zip(drafts, rankings, clips, words, strict=True)
        ]

    def _explain(self, draft: Draft, attention: Floats, frames: int) -> tuple[Word, ...]:
        """A word of several pieces is explained by its first, which is where it was chosen."""
        shown = pick_frames(np.eye(frames, dtype=np.float32), self.sampling.frames)
        shares = attention[:, :-1] @ shown
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-30)
        return tuple(
            Word(
                text,
                tuple(shares[position].tolist()),
                float(attention[position, -1]) if self._bundle.config.uses_syntax else None,
            )
            for text, position in self._bundle.vocabulary.words(draft.tokens)
        )


def _load_runtime(bundle: Bundle, options: ModelOptions) -> Runtime:
    if not options.wants_torch:
        from cliptell.onnx.decoder import OnnxRuntime

        return OnnxRuntime(bundle)

    require_extra("train", "The torch runtime", "torch", "transformers")
    import torch

    from cliptell.models.assembly import load_caption_model
    from cliptell.models.runtime import TorchRuntime, choose_device

    device = choose_device(options.device)
    torch.set_num_threads(options.threads or min(torch.get_num_threads(), available_cores()))
    return TorchRuntime(load_caption_model(bundle).to(device))
