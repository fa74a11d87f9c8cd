import numpy as np
import pytest

from cliptell.onnx.merging import chequered, merge_tokens


@pytest.fixture
def merge(run):
    def merge(x, sizes, count):
        def merged(x):
            weights = x.graph.constant(np.reshape(sizes, (-1, 1)).astype(np.float32))
            return x.graph.Concat(*merge_tokens(x, weights, len(sizes), count)[:2], axis=1)

        result = run(merged, x)
        return result[:, :-1], result[:, -1].tolist()

    return merge


def test_the_nearest_tokens_become_their_mean_and_the_first_stays_alone(merge, normal):
    x = normal(8, 16)
    x[1], x[3], x[7] = x[0], x[4] + 0.1, x[4] - 0.3
    merged, sizes = merge(x, [1, 1, 1, 2, 1, 1, 1, 1], count=2)
    assert sizes == [1, 1, 4, 1, 1, 1]
    np.testing.assert_allclose(merged[:4], [x[0], x[2], x[4] - 0.025, x[6]], atol=1e-6)


def test_each_old_token_is_told_its_new_place(run, normal):
    x = normal(8, 16)
    x[3], x[7] = x[4] + 0.1, x[4] - 0.3

    def spread(x):
        merged, _, places = merge_tokens(x, x.graph.constant(np.ones((8, 1), np.float32)), 8, 2)
        return x.graph.Gather(merged, places)

    expected = x.copy()
    expected[[3, 4, 7]] = x[[3, 4, 7]].mean(axis=0)
    np.testing.assert_allclose(run(spread, x), expected, atol=1e-6)


def test_of_two_equally_near_pairs_that_with_fewer_patches_merges(merge, normal):
    x = normal(5, 16)
    x[1], x[3] = x[2] + 0.1, x[4] + 0.1
    assert merge(x, [1, 4, 4, 1, 1], count=1)[1] == [1, 4, 2, 4]
    assert merge(x, [1, 1, 1, 4, 4], count=1)[1] == [1, 2, 4, 4]


@pytest.mark.parametrize("grid", [3, 14])
@pytest.mark.parametrize("class_tokens", [0, 1])
def test_neighbouring_patches_differ_in_parity(grid, class_tokens):
    order = chequered(class_tokens + grid * grid)
    assert order[0] == 0 and sorted(order) == list(range(len(order)))
    parity = np.argsort(order)[class_tokens:].reshape(grid, grid) % 2
    assert np.diff(parity, axis=0).all() and np.diff(parity, axis=1).all()
