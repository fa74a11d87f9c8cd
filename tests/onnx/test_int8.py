import numpy as np
import pytest

from cliptell.onnx import int8
from cliptell.onnx.balance import balanced
from cliptell.onnx.layers import Block, Linear, Norm


@pytest.mark.parametrize("rows", [1, 5, 50])
@pytest.mark.parametrize("width", [7, 768, 3072])
def test_the_largest_inputs_do_not_saturate(run, normal, rows, width):
    integers, _ = int8.quantise(normal(width, 96))
    assert np.abs(integers).max() > 100  # far beyond the 64 of 7-bit weights
    x = np.full((rows, width), 255, np.float32)
    product = run(lambda x: x.graph.MatMulInteger(x.graph.cast(x, np.uint8), integers), x)
    np.testing.assert_array_equal(product, x.astype(np.int64) @ integers)


@pytest.mark.parametrize("scales", ["tensor", "row", "gelu"])
def test_products_are_close_to_float(run, normal, scales):
    x, weight, bias = np.maximum(normal(9, 64), -0.17), normal(64, 32), normal(32)
    x[0] = weight[:, 0] = 0
    exact = x @ weight + bias
    error = run(Linear(weight, bias, scales), x) - exact
    assert np.linalg.norm(error) < 0.015 * np.linalg.norm(exact)


@pytest.mark.parametrize("scales", ["row", "gelu"])
def test_a_huge_row_leaves_the_others_alone(run, normal, scales):
    x, layer = normal(4, 64), Linear(normal(64, 32), normal(32), scales)
    x[0] *= 1000
    np.testing.assert_array_equal(run(layer, x)[3:], run(layer, x[3:]))


def test_balancing_keeps_the_function(run, normal):
    norm = Norm(normal(16), normal(16), 1e-5)
    qkv, out, up, down = (
        Linear(normal(inputs, outputs) / 4, normal(outputs))
        for inputs, outputs in [(16, 48), (16, 16), (16, 32), (32, 16)]
    )
    block, x = Block(norm, qkv, out, norm, up, down, 2, "gelu"), normal(5, 16)
    statistics = np.abs(normal(3, 2, 16))
    np.testing.assert_allclose(run(balanced(block, statistics), x), run(block, x), atol=1e-4)
