import jax
import numpy as np
import pytest
from support import X, Y, heavy_ball

import landscape as ls
from landscape.formulas import trig


def angles(dtype):
    rng, top = np.random.default_rng(0), trig.limit(dtype)
    near_zeros = np.pi / 2 * rng.integers(0, top / np.pi * 2, 50_000)
    values = np.concatenate([np.geomspace(1e-30, top, 100_000), rng.uniform(0, top, 100_000), near_zeros, [0]])
    return np.concatenate([values, -values]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("compiled", [True, False])
def test_matches_numpy_over_the_whole_range(dtype, compiled):
    u = angles(dtype)
    with jax.enable_x64(True):
        sine, cosine = map(np.asarray, (jax.jit(trig.sincos) if compiled else trig.sincos)(jax.numpy.asarray(u)))
    assert sine.dtype == dtype
    tolerance = 2 * np.finfo(dtype).eps
    assert np.abs(sine - np.sin(u.astype(float))).max() < tolerance
    assert np.abs(cosine - np.cos(u.astype(float))).max() < tolerance
    small = np.abs(u) < 1
    np.testing.assert_allclose(sine[small], np.sin(u[small].astype(float)), rtol=tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_gives_no_number_beyond_its_range(dtype):
    u = np.append(np.geomspace(1.001 * trig.limit(dtype), 1e38, 1000), [np.inf, np.nan]).astype(dtype)
    with jax.enable_x64(True):
        assert np.isnan(jax.jit(trig.sincos)(np.concatenate([u, -u]))).all()


def test_derivatives_up_to_the_third():
    u = np.linspace(-500, 500, 10_001)
    function = trig.sin
    with jax.enable_x64(True):
        for expected in (np.cos(u), -np.sin(u), -np.cos(u)):
            function = jax.grad(function)
            np.testing.assert_allclose(jax.jit(jax.vmap(function))(u), expected, atol=1e-15)


def test_a_grid_is_right_at_any_size_of_angle():
    b = np.geomspace(1e-3, 1e300, 400)
    expected = (np.sin(b) + 2 * np.cos(b) - 5) ** 2
    np.testing.assert_allclose(
        ls.grid(ls.curve("sin(b*x) + 2*cos(b*x)", [1], [5]), {"b": b}).loss, expected, rtol=1e-13
    )


def test_a_descent_is_right_beyond_the_range_and_leaves_its_neighbours_alone(on_the_cpu):
    descent = ls.Descent("sgd", 0.01, steps=50, precision="float32")
    far = ls.descend(ls.sinusoid(), {"b": [1.2, 1e9 + 0.3]}, ls.Descent("sgd", 0.01, steps=1, precision="float64"))
    np.testing.assert_allclose(far.final_params[1], heavy_ball([1, 1e9 + 0.3, 0, 0], 0.01, 0, 1), atol=1e-7, rtol=0)
    mixed = ls.descend(ls.sinusoid(), {"b": [1.2, 1e5 + 0.3]}, descent).final_params.values
    # In float32, b itself is rounded to 0.008.
    np.testing.assert_allclose(mixed[1], heavy_ball([1, 1e5 + 0.3, 0, 0], 0.01, 0, 50, x=X, y=Y), atol=0.1, rtol=0)
    np.testing.assert_array_equal(mixed[0], ls.descend(ls.sinusoid(), {"b": [1.2, 2000]}, descent).final_params[0])
