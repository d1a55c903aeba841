import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize
from support import MOMENTUM, X, Y, reached, sinusoid_gradient, statuses

import landscape as ls

REWARDED = ls.sinusoid().with_penalty("-w*a")


def test_a_grid_keeps_the_penalty_apart():
    a, w = np.linspace(-2, 2, 5), np.array([0, 0.5, 2])
    result = ls.grid(REWARDED, {"w": w, "a": a})
    np.testing.assert_allclose(result.penalty, -np.outer(w, a))
    np.testing.assert_allclose(result.data_loss, np.tile((a - 1) ** 2 * np.mean(Y**2), (3, 1)), atol=1e-14)
    np.testing.assert_array_equal(result.loss, result.data_loss + result.penalty)


@pytest.mark.parametrize("batch_size", [None, 7])
def test_descent_follows_the_penalty_and_leaves_its_constant_alone(batch_size):
    problem = ls.sinusoid().start_at(b=1.3).with_penalty("-w*a", w=0.5).with_penalty("k*b^2", k=0.1)
    ends = ls.descend(problem, {}, ls.Descent("sgd", 0.01, steps=40, batch_size=batch_size, precision="float64"))
    params = np.array([1, 1.3, 0, 0])
    for rows in ls.batches(100, batch_size or 100, 40):
        params = params - 0.01 * (sinusoid_gradient(params, X[rows], Y[rows]) + np.array([-0.5, 0.2 * params[1], 0, 0]))
    np.testing.assert_allclose(ends.final_params.sel(parameter=list("abcdwk")), [*params, 0.5, 0.1], atol=1e-10)
    assert ends.final_penalty.item() == pytest.approx(-0.5 * params[0] + 0.1 * params[1] ** 2)


@pytest.mark.parametrize("descent", [ls.Descent("sgd", 0.001), None, ls.Descent("lbfgs"), ls.Descent("adamw", 0.003)])
@pytest.mark.further(after=1)
def test_the_reward_ends_at_its_known_amplitudes(descent):
    result = ls.basins(REWARDED, {"w": [0.1, 0.5, 1, 2]}, descent)
    np.testing.assert_allclose(reached(result, "a"), [1.10484, 1.52438, 2.04917, 3.09945], atol=1e-5)
    np.testing.assert_array_equal(result.final_params.sel(parameter="w"), result.w)
    np.testing.assert_allclose(result.minimum_data_loss + result.minimum_penalty, result.minimum_loss)


@pytest.mark.parametrize("weight", [1e-3, 1e-9])
@pytest.mark.further(after=1)
def test_copies_that_predict_alike_stay_apart_if_their_losses_differ(weight):
    starts = {"c": [0.1, 2 * np.pi, 4 * np.pi]}
    assert ls.basins(ls.sinusoid(), starts, MOMENTUM).sizes["minimum"] == 1
    result = ls.basins(ls.sinusoid().with_penalty("w*c^2", w=weight), starts, MOMENTUM)
    np.testing.assert_allclose(result.minimum_params.sel(parameter="c"), [0, 2 * np.pi, 4 * np.pi], atol=0.03)


@pytest.mark.slow
def test_a_sign_is_tidied_only_where_the_penalty_allows():
    start = ls.sinusoid().start_at(a=-1, c=np.pi)
    assert ls.basins(start.with_penalty("0.1*a^2"), {}, MOMENTUM).minimum_params[0, 0] > 0
    assert ls.basins(start.with_penalty("0.1*a"), {}, MOMENTUM).minimum_params[0, 0] == pytest.approx(
        -1.10484, abs=1e-5
    )


@pytest.mark.further
def test_an_automatic_run_penalises_the_phase_that_the_user_wrote():
    x = np.linspace(3, 12, 40)
    y = np.sin(x + 0.4)
    problem = ls.sinusoid(x, y).start_at(b=1, c=0.3).with_penalty("0.05*c^2")
    expected = minimize(
        lambda w: np.mean((w[0] * np.sin(w[1] * x + w[2]) + w[3] - y) ** 2) + 0.05 * w[2] ** 2,
        [1, 1, 0.3, 0],
        tol=1e-12,
    )
    np.testing.assert_allclose(ls.basins(problem, {}).minimum_params[0], expected.x, atol=1e-5)


@pytest.mark.parametrize(
    ("params", "leaf", "name"),
    [
        (np.zeros(2), lambda p: p, "p[1]"),
        ({"layer": {"w": np.zeros((1, 2))}}, lambda p: p["layer"]["w"], "layer.w[0, 1]"),
    ],
)
@pytest.mark.further(after=1)
def test_ridge_regression_on_any_pytree(params, leaf, name):
    problem = ls.Problem(lambda p, _: jnp.sum((leaf(p) - 3) ** 2), params).with_penalty(f"lambda*{name}^2")
    result = ls.basins(problem, {"lambda": [0.5, 2]}, ls.Descent("sgd", 0.05))
    np.testing.assert_allclose(result.minimum_params, [[3, 2, 0.5], [3, 1, 2]], atol=1e-9)


def test_a_reward_with_no_ceiling_is_no_minimum():
    assert statuses(ls.basins(REWARDED, {"w": [0.01, 0.5], "b": [0.1]}, ls.Descent("sgd", 0.01))) == {"diverged": 2}


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("w*A*a", "'A' is not one of the parameters"),
        ("a*x", "uses x"),
        ("w*2", "none of the parameters"),
        ("a.b", "not allowed"),
    ],
)
def test_bad_penalties(formula, cause):
    with pytest.raises(ls.InputError, match=cause):
        ls.grid(ls.sinusoid().with_penalty(formula), {"w": [1]})
