"""D²: Gao et al., Dual-Level Decoupled Transformer for Video Captioning."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cliptell.config import ModelConfig
from cliptell.models.base import CaptionModel, Captions, Memory, State
from cliptell.models.layers import Attention, DecoderLayer, KeysValues
from cliptell.models.temporal import TemporalBlock
from cliptell.text.vocabulary import PAD

if TYPE_CHECKING:
    from cliptell.models.syntax import SyntaxModel


class D2(CaptionModel):
    """The memory holds Z's keys and values for each decoder layer, then for the read-out."""

    def __init__(
        self,
        config: ModelConfig,
        feature_width: int,
        vocabulary_size: int,
        syntax: "SyntaxModel | None" = None,
    ) -> None:
        d2, width = config.d2, config.d2.width
        super().__init__(config, feature_width, vocabulary_size, width)
        self.frame_projection = nn.Linear(feature_width, width)
        self.frame_norm = nn.LayerNorm(width)
        self.temporal = TemporalBlock(d2, config.encoder.frames)
        self.embedding = nn.Embedding(vocabulary_size, width)
        self.word_positions = nn.Parameter(torch.empty(config.max_tokens, width))
        self.layers = nn.ModuleList(DecoderLayer(d2) for _ in range(d2.decoder_layers))
        self.final_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(d2.dropout)
        if syntax is not None:
            self.syntax_projection = nn.Linear(syntax.width, width)
        self.reads_out = syntax is not None or d2.readout
        if self.reads_out:
            self.readout = Attention(d2)
            self.readout_norm = nn.LayerNorm(width)
        for parameter in self.parameters():
            if parameter.dim() > 1:
                nn.init.xavier_uniform_(parameter)
        if d2.tie_embeddings:
            self.output.weight = self.embedding.weight
        self.syntax = syntax  # set last, so that it keeps its pretrained weights

    def _encode(self, features: Tensor) -> tuple[Tensor, ...]:
        video = self.temporal(self.frame_norm(self.frame_projection(features)))
        readers = [layer.get_submodule("cross_attention") for layer in self.layers]
        if self.reads_out:
            readers.append(self.readout)
        return tuple(part for reader in readers for part in Attention.project(reader, video))  # type: ignore[arg-type]

    def forward(self, memory: Memory, captions: Captions) -> Tensor:
        return self._teacher_forced(memory, captions).log_softmax(-1)

    def loss(self, memory: Memory, captions: Captions, smoothing: float = 0.0) -> Tensor:
        """The average over real tokens."""
        logits, targets = self._teacher_forced(memory, captions), captions.targets[captions.real]
        losses = F.cross_entropy(logits, targets, reduction="none", label_smoothing=smoothing)
        return (captions.sum_by_caption(losses) * captions.weights).sum() / len(losses)

    def start(self, memory: Memory, copies: int) -> State:
        """The state is each decoder layer's keys and values, then GPT-2's: none as yet."""
        return State(())

    def step(self, memory: Memory, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        own = 2 * len(self.layers)
        past, gpt_past = state.per_hypothesis[:own], state.per_hypothesis[own:]
        rows, syntax_states = tokens.reshape(-1, 1), None
        if self.syntax is not None:
            syntax_states, gpt_past = _step_live_rows(self.syntax, rows, gpt_past)
        hidden, past, weights = self._decode(memory, rows, syntax_states, past)

        weights = weights.mean(1).flatten(0, 1)
        attention = torch.cat([self.temporal.frame_shares(weights[:, :-1]), weights[:, -1:]], 1)
        state = State(past + gpt_past, (), attention, syntax_states)
        return self.logits(hidden, memory.hints).log_softmax(-1), state

    def _teacher_forced(self, memory: Memory, captions: Captions) -> Tensor:
        rows, syntax_states = captions.inputs.flatten(0, 1), captions.syntax_states
        if self.syntax is not None and syntax_states is None:
            syntax_states = self.syntax(rows)
        hidden, _, _ = self._decode(memory, rows, syntax_states, past=())
        return self.real_logits(hidden.view(*captions.real.shape, -1), memory, captions.real)

    def _decode(
        self, memory: Memory, rows: Tensor, syntax_states: Tensor | None, past: tuple[Tensor, ...]
    ) -> tuple[Tensor, tuple[Tensor, ...], Tensor]:
        """From (clips * captions, length) tokens to (clips, captions * length, width) states.

        Also returns the keys and values so far, and the last attention's weights on M_t.
        """
        video, clips = _pairs(memory.tensors), len(memory.tensors[0])
        first = past[0].shape[2] if past else 0
        # The factor brings Xavier-sized embeddings up to the scale of the layers' outputs.
        x = self.embedding(rows) * self.embedding.embedding_dim**0.5
        x = x + self.word_positions[first : first + rows.shape[1]]
        syntax = None
        if self.syntax is not None and syntax_states is not None:
            # GPT-2's last states have a few huge dimensions, which would swamp the scores.
            states = syntax_states.reshape(clips, -1, self.syntax.width)
            syntax = self.syntax_projection(F.layer_norm(states, states.shape[-1:]))

        present: list[Tensor] = []
        for index, layer in enumerate(self.layers):
            x, kept, weights = layer(x, video[index], syntax, _pairs(past)[index] if past else None)
            present += kept
        hidden = self.final_norm(x).view(clips, -1, x.shape[-1])
        if self.reads_out:
            read, weights = self.readout.read(hidden, video[-1], syntax)
            hidden = self.readout_norm(hidden + self.dropout(read))
        return hidden, tuple(present), weights


def _step_live_rows(
    syntax: "SyntaxModel", rows: Tensor, past: tuple[Tensor, ...]
) -> tuple[Tensor, tuple[Tensor, ...]]:
    """GPT-2 is most of a step's cost, so rows that have ended borrow a live row's result."""
    live = rows[:, 0] != PAD
    if live.all() or not live.any():
        return syntax.step(rows, past)
    states, past = syntax.step(rows[live], tuple(part[live] for part in past))
    sources = (live.cumsum(0) - 1).clamp(min=0)
    return states[sources], tuple(part[sources] for part in past)


def _pairs(tensors: tuple[Tensor, ...]) -> list[KeysValues]:
    return list(zip(tensors[::2], tensors[1::2], strict=True))
