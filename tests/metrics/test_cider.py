import pickle

import numpy as np
import pytest

from cliptell.errors import UsageError
from cliptell.metrics import CiderD, ngrams, score
from tests.metrics.corpus import CAPTIONS, REFERENCES


def test_the_reward_is_the_reported_metric():
    cider = CiderD(REFERENCES)
    reported = score(CAPTIONS, REFERENCES, meteor=False).per_clip()
    for clip, caption in CAPTIONS.items():
        assert 100 * cider.score(clip, caption) == pytest.approx(reported[clip]["CIDEr"])


def test_a_score_does_not_depend_on_its_batch():
    cider = CiderD(REFERENCES, end_marker=True)
    clips = ["dog", "bike", "dog", "dog"]
    captions = ["a dog plays", "a dog plays", "", "a dog plays"]
    finished = [True, True, True, False]
    alone = list(map(cider.score, clips, captions, finished))
    assert cider.score_many(clips, captions, finished).tolist() == alone
    assert cider.score_many([], []).shape == (0,)


def test_the_end_marker_penalises_a_dangling_caption():
    references = REFERENCES | {"bike": ["a man rides a bike", "a man rides a bike on a road"]}
    plain, marked = CiderD(references), CiderD(references, end_marker=True)
    whole, cut = "a man rides a bike", "a man rides a bike on a"
    assert marked.score("bike", whole) > marked.score("bike", cut)
    assert marked.score("bike", cut) < plain.score("bike", cut)
    assert marked.score("bike", whole, finished=False) < marked.score("bike", whole)
    assert marked.score("bike", f"{whole} END", finished=False) < marked.score("bike", whole)


def test_one_clip_needs_a_corpus():
    one = {"dog": REFERENCES["dog"]}
    with pytest.raises(UsageError, match="--idf-from"):
        CiderD(one)
    expected = CiderD(REFERENCES).score("dog", CAPTIONS["dog"])
    assert CiderD(one, idf_from=REFERENCES).score("dog", CAPTIONS["dog"]) == expected > 0


def test_a_corpus_need_not_hold_the_scored_clips():
    others = {clip: texts for clip, texts in REFERENCES.items() if clip != "dog"}
    cider = CiderD({"dog": ["the dog catches the frisbee"]}, idf_from=others)
    assert cider.score("dog", "The dog catches the frisbee.") == pytest.approx(10)


def test_it_can_be_sent_to_a_worker():
    cider = CiderD(REFERENCES)
    assert pickle.loads(pickle.dumps(cider)).score("dog", "a dog") == cider.score("dog", "a dog")


def test_sorting_tells_apart_grams_that_differ_only_in_low_bits():
    grams = np.array([7, 2**40, 5, 7, 4, 5], dtype=np.uint64)
    ordered, owners = ngrams._sorted(grams, np.arange(6, dtype=np.int32))
    assert ordered.tolist() == [4, 5, 5, 7, 7, 2**40]
    assert owners.tolist() == [4, 2, 5, 0, 3, 1]
