"""What must hold of both methods, whatever their switches."""

import itertools

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from cliptell.config import D2Config
from cliptell.generation.decoding import NEVER_WRITTEN, SearchOptions, beam_search
from cliptell.models.assembly import build_model, load_caption_model, own_tensors
from cliptell.models.base import Captions
from cliptell.models.runtime import TorchRuntime
from cliptell.models.temporal import TemporalBlock
from cliptell.storage.model_folder import Manifest, load_bundle, write_bundle
from cliptell.text.vocabulary import END, MARKERS, PAD, START, Vocabulary
from tests.models import literal
from tests.models.networks import (
    D2_SWITCHES,
    VOCABULARY,
    WIDTH,
    all_switches,
    captions,
    configure,
    features,
    gradients,
    network,
    vadd,
)


def search(model, clips, beam, max_tokens=5):
    return beam_search(TorchRuntime(model).begin(clips.numpy(), beam), SearchOptions(max_tokens))


def given(sequences):
    """Captions of one clip."""
    length = max(map(len, sequences))
    tokens = torch.tensor([[[START, *each] + [PAD] * (length - len(each)) for each in sequences]])
    return Captions(tokens, torch.ones(tokens.shape[:2]))


@all_switches
def test_a_word_changes_nothing_before_it(settings):
    model = network(settings)
    memory, caption = model.encode(features(1)), captions([[5]])
    original = model(memory, caption)
    for position in range(1, 6):
        tokens = caption.tokens.clone()
        tokens[..., position] = 4 if tokens[0, 0, position] != 4 else 5
        changed = model(memory, caption._replace(tokens=tokens))
        assert_close(changed[:position], original[:position])
        assert not torch.allclose(changed[position], original[position])


