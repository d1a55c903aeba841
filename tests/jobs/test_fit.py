import json

import jax.numpy as jnp
import lmfit
import numpy as np
import pytest
from scipy import stats
from scipy.optimize import curve_fit

import landscape as ls
from landscape.results.records import as_json
from landscape.results.reports import as_text

X = np.linspace(0, 6, 18)
SIGMA = np.linspace(0.1, 0.3, 18)
TRUTH = {"a": 3.0, "c": 0.5, "t": 2.0}
DECAY = "a*exp(-x/t) + c"


def decay(x, a, c, t):
    return a * np.exp(-x / t) + c


def noisy(seed, count=()):
    return decay(X, **TRUTH) + SIGMA * np.random.default_rng(seed).normal(size=(*count, 18))


@pytest.mark.parametrize("absolute", [False, True])
def test_the_covariance_is_scipys(absolute):
    params, covariance = curve_fit(decay, X, noisy(0), sigma=SIGMA, absolute_sigma=absolute, ftol=1e-14, xtol=1e-14)
    best = ls.fit(ls.curve(DECAY, X, noisy(0), sigma=SIGMA), absolute_sigma=absolute)
    np.testing.assert_allclose(best.minimum_params[0], params, rtol=1e-6)
    np.testing.assert_allclose(best.covariance, covariance, rtol=1e-5)
    np.testing.assert_allclose(best.minimum_errors[0] ** 2, np.diag(covariance), rtol=1e-5)


def test_the_criteria_the_intervals_and_the_band_are_lmfits():
    problem, y = ls.curve(DECAY, X, noisy(1), sigma=SIGMA), noisy(1)
    known, best = lmfit.Model(decay).fit(y, x=X, weights=1 / SIGMA, **TRUTH), ls.fit(problem)
    found = [best[name].item() for name in ("chi_squared", "degrees_of_freedom", "aic", "bic")]
    assert found == pytest.approx([known.chisqr, known.nfree, known.aic, known.bic], rel=1e-7)
    ends = np.array([[low[1], high[1]] for low, _, high in known.conf_interval(sigmas=[0.95]).values()])
    np.testing.assert_allclose(np.column_stack([best.interval_low, best.interval_high]), ends, rtol=2e-4)
    assert ends[2, 1] - best.minimum_params[0, 2] > 1.2 * (best.minimum_params[0, 2] - ends[2, 0])  # no parabola
    band, x = ls.predict(problem, best, [0.5, 9]), np.array([0.5, 9])
    np.testing.assert_allclose(band, known.eval(x=x), rtol=1e-4)
    np.testing.assert_allclose(band.high - band, known.eval_uncertainty(x=x, sigma=0.95, dscale=1e-4), rtol=1e-3)


@pytest.mark.parametrize("loss", ["squares", "poisson", "huber", "cauchy", "l1"])
@pytest.mark.slow
def test_intervals_cover_the_truth(loss):
    rng, x, hits = np.random.default_rng(5), np.linspace(0, 8, 60), []
    truth = {"a": 30.0, "c": 4.0, "t": 2.0}
    for _ in range(200 if loss == "squares" else 60):
        clean = decay(x, **truth)
        y = (
            rng.poisson(clean)
            if loss == "poisson"
            else clean + (rng.normal(size=60) if loss == "squares" else rng.standard_t(3, 60))
        )
        problem = ls.curve(DECAY, x, y, truth, loss=loss, scale=2 if loss in ("huber", "cauchy") else None)
        best = ls.fit(problem, search=False, progress=False)
        hits.append((best.interval_low < list(truth.values())) & (best.interval_high > list(truth.values())))
    assert abs(np.mean(hits) - 0.95) < (0.025 if loss == "squares" else 0.05)


def test_an_interval_with_no_end_or_at_a_bound_says_so():
    x = np.linspace(0, 1, 10)
    y = 40 * x / (8 + x) + np.random.default_rng(2).normal(0, 0.1, 10)
    best = ls.fit(ls.curve("v*x/(k + x)", x, y))
    assert np.isposinf(best.interval_high).all() & (best.interval_low > 0).all()
    assert "The interval of k, v has no end" in as_text(best)
    bounded = ls.fit(ls.curve("v*x/(k + x)", x, y).bound(k=(None, 100)))
    assert bounded.interval_high[0] == 100
    assert "The interval of k ends at a bound" in as_text(bounded)


def test_a_rival_that_fits_as_well_is_named_and_splits_the_interval():
    x = np.linspace(0, 10, 60)
    y = np.exp(-4 * (x - 2) ** 2) + np.exp(-4 * (x - 8) ** 2) + np.random.default_rng(0).normal(0, 0.002, 60)
    best = ls.fit(ls.curve("a*exp(-4*(x - m)^2)", x, y))
    np.testing.assert_allclose(best.interval_parts.sel(parameter="m").mean("side"), [2, 8], atol=0.05)
    assert all(words in as_text(best) for words in ("interval of m has separate parts", "between minimum 0 and 1"))
    assert len(json.loads(as_json(best))["intervals"]["m"]) == 2


