"""D² and VADD as their equations read, on the weights of the real networks, with no shortcut.

Every caption or hypothesis is a row with its own copy of its video.
"""

import numpy as np
import torch
from torch.nn import functional as F

from cliptell.models.d2 import D2
from cliptell.text.vocabulary import PAD, START


def prepare(model, features):
    features = features if model.standardise is None else model.standardise(features)
    return features, None if model.hints is None else model.hints(features, model.output.weight)


def attend(attention, queries, memory, mask=None):
    """softmax(QKᵀ / √d) V for each head, from (..., queries, d) and (..., entries, d)."""
    keys, values = attention.key_value(memory).chunk(2, -1)
    parts = (x.chunk(attention.heads, -1) for x in (attention.query(queries), keys, values))
    heads = []
    for q, k, v in zip(*parts, strict=True):
        scores = q @ k.mT / q.shape[-1] ** 0.5
        heads.append((scores if mask is None else scores + mask).softmax(-1) @ v)
    return attention.out(torch.cat(heads, -1))


def encode(encoder, x):
    for layer in encoder.layers:
        x = x + attend(layer.attention, layer.norm(x), layer.norm(x))
        x = x + layer.feedforward(x)
    return encoder.norm(x)


def temporal_block(block, f):
    """Z, for as many frames as the block was built for."""
    u, m = f, f.shape[1]
    if block.residual is not None:
        differences = torch.stack([f[:, i] - f[:, i - 1] for i in range(1, m)], 1)
        r = encode(block.residual, differences + block.residual_positions.table)
        tokens = [f[:, 0] + block.types[0]]
        for i in range(1, m):
            tokens += [r[:, i - 1] + block.types[1], f[:, i] + block.types[0]]
        u = torch.stack(tokens, 1)
    if block.positions is not None:
        u = u + block.positions.table
    return u if block.temporal is None else encode(block.temporal, u)


def d2_video(model, features):
    features, hints = prepare(model, features)
    return temporal_block(model.temporal, model.frame_norm(model.frame_projection(features))), hints


def d2_states(model, z, tokens):
    """(rows, length, d). Each position has a memory of its own, M_t = [Z; s_t]."""
    length = tokens.shape[1]
    memory = z[:, None].expand(-1, length, -1, -1)
    if model.syntax is not None:
        states = model.syntax.gpt(model.syntax.gpt_ids[tokens], use_cache=False).last_hidden_state
        s = model.syntax_projection(F.layer_norm(states, states.shape[-1:]))
        memory = torch.cat([memory, s[:, :, None]], 2)
    future = z.new_full((length, length), -torch.inf).triu(1)
    x = model.embedding(tokens) * z.shape[-1] ** 0.5 + model.word_positions[:length]
    for layer in model.layers:
        x = x + attend(layer.self_attention, layer.self_norm(x), layer.self_norm(x), future)
        x = x + attend(layer.cross_attention, layer.cross_norm(x)[:, :, None], memory)[:, :, 0]
        x = x + layer.feedforward(x)
    h = model.final_norm(x)
    if not model.reads_out:
        return h
    return model.readout_norm(h + attend(model.readout, h[:, :, None], memory)[:, :, 0])


def d2(model, features, tokens):
    """(rows, length, vocabulary) log-probabilities."""
    z, hints = d2_video(model, features)
    return model.logits(d2_states(model, z, tokens), hints).log_softmax(-1)


