"""VADD: Sun et al., Visual-aware Attention Dual-stream Decoder for Video Captioning."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cliptell.config import ModelConfig, VaddConfig
from cliptell.models.base import CaptionModel, Captions, Memory, State
from cliptell.text.vocabulary import START


class View(NamedTuple):
    """A video as one stream sees it; each is (clips, frames, ...)."""

    frames: Tensor
    """x_i."""
    keys: Tensor
    """W_v x_i."""
    track_inputs: Tensor
    """W_ih x_i. As W_ih(a_i x_i) = a_i W_ih x_i, no step needs to multiply by W_ih."""


class StreamState(NamedTuple):
    """Each is (clips, captions, ...). Without visual-aware attention there are no tracks."""

    hidden: Tensor
    cell: Tensor
    tracks: Tensor
    track_cells: Tensor


class Stream(nn.Module):
    """Attention over frames, a track for each frame, and a language LSTM."""

    def __init__(self, config: VaddConfig) -> None:
        super().__init__()
        size, self.visual_aware = config.hidden, config.visual_aware
        self.key = nn.Linear(2 * size, config.attention, bias=False)
        self.query = nn.Linear(2 * size if self.visual_aware else size, config.attention)
        self.score = nn.Linear(config.attention, 1, bias=False)
        self.language = nn.LSTMCell(config.embedding + 2 * size, size)
        if self.visual_aware:
            self.track = nn.LSTMCell(2 * size, size)
            # Fifty tracks are summed, and so would their biases be, saturating the tanh.
            nn.init.zeros_(self.track.bias_ih)
            nn.init.zeros_(self.track.bias_hh)

    def view(self, frames: Tensor) -> View:
        inputs = F.linear(frames, self.track.weight_ih) if self.visual_aware else frames[..., :0]
        return View(frames, self.key(frames), inputs)

    def start(self, view: View, copies: int) -> StreamState:
        clips, frames, _ = view.frames.shape
        size = self.language.hidden_size
        hidden = view.frames.new_zeros(clips, copies, size)
        tracks = view.frames.new_zeros(clips, copies, frames if self.visual_aware else 0, size)
        return StreamState(hidden, hidden, tracks, tracks)

    def forward(self, view: View, state: StreamState, word: Tensor) -> tuple[StreamState, Tensor]:
        """One word step; also returns the (clips, captions, frames) attention."""
        hidden, cell, tracks, track_cells = state
        query = torch.cat([hidden, tracks.sum(2)], -1) if self.visual_aware else hidden
        scores = self.score(torch.tanh(view.keys[:, None] + self.query(query)[:, :, None]))
        weights = scores[..., 0].softmax(-1)
        if self.visual_aware:
            gates = F.linear(tracks, self.track.weight_hh, self.track.bias_ih + self.track.bias_hh)
            gates = torch.addcmul(gates, weights[..., None], view.track_inputs[:, None])
            admit, keep, candidate, show = gates.chunk(4, -1)
            track_cells = keep.sigmoid() * track_cells + admit.sigmoid() * candidate.tanh()
            tracks = show.sigmoid() * track_cells.tanh()
        inputs = torch.cat([word, weights @ view.frames], -1).flatten(0, 1)
        hidden, cell = self.language(inputs, (hidden.flatten(0, 1), cell.flatten(0, 1)))
        shape = state.hidden.shape
        return StreamState(hidden.view(shape), cell.view(shape), tracks, track_cells), weights


class Vadd(CaptionModel):
    """The memory holds the teacher-forcing stream's view, then the self-forcing stream's.

    The self-forcing stream never sees a caption, so it runs once for each video, whatever the
    number of captions or beams.
    """

    def __init__(self, config: ModelConfig, feature_width: int, vocabulary_size: int) -> None:
        vadd = config.vadd
        super().__init__(config, feature_width, vocabulary_size, vadd.hidden)
        self.self_forcing_weight = vadd.self_forcing_weight
        self.teacher_share = vadd.teacher_share if vadd.dual_stream else 1.0
        self.encoder = nn.LSTM(feature_width, vadd.hidden, batch_first=True, bidirectional=True)
        self.embedding = nn.Embedding(vocabulary_size, vadd.embedding)
        self.teacher_forcing = Stream(vadd)
        self.self_forcing = Stream(vadd) if vadd.dual_stream else None
        self.dropout = nn.Dropout(vadd.dropout)

    def _encode(self, features: Tensor) -> tuple[Tensor, ...]:
        # Under any autocast, cuDNN runs an LSTM in float16, for which bfloat16 has no loss scale.
        with torch.autocast(features.device.type, enabled=False):
            frames, _ = self.encoder(features.to(self.embedding.weight.dtype))
        streams = (self.teacher_forcing, self.self_forcing)
        return tuple(part for stream in streams if stream for part in stream.view(frames))

    def forward(self, memory: Memory, captions: Captions) -> Tensor:
        teacher = self.teacher_forced(memory, captions).log_softmax(-1)
        if self.teacher_share == 1:
            return teacher
        clip, _, position = captions.real.nonzero(as_tuple=True)
        return self._mix(teacher, self.self_forced(memory, captions.real.shape[-1])[clip, position])

    def loss(self, memory: Memory, captions: Captions, smoothing: float = 0.0) -> Tensor:
        """L_TF + λ L_SF, averaged over each caption's length and then over captions."""
        logits, targets = self.teacher_forced(memory, captions), captions.targets[captions.real]
        losses = F.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
        if self.self_forcing is not None:
            clip, _, position = captions.real.nonzero(as_tuple=True)
            own = self.self_forced(memory, captions.real.shape[-1])
            losses = losses - self.self_forcing_weight * own[clip, position, targets]
        lengths = captions.real.sum(-1)
        means = captions.sum_by_caption(losses) / lengths.clamp(min=1)
        return (means * captions.weights).sum() / (lengths > 0).sum()

    def teacher_forced(self, memory: Memory, captions: Captions) -> Tensor:
        """The teacher-forcing stream's logits, (real positions, vocabulary)."""
        view = View(*memory.tensors[:3])
        state = self.teacher_forcing.start(view, captions.tokens.shape[1])
        hidden = []
        for word in self.embedding(captions.inputs).unbind(2):
            state, _ = self.teacher_forcing(view, state, word)
            hidden.append(state.hidden)
        return self.real_logits(self.dropout(torch.stack(hidden, 2)), memory, captions.real)

    def self_forced(self, memory: Memory, length: int) -> Tensor:
        """The self-forcing stream's log-probabilities, (clips, length, vocabulary)."""
        state, steps = self._start_self_forcing(memory), []
        for _ in range(length):
            log_probabilities, state = self._step_self_forcing(memory, state)
            steps.append(log_probabilities)
        return torch.cat(steps, 1)

    def start(self, memory: Memory, copies: int) -> State:
        teacher = self.teacher_forcing.start(View(*memory.tensors[:3]), copies)
        own = self._start_self_forcing(memory) if self.teacher_share < 1 else ()
        return State(tuple(part.flatten(0, 1) for part in teacher), own)

    def step(self, memory: Memory, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        teacher = StreamState(*(part.unflatten(0, tokens.shape) for part in state.per_hypothesis))
        view = View(*memory.tensors[:3])
        teacher, weights = self.teacher_forcing(view, teacher, self.embedding(tokens))
        log_probabilities, per_video = self._predict(teacher.hidden, memory), state.per_video
        if self.teacher_share < 1:
            own, per_video = self._step_self_forcing(memory, per_video)
            log_probabilities = self._mix(log_probabilities, own)
        rows = tuple(part.flatten(0, 1) for part in teacher)
        return log_probabilities, State(rows, per_video, F.pad(weights.flatten(0, 1), (0, 1)))

    def _start_self_forcing(self, memory: Memory) -> tuple[Tensor, ...]:
        """The next word input, then the stream's state."""
        assert self.self_forcing is not None
        view = View(*memory.tensors[3:])
        word = self.embedding.weight[START].expand(len(view.frames), 1, -1)
        return word, *self.self_forcing.start(view, 1)

    def _step_self_forcing(
        self, memory: Memory, state: tuple[Tensor, ...]
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        assert self.self_forcing is not None
        word, *rest = state
        stream, _ = self.self_forcing(View(*memory.tensors[3:]), StreamState(*rest), word)
        log_probabilities = self._predict(stream.hidden, memory)
        return log_probabilities, (log_probabilities.exp() @ self.embedding.weight, *stream)

    def _predict(self, hidden: Tensor, memory: Memory) -> Tensor:
        return self.logits(self.dropout(hidden), memory.hints).log_softmax(-1)

    def _mix(self, teacher: Tensor, own: Tensor) -> Tensor:
        """The logarithm of γ p_TF + (1 - γ) p_SF."""
        share = self.teacher_share
        if share == 0:
            return own.expand_as(teacher)
        return torch.logaddexp(teacher + math.log(share), own + math.log1p(-share))
