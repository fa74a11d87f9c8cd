import numpy as np
import pytest

from cliptell.config import Profile
from cliptell.generation import selection
from cliptell.generation.selection import CaptionSelector
from tests.generation.sentences import VOCABULARY, Sentences

COOKING, DOGS, LECTURE, STUTTER = range(4)
EVERYTHING = {"specificity": 0.5, "fluency": 0.5, "forecast_share": 0.5, "guidance": (0, 2)}


def select(clips, runtime=None, beam=6, **profile):
    selector = CaptionSelector(
        runtime or Sentences(), VOCABULARY, 12, Profile(beam=beam, **profile)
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


def test_a_sentence_that_reads_badly_loses():
    runtime = Sentences(dislikes="woman")
    assert say(COOKING, runtime) == "a woman is slicing an onion"
    assert say(COOKING, runtime, fluency=2) == "a chef is slicing an onion"


@pytest.mark.parametrize(
    ("clip", "penalty", "faulty", "sound"),
    [
        (LECTURE, "_SOUND_PENALTY", "talking about an onion", "holding up an onion"),
        (STUTTER, "_ECHO_PENALTY", "slicing onions onion", "slicing red onions"),
    ],
)
def test_a_faulty_sentence_loses_though_it_is_likelier(monkeypatch, clip, penalty, faulty, sound):
    assert say(clip, beam=2).endswith(sound)
    monkeypatch.setattr(selection, penalty, 0)
    assert say(clip, beam=2).endswith(faulty)


@pytest.mark.parametrize("samples", [1, 5, 32])
@pytest.mark.parametrize("profile", [{}, EVERYTHING], ids=["plain", "everything"])
def test_a_clips_caption_is_independent_of_its_batch(samples, profile):
    runtime, clips = Sentences(expects="red", dislikes="the"), [DOGS, COOKING, LECTURE, DOGS]
    alone = [select([clip], runtime, samples=samples, **profile)[0] for clip in clips]
    assert select(clips, runtime, samples=samples, **profile) == alone
