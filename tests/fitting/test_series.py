import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

import landscape as ls
from landscape.results.reports import as_text

X = np.linspace(0, 10, 50)
PEAK = "a*exp(-((x - m)/w)^2) + c"
RNG = np.random.default_rng(0)
TRUTHS = RNG.uniform([20, 1, 2, 0.4], [90, 3, 8, 1], (12, 4))


def peak(x, a, c, m, w, xp=np):
    return a * xp.exp(-(((x - m) / w) ** 2)) + c


CLEAN = peak(X, *TRUTHS.T[:, :, None])
ROWS = CLEAN + RNG.normal(0, 0.5, CLEAN.shape)


def by_scipy(x, y, truth, **options):
    return curve_fit(peak, x, y, truth, ftol=1e-14, xtol=1e-14, **options)


def test_each_row_gets_scipys_fit_and_covariance_with_no_starts():
    problem = ls.curve(PEAK, X, ROWS, sigma=1 + X)
    fits = ls.fit(problem)
    assert (fits.status == ls.Status.MINIMUM).all()
    for k, truth in enumerate(TRUTHS):
        params, covariance = by_scipy(X, ROWS[k], truth, sigma=1 + X)
        np.testing.assert_allclose(fits.minimum_params[k], params, rtol=1e-5)
        np.testing.assert_allclose(fits.covariance[k], covariance, rtol=1e-3, atol=1e-9)
    lines = ls.predict(problem, fits.isel(series=[3, 1]), [4.0, 5.0])
    np.testing.assert_allclose(lines.sel(series=1), peak(np.array([4, 5]), *fits.minimum_params.values[1]))


def test_series_may_differ_in_length_and_in_x_and_one_that_is_too_short_is_named():
    table = pd.DataFrame({"x": np.tile(X, 12), "y": ROWS.ravel(), "name": np.repeat(list("abcdefghijkl"), 50)})
    kept = RNG.random(600) < np.repeat(np.linspace(1, 0.55, 12), 50)
    kept[:47] = False
    table = table[kept].sample(frac=1, random_state=0)
    fits = ls.fit(ls.curve(PEAK, table.x, table.y, each=table.name))
    assert "too few rows to fit a." in as_text(fits)
    assert fits.status.values.tolist() == [ls.Status.UNRESOLVED] + [ls.Status.MINIMUM] * 11
    for truth, (name, own) in list(zip(TRUTHS, table.groupby("name"), strict=True))[1:]:
        params, covariance = by_scipy(own.x, own.y, truth)
        found = fits.sel(series=name)
        assert found.chi_squared == pytest.approx(((peak(own.x, *params) - own.y) ** 2).sum(), rel=1e-7)
        np.testing.assert_allclose(found.minimum_errors**2, np.diag(covariance), rtol=1e-3)


def test_a_frames_columns_are_series_and_a_function_is_fitted_from_its_start():
    frame = pd.DataFrame(peak(X, np.array([[3], [5]]), 1, 5, 1).T, columns=["u", "v"]).mask(lambda f: f > 5.9)
    model = ls.curve(lambda x, a, c, m, w: jnp.maximum(peak(x, a, c, m, w, jnp), -9), X, frame, {"m": 4.5})
    fits = ls.fit(model.fix(c=1), search=False)
    np.testing.assert_allclose(fits.minimum_params.sel(series=["u", "v"]), [[3, 1, 5, 1], [5, 1, 5, 1]], rtol=1e-9)
    assert fits.points.values.tolist() == [50, 48]


@pytest.mark.parametrize("loss", ["poisson", "cauchy", "l1"])
@pytest.mark.further
def test_another_loss_gives_each_series_what_it_gets_alone(loss):
    rows = np.random.default_rng(1).poisson(CLEAN[:3] * [[1], [30], [3]])
    fits = ls.fit(ls.curve(PEAK, X, rows, loss=loss))
    for k, y in enumerate(rows):
        alone = ls.basins(
            ls.curve(PEAK, X, y, loss=loss),
            {name: [value] for name, value in fits.minimum_params[k].to_series().items()},
            ls.Descent("lm"),
            report=True,
        )
        assert fits.minimum_loss[k] == pytest.approx(alone.minimum_loss[0].item(), rel=1e-6)
        np.testing.assert_allclose(fits.minimum_errors[k], alone.minimum_errors[0], rtol=2e-2)


@pytest.mark.further
def test_waves_of_any_frequency_are_found():
    omegas = np.array([0.9, 13.0, 4.2, 7.7])
    rows = 2 * np.sin(omegas[:, None] * X + 1) + np.random.default_rng(0).normal(0, 0.1, (4, 50))
    np.testing.assert_allclose(ls.fit(ls.curve("a*sin(b*x + c)", X, rows)).minimum_params[:, 1], omegas, atol=0.02)


def test_other_jobs_refuse_several_series():
    for job in (ls.basins, ls.grid, ls.diagnose, ls.loss_fn):
        with pytest.raises(ls.InputError, match="takes one series, and there are 12"):
            job(ls.curve(PEAK, X, ROWS))


@pytest.mark.further
def test_signs_are_kept_where_the_first_series_x_cannot_show_them():
    x = np.stack([X, X - 500])
    fits = ls.fit(ls.curve(PEAK, x, peak(x, np.array([[3], [-2]]), 1, np.array([[5], [-496]]), 1)))
    np.testing.assert_allclose(fits.minimum_params, [[3, 1, 5, 1], [-2, 1, -496, 1]], rtol=1e-8)


def test_a_penalty_counts_as_it_does_for_one_series():
    rows = np.stack([2 * X, np.where(X < 7, 3 * X, np.nan)])
    fits = ls.fit(ls.curve("a*x", X, rows).with_penalty("5*a^2"), search=False)
    squares = np.array([np.mean(X**2), np.mean(X[X < 7] ** 2)])
    np.testing.assert_allclose(fits.minimum_params[:, 0], [2, 3] * squares / (squares + 5), rtol=1e-7)
    assert (fits.status == ls.Status.MINIMUM).all()
