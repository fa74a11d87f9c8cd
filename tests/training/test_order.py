import numpy as np

from benchmarks import order
from tests import tiny
from tests.tiny import no_curves, own_cache  # noqa: F401


def test_full_d2_tells_new_clips_from_their_reversals_and_its_baseline_cannot(tmp_path):
    def measure(frames):
        """The area and the outline of each frame's shapes, in place of an encoder."""
        covered = np.ptp(frames, axis=-1) > 0
        area, outline = covered.mean((1, 2)), np.diff(covered).mean((1, 2))
        return np.column_stack([np.ones(len(frames)), 2 * area, 40 * outline])

    changes = order.SETTINGS | {"train.learning_rate": 0.003, "train.min_epoch_steps": 150}
    changes |= {"train.epochs": 1, "best.samples": 0, "encoder.standardise": True}
    recipes = [tiny.recipe(name, tiny.IMPORTED, changes) for name in ("d2-baseline", "d2-full")]
    baseline, full = order.probe(tmp_path, measure, {}, recipes)
    assert 0.4 <= baseline <= 0.5 and full >= order.TARGET
