"""A label says where this optimiser gets to if it is left to run, on any problem."""

import json

import jax.numpy as jnp
import numpy as np
import optax
import pytest
import xarray as xr
from scipy.optimize import linprog, minimize_scalar
from support import square, statuses, surface

import landscape as ls
from landscape.results.reports import as_text

PLAIN = ls.Descent("sgd", 0.01)
X = np.linspace(0.25, 8, 32)
NOISE = np.random.default_rng(0).normal(size=32)
YEARS = 1990.0 + np.arange(32)
WELLS = surface(lambda u, v: (u * u - 1) ** 2 + 0.2 * u + 3 * v * v)


def best(result):
    return result.minimum_params[0].to_series().to_dict()


@pytest.mark.further
def test_a_run_that_is_thrown_far_is_not_credited_with_what_it_never_reaches():
    y = 2 * X / (1.5 + X)
    starts = {"v": [-3, 1], "k": [-3.76, 1]}
    result = ls.basins(ls.curve("v*x/(k + x)", X, y), starts, ls.Descent("sgd", 0.01, momentum=0.9))
    assert result.basin.sel(v=1, k=1) == 0
    v, k, speed = -3.0, -3.76, 0
    for _ in range(20_000):
        slope = 2 * (v * X / (k + X) - y) * X / (k + X)
        speed = 0.9 * speed + np.array([slope.mean(), -(slope * v / (k + X)).mean()])
        v, k = np.array([v, k]) - 0.01 * speed
    assert np.mean((v * X / (k + X) - y) ** 2) > 1
    assert result.status.sel(v=-3, k=-3.76) != ls.Status.MINIMUM


def test_a_plateau_is_crossed_only_in_the_time_that_the_optimiser_has():
    """From u, the flow of −exp(−u²) takes about exp(u²)/(4u²) to fall in. The run has 10,000."""
    well = surface(lambda u, v: v * v - jnp.exp(-u * u), v=0)
    result = ls.basins(well, {"u": [0.5, 3, 3.2, 4.5, 9]}, PLAIN)
    assert [ls.Status(value).label for value in result.status.values] == ["minimum"] * 3 + ["flat"] * 2
    assert "2 labelled runs had not yet arrived" in as_text(result)
    spent = ls.Descent("sgd", optax.linear_schedule(0.01, 0, 1000), steps=1000)
    assert ls.basins(well, {"u": [0.5, 3]}, spent).basin.values.tolist() == [0, -1]
    # Adam takes full steps down any slope that is above its epsilon.
    assert ls.basins(well, {"u": [0.5, 4.2, 9]}, ls.Descent("adam", 0.01)).status.values.tolist() == [0, 0, 3]


def test_an_optimiser_that_rests_elsewhere_is_reported_there():
    def decayed(learning_rate):
        return optax.chain(optax.add_decayed_weights(1.0), optax.sgd(learning_rate))

    result = ls.basins(WELLS, {"u": [-2, -0.5, 0.5, 2]}, ls.Descent(decayed, 0.01))
    assert statuses(result) == {"stalled": 4}
    rests = np.sort(np.roots([4, 0, -3, 0.2]))[[0, 0, 2, 2]]
    np.testing.assert_allclose(result.final_params.sel(parameter="u"), rests, atol=1e-4)
    assert float(as_text(result).split("rests at u = ")[1].split(",")[0]) == pytest.approx(rests[0], abs=1e-4)
    valley = surface(lambda u, v: jnp.exp(-u) + v * v)
    assert statuses(ls.basins(valley, {"u": [0, 1]}, ls.Descent("adamw", 0.01, weight_decay=3))) == {"stalled": 2}
    assert statuses(ls.basins(WELLS, {"u": [-2, 2]}, ls.Descent("adamw", 0.01))) == {"minimum": 2}


def test_momentum_that_will_be_thrown_out_of_a_valley_is_no_runaway():
    beale = surface(lambda u, v: sum((c - u + u * v**n) ** 2 for n, c in enumerate((1.5, 2.25, 2.625), 1)))
    result = ls.basins(beale, {"u": [-1.6444], "v": [1.0889]}, ls.Descent("sgd", 0.005, momentum=0.9))
    assert result.status != ls.Status.RUNAWAY  # in float32, its first bursts throw it into another valley
    exact = ls.Descent("sgd", 0.005, momentum=0.9, precision="float64")
    result = ls.basins(beale, {"u": [-1.6444], "v": [1.0889]}, exact)
    assert result.basin == 0
    assert best(result) == pytest.approx({"u": 3, "v": 0.5})


