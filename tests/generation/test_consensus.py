import numpy as np
import pytest

from cliptell.generation.consensus import sample_references
from cliptell.metrics import CiderD
from tests.generation.sentences import (
    COOKING,
    CORPUS,
    DOGS,
    RARITY,
    VOCABULARY,
    Sentences,
    encode,
    forecast_of,
)


def test_agreement_tracks_the_expected_cider_d():
    (consensus,) = sample_references(Sentences([0], 32), 12, RARITY)
    cider = CiderD({text: [text] for text in COOKING}, idf_from=CORPUS)
    candidates = [*COOKING, *DOGS, "a woman", "a woman is talking", "a chef is cutting a red onion"]
    expected = [
        sum(p * cider.score(text, each) for text, p in COOKING.items()) for each in candidates
    ]
    estimated = [consensus.agreement(encode(each)) for each in candidates]
    assert np.argmax(estimated) == np.argmax(expected)
    np.testing.assert_allclose(estimated[1:], expected[1:], rtol=0.1, atol=0.3)
    # The first has only common words, and is deliberately given less than its CIDEr-D.
    assert estimated[0] < expected[0] / 2


def test_word_counts_are_the_expected_ones():
    (consensus,) = sample_references(Sentences([0], 64), 12, RARITY)
    for word in ("a", "onion", "talking", "dog"):
        expected = sum(p * text.split().count(word) for text, p in COOKING.items())
        assert consensus.word_counts[encode(word)[0]] == pytest.approx(expected, abs=0.05)


def test_a_forecast_moves_its_share_of_the_content_words_and_their_phrases():
    (consensus,) = sample_references(Sentences([0], 32), 12, RARITY)
    sentences = encode("a chef is slicing an onion"), encode("a woman is slicing an onion")
    content, (chef, _) = VOCABULARY.content, encode("chef")
    counts, before = consensus.word_counts.copy(), list(map(consensus.agreement, sentences))

    consensus.mix_in(forecast_of("chef"), content, 0.25)
    expected = np.where(content, 0.75 * counts, counts)
    expected[chef] += 0.25 * counts[content].sum()
    np.testing.assert_allclose(consensus.word_counts, expected, atol=1e-4)
    after = list(map(consensus.agreement, sentences))
    assert before[0] < before[1] and after[0] > after[1]
