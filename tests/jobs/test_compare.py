from functools import partial

import jax
import numpy as np
import optax
import pytest
from support import MOMENTUM, X, Y, reached, sinusoid_gradient

import landscape as ls

STARTS = {"a": [0.3, 1], "b": np.linspace(0.2, 3, 20)}


def steps_by_hand(b, rate, momentum, within=1e-4, steps=1000):
    params, velocity, losses = np.array([1, b, 0, 0.0]), 0, []
    for _ in range(steps + 1):
        losses.append(np.mean((params[0] * np.sin(params[1] * X + params[2]) + params[3] - Y) ** 2))
        velocity = momentum * velocity + sinusoid_gradient(params)
        params = params - rate * velocity
    inside = np.array(losses) <= within * losses[0]
    return next(step for step in range(steps) if inside[step : 2 * step + 1].all())


def test_each_optimiser_gets_its_own_labels_in_one_numbering():
    rivals = {"heavy": MOMENTUM, "adam": ls.Descent("adam", 0.01), "automatic": ls.Descent()}
    result = ls.compare(ls.sinusoid(), STARTS, rivals)
    assert len(np.unique(result.minimum_params.sel(parameter="b").round(4))) == result.sizes["minimum"]
    for name, descent in rivals.items():
        alone, together = ls.basins(ls.sinusoid(), STARTS, descent), result.sel(optimizer=name)
        np.testing.assert_array_equal(together.final_params, alone.final_params)
        np.testing.assert_allclose(reached(together, "b"), reached(alone, "b"), atol=1e-6)
        row, best = ls.scores(result).loc[name], (together.basin == 0).values
        assert row["share"] == pytest.approx(alone.minimum_share[0].item())
        assert row["steps"] == np.median(together.steps_to_converge.values[best])
        assert row["sharpness"] == pytest.approx(
            np.median(alone.minimum_sharpness.values[alone.basin.values[alone.basin >= 0]])
        )


@pytest.mark.further
def test_automatic_and_raw_runs_leave_from_the_same_start():
    problem = ls.sinusoid(X + 30, 3 * Y + 2)
    result = ls.path(problem, {"b": [1.05]}, [ls.Descent(steps=50), ls.Descent("sgd", 1e-5)])
    np.testing.assert_allclose(result.path_params.sel(step=0, b=1.05), [[1, 1.05, 0, 0]] * 2, atol=1e-5)


def test_steps_to_converge_agree_with_a_plain_loop():
    axes = {"learning_rate": [0.003, 0.01, 0.03], "momentum": [0, 0.5, 0.9]}
    result = ls.basins(ls.sinusoid().start_at(b=1.3), axes, ls.Descent("sgd", steps=1000))
    expected = [[steps_by_hand(1.3, rate, momentum) for momentum in axes["momentum"]] for rate in axes["learning_rate"]]
    np.testing.assert_allclose(result.steps_to_converge, expected, rtol=0.04)
    np.testing.assert_array_equal(result.gradients_to_converge, result.steps_to_converge)


def test_runs_that_have_not_converged_have_no_count():
    noisy = ls.sinusoid(X, Y + 0.3 * np.random.default_rng(0).normal(size=100)).start_at(b=1.1)
    jittering = ls.basins(noisy, {}, ls.Descent("sgd", 0.01, batch_size=5), seeds=64, within=0.003)
    assert (jittering.basin == 0).all()
    assert jittering.steps_to_converge.isnull().mean() > 0.9
    assert ls.scores(jittering)["steps"].item() == np.inf
    result = ls.basins(ls.sinusoid(), {"b": [0.3, 1, 1.3]}, ls.Descent("sgd", 0.01, steps=20), within=1e-6)
    np.testing.assert_array_equal(result.steps_to_converge, [np.nan, 0, np.nan])


@pytest.mark.further
def test_gradients_count_minibatches_as_fractions_and_line_searches_in_full():
    small = ls.basins(ls.sinusoid().start_at(b=1.2), {"batch_size": [5, 100]}, ls.Descent("sgd", 0.01))
    np.testing.assert_allclose(small.gradients_to_converge, small.steps_to_converge * [0.05, 1])

    problem = ls.open_problem("rosenbrock")
    result = ls.basins(problem, {}, ls.Descent("lbfgs", 1.0, precision="float64"), within=1e-2)
    optimizer, loss, tried = optax.lbfgs(1.0), partial(problem.loss, _=None), 1

    @jax.jit
    def step(params, state):
        value, slope = jax.value_and_grad(loss)(params)
        updates, state = optimizer.update(slope, state, params, value=value, grad=slope, value_fn=lambda p: loss(p))
        return optax.apply_updates(params, updates), state

    with jax.enable_x64(True):
        params, state = problem.params, optimizer.init(problem.params)
        for _ in range(int(result.steps_to_converge)):
            params, state = step(params, state)
            tried += int(optax.tree.get(state, "num_linesearch_steps"))
    assert result.gradients_to_converge == tried > result.steps_to_converge + 1


def test_the_best_minimum_is_judged_for_each_value_of_a_constant():
    result = ls.basins(ls.sinusoid().with_penalty("-w*a"), {"w": [0.1, 0.5], "b": [0.9, 1.1, 2]}, MOMENTUM)
    assert ls.scores(result, by="w")["share"].tolist() == pytest.approx([2 / 3, 2 / 3])


def test_a_list_of_optimisers_is_named_by_what_differs():
    rivals = [ls.Descent("sgd", 0.01), MOMENTUM, MOMENTUM]
    assert ls.compare(ls.sinusoid(), {"b": [1.2]}, rivals).optimizer.values.tolist() == [
        "sgd",
        "sgd, momentum 0.9, steps 1000 (1)",
        "sgd, momentum 0.9, steps 1000 (2)",
    ]


@pytest.mark.parametrize(
    ("descents", "cause"), [([], "list or a dict"), (["adam"], "ls.Descent"), ([MOMENTUM] * 13, "Up to 12")]
)
def test_bad_optimisers(descents, cause):
    with pytest.raises(ls.InputError, match=cause):
        ls.compare(ls.sinusoid(), STARTS, descents)