@pytest.mark.parametrize("seed", range(4))
def test_labels_do_not_change_when_the_optimiser_is_wrapped(seed):
    rng = np.random.default_rng(seed)
    factory, rate = optax.adam if seed == 3 else optax.sgd, None if seed == 2 else 10 ** rng.uniform(-2.3, -1)
    more = {} if seed == 3 else {"momentum": rng.uniform(0, 0.98)}
    starts, steps = ls.sample({"u": (-2, 2), "v": (-1, 1)}, 24, seed=seed), 20 if seed == 1 else None
    named = ls.basins(WELLS, starts, ls.Descent(factory, rate, steps=steps, **more))
    hidden = ls.basins(
        WELLS, starts, ls.Descent(lambda learning_rate: factory(learning_rate, **more), rate, steps=steps)
    )
    assert (named.basin >= 0).sum() > 12
    xr.testing.assert_equal(named[["basin", "status", "steps"]], hidden[["basin", "status", "steps"]])


@pytest.mark.parametrize("seed", range(3))
def test_labels_do_not_change_when_a_constant_is_added(seed):
    def loss(p, constant):
        return constant + (p[0] ** 2 - 1) ** 2 * jnp.exp(-(jnp.maximum(p[0], 0) ** 2)) + 3 * p[1] ** 2

    rng = np.random.default_rng(seed)
    descent = [ls.Descent("rmsprop"), ls.Descent(momentum=0.5), ls.Descent("adam")][seed]
    starts = ls.sample({"p[0]": (-2, 3), "p[1]": (-1, 1), "learning_rate": (0.01, 0.3, "log")}, 24, seed=seed)
    constants = (0.0, 10 ** rng.uniform(2, 5), -(10 ** rng.uniform(2, 5)))
    plain, *others = (ls.basins(ls.Problem(loss, np.zeros(2), np.array(c)), starts, descent) for c in constants)
    assert len(statuses(plain)) > 1
    for other in others:
        xr.testing.assert_equal(other.status, plain.status)
        place = [np.append(item.minimum_params[:, 0], 9)[item.basin] for item in (plain, other)]
        np.testing.assert_allclose(*place, atol=1e-4)


@pytest.mark.parametrize("is_formula", [True, False])
@pytest.mark.further(after=1)
def test_a_quartic_in_calendar_years_has_its_one_minimum(is_formula):
    y = np.sin((YEARS - 2000) / 6) + 0.1 * NOISE
    model = (
        "a + b*x + c*x^2 + d*x^3 + e*x^4"
        if is_formula
        else lambda x, a, b, c, d, e: jnp.stack([e, d, c, b, a]) @ x ** np.arange(4, -1, -1)[:, None]
    )
    result = ls.basins(ls.curve(model, YEARS, y), {"a": [-1, 1], "e": [0, 1e-9]}, ls.Descent("lm"))
    exact = np.polynomial.Polynomial.fit(YEARS, y, 4)
    assert (statuses(result), result.minimum_degenerate.values.tolist()) == ({"minimum": 4}, [False])
    np.testing.assert_allclose(result.final_loss, np.mean((exact(YEARS) - y) ** 2), rtol=1e-5)
    np.testing.assert_allclose(result.minimum_params[0], exact.convert().coef, rtol=1e-4)


@pytest.mark.further
def test_an_exponential_in_calendar_years():
    y = 9 * np.exp(0.15 * (YEARS - 2000)) + NOISE

    def profile(b):
        shape = np.exp(b * (YEARS - 2000))
        return np.mean((shape * (shape @ y) / (shape @ shape) - y) ** 2)

    result = ls.basins(ls.curve("a*exp(b*x)", YEARS, y), {"b": [0, 1e-3]}, ls.Descent("lm"))
    assert statuses(result) == {"minimum": 2}
    assert result.minimum_loss[0] == pytest.approx(minimize_scalar(profile, (0.1, 0.2), tol=1e-12).fun, rel=1e-9)


@pytest.mark.further
def test_a_search_waits_for_runs_that_are_still_on_their_way_down():
    result = ls.basins(ls.curve("a*exp(b*x)", YEARS, 9 * np.exp(0.15 * (YEARS - 1990)) + NOISE), report=False)
    assert (result.basin == 0).mean() > 0.7
    assert (result.steps[result.basin == 0] > 1000).any()


@pytest.mark.further
def test_every_member_of_a_family_is_loose():
    problem = ls.curve("a*exp(b*x + c)", YEARS, 9 * np.exp(0.15 * (YEARS - 2000)) + NOISE, {"b": 0.15, "c": -300})
    result = ls.basins(problem.start_at(a=9), {}, ls.Descent("lm"), report=True)
    assert result.minimum_loose.values.tolist() == [[True, False, True]]
    assert np.isinf(result.minimum_errors[0]).values.tolist() == [True, False, True]


