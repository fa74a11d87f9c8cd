from dataclasses import replace

import numpy as np
import pytest

from cliptell.config import ModelConfig, Profile
from cliptell.generation import people
from cliptell.generation.selection import CaptionSelector
from cliptell.text.trigrams import Trigrams
from cliptell.text.vocabulary import END, MARKERS, PAD, START, Vocabulary
from tests.generation.sentences import VOCABULARY, Sentences, encode

COOKING, DOGS, STUTTER, STREET = range(4)
CONFIG = ModelConfig(architecture="vadd", text={"max_words": 11})
EVERYTHING = {"specificity": 0.5, "fluency": 0.5, "forecast_share": 0.5, "guidance": (0, 2)}


def select(clips, runtime=None, beam=6, config=CONFIG, vocabulary=VOCABULARY, **profile):
    selector = CaptionSelector(
        runtime or Sentences(), vocabulary, config, Profile(beam=beam, **profile)
    )
    return selector.select(np.array(clips))


def say(clip, runtime=None, **profile):
    return " ".join(select([clip], runtime, **{"samples": 16} | profile)[0].words)


def test_consensus_prefers_what_most_would_say_to_the_likeliest_sentence():
    assert say(COOKING, samples=0) == "a person is talking"
    assert say(COOKING) == "a woman is slicing an onion"


def test_the_forecast_has_a_say_only_when_the_profile_gives_it_one():
    runtime = Sentences(expects="chef")
    assert say(COOKING, runtime) == "a woman is slicing an onion"
    assert say(COOKING, runtime, forecast_share=0.5) == "a chef is slicing an onion"
    assert say(COOKING, forecast_share=0.5) == "a woman is slicing an onion"


def test_guidance_finds_a_sentence_that_a_narrow_beam_misses():
    runtime, narrow = Sentences(expects="chef"), {"beam": 1, "forecast_share": 0.5}
    assert say(COOKING, runtime, **narrow) == "a woman is slicing an onion"
    assert say(COOKING, runtime, **narrow, guidance=(0, 2)) == "a chef is slicing an onion"


@pytest.mark.parametrize("weight", ["fluency", "likelihood"])
def test_the_decoders_own_probability_can_outweigh_the_consensus(weight):
    runtime, chef = Sentences(expects="chef"), {"forecast_share": 0.5}
    assert "chef" in say(COOKING, runtime, **chef)
    assert "chef" not in say(COOKING, runtime, **chef, **{weight: 50})


def test_nobody_is_named_where_nobody_is_seen(monkeypatch):
    search = {"beam": 1, "guidance": (0,), "absence": 2}
    monkeypatch.setattr(people, "absence", lambda features: np.array([0.0]))
    assert say(STREET, **search) == "a man is driving a car"
    monkeypatch.setattr(people, "absence", lambda features: np.array([3.0]))
    assert say(STREET, **search) == "a car is driving"
    other = ModelConfig(architecture="vadd", encoder={"name": "microsoft/resnet-50"})
    assert say(STREET, **search, config=other) == "a man is driving a car"


def test_a_content_word_is_not_said_twice_though_that_is_likelier():
    assert say(STUTTER, beam=1) == "a chef is slicing onions onions"
    assert say(STUTTER, beam=1, guidance=(0,)) == "a chef is slicing onions finely"


@pytest.mark.parametrize("beam", [1, 2], ids=["in the search", "in the choice"])
def test_a_phrase_that_no_training_caption_has_loses(beam):
    search = {"beam": beam, "guidance": (0,), "trigram_penalty": 3}
    assert say(STREET, **search) == "a man is driving a car"
    seen = replace(VOCABULARY, trigrams=Trigrams.of([(START, *encode("a car is driving"))]))
    assert say(STREET, **search, vocabulary=seen) == "a car is driving"
    assert say(STREET, beam=beam, guidance=(0,), vocabulary=seen) == "a man is driving a car"


@pytest.mark.parametrize("samples", [1, 5, 32])
@pytest.mark.parametrize("profile", [{}, EVERYTHING], ids=["plain", "everything"])
def test_a_clips_caption_is_independent_of_its_batch(samples, profile):
    runtime, clips = Sentences(expects="red"), [DOGS, COOKING, STREET, DOGS]
    alone = [select([clip], runtime, samples=samples, **profile)[0] for clip in clips]
    assert select(clips, runtime, samples=samples, **profile) == alone


class Sausages(Sentences):
    """Concept hints can make a piece of a word the likeliest token, even after itself."""

    def begin(self, features, copies):
        return Sausages(features, copies)

    def advance(self, tokens, parents):
        a, sa, us, age = range(4, 8)
        odds = np.full((8, 8), 1e-9, np.float32)
        odds[[PAD, START, a, sa, age], [END, a, sa, us, END]] = 1
        odds[us, [us, age]] = 0.9, 0.1
        return np.log(odds[tokens])


def test_a_word_does_not_loop_on_one_of_its_pieces():
    vocabulary = Vocabulary((*MARKERS, "Ġa", "Ġsa", "us", "age"), gpt_ids=(0,) * 8)
    profile = Profile(beam=1, samples=4, guidance=(0,))
    (draft,) = CaptionSelector(Sausages(), vocabulary, CONFIG, profile).select(np.array([0]))
    assert draft.words == ["a", "sausage"]
