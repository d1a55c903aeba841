import jax
import numpy as np
import pytest

from landscape.kernels.sums import mean_over_points


@pytest.mark.parametrize("points", [1, 4, 5, 13])
@pytest.mark.parametrize("terms", [1, 2, 3, 5])
@pytest.mark.parametrize("wide_types", [False, True])
def test_means_for_any_number_of_points_and_terms(points, terms, wide_types):
    x, y = np.random.default_rng(points).random((2, points), np.float32)
    mean = jax.jit(lambda data: mean_over_points(lambda r: [r[0] ** k * r[1] for k in range(terms)], data, 5))
    with jax.enable_x64(wide_types):
        means = mean((x, y))
    np.testing.assert_allclose(means, [np.mean(x**k * y) for k in range(terms)], rtol=1e-6)
