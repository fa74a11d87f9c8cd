import numpy as np

from benchmarks import order
from tests import tiny
from tests.tiny import no_curves, own_cache  # noqa: F401


def test_full_d2_tells_new_clips_from_their_reversals_and_its_baseline_cannot(tmp_path):
    def coarse(frames):
        """How much of each of 4 by 4 cells a shape covers, in place of an encoder."""
        covered = np.ptp(frames, axis=-1) > 0
        return 1 + covered.reshape(len(frames), 4, 56, 4, 56).mean((2, 4)).reshape(len(frames), -1)

    changes = order.SETTINGS | {"train.learning_rate": 0.003, "train.min_epoch_steps": 250}
    changes |= {"train.epochs": 1, "best.samples": 0, "encoder.standardise": True}
    recipes = [tiny.recipe(name, tiny.IMPORTED, changes) for name in ("d2-baseline", "d2-full")]
    baseline, full = order.probe(tmp_path, coarse, {}, recipes)
    assert baseline <= 0.5 and full >= order.TARGET
