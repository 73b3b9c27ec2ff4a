import numpy as np
import pytest
from scipy.special import ndtr

from hdpm_core.features.network_kernels import apply_gelu, apply_softmax, standardised
from hdpm_core.features.products import Linear


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("count", [1, 13, 24])
def test_products_agree_with_floats(count):
    rows, weights, bias = noise(count, 96), noise(128, 96, seed=1), noise(128, seed=2)
    np.testing.assert_allclose(Linear.of(weights, bias)(rows), rows @ weights.T + bias, atol=0.02)


def test_products_survive_the_largest_sums_huge_values_and_zeros():
    weights = np.ones((64, 1536), np.float32)
    rows = np.stack([weights[0], -1e6 * np.eye(1536, dtype=np.float32)[0], 0 * weights[0]])
    np.testing.assert_allclose(Linear.of(weights)(rows)[:, 0], [1536, -1e6, 0], rtol=2e-3)


def test_rows_are_standardised():
    rows = 3 * noise(5, 48) + 7
    expected = (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)
    np.testing.assert_allclose(standardised(rows), expected, atol=1e-5)


def test_gelu():
    values = np.linspace(-30, 30, 4096, dtype=np.float32).reshape(-1, 16)
    expected = values * ndtr(values)
    apply_gelu(values)
    np.testing.assert_allclose(values, expected, atol=1e-5)


def test_softmax_leaves_out_the_spare_columns():
    rows = 20 * noise(4, 48)
    rows[:, 40:] = 1000
    expected = np.pad(2.0 ** rows[:, :40].astype(float), ((0, 0), (0, 8)))
    sums = apply_softmax(rows, 40)
    np.testing.assert_allclose(rows / sums, expected / expected.sum(axis=1, keepdims=True), atol=1e-5)
