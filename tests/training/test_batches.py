from collections import Counter

import numpy as np
import pytest

from cliptell.annotations import Dataset, Example, locate_videos
from cliptell.config import EncoderConfig
from cliptell.text.vocabulary import END, START, UNKNOWN
from cliptell.training import quietly
from cliptell.training.batches import TrainingData
from cliptell.training.corpus import Caption, Tokeniser, choose_captions
from cliptell.training.footage import from_pixels
from tests import tiny
from tests.clips import number_of, numbered, write_video


def examples(*captions):
    return [Example(f"clip{n}", f"clip{n}", tuple(each)) for n, each in enumerate(captions)]


@pytest.mark.parametrize("name", ["d2", "d2-paper"])
def test_an_epoch_visits_every_caption_or_every_video_once(name):
    captions = [[Caption((clip, *[0] * n)) for n in range(clip + 1)] for clip in range(9)]
    data = TrainingData(tiny.recipe(name), None, range(9), captions)
    groups = [g for batch in data.caption_epoch(np.random.default_rng(0)) for g in batch.groups]
    visited = Counter(caption for group in groups for caption in group.captions)
    assert visited == Counter(caption for clip in captions for caption in clip)
    assert all(caption.tokens[0] == group.clip for group in groups for caption in group.captions)
    batches = data.video_epoch(np.random.default_rng(0))
    assert sorted(group.clip for batch in batches for group in batch.groups) == list(range(9))


def test_end_to_end_training_sees_a_random_frame_of_each_segment(tmp_path):
    write_video(tmp_path / "clip0.mp4", numbered(40))
    dataset = locate_videos(Dataset(tuple(examples(["a"]))), tmp_path)
    footage = from_pixels(dataset, tmp_path, EncoderConfig(size=96), quietly)

    def numbers(rng):
        return tuple(map(number_of, footage.read(footage.dataset.examples[0], 4, rng)))

    assert numbers(None) == (5, 15, 25, 35)
    drawn = {numbers(np.random.default_rng(seed)) for seed in range(4)}
    assert len(drawn) == 4 and all([n // 10 for n in each] == [0, 1, 2, 3] for each in drawn)


def test_vadds_vocabulary_drops_rare_words_and_the_end_survives_truncation():
    recipe = tiny.recipe("vadd-paper", {"text.max_words": 18})
    tokeniser = Tokeniser(recipe, examples(["A dog runs.", "a DOG sleeps"]))
    assert sorted(tokeniser.words) == ["a", "dog"]
    tokens = tokeniser.encode("a dog runs " * 10)
    assert (len(tokens), tokens[0], tokens[3], tokens[-1]) == (20, START, UNKNOWN, END)


def test_d2_spells_a_word_one_way_and_limits_words_not_pieces():
    tokeniser = Tokeniser(tiny.recipe("d2", {"text.max_words": 3}), examples(["cat catdog a"]))
    tokens = tokeniser.encode("Cat catdog cat a")
    assert tokens[1] == tokens[-2] and len(tokens) > 5
    assert tokeniser.vocabulary.decode(tokens) == ["cat", "catdog", "cat"]


def test_captions_that_agree_with_their_clips_others_are_preferred():
    agreeing = ["a man slices an onion", "a man slices a big onion", "someone slices an onion"]
    clips = examples(["great video thanks", *agreeing, "zebra"], ["a dog runs"], ["a cat sits"])
    tokeniser = Tokeniser(tiny.recipe("vadd"), clips)
    chosen, (only,), _ = choose_captions(clips, tokeniser, share=0.6, power=0.5)
    assert {caption.tokens for caption in chosen} == set(map(tokeniser.encode, agreeing))
    assert np.mean([caption.weight for caption in chosen]) == pytest.approx(1) == only.weight


def test_a_fine_tune_adds_to_its_base_models_trigrams_and_does_not_start_its_own():
    with_them = tiny.recipe("vadd", {"best.trigram_penalty": 2})
    without = tiny.recipe("vadd", {"best.trigram_penalty": 0, "fast.trigram_penalty": 0})
    base = Tokeniser(with_them, examples(["a dog runs"]))
    tuned = Tokeniser(with_them, examples(["a yak runs"]), base.vocabulary)
    said = base.encode("a dog runs"), tuned.encode("a yak runs"), tuned.encode("a yak")
    assert list(map(tuned.vocabulary.trigrams.unseen, said)) == [0, 0, 1]
    base = Tokeniser(without, examples(["a dog runs"])).vocabulary
    assert Tokeniser(with_them, examples(["a yak runs"]), base).vocabulary.trigrams is None