@pytest.mark.parametrize(("model", "name"), [("a*sin(2*pi*(x - t)/p)", "t"), ("a*sin(b*x + c)", "c")])
@pytest.mark.further(after=1)
def test_a_time_or_a_phase_is_also_given_in_the_middle_of_the_data(model, name):
    rng = np.random.default_rng(0)
    x = 2.45e6 + np.sort(rng.uniform(0, 60, 80))
    y = 2 * np.sin(2 * np.pi * (x - 2450031) / 7) + rng.normal(0, 0.1, 80)
    best = ls.fit(ls.curve(model, x, y), confidence=None)
    found = json.loads(as_json(best))["at_middle"][name]
    if name == "t":
        known, covariance = curve_fit(lambda x, a, p, t: a * np.sin(2 * np.pi * (x - t) / p), x - 2450031, y, [2, 7, 0])
        known[2] += 2450031
    else:
        start = [2, 2 * np.pi / 7, 2 * np.pi * (x.mean() - 2450031) / 7]
        known, covariance = curve_fit(lambda x, a, b, c: a * np.sin(b * x + c), x - x.mean(), y, start)
    assert found["value"] == pytest.approx(known[2], abs=1e-5)
    assert found["error"] == pytest.approx(covariance[2, 2] ** 0.5, rel=1e-3)
    assert best.minimum_errors[0].sel(parameter=name) > 1e3 * found["error"]


def test_with_no_search_it_stays_in_the_well_of_its_start():
    problem = ls.sinusoid().start_at(b=1.8, a=0.1)
    assert ls.fit(problem, search=False).minimum_loss.values == pytest.approx([0.47110916])
    assert ls.fit(problem).minimum_loss[0] < 1e-25


def test_the_report_points_out_outliers_a_pattern_and_uneven_noise():
    def report(y):
        return as_text(ls.fit(ls.curve(DECAY, x, y), confidence=None))

    x, noise = np.linspace(0, 6, 200), np.random.default_rng(0).normal(0, 0.05, 200)
    clean, words = decay(x, **TRUTH), ("comes from row 18 of", "show a pattern", "noise changes")
    spoilt = clean + noise + 9 * (x == x[17]), clean + noise + 0.1 * np.sin(9 * x), clean + noise * clean**2
    assert not any(word in report(clean + noise) for word in words)
    assert all(word in report(y) for word, y in zip(words, spoilt, strict=True))


@pytest.mark.further
def test_a_loss_with_bounds_or_ranges_is_searched():
    def egg_box(p, _):
        return ((p - 0.7) ** 2 + 10 - 10 * jnp.cos(2 * jnp.pi * (p - 0.7))).sum()

    problem = ls.Problem(egg_box, np.full(3, -4.0))
    for job in (ls.fit, ls.basins):
        np.testing.assert_allclose(job(problem.bound(p=(-5, 5))).minimum_params[0], 0.7, atol=1e-7)
    four = ls.fit(ls.open_problem("himmelblau"))
    assert np.count_nonzero(four.minimum_loss < 1e-20) == 4
    assert four.minimum_share.sum() == pytest.approx(1, abs=0.1)
    with pytest.raises(ls.InputError, match=r"none for p\[1\], p\[2\]"):
        ls.fit(problem.bound({"p[0]": (-5, 5)}))


def test_a_complex_prediction_has_a_band_for_each_part():
    x, rng = np.geomspace(0.01, 100, 30), np.random.default_rng(0)
    y = 2 + 5 / (1 + 1j * x * 0.7) + rng.normal(0, 0.01, 30) + 1j * rng.normal(0, 0.01, 30)
    problem = ls.curve("r + q/(1 + 1j*x*t)", x, y)
    best, as_function = (
        ls.fit(problem),
        ls.fit(ls.curve(lambda x, q, r, t: r + q / (1 + 1j * x * t), x, y), confidence=None),
    )
    assert best.degrees_of_freedom == 57
    np.testing.assert_allclose(as_function.minimum_params[0], best.minimum_params[0], rtol=1e-7)
    band = ls.predict(problem, best, [0, 1e9])
    q, r, _ = best.minimum_params.values[0]
    np.testing.assert_allclose(band, [q + r, r], atol=1e-7)
    np.testing.assert_allclose((band.high - band)[1], best.minimum_errors[0, 1] * stats.t.ppf(0.975, 57), atol=1e-8)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda problem: ls.fit(problem, confidence=95), "between 0 and 1"),
        (lambda problem: ls.fit(problem, absolute_sigma=True), "needs least squares, and a sigma"),
        (lambda problem: ls.fit(problem.start_at(t=0), search=False), "NaN or infinite at the start"),
        (lambda problem: ls.predict(problem, ls.fit(ls.curve(DECAY, X, noisy(1)))), "of another problem"),
        (lambda _: ls.curve("1j*a*x", X, X), "model is complex, and y is real"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(ls.InputError, match=cause):
        call(ls.curve(DECAY, X, noisy(0)))
