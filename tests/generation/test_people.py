import numpy as np
import pytest

from cliptell.annotations import read_annotations
from cliptell.generation import people
from cliptell.storage.features import FeatureFile

SOMEBODY = np.load(people.COEFFICIENTS)[:-1]


def test_somebody_in_a_quarter_of_the_frames_is_enough_whatever_the_scale():
    clips = np.array([[-SOMEBODY] * 8, [-SOMEBODY] * 6 + [SOMEBODY] * 2])
    nobody, somebody = people.absence(clips)
    assert nobody > 2 and somebody == 0
    assert people.absence(10 * clips) == pytest.approx([nobody, somebody])


def test_real_clips_of_animals_seem_emptier_than_those_of_singers(shared):
    features = FeatureFile(shared / "data/msrvtt/siglip_features.safetensors")
    clips = read_annotations(shared / "data/msrvtt/train_val_videodatainfo.json.gz")

    def mean_absence(word):
        named = [e.id for e in clips if sum(word in text for text in e.captions) >= 6]
        return np.mean([people.absence(features[c][None]) for c in named if c in features])

    assert mean_absence("singing") < 0.3 and mean_absence("animals") > 1
