import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from support import X, Y, heavy_ball, sinusoid_gradient, surface

import landscape as ls

B = np.array([0.4, 1.2, 2.0])
STARTS = np.array([[1, b, 0, 0] for b in B])


def ends(descent, **options):
    return ls.descend(ls.sinusoid(), {"b": B}, descent, **options).final_params.values


@pytest.mark.parametrize("momentum", [0, 0.9])
@pytest.mark.parametrize(("precision", "tolerance"), [("auto", 2e-5), ("float64", 1e-12)])
def test_heavy_ball_against_a_float64_loop(momentum, precision, tolerance):
    descent = ls.Descent(optax.sgd, learning_rate=0.01, momentum=momentum, steps=137, precision=precision)
    np.testing.assert_allclose(ends(descent), heavy_ball(STARTS, 0.01, momentum, 137), atol=tolerance)


@pytest.mark.parametrize("optimizer", ["nesterov", functools.partial(optax.sgd, nesterov=True)])
def test_nesterov_visits_the_look_ahead_points_of_the_textbook_method(optimizer):
    w, velocity = STARTS.copy(), 0.0
    for _ in range(60):
        velocity = 0.9 * velocity + sinusoid_gradient(w - 0.01 * 0.9 * velocity)
        w = w - 0.01 * velocity
    descent = ls.Descent(optimizer, 0.01, momentum=0.9, steps=60)
    np.testing.assert_allclose(ends(descent), w - 0.01 * 0.9 * velocity, atol=2e-5)


def test_adam_against_a_float64_loop():
    w, mean, square = STARTS.copy(), 0.0, 0.0
    for step in range(1, 41):
        gradient = sinusoid_gradient(w)
        mean, square = 0.8 * mean + 0.2 * gradient, 0.999 * square + 0.001 * gradient**2
        w = w - 0.02 * mean / (1 - 0.8**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    np.testing.assert_allclose(ends(ls.Descent("adam", 0.02, b1=0.8, steps=40, precision="float64")), w, atol=1e-9)


def test_a_quadratic_in_closed_form_over_an_axis_of_rates():
    rates = np.array([0.001, 0.05, 0.11])
    problem = surface(lambda u, v: (u**2 + 20 * v**2) / 2, u=3, v=-2)
    result = ls.descend(problem, {"learning_rate": rates}, ls.Descent(steps=25))
    expected = np.array([3, -2]) * (1 - np.outer(rates, [1, 20])) ** 25
    np.testing.assert_allclose(result.final_params, expected, rtol=1e-5, atol=1e-12)
    np.testing.assert_allclose(result.final_loss, expected**2 @ [0.5, 10], rtol=1e-4)
    assert result.steps.values.tolist() == [25] * 3


@pytest.mark.parametrize("size", [1, 5, 32])
def test_minibatches_can_be_replayed(size):
    steps = 8300 // size  # past the first page of shuffles
    descent = ls.Descent("sgd", 0.001, momentum=0.5, steps=steps, batch_size=size, seed=7, precision="float64")
    expected = heavy_ball(STARTS, 0.001, 0.5, steps, ls.batches(100, size, steps, seed=7))
    np.testing.assert_allclose(ends(descent), expected, atol=1e-10)


def test_each_epoch_sees_each_point_once_in_a_new_order():
    batches = ls.batches(100, 32, 400, seed=3)
    assert [len(rows) for rows in batches[:5]] == [32, 32, 32, 4, 32]
    epochs = np.concatenate(batches).reshape(100, 100)
    assert (np.sort(epochs, axis=1) == np.arange(100)).all()
    assert len(np.unique(epochs, axis=0)) == 100
    assert not np.array_equal(batches[0], ls.batches(100, 32, 1, seed=4)[0])


def test_axes_of_seeds_and_batch_sizes_give_each_run_its_own_batches():
    axes = {"seed": [5, 0, 9], "b": B, "batch_size": [7, 100, 1000]}
    result = ls.descend(ls.sinusoid(), axes, ls.Descent("sgd", 0.01, steps=40)).final_params
    for seed in axes["seed"]:
        for size in axes["batch_size"]:
            expected = heavy_ball(STARTS, 0.01, 0, 40, ls.batches(100, size, 40, seed))
            np.testing.assert_allclose(result.sel(seed=seed, batch_size=size), expected, atol=2e-5)


def test_minibatches_of_a_pytree_with_whole_number_labels():
    data = {"value": np.arange(10.0), "group": np.arange(10) % 2}
    problem = ls.Problem(lambda p, batch: jnp.mean((p[batch["group"]] - batch["value"]) ** 2), np.zeros(2), data)
    w = np.zeros(2)
    for rows in ls.batches(10, 4, 7):
        w -= 0.1 * 2 * np.bincount(rows % 2, w[rows % 2] - rows, 2) / len(rows)
    result = ls.descend(problem, {"p[0]": [0]}, ls.Descent("sgd", 0.1, steps=7, batch_size=4))
    np.testing.assert_allclose(result.final_params[0], w, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "factor"),
    [
        ({"learning_rate": optax.linear_schedule(0.02, 0.0, 50)}, lambda t: 1 - t),
        ({"learning_rate": 0.02, "schedule": "linear"}, lambda t: 1 - t),
        ({"learning_rate": 0.02, "schedule": "cosine"}, lambda t: (1 + np.cos(np.pi * t)) / 2),
        ({"learning_rate": 0.02, "schedule": "exponential"}, lambda t: 0.01**t),
    ],
)
def test_schedules(options, factor):
    expected = heavy_ball(STARTS, lambda step: 0.02 * factor(step / 50), 0, 50)
    np.testing.assert_allclose(ends(ls.Descent(steps=50, **options)), expected, atol=2e-5)


