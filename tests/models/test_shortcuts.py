"""Every shortcut gives what the literal form gives."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from cliptell.config import SyntaxConfig
from cliptell.errors import InputError
from cliptell.generation.decoding import SearchOptions, beam_search
from cliptell.models.runtime import TorchRuntime
from cliptell.models.syntax import SyntaxModel, load_gpt
from cliptell.text.vocabulary import END, START
from cliptell.training import language, quietly
from cliptell.training.recipe import LanguageConfig
from tests import tiny
from tests.models import literal
from tests.models.networks import VOCABULARY, all_switches, captions, features, gradients, network

LENGTHS = [[1, 5, 3], [4, 2, None]]


def sentences(count, seed=0):
    rng = np.random.default_rng(seed)
    return [(START, *rng.integers(4, 7, rng.integers(1, 7)).tolist(), END) for _ in range(count)]


@all_switches
def test_probabilities_equal_the_literal_loops(settings):
    model, clips, batch = network(settings), features(2), captions(LENGTHS)
    actual = model(model.encode(clips), batch)
    expected = literal.log_probabilities(model, clips, batch)
    assert_close(actual, expected)
    direction = torch.randn_like(actual)
    assert_close(*(gradients(model, (each * direction).sum()) for each in (actual, expected)))


@all_switches
def test_the_loss_and_its_gradients_equal_the_literal_loops(settings):
    model, clips, batch = network(settings), features(2).requires_grad_(), captions(LENGTHS)
    losses = model.loss(model.encode(clips), batch), literal.loss(model, clips, batch)
    assert_close(*losses)
    assert_close(*(torch.autograd.grad(loss, clips, retain_graph=True) for loss in losses))
    assert_close(*(gradients(model, loss) for loss in losses))


@all_switches
def test_cached_search_equals_the_literal_search(settings):
    model, clips = network(settings), features(2).numpy()
    actual, expected = (
        [each for beam in beam_search(stepper, SearchOptions(6)) for each in beam]
        for stepper in (TorchRuntime(model).begin(clips, 3), literal.Stepper(model, clips, 3))
    )
    assert [each.tokens for each in actual] == [each.tokens for each in expected]
    assert_close(*([each.log_probability for each in found] for found in (actual, expected)))


def test_precomputed_gpt_states_change_nothing():
    model, batch = network({}), captions(LENGTHS)
    states = model.syntax(batch.inputs.flatten(0, 1)).unflatten(0, (2, 3))
    states = states * batch.real[..., None]  # the stored states have zeros for padding
    losses = [
        model.loss(model.encode(features(2)), each)
        for each in (batch, batch._replace(syntax_states=states))
    ]
    assert_close(*losses)
    assert_close(*(gradients(model, loss) for loss in losses))


@pytest.mark.parametrize("nodes", [7, 256])
def test_prefix_tree_states_equal_plain_ones(monkeypatch, nodes):
    monkeypatch.setattr(language, "_NODES_A_PASS", nodes)
    config, texts = SyntaxConfig(name=tiny.gpt()), sentences(40)
    model = SyntaxModel(load_gpt(config, {}), VOCABULARY.gpt_ids)
    stored = language.SyntaxStates(model, config, {}, texts, quietly).read([*texts, ()], 8)
    for text, states in zip(texts, stored, strict=False):
        plain = model(torch.tensor([text[:-1]]))[0]
        np.testing.assert_allclose(states[: len(plain)], plain, rtol=1e-3, atol=1e-4)
        assert not states[len(plain) :].any()
    assert not stored[-1].any()


@pytest.mark.parametrize("tuning", ["adapter", "whole"])
def test_merged_tuning_equals_the_network_that_was_tuned(tuning):
    torch.manual_seed(0)
    config, texts = SyntaxConfig(name=tiny.gpt(), tuning=tuning, rank=2), sentences(32)
    tuner = language._Tuner(config, VOCABULARY.gpt_ids).eval()
    before = tuner(texts).mean()
    recipe = LanguageConfig(epochs=1, learning_rate=0.02, batch=4)
    weights = tuner.fit(recipe, texts, texts, np.random.default_rng(0), quietly)
    assert tuner(texts).mean() < before - 0.1
    assert all(name.endswith((".down", ".up")) for name in weights) == (tuning == "adapter")

    tokens = torch.tensor([[0, 30, 27, 24, 30]])
    merged, applied, plain = (
        gpt(tokens).last_hidden_state
        for gpt in (load_gpt(config, weights), tuner.gpt, load_gpt(config, {}))
    )
    assert_close(merged, applied, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(merged, plain, atol=0.01)


@pytest.mark.parametrize(
    "shapes",
    [
        {"h.7.ln_1.weight": (8,)},
        {"h.0.ln_1.weight": (9,)},
        {"h.0.mlp.c_fc.weight.down": (8, 2)},
        {"h.0.mlp.c_fc.weight.down": (8, 2), "h.0.mlp.c_fc.weight.up": (2, 5)},
    ],
)
def test_tuning_meant_for_another_gpt_is_refused(shapes):
    tuning = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    with pytest.raises(InputError, match=r"tuning of h\.\d.* does not fit"):
        load_gpt(SyntaxConfig(name=tiny.gpt()), tuning)
