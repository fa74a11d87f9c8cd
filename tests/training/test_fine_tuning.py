import pytest
import torch

from cliptell.annotations import Example
from cliptell.metrics.wording import stutters
from cliptell.storage.model_folder import load_bundle
from cliptell.training import quietly, run
from cliptell.training.fine_tuning import Replay, start_new_tokens, taught_words
from tests import tiny
from tests.models.networks import VOCABULARY, features, network
from tests.tiny import CAPTIONS, cliptell, no_curves, own_cache  # noqa: F401

HINTED = {"hint_width": 4, "forecast_width": 8}


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("a quokka quokka", True),
        ("a a a dog", True),
        ("a man on a bike on a bike", True),
        ("a bonoboboboobo sits", True),
        ("a plate of sashimiimiimi", True),
        ("a man rides a bike on a road", False),
        ("a banana from mississippi", False),
        ("she makes couscous", False),
        ("a baby waves bye bye", False),
        ("a prize of 1000000", False),
    ],
)
def test_a_stutter_is_a_repeat_straight_after_itself(caption, expected):
    assert stutters(caption) == expected


def test_a_word_is_taught_when_half_of_a_clips_captions_use_it():
    captions = ("A quokka nibles.", "The quokka eats.", "A rat eats.")
    assert taught_words(Example("a", "a", captions), {"quokka", "nibles", "yak"}) == {"quokka"}


def test_a_new_token_starts_near_the_known_one_that_means_the_same():
    model, new, twin = network({"architecture": "vadd"} | HINTED), len(VOCABULARY) - 1, 5
    model.hints.words[new] = model.hints.words[twin]
    before = model.embedding.weight.detach().clone()
    start_new_tokens(model, VOCABULARY, new)
    assert torch.equal(model.embedding.weight[:new], before[:new])
    for table in (model.embedding.weight, model.output.weight):
        assert (table[:new] - table[new]).norm(dim=1).argmin() == twin


@pytest.mark.parametrize("settings", [{}, HINTED, {"architecture": "vadd"} | HINTED])
def test_replay_costs_nothing_at_first_and_pulls_a_changed_model_back(settings):
    model = network(settings).float()
    replay = Replay(model, len(VOCABULARY), features(3).float(), 1.0, ())
    replay.prepare(5, quietly)
    assert replay.loss(model, 8, 2, [0]).item() == pytest.approx(0, abs=1e-5)

    model.output.bias.data[5] += 4
    harmed, adam = replay.agreement(model), torch.optim.Adam([model.output.bias], 0.2)
    for step in range(30):
        adam.zero_grad()
        replay.loss(model, 8, 2, [step]).backward()
        adam.step()
    assert harmed < 0.8 < 0.9 < replay.agreement(model)


def fine_tune(tmp_path, family, *more, status=0):
    captions = ["a man rides a quokka", *CAPTIONS[1:]]
    own = tiny.annotate(tmp_path / "new.jsonl", captions, ["train"] * 7 + ["val"])
    where = [own, "--videos", tiny.videos(), "--out", tmp_path / "out"]
    return cliptell("train", *where, "--from", tiny.trained(family), *more, status=status)


def test_the_later_pieces_of_a_new_word_get_no_hint_and_old_hints_stay(tmp_path):
    done = fine_tune(tmp_path, "d2", "--set", "train.max_steps=1")
    assert "for 0 of the 1 training clips" in done.out and "Not yet used: quokka" in done.out
    old, new = (load_bundle(folder) for folder in (tiny.trained("d2"), tmp_path / "out"))
    known, hints = len(old.vocabulary), new.weights["hints.words"]
    assert (hints[:known] == old.weights["hints.words"]).all()
    added = range(known, len(new.vocabulary))
    assert len(added) > 1
    assert [hints[token].any() for token in added] == list(map(new.vocabulary.opens_word, added))


def test_a_model_that_stutters_is_not_saved_and_can_be_trained_further(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        verdicts = iter([True, False, False])  # its caption, the user's, the base model's
        patch.setattr(run, "stutters", lambda caption: next(verdicts))
        refusal = fine_tune(tmp_path, "vadd", "--epochs", 1, status=1).error
    assert "repeats itself" in refusal and "clip0" in refusal
    assert not (tmp_path / "out/config.json").exists()
    assert "resuming" in fine_tune(tmp_path, "vadd", "--epochs", 2, "--resume").err
