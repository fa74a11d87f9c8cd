import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cliptell.errors import UsageError
from cliptell.metrics import compare, score, tokenize
from tests.metrics.corpus import CAPTIONS, PUBLISHED, REFERENCES, published

WORDS = st.sampled_from(["a", "man", "dog", "runs", "1 1/2"])
CLIPS = st.tuples(
    st.lists(WORDS, max_size=9).map(" ".join),
    st.lists(st.lists(WORDS, min_size=1, max_size=9).map(" ".join), min_size=1, max_size=4),
)


def quick(captions=CAPTIONS, references=REFERENCES, **options):
    return score(captions, references, meteor=False, **options)


def noisy_systems(clips=200):
    """References, and two systems that get each word right 70% and 60% of the time."""
    rng = np.random.default_rng(0)
    truth = rng.integers(300, size=(clips, 8))
    luck = rng.random(truth.shape)

    def captions(words):
        return {str(clip): " ".join(f"w{word}" for word in row) for clip, row in enumerate(words)}

    references = {clip: [text] for clip, text in captions(truth).items()}
    return references, *(captions(np.where(luck < share, truth, 999)) for share in (0.7, 0.6))


@pytest.mark.parametrize("case", PUBLISHED)
def test_published_scores(shared, case):
    captions, references, expected = published(shared, case)
    scores = quick(captions, references)
    del expected["METEOR"]  # test_meteor.py has it.
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=0.001)


@given(st.lists(CLIPS, min_size=2, max_size=5))
def test_equals_pycocoevalcap_overall_and_for_each_clip(clips):
    pytest.importorskip("pycocoevalcap")
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.rouge.rouge import Rouge

    captions = {str(i): caption for i, (caption, _) in enumerate(clips)}
    references = {str(i): texts for i, (_, texts) in enumerate(clips)}
    guesses = {clip: [" ".join(tokenize(text))] for clip, text in captions.items()}
    truth = {clip: [" ".join(tokenize(t)) for t in texts] for clip, texts in references.items()}
    bleus = zip(*Bleu(4).compute_score(truth, guesses, verbose=0), strict=True)
    expected = {f"BLEU-{n}": pair for n, pair in enumerate(bleus, start=1)}
    expected["ROUGE-L"] = Rouge().compute_score(truth, guesses)
    expected["CIDEr"] = Cider().compute_score(truth, guesses)

    scores = quick(captions, references)
    for name, (overall, each) in expected.items():
        assert scores[name] == pytest.approx(100 * overall, abs=1e-6)
        ours = [row[name] for row in scores.per_clip().values()]
        assert ours == pytest.approx(100 * np.array(each), abs=1e-6)


@pytest.mark.parametrize("odd", ["two\nlines", "two\u2028lines", "a ||| b", "", None, "\ud800"])
def test_an_odd_caption_leaves_the_other_clips_aligned(odd):
    clean, changed = quick().per_clip(), quick(CAPTIONS | {"cafe": odd}).per_clip()
    assert changed.pop("cafe")["CIDEr"] < clean.pop("cafe")["CIDEr"]
    assert changed == clean


def test_nothing_but_empty_captions_and_references_scores_zero():
    summary = quick({"a": "", "b": None}, {"a": ["..."], "b": [""]}).to_dict()
    assert summary["empty"] == 2
    assert {summary[name] for name in ("BLEU-4", "ROUGE-L", "CIDEr", "identified")} == {0}
    json.dumps(summary, allow_nan=False)


def test_one_clip_has_an_explanation_in_place_of_cider(caplog):
    scores = quick({"dog": CAPTIONS["dog"]})
    assert scores["CIDEr"] is None
    assert scores["BLEU-1"] > 0
    assert "--idf-from" in caplog.text
    with_corpus = quick({"dog": CAPTIONS["dog"]}, idf_from=REFERENCES)
    assert with_corpus["CIDEr"] == pytest.approx(quick().per_clip()["dog"]["CIDEr"])


@pytest.mark.parametrize(
    ("captions", "references", "message"),
    [
        ({}, REFERENCES, "no predictions"),
        ({"cat": "a cat"}, REFERENCES, "no references, such as 'cat'"),
        ({"dog": "a dog"}, {"dog": "a dog"}, "a list of"),
        ({"dog": "a dog"}, {"dog": []}, "a list of"),
        ({"dog": ["a dog"]}, REFERENCES, "one string"),
        ({"dog": "a " * 50_001}, REFERENCES, "100,000 characters"),
    ],
)
def test_mistakes_are_named(captions, references, message):
    with pytest.raises(UsageError, match=message):
        quick(captions, references)


def test_rates():
    texts = ["A man talks about cars.", "a man talks about cars", "a dog on a", "a cook", ""]
    scores = quick(dict(zip(REFERENCES, texts, strict=True)))
    assert (scores["distinct"], scores["dangling"], scores["claims_sound"]) == (60, 20, 40)


def test_confidence_halves_leave_out_clips_without_one():
    cider = {clip: row["CIDEr"] for clip, row in quick().per_clip().items()}
    confidences = {"bike": 0.9, "dog": 0.8, "cafe": 0.2, "onion": 0.1, "piano": None}
    halves = quick(confidences=confidences).confidence
    assert halves.confident == pytest.approx((cider["bike"] + cider["dog"]) / 2)
    assert halves.other == pytest.approx((cider["cafe"] + cider["onion"]) / 2)
    assert halves.ratio == halves.confident / halves.other
    assert quick(confidences=dict.fromkeys(CAPTIONS, 0.5)).confidence is None


def test_order_changes_nothing_and_other_data_changes_the_signature():
    backwards = {clip: texts[::-1] for clip, texts in reversed(REFERENCES.items())}
    assert quick(dict(reversed(CAPTIONS.items()))).to_dict() == quick().to_dict()
    assert quick(references=backwards).signature == quick().signature
    assert quick(split="test").signature.startswith("split:test|clips:5|")
    edited = quick(references=REFERENCES | {"dog": ["a dog"]})
    assert len({quick().signature, edited.signature, quick(idf_from=REFERENCES).signature}) == 3


def test_an_interval_is_as_wide_as_the_standard_error_says():
    references, captions, _ = noisy_systems()
    scores = quick(captions, references)
    each = [row["CIDEr"] for row in scores.per_clip().values()]
    low, high = scores.intervals()["CIDEr"]
    assert high - low == pytest.approx(2 * 1.96 * np.std(each) / len(each) ** 0.5, rel=0.1)
    assert all(low <= scores[name] <= high for name, (low, high) in scores.intervals().items())


def test_a_comparison_is_paired():
    references, *systems = noisy_systems()
    better, worse = (quick(captions, references) for captions in systems)
    gain = compare(better, worse)["CIDEr"]
    assert gain.value == pytest.approx(better["CIDEr"] - worse["CIDEr"])
    assert 0 < gain.interval[0] < gain.value < gain.interval[1]
    assert np.ptp(gain.interval) < np.ptp(better.intervals()["CIDEr"])
    assert gain.p == compare(worse, better)["CIDEr"].p < 0.01
    same = compare(better, better)["BLEU-4"]
    assert (same.value, same.interval, same.p) == (0, (0, 0), 1)


def test_two_clips_are_never_significant():
    better, worse = quick({"bike": "a bike", "dog": "a dog"}), quick({"bike": "", "dog": ""})
    assert compare(better, worse)["CIDEr"].p == 0.5


def test_scores_of_other_data_are_not_compared():
    with pytest.raises(UsageError, match="same clips"):
        compare(quick(), quick(idf_from=REFERENCES))