@all_switches
def test_cached_steps_equal_teacher_forcing_after_reordering(settings):
    model, rng = network(settings), np.random.default_rng(0)
    memory = model.encode(features(2))
    state, history = model.start(memory, 3), torch.full((6, 1), START)
    for _ in range(5):
        stepped, state = model.step(memory, state, history[:, -1].view(2, 3))
        whole = torch.cat([history, torch.full((6, 1), END)], 1).view(2, 3, -1)
        forced = model(memory, Captions(whole, torch.ones(2, 3)))
        assert_close(stepped, forced.unflatten(0, (2, 3, -1))[:, :, -1])

        parents = torch.tensor(np.arange(6) // 3 * 3 + rng.integers(0, 3, 6))
        words = torch.tensor(rng.integers(len(MARKERS), len(VOCABULARY), (6, 1)))
        state, history = state.reordered(parents), torch.cat([history[parents], words], 1)


@all_switches
def test_a_beam_of_one_is_greedy(settings):
    model, clip, written = network(settings), features(1), []
    while END not in written:
        choices = model(model.encode(clip), given([[*written, END]]))[-1].detach()
        choices[NEVER_WRITTEN if written else [*NEVER_WRITTEN, END]] = -torch.inf
        written.append(END if len(written) == 4 else int(choices.argmax()))
    assert [[each.tokens for each in beam] for beam in search(model, clip, 1)] == [[tuple(written)]]


@all_switches
def test_a_wide_beam_is_exhaustive_and_its_scores_equal_rescoring(settings):
    model = network(settings, Vocabulary((*MARKERS, *"abc"), (0, 0, 0, 0, 5, 6, 7)))
    every = [(*words, END) for n in (1, 2, 3) for words in itertools.product((4, 5, 6), repeat=n)]
    scores = model.log_likelihood(model.encode(features(1)), given(every))[0].tolist()
    ranked = sorted(zip(scores, every, strict=True), reverse=True)

    (beam,) = search(model, features(1), 48, max_tokens=4)
    assert [each.tokens for each in beam] == [tokens for _, tokens in ranked]
    assert [each.log_probability for each in beam] == pytest.approx([s for s, _ in ranked], 1e-5)


@all_switches
def test_padding_companions_and_order_change_nothing(settings):
    model, clips = network(settings), features(3)
    batch = captions([[1, 5], [3, None], [2, 4]])
    together = model.log_likelihood(model.encode(clips), batch)
    assert together[1, 1] == 0
    for clip, copy in batch.real.any(-1).nonzero().tolist():
        alone = given([batch.targets[clip, copy][batch.real[clip, copy]].tolist()])
        expected = model.log_likelihood(model.encode(clips[clip : clip + 1]), alone)
        assert_close(together[clip, copy], expected[0, 0])

    flipped = Captions(batch.tokens.flip(0, 1), batch.weights)
    assert_close(model.log_likelihood(model.encode(clips.flip(0)), flipped), together.flip(0, 1))
    padded = batch._replace(tokens=torch.nn.functional.pad(batch.tokens, (0, 1), value=PAD))
    assert_close(model.loss(model.encode(clips), padded), model.loss(model.encode(clips), batch))
    beams = [[each.tokens for each in beam] for beam in search(model, clips, 3)]
    assert [[each.tokens for each in search(model, c[None], 3)[0]] for c in clips] == beams


@pytest.mark.parametrize("frames", [1, 2, 12])
def test_the_temporal_block_interleaves_frames_and_differences(frames):
    block = TemporalBlock(D2Config(width=WIDTH, heads=2, temporal_attention=False), frames).double()
    for table in (block.positions.table, block.residual_positions.table, block.types):
        torch.nn.init.zeros_(table)
    block.residual = torch.nn.Identity()
    f = features(2, frames)
    z = block(f)
    assert z.shape == (2, 2 * frames - 1, WIDTH)
    assert_close(z[:, 0::2], f)
    assert_close(z[:, 1::2], f[:, 1:] - f[:, :-1])
    assert not block(f[:, :1].expand_as(f))[:, 1::2].any()


@pytest.mark.parametrize("settings", D2_SWITCHES)
@pytest.mark.parametrize("frames", [1, 4, 9])
def test_any_number_of_frames_works(settings, frames):
    model = network(settings)
    memory = model.encode(features(2, frames))
    tokens = 2 * frames - 1 if settings["d2"]["residual_attention"] else frames
    assert memory.tensors[0].shape[2] == tokens
    _, state = model.step(memory, model.start(memory, 1), torch.full((2, 1), START))
    assert state.attention.shape == (2, frames + 1)
    assert_close(state.attention.sum(1), torch.ones(2).double())


@all_switches
def test_frozen_parts_stay_frozen_and_all_else_learns(settings):
    model = network(settings).train()
    model.loss(model.encode(features(3)), captions([[4, 5], [3, 2], [5, 1]])).backward()
    for name, module in model.named_modules():
        assert module.training != (name.split(".")[0] == "syntax"), name
    for name, parameter in model.named_parameters():
        if name.startswith(("syntax.", "forecaster.")):
            assert parameter.grad is None, name
        else:
            assert parameter.grad.abs().max() > 1e-9, name


@pytest.mark.parametrize("visual_aware", [True, False])
@pytest.mark.parametrize("gamma", [0, 0.3, 1])
def test_gamma_mixes_the_streams_probabilities(gamma, visual_aware):
    model, caption = vadd(teacher_share=gamma, visual_aware=visual_aware), captions([[4]])
    memory = model.encode(features(1))
    (teacher,), (own,) = literal.vadd_streams(model, features(1), caption.inputs[0])
    assert not torch.allclose(teacher, own)

    state, steps = model.start(memory, 1), []
    for tokens in caption.inputs.unbind(2):
        step, state = model.step(memory, state, tokens)
        steps.append(step[0, 0])
    for mixture in (model(memory, caption).exp(), torch.stack(steps).exp()):
        assert_close(mixture, gamma * teacher + (1 - gamma) * own)
        assert_close(mixture.sum(1), torch.ones(5).double())


@pytest.mark.parametrize("visual_aware", [True, False])
def test_self_forcing_never_sees_the_caption(visual_aware):
    model = vadd(teacher_share=0, visual_aware=visual_aware)
    memory = model.encode(features(2))
    one, other = (model(memory, captions([[4], [4]], seed)) for seed in (0, 1))
    assert torch.equal(one, other)


@pytest.mark.parametrize("visual_aware", [True, False])
def test_one_hot_feedback_is_an_embedding_lookup(visual_aware):
    model, fed = vadd(visual_aware=visual_aware), []
    model.output.weight.data *= 1e6
    model.self_forcing.register_forward_pre_hook(lambda _, inputs: fed.append(inputs[2]))
    certainty, words = model.self_forced(model.encode(features(3)), 5).max(-1)
    assert not certainty.any()
    previous = torch.cat([torch.full((3, 1), START), words[:, :-1]], 1)
    assert_close(torch.cat(fed, 1), model.embedding(previous))


@pytest.mark.parametrize("visual_aware", [True, False])
def test_lambda_zero_leaves_the_self_forcing_stream_untrained(visual_aware):
    model = vadd(self_forcing_weight=0, visual_aware=visual_aware)
    loss = model.loss(model.encode(features(2)), captions([[4], [3]]))
    for name, gradient in gradients(model, loss).items():
        assert gradient.any() != name.startswith("self_forcing."), name


def reloaded(settings, folder):
    weights = {name: t.float().numpy() for name, t in own_tensors(network(settings)).items()}
    manifest = Manifest(model=configure(settings), feature_width=WIDTH)
    write_bundle(folder, manifest, VOCABULARY, weights, {}, "")
    return load_caption_model(load_bundle(folder))


def test_the_streams_share_embedding_and_output_after_reloading(tmp_path):
    model, caption = reloaded({"architecture": "vadd"}, tmp_path), captions([[4]])
    shared = {name for name, p in model.named_parameters() if len(p) == len(VOCABULARY)}
    assert shared == {"embedding.weight", "output.weight", "output.bias"}
    for gamma in (0, 1):
        model.teacher_share = gamma
        found = gradients(model, model.log_likelihood(model.encode(features(1).float()), caption))
        assert all(found[name].any() for name in shared)


def test_tied_embeddings_stay_tied_after_reloading(tmp_path):
    settings = {"d2": {"tie_embeddings": True}}
    model = reloaded(settings, tmp_path)
    assert model.output.weight is model.embedding.weight
    assert_close(model.output.weight, network(settings).embedding.weight.float())


@pytest.mark.parametrize("architecture", ["d2", "vadd"])
def test_full_models_overfit_and_tell_a_clip_from_its_reversal(architecture):
    torch.manual_seed(0)
    model = build_model(configure({"architecture": architecture}), WIDTH, VOCABULARY, {}).eval()
    clips = torch.cat([features(2), features(2).flip(1)]).float()
    wanted = captions([[3], [2], [3], [4]], seed=1)
    optimizer = torch.optim.Adam(model.parameters(), 0.02, fused=True)
    for _ in range(100):
        optimizer.zero_grad()
        model.loss(model.encode(clips), wanted).backward()
        optimizer.step()
    expected = [tuple(row[row != PAD].tolist()) for row in wanted.targets[:, 0]]
    assert len(set(expected)) == 4
    assert [beam[0].tokens for beam in search(model, clips, 2, max_tokens=6)] == expected


@pytest.mark.parametrize("settings", D2_SWITCHES)
def test_only_a_temporal_block_sees_the_order_of_frames(settings):
    model, caption = network(settings), captions([[4]])
    forward, backward = (
        model(model.encode(f), caption) for f in (features(1), features(1).flip(1))
    )
    temporal = settings["d2"]["residual_attention"] or settings["d2"]["temporal_attention"]
    assert torch.allclose(forward, backward) != temporal


def test_the_tracks_biases_start_at_zero_and_gpt_keeps_its_weights():
    model = build_model(configure({"architecture": "vadd"}), WIDTH, VOCABULARY, {})
    for stream in (model.teacher_forcing, model.self_forcing):
        assert not stream.track.bias_ih.any() and not stream.track.bias_hh.any()
    one, other = (build_model(configure({}), WIDTH, VOCABULARY, {}) for _ in range(2))
    assert_close(one.syntax.state_dict(), other.syntax.state_dict())
    assert not torch.equal(one.embedding.weight, other.embedding.weight)


def test_vadds_encoder_stays_in_float32_under_mixed_precision():
    model = vadd().float()
    with torch.autocast("cpu", torch.bfloat16):
        frames, keys, *_ = model.encode(features(2).bfloat16()).tensors
    assert (frames.dtype, keys.dtype) == (torch.float32, torch.bfloat16)
