from dataclasses import replace

import numpy as np
import pytest

from cliptell.describers import consensus as module
from cliptell.describers.consensus import Consensus, Scene
from cliptell.describers.loading import load_trained
from cliptell.describers.options import ModelOptions
from cliptell.errors import InputError
from tests import tiny_prior
from tests.describers.test_steered import SENTENCES, describer_and_clips
from tests.tiny import no_curves, own_cache  # noqa: F401


def consensus_and_scenes(threads=1, **changes):
    describer, clips = describer_and_clips()
    bundle = load_trained(describer.name)
    profile = bundle.config.best.model_copy(update={"views": 2} | changes)
    scenes = [
        describer.scene(clip, said.embeddings)
        for clip, said in zip(clips[:3], describer.describe(clips[:3]), strict=True)
    ]
    return Consensus(bundle, ModelOptions(threads=threads), profile), scenes


@pytest.mark.parametrize(("enough", "looks"), [(-np.inf, 1), (np.inf, 2)])
def test_it_looks_again_only_in_doubt(monkeypatch, enough, looks):
    monkeypatch.setattr(module, "_ENOUGH", enough)
    consensus, scenes = consensus_and_scenes()
    doubtful, special = consensus.judge([scenes[0], replace(scenes[1], needs_all=True)])
    assert (len(doubtful.looks), len(special.looks)) == (looks, 2)


@pytest.mark.parametrize("enough", [-np.inf, np.inf])
def test_spare_cores_change_no_verdict(monkeypatch, enough):
    monkeypatch.setattr(module, "_ENOUGH", enough)
    (one, scenes), (many, _) = consensus_and_scenes(), consensus_and_scenes(threads=8)
    for ours, theirs in zip(many.judge(scenes), (one.judge([s])[0] for s in scenes), strict=True):
        assert [c.text for c in ours.candidates] == [c.text for c in theirs.candidates]
        assert ours.candidates[0].log_probability == pytest.approx(
            theirs.candidates[0].log_probability, abs=1e-3
        )


def test_every_view_reads_every_sentence():
    consensus, scenes = consensus_and_scenes()
    views = [scenes[0].views[0], scenes[1].views[0]]

    def likelihoods(views):
        (verdict,) = consensus.judge([Scene(scenes[0].features, views, needs_all=True)])
        return verdict, {each.tokens: each.log_probability for each in verdict.candidates}

    (alone, first), (_, second), (both, joint) = map(likelihoods, (views[:1], views[1:], views))
    assert alone.candidates[0].text == SENTENCES[0] and len(first) == 2
    assert joint.keys() == first.keys() | second.keys()
    for tokens, likelihood in first.items():
        other = both.looks[1].log_probabilities[tokens]
        assert joint[tokens] == pytest.approx((likelihood + other) / 2, abs=1e-3)


def test_the_frames_overrule_a_likelier_sentence(monkeypatch):
    consensus, (scene, *_) = consensus_and_scenes(views=1, specificity=1e6)
    seen = module.unit(scene.features[0])
    monkeypatch.setattr(consensus, "embed", lambda text: -seen if text in SENTENCES else seen)
    other, taught = consensus.judge([scene])[0].candidates
    assert taught.text == SENTENCES[0] and taught.log_probability > other.log_probability


def test_blur_dispute_and_frames_that_belie_it_lower_the_confidence():
    consensus, (scene, *_) = consensus_and_scenes()
    gist = module.unit(scene.features).mean(axis=0) / 10
    best = replace(consensus.judge([scene])[0].candidates[0], embedding=gist)
    scene = replace(scene, sharpness=8)
    sure = module.confidence(scene, best)
    assert module.confidence(replace(scene, sharpness=1), best) < sure - 0.2
    assert module.confidence(scene, replace(best, log_probability=-10)) < sure
    assert module.confidence(scene, replace(best, embedding=-gist)) < sure


def test_an_adapter_changes_what_is_likely_unless_it_does_not_fit(tmp_path):
    plain, (scene, *_) = consensus_and_scenes()

    def likelihood(weights):
        bundle = load_trained(str(tiny_prior.with_adapter(tmp_path, weights)))
        consensus = Consensus(bundle, ModelOptions(threads=1), bundle.config.best)
        return consensus.judge([scene])[0].looks[0].answers[0].log_probability

    before = plain.judge([scene])[0].looks[0].answers[0].log_probability
    assert likelihood(0 * tiny_prior.adapter()) == pytest.approx(before, abs=0.01)
    assert likelihood(5 * tiny_prior.adapter()) < before - 0.1
    with pytest.raises(InputError, match=r"syntax.safetensors.*does not fit"):
        likelihood(tiny_prior.adapter()[:1])


def test_states_that_share_a_beginning_are_as_if_read_alone():
    consensus, (scene, *_) = consensus_and_scenes()
    prior, answers = consensus.prior, [(9, 8, 7, 6), (9, 8), (5,), (9, 8, 4, 4, 4), (9, 3, 3)]
    prompt = prior.prompt(prior.see(scene.views[0]), "What?")
    for answer, states in zip(answers, prior.states(prior.read(prompt, 5), answers), strict=True):
        (alone,) = prior.states(prior.read(prompt, 5), [answer])
        np.testing.assert_allclose(states, alone, atol=0.05)
