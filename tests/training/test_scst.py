import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from cliptell.annotations import Example
from cliptell.errors import UsageError
from cliptell.generation.decoding import NEVER_WRITTEN, Hypothesis, sample
from cliptell.models.runtime import TorchRuntime
from cliptell.text.vocabulary import END, MARKERS, START, UNKNOWN, Vocabulary
from cliptell.training import objectives
from cliptell.training.batches import Group, pad_captions
from cliptell.training.corpus import Caption
from cliptell.training.objectives import SelfCritical, self_critical_loss
from cliptell.training.presets import preset
from tests.models.networks import all_switches, features, gradients, network
from tests.training.runs import log, train


def gradient(rewards):
    log_likelihoods = torch.randn(np.shape(rewards), requires_grad=True)
    self_critical_loss(log_likelihoods, np.array(rewards)).backward()
    return log_likelihoods.grad


def test_equal_rewards_give_no_gradient():
    assert not gradient([[0.1] * 3, [0.7] * 3, [1 / 3] * 3]).any()


def test_the_baseline_is_the_clips_mean_so_a_constant_changes_nothing():
    rewards = np.array([[0.0, 1.0, 5.0], [0.25, 0.25, 1.0]])
    expected = -torch.tensor([[-2, -1, 3], [-0.25, -0.25, 0.5]]) / 6
    assert_close(gradient(rewards), expected)
    assert_close(gradient(rewards + np.array([[1000], [-3]])), expected)


def test_one_sample_is_rejected():
    with pytest.raises(ValueError, match="two samples"):
        gradient([[1.0]])
    with pytest.raises(UsageError, match=r"scst\.samples"):
        preset("d2").changed({"scst.samples": 1})


@all_switches
def test_one_pass_rescores_samples_with_their_end(settings):
    model, clips = network(settings), features(2)
    draws = np.random.default_rng(0).random((2 * 8, 5))
    samples = sample(TorchRuntime(model).begin(clips.numpy(), 8), draws)
    captions = [[Caption((START, *each.tokens)) for each in clip] for clip in samples]
    rescored = model.log_likelihood(model.encode(clips), pad_captions(captions, "cpu"))
    drawn = [[each.log_probability for each in clip] for clip in samples]
    np.testing.assert_allclose(rescored.detach(), drawn, rtol=1e-5)


@pytest.fixture
def first_step(tmp_path, monkeypatch):
    """Trains, and returns the arguments of the first self-critical loss."""

    def run(name):
        calls, loss = [], SelfCritical.loss

        def watch(self, model, features, groups, seed):
            calls.append((self, model, features, groups, seed))
            assert not any(m.training for m in model.modules() if isinstance(m, torch.nn.Dropout))
            return loss(self, model, features, groups, seed)

        with monkeypatch.context() as patch:
            patch.setattr(SelfCritical, "loss", watch)
            train(tmp_path, name, {"scst.epochs": 1, "scst.clips_per_batch": 8})
        return calls[0]

    return run


@pytest.mark.parametrize("name", ["d2", "vadd"])
def test_a_finished_sentence_earns_more_than_a_dangling_one(
    first_step, tmp_path, monkeypatch, name
):
    objective, model, frames, groups, seed = first_step(name)
    vocabulary, rewards = objective._vocabulary, []
    ids = {token.lstrip("Ġ"): index for index, token in enumerate(vocabulary.tokens)}
    whole, more = ([ids[word] for word in text.split()] for text in ("a man rides a bike", "on a"))
    drawn = [Hypothesis(tokens, 0) for tokens in ((*whole, END), (*whole, *more, END), (*whole,))]
    monkeypatch.setattr(objectives, "sample", lambda *_: [drawn])
    monkeypatch.setattr(objectives, "self_critical_loss", lambda _, each: rewards.extend(each[0]))

    objective.loss(model, frames[:1], [group for group in groups if group.clip == 0], seed)
    finished, dangling, unfinished = rewards
    assert finished > dangling and finished > unfinished
    assert log(tmp_path, "dangling")[-1]["stage"] == "self-critical"


@pytest.mark.parametrize("name", ["d2", "vadd"])
def test_scst_raises_the_reward(tmp_path, name):
    warm = {"train.min_epoch_steps": 8, "train.clips_per_batch": 8, "train.keep": "last"}
    scst = {"scst.epochs": 20, "scst.clips_per_batch": 8, "scst.samples": 12, "scst.patience": 0}
    rate = {"scst.learning_rate": 0.003 if name == "d2" else 0.02, "text.max_words": 6}
    train(tmp_path, name, warm, scst, rate)
    rewards = [record["reward"] for record in log(tmp_path, "reward")]
    assert np.mean(rewards[-3:]) > 1.3 * np.mean(rewards[:3])


class Toy:
    """Two words, captions of up to three tokens, and much probability on an unwritable marker."""

    def __init__(self, architecture, samples):
        self.vocabulary = Vocabulary((*MARKERS, "dog", "cat"))
        settings = {"architecture": architecture, "d2": {"syntax_aware": False}}
        self.model, self.clip = network(settings, self.vocabulary).float(), features(1).float()
        self.model.output.bias.data[UNKNOWN] += 2
        self.every = [(*w, END) for n in range(3) for w in itertools.product((4, 5), repeat=n)]
        self.every += itertools.product((4, 5), repeat=3)
        recipe = SimpleNamespace(scst=SimpleNamespace(samples=samples), max_tokens=3)
        examples = [Example("0", "0", ("dog cat",)), Example("1", "1", ("bird",))]
        self.scst = SelfCritical(SimpleNamespace(recipe=recipe, examples=examples), self.vocabulary)

    def loss(self, step):
        return self.scst.loss(self.model, self.clip, [Group(0)], [step])

    def expected_reward(self):
        """Exactly, by summing over every caption that can be drawn."""
        captions = pad_captions([[Caption((START, *each)) for each in self.every]], "cpu")
        chances = self.model.log_likelihood(self.model.encode(self.clip), captions, NEVER_WRITTEN)
        assert chances.exp().sum().item() == pytest.approx(1, abs=1e-5)
        texts = [" ".join(self.vocabulary.decode(each)) for each in self.every]
        ended = [each[-1] == END for each in self.every]
        rewards = self.scst._reward.score_many(["0"] * len(texts), texts, ended)
        return chances[0].exp() @ torch.tensor(rewards).float()


@pytest.mark.parametrize("architecture", ["d2", "vadd"])
def test_the_sampled_gradient_is_that_of_the_expected_reward(architecture):
    toy = Toy(architecture, samples=4000)
    sampled, exact = (
        torch.cat([each.flatten() for each in gradients(toy.model, value).values()])
        for value in (-toy.loss(0), toy.expected_reward())
    )
    assert (sampled - exact).norm() < 0.1 * exact.norm()


@pytest.mark.parametrize("architecture", ["d2", "vadd"])
def test_on_a_toy_problem_the_reward_rises_to_its_most(architecture):
    toy = Toy(architecture, samples=16)
    (most,) = toy.scst._reward.score_many(["0"], ["dog cat"])
    assert toy.expected_reward() < 0.5 * most
    adam = torch.optim.Adam(toy.model.parameters(), 0.02)
    for step in range(60):
        adam.zero_grad()
        toy.loss(step).backward()
        adam.step()
    assert toy.expected_reward() > 0.9 * most