@pytest.mark.parametrize(
    "name", ["adabelief", "adafactor", "adagrad", "adamw", "lamb", "lbfgs", "lion", "polyak_sgd", "rmsprop", "yogi"]
)
@pytest.mark.further(after=3)
def test_other_factories_do_what_they_do_alone(name):
    def loss(p):
        return jnp.mean((p["a"] * jnp.sin(p["b"] * X + p["c"]) + p["d"] - Y) ** 2)

    rate = {} if name == "polyak_sgd" else {"learning_rate": 0.01}
    optimizer = optax.with_extra_args_support(getattr(optax, name)(**rate))

    @jax.jit
    def step(params, state):
        value, gradient = jax.value_and_grad(loss)(params)
        updates, state = optimizer.update(gradient, state, params, value=value, grad=gradient, value_fn=loss)
        return optax.apply_updates(params, updates), state

    params = dict(zip("abcd", jnp.asarray(STARTS[1]), strict=True))
    state = optimizer.init(params)
    for _ in range(10):
        params, state = step(params, state)
    np.testing.assert_allclose(ends(ls.Descent(name, steps=10, **rate))[1], list(params.values()), atol=2e-5)


def test_weight_decay_does_not_move_a_fixed_parameter():
    descent = ls.Descent("adamw", 0.05, weight_decay=0.5, steps=30)
    result = ls.descend(ls.sinusoid().fix(a=0.7), {"b": B}, descent)
    w = result.final_params.sel(parameter="a")
    assert (w == 0.7).all()
    alone = ls.descend(ls.curve("0.7*sin(b*x + c) + d", X, Y, {"c": 0, "d": 0}), {"b": B}, descent)
    np.testing.assert_allclose(result.final_params[:, 1:], alone.final_params, atol=1e-5)


def test_an_optimiser_argument_that_shares_a_parameters_name():
    problem = ls.Problem(lambda p, _: p["momentum"] ** 2 / 2, {"momentum": 1.0})
    result = ls.descend(problem, {"momentum": [1, 2], "optimizer.momentum": [0, 0.5]}, ls.Descent("sgd", 0.5, steps=2))
    np.testing.assert_allclose(result.final_params[..., 0], [[0.25, 0], [0.5, 0]])


def test_a_descent_can_be_copied_with_changes():
    changed = dataclasses.replace(ls.Descent("nesterov", 0.1, momentum=0.5), steps=7, learning_rate=0.2)
    assert changed == ls.Descent("nesterov", 0.2, momentum=0.5, steps=7)


def test_recorded_paths():
    result = ls.descend(ls.sinusoid(), {"b": B}, ls.Descent("sgd", 0.01, momentum=0.9, steps=25), record_every=10)
    assert result.step.values.tolist() == [0, 10, 20, 25]
    for step in result.step.values:
        np.testing.assert_allclose(result.path_params.sel(step=step), heavy_ball(STARTS, 0.01, 0.9, step), atol=1e-5)
    np.testing.assert_array_equal(result.path_loss.sel(step=25), result.final_loss)


def test_default_steps_suit_each_runs_own_rate():
    result = ls.descend(surface(lambda u, v: u**2 + v**2), {"learning_rate": [0.1, 0.001], "momentum": [0, 0.99]})
    assert result.steps.values.tolist() == [[1000, 5000], [10_000, 10_000]]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ls.Descent("newton"), "no optimiser 'newton'"),
        (lambda: ls.Descent(optax.adam(0.1)), "factory"),
        (lambda: ls.Descent("adam", momentum=0.9), "no argument 'momentum'"),
        (lambda: ls.Descent(learning_rate=0), "above 0"),
        (lambda: ls.Descent(learning_rate=np.nan), "finite"),
        (lambda: ls.Descent(momentum=1.5), "between 0 and 1"),
        (lambda: ls.Descent(steps=1.5), "whole number"),
        (lambda: ls.Descent(batch_size=0), "whole number from 1"),
        (lambda: ls.Descent(schedule="steps"), "no schedule"),
        (lambda: ls.descend(ls.sinusoid(), {"nesterov": [0, 1]}), "cannot be an axis"),
        (lambda: ls.descend(ls.sinusoid(), {"learning_rate": [1]}, ls.Descent("sgd", lambda _: 1)), "a schedule"),
        (lambda: ends(ls.Descent("adam", 0.1, b1="high")), "does not work"),
    ],
)
def test_bad_optimisers(make, cause):
    with pytest.raises(ls.InputError, match=cause):
        make()