def test_a_minimum_far_down_a_level_valley_is_no_runaway():
    valley = surface(lambda u, v: (1 / u - 1e-4) ** 2 + v * v, v=0.5)
    result = ls.basins(valley, {"u": [0.5, 1, 2]}, PLAIN)
    assert "runaway" not in statuses(result)
    assert json.loads(result.settings)["lowest"]["params"]["u"] == pytest.approx(1e4, rel=1e-3)


@pytest.mark.parametrize("offset", [0, 1e9, 1e10])
@pytest.mark.further(after=1)
def test_asymptotes_are_no_minima(offset):
    problem = ls.curve("a*exp(-x/tau) + k", X, 5 * np.exp(-X / 2) + 0.04 * NOISE + offset)
    result = ls.basins(problem, report=False)
    assert statuses(result)["runaway"]
    assert offset or statuses(result).get("unresolved", 0) < 0.05 * result.sizes["start"]
    assert result.sizes["minimum"] == 1
    assert best(result)["tau"] == pytest.approx(2, abs=0.05)


@pytest.mark.further
def test_two_parameters_that_each_hide_the_others_slope_are_no_family():
    """The curve can only fall where the data rises, so it flattens without end as b or c grows."""
    problem = ls.curve("a*(b + x)^(1/c)", X, -35 + 0.3 * X + 0.01 * NOISE, {"a": -32})
    result = ls.basins(problem, {"b": [4e4, 4e6], "c": [160, 4e6]}, ls.Descent("lm"))
    assert statuses(result).keys() <= {"runaway", "flat"}


@pytest.mark.further
def test_a_peak_that_has_left_the_data_is_no_family():
    y = 1 + 2 * np.exp(-((X - 4) ** 2)) + 0.01 * NOISE
    problem = ls.curve("k + h*exp(-((x - m)/w)^2)", X, y, {"k": y.mean(), "h": 0})
    result = ls.basins(problem, {"m": [90, 2300], "w": [0.6, 2]}, ls.Descent("lm"))
    assert statuses(result) == {"flat": 4}


@pytest.mark.further
def test_runs_that_rest_with_two_equal_rates_are_resolved_and_none_runs_away():
    x = np.linspace(0, 1.15, 24)
    y = 0.1 * np.exp(-x) + 0.9 * np.exp(-3 * x) + 1.5 * np.exp(-5 * x)
    problem = ls.curve("a*exp(-r*x) + b*exp(-s*x) + c*exp(-t*x)", x, y, {"a": 0.4, "r": 1.9, "b": 4, "s": 4.6, "c": -2})
    result = ls.basins(problem, {"t": [4.6], "b": [4, 5], "c": [-2, -3]}, ls.Descent("lm"))
    assert (result.final_loss > 1e-9).any()
    assert statuses(result).keys() <= {"minimum", "flat"}


def test_flat_bottoms():
    def bottom(p, power):
        return jnp.abs(p[0] - 0.3) ** power + (p[1] - 0.2) ** 2

    starts = dict.fromkeys(["p[0]", "p[1]"], np.linspace(-1, 1.6, 5))
    for power in (6.0, 8.0):
        result = ls.basins(ls.Problem(bottom, np.zeros(2), np.array(power)), starts, PLAIN)
        assert (statuses(result), result.minimum_degenerate.values.tolist()) == ({"minimum": 25}, [False])
        np.testing.assert_allclose(result.minimum_params, [[0.3, 0.2]], atol=5e-3)


@pytest.mark.parametrize(
    ("function", "count"),
    [
        pytest.param(lambda u, v: jnp.maximum(abs(u) - 1, 0) ** 2 + v * v, 1, id="a floor between walls"),
        pytest.param(lambda u, v: ((u + v) ** 2 - 1) ** 2 / 4, 2, id="two lines"),
        pytest.param(lambda u, v: (v - jnp.sin(3 * u)) ** 2, 1, id="a winding line"),
    ],
)
@pytest.mark.further(after=1)
def test_each_family_is_one_minimum(function, count):
    result = ls.basins(surface(function), {"u": np.linspace(-2, 2.1, 5), "v": np.linspace(-1.9, 2.2, 5)}, PLAIN)
    assert (statuses(result), result.minimum_degenerate.values.tolist()) == ({"minimum": 25}, [True] * count)


