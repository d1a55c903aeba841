import jax
import numpy as np
import pytest
from scipy.optimize import least_squares, linprog, minimize
from scipy.special import xlogy

import landscape as ls
from landscape.problems.misfits import NAMES

X = np.linspace(0, 10, 80)
RNG = np.random.default_rng(3)
COUNTS = RNG.poisson(12 * np.exp(-X / 3) + 0.5).astype(float)
SPOILT = 5 * np.exp(-X / 3) + 1 + RNG.normal(0, 0.05, 80) + 4 * (np.arange(80) % 9 == 2)
DECAY = "a*exp(-x/t) + c"
TERMS = {
    "squares": lambda fit, y: (fit - y) ** 2,
    "poisson": lambda fit, y: 2 * (fit - y + xlogy(y, y / fit)),
    "huber": lambda fit, y: np.where(abs(fit - y) < 0.3, (fit - y) ** 2, 0.6 * abs(fit - y) - 0.09),
    "cauchy": lambda fit, y: 0.09 * np.log1p((fit - y) ** 2 / 0.09),
    "l1": lambda fit, y: abs(fit - y),
}


def decay(params):
    return params[0] * np.exp(-X / params[2]) + params[1]


def with_loss(name, y, model=DECAY, x=X):
    return ls.curve(model, x, y, loss=name, scale=0.3 if name in ("huber", "cauchy") else None)


@pytest.mark.parametrize("name", NAMES)
def test_a_loss_is_its_definition_and_the_square_of_its_residuals(name):
    problem = with_loss(name, COUNTS)
    axes = {"a": np.linspace(1, 20, 40), "c": [0.1, 1, 2], "t": [3]}
    expected = [[TERMS[name](decay((a, c, 3)), COUNTS).mean() for c in axes["c"]] for a in axes["a"]]
    np.testing.assert_allclose(ls.grid(problem, axes).loss[..., 0], expected, rtol=1e-12)
    fits = np.repeat(COUNTS[:9], 6) * np.tile([1, 1 + 1e-9, 1.01, 0.82, 1.23, 9], 9) + 1e-30
    with jax.enable_x64(True):
        misfit, y = problem.loss.misfit, np.repeat(COUNTS[:9], 6)
        np.testing.assert_allclose(misfit.residuals(fits, y, None) ** 2, misfit.terms(fits, y, None), rtol=1e-12)
        assert np.isfinite(jax.grad(lambda at: misfit.residuals(at, y, None).sum())(fits)).all()


def test_counts_get_the_likeliest_fit_and_fishers_errors():
    best = ls.fit(with_loss("poisson", COUNTS))
    known = minimize(lambda p: TERMS["poisson"](decay(p), COUNTS).mean(), [12, 0.5, 3], method="Nelder-Mead", tol=1e-12)
    np.testing.assert_allclose(best.minimum_params[0], known.x, rtol=1e-5)
    slopes = np.array([(decay(known.x + move) - decay(known.x - move)) / 2e-6 for move in 1e-6 * np.eye(3)])
    np.testing.assert_allclose(best.covariance, np.linalg.inv(slopes / decay(known.x) @ slopes.T), rtol=1e-4)
    assert best.chi_squared == pytest.approx(80 * known.fun)


@pytest.mark.further
def test_counts_with_no_background_hold_it_at_zero():
    y = np.random.default_rng(0).poisson(20 * np.exp(-2 * (X - 4) ** 2))
    free, without = (ls.fit(ls.curve(f"a*exp(-(x - m)^2/w){more}", X, y, loss="poisson")) for more in (" + b", ""))
    assert free.minimum_loss[0] == pytest.approx(without.minimum_loss[0].item(), rel=1e-7)
    assert abs(free.minimum_params.sel(parameter="b")[0]) < 1e-6


@pytest.mark.parametrize("name", ["huber", "cauchy"])
@pytest.mark.further(after=1)
def test_robust_fits_are_scipys(name):
    known = least_squares(lambda p: decay(p) - SPOILT, [5, 1, 3], loss=name, f_scale=0.3, ftol=1e-14, xtol=1e-14)
    best = ls.fit(with_loss(name, SPOILT), confidence=None)
    np.testing.assert_allclose(best.minimum_params[0], known.x, rtol=1e-6)
    assert best.minimum_loss[0] == pytest.approx(2 * known.cost / 80)


def test_least_moduli_are_those_of_a_linear_programme():
    design = np.column_stack([np.exp(-X / 3), np.ones(80), np.eye(80), -np.eye(80)])
    known = linprog([0, 0, *np.ones(160)], A_eq=design, b_eq=SPOILT, bounds=[(None, None)] * 2 + [(0, None)] * 160)
    best = ls.fit(with_loss("l1", SPOILT).fix(t=3))
    assert best.sizes["minimum"] == 1
    np.testing.assert_allclose(best.minimum_params[0, :2], known.x[:2], rtol=1e-6)
    assert (best.interval_low[:2] < [5, 1]).all() & (best.interval_high[:2] > [5, 1]).all()


def test_a_scale_is_estimated_from_the_noise_and_not_from_the_outliers():
    assert 0.04 < ls.curve(DECAY, X, SPOILT, loss="huber").loss.misfit.scale / 1.345 < 0.12


@pytest.mark.further
def test_a_scale_that_sparse_rows_overstate_is_taken_from_the_residuals():
    rng = np.random.default_rng(1)
    x = np.sort(rng.uniform(0, 300, 70))
    y = np.sin(2.1 * x) + rng.normal(0, 0.02, 70) + 1.5 * (np.arange(70) % 10 == 0)
    problem = ls.curve("a*sin(b*x + c)", x, y, loss="cauchy")
    best = ls.fit(problem)
    np.testing.assert_allclose(best.minimum_params[0, :2], [1, 2.1], atol=0.015)
    assert best.minimum_errors[0, 0] < 0.01
    np.testing.assert_allclose(ls.predict(problem, best, [100.0]), np.sin(210), atol=0.02)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"y": COUNTS - 1, "loss": "poisson"}, r"cannot be negative, and y\[\d+\] is -1"),
        ({"y": 0 * X, "loss": "poisson"}, "Every count is zero"),
        ({"y": COUNTS, "loss": "poisson", "sigma": 1}, "takes no sigma"),
        ({"y": COUNTS, "loss": "l2"}, "no loss 'l2'"),
        ({"y": COUNTS, "scale": 1}, "scale is for the losses huber and cauchy"),
        ({"y": COUNTS, "loss": "huber", "scale": 0}, "above zero"),
        ({"y": COUNTS + 1j}, "y has complex values, and the model is real"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(ls.InputError, match=cause):
        ls.curve(DECAY, X, **arguments)