class Stream:
    """One of VADD's streams, with an LSTM2 step for each frame at each word."""

    def __init__(self, model, weights, x, hints):
        self.model, self.weights, self.x, self.hints = model, weights, x, hints
        zeros = x.new_zeros(len(x), weights.language.hidden_size)
        self.language = zeros, zeros
        self.tracks = [(zeros, zeros)] * x.shape[1] if weights.visual_aware else []
        self.feedback = model.embedding.weight[START].expand(len(x), -1)

    def step(self, word):
        w, q = self.weights, self.language[0]
        if self.tracks:
            q = torch.cat([q, sum(g for g, _ in self.tracks)], -1)
        alpha = w.score(torch.tanh(w.key(self.x) + w.query(q)[:, None])).softmax(1)
        weighted = alpha * self.x
        self.tracks = [w.track(weighted[:, i], track) for i, track in enumerate(self.tracks)]
        self.language = w.language(torch.cat([word, weighted.sum(1)], -1), self.language)
        return self.model.logits(self.language[0][:, None], self.hints)[:, 0].softmax(-1)

    def step_alone(self):
        p = self.step(self.feedback)
        self.feedback = p @ self.model.embedding.weight
        return p

    def reorder(self, rows):
        self.language, self.feedback = tuple(x[rows] for x in self.language), self.feedback[rows]
        self.tracks = [(g[rows], cell[rows]) for g, cell in self.tracks]


def streams(model, features):
    features, hints = prepare(model, features)
    x, _ = model.encoder(features)
    both = (model.teacher_forcing, model.self_forcing)
    return [None if weights is None else Stream(model, weights, x, hints) for weights in both]


def vadd_streams(model, features, tokens):
    """p_TF and p_SF, each (rows, length, vocabulary); the second is None without that stream."""
    teacher, own = streams(model, features)
    words = model.embedding(tokens).unbind(1)
    p_teacher = torch.stack([teacher.step(word) for word in words], 1)
    return p_teacher, own and torch.stack([own.step_alone() for _ in words], 1)


def mix(model, teacher, own):
    gamma = model.teacher_share
    return (teacher if own is None else gamma * teacher + (1 - gamma) * own).log()


def as_rows(features, captions):
    """Each caption that is present, with its clip's features."""
    clip, copy = captions.real.any(-1).nonzero(as_tuple=True)
    return features[clip], captions.inputs[clip, copy], captions.targets[clip, copy]


def log_probabilities(model, features, captions):
    """What `model(memory, captions)` should give."""
    features, inputs, targets = as_rows(features, captions)
    if isinstance(model, D2):
        return d2(model, features, inputs)[targets != PAD]
    return mix(model, *vadd_streams(model, features, inputs))[targets != PAD]


def loss(model, features, captions):
    """What `model.loss(memory, captions)` should give."""
    features, inputs, targets = as_rows(features, captions)
    if isinstance(model, D2):
        return F.nll_loss(d2(model, features, inputs).mT, targets, ignore_index=PAD)

    def per_caption(p):
        surprise = F.nll_loss(p.log().mT, targets, ignore_index=PAD, reduction="none")
        return (surprise.sum(1) / (targets != PAD).sum(1)).mean()

    teacher, own = vadd_streams(model, features, inputs)
    return per_caption(teacher) + (
        0 if own is None else model.self_forcing_weight * per_caption(own)
    )


class Stepper:
    """D² runs each whole prefix again at every step; VADD runs both streams for every beam."""

    @torch.no_grad()
    def __init__(self, model, features, copies):
        self.model, self.clips, self.copies = model, len(features), copies
        rows = torch.as_tensor(features).repeat_interleave(copies, 0)
        self.history = torch.zeros(len(rows), 0, dtype=torch.long)
        self.video = d2_video(model, rows) if isinstance(model, D2) else streams(model, rows)

    @torch.no_grad()
    def advance(self, tokens, parents):
        model, tokens, parents = self.model, torch.tensor(tokens), torch.tensor(parents)
        if isinstance(model, D2):
            z, hints = self.video
            self.history = torch.cat([self.history[parents], tokens[:, None]], 1)
            step = model.logits(d2_states(model, z, self.history), hints)[:, -1].log_softmax(-1)
        else:
            for stream in filter(None, self.video):
                stream.reorder(parents)
            teacher, own = self.video
            step = mix(model, teacher.step(model.embedding(tokens)), own and own.step_alone())
        return step.numpy().astype(np.float32)