@pytest.mark.further
def test_a_fit_on_a_kink_is_marked_and_has_no_errors():
    y = 1 + np.maximum(X - 4, 0) - 0.3 * (X == 4)
    problem = ls.curve("a + b*max(x - c, 0)", X, y)
    result = ls.basins(problem, {"c": [3.9, 4.1]}, ls.Descent("lm"), report=True)
    np.testing.assert_allclose(result.minimum_params[0], [*np.polyfit(np.maximum(X - 4, 0), y, 1)[::-1], 4], atol=1e-7)
    assert result.minimum_kink[0]
    assert np.isnan([result.minimum_sharpness[0], *result.minimum_errors[0]]).all()
    assert "on a kink" in as_text(result)
    assert ls.diagnose(problem.start_at(c=3.9)).best_loss == pytest.approx(result.minimum_loss[0].item())


def test_least_deviations_agree_with_a_linear_program():
    x, y = X[:31] / 4, X[:31] / 8 + 0.1 * NOISE[:31]
    problem = ls.Problem(lambda p, rows: jnp.abs(p[0] * rows[0] + p[1] - rows[1]).mean(), np.zeros(2), (x, y))
    result = ls.basins(problem, {"p[0]": [-1, 2], "p[1]": [-1, 1]}, PLAIN)
    equations = np.column_stack([x, np.ones(31), np.eye(31), -np.eye(31)])
    exact = linprog([0, 0, *[1 / 31] * 62], A_eq=equations, b_eq=y, bounds=[(None, None)] * 2 + [(0, None)] * 62)
    assert statuses(result) == {"minimum": 4}
    np.testing.assert_allclose(result.minimum_params, [exact.x[:2]], atol=1e-8)


@pytest.mark.parametrize("descent", [ls.Descent("adam", 0.01), ls.Descent("sgd", 0.001)], ids=["adam", "sgd"])
def test_the_tip_of_ackleys_cone_is_its_best_minimum(descent):
    def ackley(u, v):
        ripples = (jnp.cos(2 * np.pi * u) + jnp.cos(2 * np.pi * v)) / 2
        return 20 + np.e - 20 * jnp.exp(-0.2 * jnp.sqrt((u * u + v * v) / 2)) - jnp.exp(ripples)

    result = ls.basins(surface(ackley), square(1.2, 4), descent)
    assert statuses(result) == {"minimum": 16}
    np.testing.assert_allclose([*result.minimum_params[0], result.minimum_loss[0]], 0, atol=1e-8)
    assert result.minimum_kink.values.tolist() == [True] + [False] * 8


@pytest.mark.further
def test_a_dose_of_zero():
    dose = np.append(0, np.geomspace(1e-2, 1e2, 31))
    with np.errstate(divide="ignore"):
        y = 4 + 90 / (1 + (2 / dose) ** 1.3)
    result = ls.basins(ls.curve("A + B/(1 + (C/x)^D)", dose, y, {"B": 80}), {"C": [1, 3]}, ls.Descent("lm"))
    assert best(result) == pytest.approx({"A": 4, "B": 90, "C": 2, "D": 1.3})
    opaque = ls.curve(lambda x, C: jnp.flip(1 / (1 + (C / jnp.flip(x)) ** 1.3)), dose, y)
    with pytest.raises(ls.InputError, match=r"derivative is NaN or infinite at row 1 .* \(x = 0.0\)"):
        ls.basins(opaque, {"C": [1, 3]}, ls.Descent("lm"))
    bare = ls.Problem(lambda c, x: jnp.mean(1 / (1 + c / x)), 1.0, np.roll(dose, 5))
    with pytest.raises(ls.InputError, match="at row 6"):
        ls.basins(bare, {"p": [1, 3]}, PLAIN)


def test_a_minimum_that_is_only_circled_is_still_the_best():
    result = ls.compare(ls.sinusoid(), {"b": np.linspace(0.6, 2.2, 17)}, [ls.Descent("sgd", 0.06)])
    assert result.sizes["minimum"]
    assert ls.scores(result).share.item() == 0
    assert json.loads(result.settings)["lowest"]["loss"] == pytest.approx(0, abs=1e-12)
    assert "minimum 0 is not the best fit" in as_text(result)


def test_settings_are_not_compared_from_a_start_on_the_answer():
    axes = {"learning_rate": [0.01, 1.7], "momentum": [0, 0.5]}
    result = ls.basins(ls.sinusoid(), axes)
    assert (result.steps_to_converge[0] > 5).all()
    assert (result.basin[1] == -1).all()
    assert json.loads(ls.descend(ls.sinusoid().start_at(a=1, b=1), axes).settings)["problem"]["start"]["b"] == 1
