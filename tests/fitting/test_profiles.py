import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import X, Y

import landscape as ls


def least_squares(columns, y, sigma=1.0):
    design = np.column_stack(np.broadcast_arrays(*columns, y)[:-1]) / np.reshape(sigma, (-1, 1))
    found = np.linalg.lstsq(design, y / sigma, rcond=1e-11)[0]
    return np.mean((design @ found - y / sigma) ** 2)


def test_a_profile_over_frequency_is_linear_least_squares():
    b = np.append(np.linspace(-1, np.pi / 0.2, 400), [0, 1e-3])
    result = ls.grid(ls.sinusoid(), {"b": b}, profile=True)
    np.testing.assert_allclose(result.loss, [least_squares([np.sin(k * X), np.cos(k * X), 1], Y) for k in b], atol=1e-9)
    a, _, c, d = result.profile_params.values.T[:, :, None]
    np.testing.assert_allclose(np.mean((a * np.sin(b[:, None] * X + c) + d - Y) ** 2, axis=1), result.loss, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("formula", ["A*cos(w*(x - t0)) + k + m*(x - 2450000)", "m*(x - 2450000) - A*sin(p - w*x) - k"])
def test_weights_trends_far_origins_and_units(formula, seed):
    rng = np.random.default_rng(seed)
    t, unit, w = np.sort(rng.uniform(0, 50, 60)), 10.0 ** rng.integers(-9, 9), np.linspace(0.2, 4, 30)
    y, sigma = unit * (np.sin(1.3 * t) + 0.02 * t + rng.normal(size=60)), unit * rng.uniform(0.5, 2, 60)
    result = ls.grid(ls.curve(formula, t + 2450000, y, sigma=sigma), {"w": w}, profile=True)
    expected = [least_squares([np.sin(k * t), np.cos(k * t), 1, t], y, sigma) for k in w]
    np.testing.assert_allclose(result.loss, expected, rtol=1e-7)


@pytest.mark.further
def test_a_phase_that_cannot_be_solved_for_is_searched():
    a, b, c = np.linspace(-2, 2, 9), np.linspace(0.05, 3, 30), np.linspace(-np.pi, np.pi, 4001)[:, None]
    expected = [[(size * np.sin(k * X + c) - Y).var(axis=1).min() for k in b] for size in a]
    result = ls.grid(ls.sinusoid(), {"a": a, "b": b}, profile=True)
    np.testing.assert_allclose(result.loss, expected, atol=2e-6)
    xr.testing.assert_identical(ls.grid(ls.sinusoid(), {"a": a, "b": b}, profile=True, block_size=50), result)


def test_a_hidden_frequency_is_found_from_a_bad_start():
    result = ls.grid(ls.sinusoid().start_at(b=7), {"d": [0, 0.1]}, profile=True)
    np.testing.assert_allclose(result.loss, [0, 0.01], atol=2e-4)
    np.testing.assert_allclose(result.profile_params.sel(parameter="b"), 1, atol=2e-3)


def test_a_bare_loss_gets_its_lower_well_at_every_point():
    def loss(p, _):
        return (p["v"] ** 2 - 100) ** 2 / 1e4 + p["u"] * jnp.tanh(p["v"] / 10)

    u, v = np.linspace(-1, 1, 41), np.linspace(-20, 20, 400_001)
    expected = [((v**2 - 100) ** 2 / 1e4 + tilt * np.tanh(v / 10)).min() for tilt in u]
    for axes in ({"u": u}, pd.DataFrame({"u": u})):
        np.testing.assert_allclose(
            ls.grid(ls.Problem(loss, {"u": 0, "v": 9}), axes, profile=True).loss, expected, atol=1e-8
        )


def test_a_penalty_and_fixed_parameters_are_respected():
    b, sines = np.array([0.5, 1, 2]), np.sin(np.outer([0.5, 1, 2], X))
    result = ls.grid(ls.sinusoid().fix(c=0, d=0).with_penalty("w*a^2", w=0.3), {"b": b}, profile=True)
    expected = (sines * Y).mean(axis=1) / ((sines**2).mean(axis=1) + 0.3)
    np.testing.assert_allclose(result.profile_params.sel(parameter="a"), expected, atol=1e-9)
    np.testing.assert_allclose(result.penalty, 0.3 * expected**2, atol=1e-9)


def test_a_loss_with_no_floor_has_no_finite_profile():
    assert ls.grid(ls.sinusoid().with_penalty("-a"), {"b": [0]}, profile=True).loss.item() == -np.inf
